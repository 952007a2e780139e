"""The page of a sweep: the returns, the trade-off between the terms, and where the source policy will do."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from rddl_transfer.simulation.comparison import Estimate
from rddl_transfer.views.figures import PALETTE, panels, plain, svg
from rddl_transfer.views.pages import render
from rddl_transfer.views.phrases import source_ranges, sweep_rows, with_interval

LONGEST_LABEL, MOST_LABELS = 60, 12


def sweep_page(
    domain: str,
    names: Sequence[str],
    rows: Sequence[dict[str, Any]],
    terms: Sequence[str],
    given: Sequence[np.ndarray],
    solved: Sequence[np.ndarray],
) -> str:
    """`given` and `solved` hold the policies' returns, each shaped (episodes, terms)."""
    labels = [", ".join(row[name] for name in names) for row in rows]
    figure, axes = panels(2 if len(terms) > 1 else 1, size=(6.0, 4.2))
    _draw_returns(axes[0], ", ".join(names), labels, rows)
    if len(terms) > 1:
        _draw_tradeoff(axes[1], terms, labels, np.mean(given, axis=1), np.mean(solved, axis=1))
    policies = [*(["the source"] * len(given)), *labels]
    by_term = [
        [label, *(with_interval(*Estimate.of(term)) for term in totals.T)]
        for label, totals in zip(policies, [*given, *solved])
    ]
    return render(
        "sweep.html.jinja",
        domain=domain,
        plot=Markup(svg(figure)),
        ranges=source_ranges(rows),
        returns=sweep_rows(rows),
        terms=terms,
        by_term=[["policy", *(f"term {number + 1}" for number in range(len(terms)))], *by_term],
        most_rows=len(by_term),
    )


def _draw_returns(panel: Axes, title: str, labels: Sequence[str], rows: Sequence[dict[str, Any]]) -> None:
    places = np.arange(len(rows))
    for colour, column, label in zip(
        PALETTE, ("solved_return", "source_return"), ("solved", "source policy")
    ):
        mean, low, high = (
            np.array([row[column + end] for row in rows], float) for end in ("", "_low", "_high")
        )
        panel.plot(places, mean, "o-", color=colour, label=label, markersize=4)
        panel.fill_between(places, low, high, color=colour, alpha=0.18, linewidth=0)
    ceilings = np.array([row["upper_bound"] for row in rows])
    if np.isfinite(ceilings).any():
        panel.plot(places, ceilings, ":", color=PALETTE[-1], label="upper bound")
    every = math.ceil(len(rows) / MOST_LABELS)
    panel.set_xticks(places[::every], map(plain, labels[::every]), rotation=30, ha="right")
    panel.set(xlabel=plain(title), ylabel="return in the row's task")
    panel.legend(frameon=False, fontsize="small")


def _draw_tradeoff(
    panel: Axes, terms: Sequence[str], labels: Sequence[str], given: np.ndarray, solved: np.ndarray
) -> None:
    """Over the two terms in which the policies differ most, for their size."""
    both = np.nan_to_num(np.concatenate([given, solved]))
    spread = np.ptp(both, axis=0) / (np.abs(both).max(axis=0) + 1e-12)
    across, up = np.argsort(-spread, kind="stable")[:2]
    panel.plot(solved[:, across], solved[:, up], "o", color=PALETTE[0], label="each row's policy")
    panel.plot(given[:, across], given[:, up], "s", color=PALETTE[1], label="source policy")
    points = itertools.groupby(zip(labels, solved[:, [across, up]].tolist()), key=lambda entry: entry[1])
    firsts = [next(group) for _, group in points]
    for label, (x, y) in firsts[:: math.ceil(len(firsts) / MOST_LABELS)]:
        panel.annotate(plain(label), (x, y), xytext=(4, 4), textcoords="offset points", fontsize="x-small")
    panel.set(xlabel=_label(terms, across), ylabel=_label(terms, up))
    panel.legend(frameon=False, fontsize="small")


def _label(terms: Sequence[str], index: int) -> str:
    text = f"term {index + 1}: {terms[index]}"
    return plain(text if len(text) <= LONGEST_LABEL else f"{text[: LONGEST_LABEL - 1]}…")
