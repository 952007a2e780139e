"""The decisions of an XADD, one axis at a time.

A fluent with few values is an axis of those values. A linear form of continuous fluents is an axis of
sorted cut points, with each point and each gap as cells of their own: that is canonical, it keeps `<`
apart from `<=`, and it needs no LP.
"""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.model.expr import Expr
from rddl_transfer.model.intervals import Interval
from rddl_transfer.xadd.linear import Form, replay

Bounds = tuple[Fraction | float, Fraction | float]
# The cells at a cut can triple with each comparison that rounding decides there.
MOST_CELLS_AT_A_CUT = 3**5
# An int with more values is cut like a real, at the points where something changes.
LARGEST_FINITE_AXIS = 1024


class Test(NamedTuple):
    """A comparison whose outcome at its threshold depends on rounding."""

    left: Expr
    right: Expr
    is_monotone: bool


class FiniteAxis(NamedTuple):
    fluent: Expr
    low: int
    size: int


def finite_axes(ranges: Mapping[Expr, Interval], fluents: Iterable[Expr]) -> list[FiniteAxis]:
    axes = []
    for fluent in fluents:
        low, high = (0, 1) if fluent.type == "bool" else ranges[fluent]
        if fluent.is_enum or (fluent.type != "real" and high - low < LARGEST_FINITE_AXIS):
            axes.append(FiniteAxis(fluent, int(low), int(high - low) + 1))
    return axes


def is_bounded(bounds: Iterable[Fraction | float]) -> bool:
    return all(map(math.isfinite, bounds))


def is_bare(form: Form) -> bool:
    return len(form) == 1


def is_integral(form: Form) -> bool:
    return all(fluent.type == "int" for fluent, _ in form)


class CutAxis:
    """Cut i has position 2i + 1, and the gap below it has position 2i.

    Where floats round, a cut stands for every float near it and has several cells: one for each side of the
    cut on which the fluent may lie, and for each outcome of the comparisons that rounding decides there.
    """

    def __init__(
        self,
        form: Form,
        bounds: Bounds,
        cuts: Iterable[Fraction],
        tests: Mapping[Fraction, Sequence[Test]],
        rounds: bool,
    ) -> None:
        self.form, self.is_bounded = form, is_bounded(bounds)
        self.cuts = sorted(cuts, key=float)
        self.points = np.array(self.cuts, float)
        self.has_sides = rounds and is_bare(form) and not is_integral(form)
        # The least distance seen between a cut and another point that exact arithmetic tells apart from it.
        self.separation = float(np.diff(self.points).min(initial=math.inf))
        self._sorted_points: list[float] = self.points.tolist()
        self._position_of = {cut: 2 * index + 1 for index, cut in enumerate(self.cuts)}
        self._outcomes: dict[tuple[Fraction, Test], list[int]] = {}
        cells = [(0, 0)]
        for index, cut in enumerate(self.cuts):
            cells += [(2 * index + 1, side) for side in self._sides(cut, tests.get(cut, ()))]
            if not is_integral(form) or cut + 1 not in self._position_of:
                cells.append((2 * index + 2, 0))
        self.position, self.side = np.array(cells).T
        self.size = len(cells)
        ends = np.concatenate([[-math.inf], self.points, [math.inf]])
        self.low, self.high = ends[(self.position + 1) // 2], ends[self.position // 2 + 1]
        self.is_cut = self.position % 2 == 1
        low, high = map(float, bounds)
        self.in_bounds = np.where(self.is_cut, True, (self.high > low) & (self.low < high))

    @property
    def signature(self) -> tuple:
        """Equal for two axes only if their cells are the same."""
        outcomes = tuple((test, tuple(signs)) for test, signs in self._outcomes.items())
        return self.form, tuple(self.cuts), self.has_sides, outcomes

    def position_of(self, point: Fraction | float) -> int:
        found = self._position_of.get(point)  # type: ignore[arg-type]
        if found is not None:
            return found
        index = bisect.bisect(self._sorted_points, float(point))
        for neighbour in self._sorted_points[max(index - 1, 0) : index + 1]:
            self.separation = min(self.separation, abs(neighbour - float(point)))
        return 2 * index

    def first_cell(self, position: np.ndarray, side: np.ndarray | int = -1) -> np.ndarray:
        return np.searchsorted(3 * self.position + self.side, 3 * position + side, "left")

    def last_cell(self, position: np.ndarray, side: np.ndarray | int = 1) -> np.ndarray:
        return np.searchsorted(3 * self.position + self.side, 3 * position + side, "right") - 1

    def signs(self, threshold: Fraction, direction: int, test: Test | None) -> np.ndarray:
        """For each cell, the sign of `direction * (form - threshold)` as the simulator computes it."""
        position = self.position_of(threshold)
        at_cut = self.position == position
        signs = direction * np.where(at_cut, self.side, np.sign(self.position - position))
        if test and (threshold, test) in self._outcomes:
            signs[at_cut] = self._outcomes[threshold, test]
        return signs.astype(np.int8)

    def _sides(self, cut: Fraction, tests: Sequence[Test]) -> list[int]:
        sides = (-1, 0, 1) if self.has_sides else (0,)
        if not tests:
            return list(sides)
        possible = {side: [self._possible_signs(cut, side, test) for test in tests] for side in sides}
        if sum(math.prod(map(len, signs)) for signs in possible.values()) > MOST_CELLS_AT_A_CUT:
            raise NotSymbolic(f"rounding decides too many comparisons at {float(cut):g}")
        cells = [(side, *outcomes) for side in sides for outcomes in itertools.product(*possible[side])]
        for column, test in enumerate(tests, 1):
            self._outcomes[cut, test] = [cell[column] for cell in cells]
        return [cell[0] for cell in cells]

    def _possible_signs(self, cut: Fraction, side: int, test: Test) -> range:
        if not test.is_monotone:
            return range(-1, 2)
        ends = np.array(side_ends(np.float64(cut), side))
        signs = np.sign(replay(test.left, ends) - replay(test.right, ends))
        return range(int(signs.min()), int(signs.max()) + 1)


def side_ends(point: np.ndarray | np.float64, side: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest float on one side of a point. Side 0 is the point itself."""
    least = np.where(side < 0, -math.inf, np.where(side > 0, np.nextafter(point, math.inf), point))
    greatest = np.where(side > 0, math.inf, np.where(side < 0, np.nextafter(point, -math.inf), point))
    return least, greatest
