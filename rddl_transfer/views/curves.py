"""Learning curves with their bootstrap intervals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rddl_transfer.runner.runs.folder import Run
from rddl_transfer.views.figures import PALETTE, panels, plain, png
from rddl_transfer.views.statistics import Curve, curves_of, interval

COLOURS = dict(zip(("md-dqn-plus", "md-dqn", "ppr", "warm-start"), PALETTE)) | {"dqn": PALETTE[-1]}


def draw_curves(panel: Axes, curves: Mapping[str, Curve], title: str) -> None:
    for index, (label, (episodes, returns)) in enumerate(curves.items()):
        colour = COLOURS.get(label, PALETTE[index % len(PALETTE)])
        panel.plot(
            episodes,
            returns.mean(axis=0),
            "-" if len(episodes) > 1 else "o",
            color=colour,
            label=plain(label),
        )
        panel.fill_between(episodes, *interval(returns), color=colour, alpha=0.18, linewidth=0)
    panel.set(title=plain(title), xlabel="training episodes", ylabel="return of the greedy policy")
    panel.grid(alpha=0.25)
    if curves:
        panel.legend(frameon=False, fontsize="small")


def curves_figure(runs: Sequence[Run]) -> Figure:
    figure, axes = panels(len(runs), columns=2, size=(6.4, 4.0))
    for panel, run in zip(axes, runs):
        draw_curves(panel, curves_of(run), run.path.resolve().name)
    return figure


def curves_png(runs: Sequence[Run]) -> bytes:
    return png(curves_figure(runs))
