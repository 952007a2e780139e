"""Learning curves with their intervals, beside the policies that training starts from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rddl_transfer.runner.runs.folder import Run
from rddl_transfer.simulation.comparison import Estimate
from rddl_transfer.views.figures import PALETTE, panels, plain, png
from rddl_transfer.views.statistics import Curve, curves_of, references_of

COLOURS = dict(zip(("md-dqn-plus", "md-dqn", "ppr", "warm-start"), PALETTE)) | {"dqn": PALETTE[-1]}
DASHES = {"source": "--", "greedy": ":"}


def draw_curves(
    panel: Axes, curves: Mapping[str, Curve], title: str, references: Mapping[str, Estimate] | None = None
) -> None:
    for index, (label, curve) in enumerate(curves.items()):
        episodes = curve.episodes
        means, lows, highs = zip(*map(curve.at, range(len(episodes))))
        colour = COLOURS.get(label, PALETTE[index % len(PALETTE)])
        panel.plot(
            episodes,
            means,
            "-" if len(episodes) > 1 else "o",
            color=colour,
            label=plain(label),
        )
        panel.fill_between(episodes, lows, highs, color=colour, alpha=0.18, linewidth=0)
    for name, estimate in (references or {}).items():
        panel.axhline(
            estimate.mean,
            color="black",
            linewidth=1,
            linestyle=DASHES.get(name),
            label=plain(f"{name} policy"),
        )
    panel.set(title=plain(title), xlabel="training episodes", ylabel="return without exploration")
    panel.grid(alpha=0.25)
    if curves:
        panel.legend(frameon=False, fontsize="small")


def curves_figure(runs: Sequence[Run]) -> Figure:
    figure, axes = panels(len(runs), columns=2, size=(6.4, 4.0))
    for panel, run in zip(axes, runs):
        draw_curves(panel, curves_of(run), run.path.resolve().name, references_of(run))
    return figure


def curves_png(runs: Sequence[Run]) -> bytes:
    return png(curves_figure(runs))
