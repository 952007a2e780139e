"""The rewards over one or two fluents, with all others as they are at the start."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, Colormap, Normalize
from matplotlib.figure import Figure

from rddl_transfer.compiler.diffing import reward_terms
from rddl_transfer.errors import InputError, NotSymbolic, unknown
from rddl_transfer.language import syntax as s
from rddl_transfer.language.task import written
from rddl_transfer.meaning.operators import COMPARISONS
from rddl_transfer.model import algebra as a
from rddl_transfer.model.arrays import evaluate
from rddl_transfer.model.diff import Pair
from rddl_transfer.model.dynamics import ground_conditions, name_of, type_ranges
from rddl_transfer.model.expr import Expr, constant, postorder
from rddl_transfer.model.graph import fluents_read
from rddl_transfer.model.intervals import narrowed
from rddl_transfer.model.terms import Terms, combine
from rddl_transfer.views.figures import panels
from rddl_transfer.xadd.diagram import expectation

POINTS, MARKED_POINTS = 101, 21
MOST_FLAGS_TRIED = 12


class Axis(NamedTuple):
    fluent: Expr
    values: np.ndarray
    names: Sequence[str]


class Slice:
    def __init__(self, pair: Pair, wanted: Sequence[str]) -> None:
        self._pair, grounder = pair, pair.target
        task = grounder.task
        self.states = grounder.fluents("state-fluent")
        fluents = self.states + grounder.fluents("action-fluent")
        self._fixed = {f: float(grounder.constant(task.value(*f.payload)).payload) for f in fluents}
        self._start = dict(self._fixed)
        self._invariants = a.and_(ground_conditions(grounder, s.INVARIANTS))
        limits = a.conjuncts(a.and_([self._invariants, *ground_conditions(grounder, s.PRECONDITIONS)]))
        self._ranges = narrowed(type_ranges(task, fluents), limits)
        self._rewards = {role: self._expected(terms) for role, terms in reward_terms(pair).items()}
        in_diff = fluents_read(pair.diff_terms)
        in_rewards = fluents_read([pair.target_reward, pair.source_reward])
        ranked = sorted(self.states, key=lambda f: (f not in in_rewards, f.type == "bool", f not in in_diff))
        if len(wanted) > 2:
            raise InputError("a plot has at most two axes")
        chosen = list(dict.fromkeys([*map(self._named, wanted), *ranked]))[:2]
        self.axes = [self._axis(fluent) for fluent in chosen]
        self._reveal([f for f in in_diff if f.type == "bool" and f not in chosen][:MOST_FLAGS_TRIED])

    def caption(self, *, with_actions: bool) -> str:
        changed = [
            f"{written(*f.payload)} is {'true' if v else 'false'}"
            for f, v in self._fixed.items()
            if v != self._start[f] and (with_actions or f in self.states)
        ]
        return "Other fluents have their start or default values" + (
            f", except that {' and '.join(changed)}." if changed else "."
        )

    def reward_figure(self) -> Figure:
        figure, axes = panels(3, size=(4.0, 3.3))
        grids = {role: self._evaluate(reward, self.axes) for role, reward in self._rewards.items()}
        both = np.array([grids["source"], grids["target"]])
        shared = Normalize(*np.nanquantile(both, [0, 1])) if np.isfinite(both).any() else Normalize()
        for panel, (role, values) in zip(axes, grids.items()):
            colours = ("RdBu", CenteredNorm()) if role == "diff" else ("viridis", shared)
            draw(figure, panel, self.axes, values, f"{role.capitalize()} reward", *colours)
        return figure

    def thinned(self, most: int) -> list[Axis]:
        return [self._axis(axis.fluent, most) for axis in self.axes]

    def snapped(self, states: np.ndarray) -> list[Axis]:
        """The axes with only the values that these states have."""
        axes = []
        for axis in self.axes:
            values = np.unique(states[:, self.states.index(axis.fluent)])
            axes.append(axis._replace(values=values[:: math.ceil(len(values) / POINTS)]))
        return axes

    def states_at(self, axes: Sequence[Axis]) -> tuple[np.ndarray, np.ndarray]:
        """The state at each point of the grid, and a mask of those that satisfy the invariants."""
        fluents, shape = self._grid(axes), [len(axis.values) for axis in axes]
        states = np.stack([np.broadcast_to(fluents[f], shape).ravel() for f in self.states], axis=1)
        return states, self._evaluate(a.number(self._invariants), axes).ravel() > 0

    def _named(self, name: str) -> Expr:
        spellings = {
            text: f for f in self.states for text in (written(*f.payload).replace(" ", ""), name_of(f))
        }
        plain_name = name.replace(" ", "").replace("@", "")
        if plain_name not in spellings:
            raise unknown("state fluent", name, spellings)
        return spellings[plain_name]

    @staticmethod
    def _expected(terms: Terms) -> Expr:
        try:
            return combine({expectation(term): weight for term, weight in terms.items()})
        except NotSymbolic:
            return constant(math.nan)

    def _axis(self, fluent: Expr, most: int = POINTS) -> Axis:
        low, high = self._ranges[fluent]
        compared = [
            arg.payload
            for expr in postorder(self._rewards.values())
            if expr.op in COMPARISONS and fluent in expr.args
            for arg in expr.args
            if arg.is_constant and math.isfinite(arg.payload)
        ]
        landmarks = [self._start[fluent], *compared]
        margin = max(np.ptp(landmarks) / 2, abs(landmarks[0]) / 2, 5.0)
        # Bounds that are missing or very wide say nothing of where the task happens.
        low = low if low >= min(landmarks) - 10 * margin else min(landmarks) - margin
        high = high if high <= max(landmarks) + 10 * margin else max(landmarks) + margin
        values = np.linspace(low, high, most)
        names = (
            ("false", "true")
            if fluent.type == "bool"
            else self._pair.target.task.objects.get(fluent.type, ())
        )
        return Axis(fluent, np.unique(values if fluent.type == "real" else values.round()), names)

    def _reveal(self, flags: list[Expr]) -> None:
        """If the diff is 0 all over the slice, flip up to two bool fluents to where it is not."""
        for flipped in itertools.chain([()], *(itertools.combinations(flags, n) for n in (1, 2))):
            self._fixed = self._start | {flag: 1 - self._start[flag] for flag in flipped}
            if np.nan_to_num(self._evaluate(self._rewards["diff"], self.axes)).any():
                return
        self._fixed = self._start

    def _grid(self, axes: Sequence[Axis]) -> dict[Expr, Any]:
        return self._fixed | dict(
            zip((axis.fluent for axis in axes), np.meshgrid(*(axis.values for axis in axes), indexing="ij"))
        )

    def _evaluate(self, root: Expr, axes: Sequence[Axis]) -> np.ndarray:
        values = evaluate(root, self._grid(axes))
        return np.broadcast_to(
            np.where(np.isfinite(values), values, np.nan), [len(axis.values) for axis in axes]
        )


def draw(
    figure: Figure,
    panel: Axes,
    axes: Sequence[Axis],
    values: np.ndarray,
    title: str,
    colours: str | Colormap,
    norm: Normalize,
    *,
    has_scale: bool = True,
) -> None:
    panel.set_title(title, fontsize="medium")
    for axis, ruler in zip(axes, (panel.xaxis, panel.yaxis)):
        ruler.set_label_text(written(*axis.fluent.payload))
        if axis.names:
            ruler.set_ticks(axis.values, [axis.names[int(value)] for value in axis.values])
        elif axis.fluent.type == "int":
            ruler.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    if len(axes) == 1 and has_scale:
        panel.plot(axes[0].values, values, "o" if len(values) <= MARKED_POINTS else "-")
    elif len(axes) == 1:
        panel.pcolormesh(axes[0].values, [0, 1], np.array([values, values]), cmap=colours, norm=norm)
        panel.set_yticks([])
    elif np.isfinite(values).any():
        mesh = panel.pcolormesh(
            axes[0].values, axes[1].values, values.T, cmap=colours, norm=norm, rasterized=True
        )
        if has_scale:
            figure.colorbar(mesh, ax=panel)
    else:
        panel.text(0.5, 0.5, "nothing to draw", ha="center", color="#666", transform=panel.transAxes)
