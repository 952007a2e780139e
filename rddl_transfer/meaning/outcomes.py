"""The outcomes of draws that are whole numbers: the mass of each, and which ones hold nearly all of it."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

# No counting mass above 1e-100 is off by a larger share of itself, for means of up to a million.
MASS_ERROR = 1e-10
# Past this, floats cannot tell neighbouring counts apart.
LARGEST_COUNT = 2.0**52
Ends = Sequence[float]


@dataclass(frozen=True)
class Outcomes(ABC):
    # Of (values, *parameters), which broadcast.
    mass: Callable[..., np.ndarray]

    @abstractmethod
    def window(self, tail: float, *ranges: Ends) -> tuple[float, float]:
        """The first and last value. For any parameters in these ranges, at most `tail` lies outside."""


class Coin(Outcomes):
    def window(self, tail: float, *ranges: Ends) -> tuple[float, float]:
        return 0.0, 1.0


class Categories(Outcomes):
    def window(self, tail: float, *ranges: Ends) -> tuple[float, float]:
        return 0.0, len(ranges) - 1.0


@dataclass(frozen=True)
class Counts(Outcomes):
    """A family whose draws grow or shrink with each parameter, so that the ends of their ranges are worst."""

    # For each parameter, the valid values that give the least draws and the greatest.
    extremes: tuple[tuple[float, float], ...]
    # Of (count, *parameters): from that count on, no mass is more than this many times the one before it.
    growth: Callable[..., float]

    def window(self, tail: float, *ranges: Ends) -> tuple[float, float]:
        least, greatest = [], []
        for (low, high), (small, large) in zip(ranges, self.extremes):
            low, high = np.clip([low, high], min(small, large), max(small, large))
            least.append(low if small < large else high)
            greatest.append(high if small < large else low)
        return _window(self, tail, tuple(least), tuple(greatest))

    def above(self, count: float, parameters: Sequence[float]) -> float:
        """A geometric series that is above the masses of all greater counts."""
        growth = self.growth(count + 1, *parameters)
        return float(self.mass(count + 1, *parameters)) / (1 - growth) if growth < 1 else math.inf

    def up_to(self, count: float, parameters: Sequence[float]) -> float:
        """While the masses still rise, that of `count` is the greatest so far."""
        is_rising = count == 0 or self.growth(count, *parameters) >= 1
        return (count + 1) * float(self.mass(count, *parameters)) if is_rising else math.inf


@lru_cache(maxsize=4096)
@np.errstate(all="ignore")
def _window(counts: Counts, tail: float, least: tuple, greatest: tuple) -> tuple[float, float]:
    # Each side takes under half, which leaves room for the error of the masses.
    share = 0.49 * tail
    last = _first_count(lambda count: counts.above(count, greatest) <= share)
    first = _first_count(lambda count: counts.up_to(count, least) > share)
    return min(first, last, LARGEST_COUNT), last


def _first_count(holds: Callable[[float], bool]) -> float:
    """A count at which `holds` turns true, by doubling and then halving. Infinite if there is none."""
    below, above = -1.0, 0.0
    while not holds(above):
        if above > LARGEST_COUNT:
            return math.inf
        below, above = above, 2 * above + 1
    while above - below > 1:
        middle = (below + above) // 2
        below, above = (below, middle) if holds(middle) else (middle, above)
    return above
