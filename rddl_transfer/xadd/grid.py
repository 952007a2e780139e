"""The product of axes. A key is a path through an ordered XADD, written as one mixed-radix number.

With decisions over several fluents most paths contradict themselves, and only the others get a cell.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.model.expr import Expr
from rddl_transfer.xadd.axes import CutAxis, FiniteAxis, Test, is_bare
from rddl_transfer.xadd.linear import Form, Linearizer

# A key shares 62 bits with the extent of a box.
MOST_CELLS, MOST_KEYS = 2**21, 2**44
# A cell is dropped only if it is empty by this share of the values, which is far more than floats stray.
FEASIBILITY_MARGIN = 1e-6
# The least and the greatest value of some continuous fluents, in each of some cells.
Ends = dict[Expr, tuple[np.ndarray, np.ndarray]]


@dataclass
class Decisions:
    """What evaluating on a grid asked for. The values are right only if the grid already had it all."""

    cuts: dict[Form, dict[Fraction, dict[Test, None]]] = field(default_factory=dict)
    leaves: dict[Expr, None] = field(default_factory=dict)
    # The least margin by which a comparison of two parallel leaves was decided.
    margin: float = math.inf
    # The least factor between a comparison and the form that it cuts.
    least_factor: float = 1.0
    # How often a comparison was met that arithmetic comes before, so that rounding can decide it.
    noisy: int = 0

    def count(self) -> int:
        return sum(1 + len(tests) for cuts in self.cuts.values() for tests in cuts.values())


class Grid:
    """Axes of one fluent come first. If there are no others, `keys` is None and each cell is its own key."""

    def __init__(
        self, finite: Sequence[FiniteAxis], cut_axes: Sequence[CutAxis], rounds: bool, linear: Linearizer
    ) -> None:
        self._joint = [axis for axis in cut_axes if not is_bare(axis.form)]
        self._bare = [axis for axis in cut_axes if is_bare(axis.form)]
        self.axes: list[FiniteAxis | CutAxis] = [*finite, *self._bare, *self._joint]
        self.finite = {axis.fluent: axis for axis in finite}
        self.cut_axes = {axis.form: axis for axis in cut_axes}
        self.rounds, self.linear = rounds, linear
        self.key_count = check_size(
            [axis.size for axis in self.axes], MOST_KEYS if self._joint else MOST_CELLS
        )
        self._strides: dict[FiniteAxis | CutAxis, int] = {}
        stride = 1
        for axis in reversed(self.axes):
            self._strides[axis], stride = stride, stride * axis.size
        # One last cell stands for every key that is left out. No state lies in it, so its value stays 0.
        self.keys = np.append(self._feasible_keys(), 0) if self._joint else None
        self.size = self.key_count if self.keys is None else len(self.keys)

    def stride(self, axis: FiniteAxis | CutAxis) -> int:
        return self._strides[axis]

    def coordinate(self, axis: FiniteAxis | CutAxis, cells: np.ndarray) -> np.ndarray:
        return self._digit(axis, cells if self.keys is None else self.keys[cells])

    def ends(self, fluents: Iterable[Expr], cells: np.ndarray) -> Ends:
        ends = {}
        for fluent in fluents:
            axis = self.cut_axes[((fluent, 1),)]
            coordinate = self.coordinate(axis, cells)
            ends[fluent] = (axis.low[coordinate], axis.high[coordinate])
        return ends

    def cells_in_bounds(self) -> np.ndarray:
        if self.keys is not None:
            return np.arange(self.size - 1, dtype=np.int32)
        return self._within(self._bare, np.arange(self.size, dtype=np.int32))

    def locate(self, keys: np.ndarray) -> np.ndarray:
        if self.keys is None:
            return keys.astype(np.int32)
        cells = self.keys[:-1].searchsorted(keys)
        return np.where(self.keys[cells] == keys, cells, self.size - 1).astype(np.int32)

    def may_hold_states(self, keys: np.ndarray) -> np.ndarray:
        """False where a form's cell contradicts the cells of its fluents. An empty cell that is missed here
        costs only time: no state is ever looked up in it."""
        possible = np.ones(len(keys), bool)
        for axis in self._joint:
            first, last = self._reached(axis, keys)
            digit = self._digit(axis, keys)
            possible &= (first <= digit) & (digit <= last)
        return possible

    def _digit(self, axis: FiniteAxis | CutAxis, keys: np.ndarray) -> np.ndarray:
        higher = keys // self._strides[axis]
        return higher - higher // axis.size * axis.size

    def _within(self, axes: Sequence[CutAxis], keys: np.ndarray) -> np.ndarray:
        for axis in axes:
            keys = keys[axis.in_bounds[self._digit(axis, keys)]]
        return keys

    def _reached(self, axis: CutAxis, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first and the last cell of a form's axis that the cells of its fluents allow."""
        low = high = np.zeros(len(keys))
        for fluent, weight in axis.form:
            own = self.cut_axes[((fluent, 1),)]
            digit = self._digit(own, keys)
            least, greatest = (own.low, own.high) if weight > 0 else (own.high, own.low)
            low, high = low + weight * least[digit], high + weight * greatest[digit]
        margin = FEASIBILITY_MARGIN * (1 + np.abs(axis.points).max(initial=0))
        return axis.high.searchsorted(low - margin), axis.low.searchsorted(high + margin, "right") - 1

    def _feasible_keys(self) -> np.ndarray:
        count = check_size([axis.size for axis in self.axes[: -len(self._joint)]])
        keys = self._within(self._bare, np.arange(count) * (self.key_count // count))
        for axis in self._joint:
            first, last = self._reached(axis, keys)
            counts = last - first + 1
            if counts.sum() > MOST_CELLS:
                raise NotSymbolic(f"its decisions over several fluents need more than {MOST_CELLS:,} cells")
            keys = self._within([axis], np.repeat(keys, counts) + runs(first, counts) * self._strides[axis])
        return keys


def runs(first: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """`counts[i]` whole numbers from `first[i]` upwards, for each i in turn."""
    return np.arange(counts.sum()) + np.repeat(first - (np.cumsum(counts) - counts), counts)


def check_size(sizes: Sequence[int], limit: int = MOST_CELLS) -> int:
    size = math.prod(sizes)
    if size > limit:
        needed = f"{size:,}" if size < 10**12 else f"10^{math.log10(size):.0f}"
        raise NotSymbolic(f"it needs {needed} cells over {len(sizes)} axes, and the budget is {MOST_CELLS:,}")
    return size
