"""The product of axes. A cell is a path through an ordered XADD, and has one flat index."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.model.expr import Expr
from rddl_transfer.xadd.axes import CutAxis, FiniteAxis, Test, is_bare
from rddl_transfer.xadd.linear import Form, Linearizer

MOST_CELLS = 2**21
FEASIBILITY_MARGIN = 1e-6


@dataclass
class Decisions:
    """What evaluating on a grid asked for. The values are right only if the grid already had it all."""

    cuts: dict[Form, dict[Fraction, dict[Test, None]]] = field(default_factory=dict)
    leaves: dict[Expr, None] = field(default_factory=dict)
    # The least margin by which a comparison of two parallel leaves was decided.
    margin: float = math.inf
    # The least factor between a comparison and the form that it cuts.
    least_factor: float = 1.0

    def count(self) -> int:
        return sum(1 + len(tests) for cuts in self.cuts.values() for tests in cuts.values())


class Grid:
    def __init__(
        self, finite: Sequence[FiniteAxis], cut_axes: Sequence[CutAxis], rounds: bool, linear: Linearizer
    ) -> None:
        self.axes: list[FiniteAxis | CutAxis] = [*finite, *cut_axes]
        self.finite = {axis.fluent: axis for axis in finite}
        self.cut_axes = {axis.form: axis for axis in cut_axes}
        self.rounds, self.linear = rounds, linear
        self.size = check_size([axis.size for axis in self.axes])
        self._strides: dict[FiniteAxis | CutAxis, int] = {}
        stride = 1
        for axis in reversed(self.axes):
            self._strides[axis], stride = stride, stride * axis.size

    def stride(self, axis: FiniteAxis | CutAxis) -> int:
        return self._strides[axis]

    def coordinate(self, axis: FiniteAxis | CutAxis, cells: np.ndarray) -> np.ndarray:
        higher = cells // self._strides[axis]
        return higher - higher // axis.size * axis.size

    def axis_of(self, fluent: Expr) -> CutAxis:
        return self.cut_axes[((fluent, 1),)]

    def box(self, fluent: Expr, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        axis = self.axis_of(fluent)
        coordinate = self.coordinate(axis, cells)
        return axis.low[coordinate], axis.high[coordinate]

    def in_bounds(self, cells: np.ndarray) -> np.ndarray:
        inside = np.ones(len(cells), bool)
        for axis in self.cut_axes.values():
            inside &= axis.in_bounds[self.coordinate(axis, cells)]
        return inside

    def may_hold_states(self, cells: np.ndarray) -> np.ndarray:
        """False where a form's cell contradicts the cells of its fluents. An empty cell that is missed here
        costs only time: no state is ever looked up in it."""
        possible = np.ones(len(cells), bool)
        for form, axis in self.cut_axes.items():
            if not is_bare(form):
                ends = [
                    np.sort(weight * np.array(self.box(fluent, cells)), axis=0) for fluent, weight in form
                ]
                low, high = np.sum(ends, axis=0)
                coordinate = self.coordinate(axis, cells)
                margin = FEASIBILITY_MARGIN * (1 + np.abs(axis.points).max(initial=0))
                possible &= (axis.low[coordinate] <= high + margin) & (low - margin <= axis.high[coordinate])
        return possible


def check_size(sizes: Sequence[int]) -> int:
    size = math.prod(sizes)
    if size > MOST_CELLS:
        needed = f"{size:,}" if size < 10**12 else f"10^{math.log10(size):.0f}"
        raise NotSymbolic(f"it needs {needed} cells over {len(sizes)} axes, and the budget is {MOST_CELLS:,}")
    return size
