"""Functions that are linear within each cell: `intercept[cell] + slopes[cell] . x`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from rddl_transfer.model.expr import Expr
from rddl_transfer.xadd.grid import Ends

Slopes = dict[Expr, np.ndarray]


class Enclosure(NamedTuple):
    """In each cell, lower + slopes . x <= f(x) <= upper + slopes . x.

    Where f is known exactly, `upper` is the same object as `lower`, and is not computed twice.
    """

    lower: np.ndarray
    upper: np.ndarray
    slopes: Slopes

    @classmethod
    def zero(cls, shape: int | tuple[int, ...], sloped: Iterable[Expr]) -> Enclosure:
        intercepts = np.zeros(shape)
        return cls(intercepts, intercepts, {fluent: np.zeros(shape) for fluent in sloped})

    @property
    def is_exact(self) -> bool:
        return self.upper is self.lower

    @property
    def arrays(self) -> list[np.ndarray]:
        sides = [self.lower] if self.is_exact else [self.lower, self.upper]
        return [*sides, *self.slopes.values()]

    def map(self, change: Callable[[np.ndarray], np.ndarray]) -> Enclosure:
        """Each array rearranged in the same way."""
        slopes = {fluent: change(slope) for fluent, slope in self.slopes.items()}
        return self.with_intercepts(change, slopes)

    def with_intercepts(self, change: Callable[[np.ndarray], np.ndarray], slopes: Slopes) -> Enclosure:
        lower = change(self.lower)
        return Enclosure(lower, lower if self.is_exact else change(self.upper), slopes)

    def plus(self, exact: Enclosure) -> Enclosure:
        slopes = {fluent: slope + exact.slopes[fluent] for fluent, slope in self.slopes.items()}
        return self.with_intercepts(exact.lower.__add__, slopes)

    def add_in_place(self, exact: Enclosure) -> None:
        for side in (self.lower,) if self.is_exact else (self.lower, self.upper):
            side += exact.lower
        for fluent, slope in self.slopes.items():
            slope += exact.slopes[fluent]

    def lower_range(self, ends: Ends) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest value of the lower side in each cell."""
        if not self.slopes:
            return self.lower, self.lower
        low, high = extremes(ends, self.slopes)
        return self.lower + low, self.lower + high

    def flat_on_cuts(self, ends: Ends) -> Enclosure:
        """On a cut a fluent has one value, so it needs no slope there, where one could grow without end."""
        if not self.slopes:
            return self
        points = {fluent: np.where(low == high, low, 0.0) for fluent, (low, high) in ends.items()}
        shift = sum(slope * points[fluent] for fluent, slope in self.slopes.items())
        slopes = {fluent: slope * np.less(*ends[fluent]) for fluent, slope in self.slopes.items()}
        return self.with_intercepts(lambda intercepts: intercepts + shift, slopes)


def extremes(ends: Ends, slopes: Slopes) -> tuple[np.ndarray | float, np.ndarray | float]:
    """The least and the greatest value of `slopes . x` in each cell."""
    low: np.ndarray | float = 0.0
    high: np.ndarray | float = 0.0
    for fluent, slope in slopes.items():
        products = [np.where(slope == 0, 0.0, end) * slope for end in ends[fluent]]
        low, high = low + np.minimum(*products), high + np.maximum(*products)
    return low, high
