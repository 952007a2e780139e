"""Interval arithmetic. A bool is 0 or 1. Rounding is monotone, so float ends hold for float results."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from rddl_transfer.runtime.functions import FAILED_CAST


class Range(tuple):
    """`(low, high)`, which cover every value but NaN. Each is a float, or an array for many cases at once.

    `undefined` says that the value may be NaN or infinite. Without it, an infinite end means no limit.
    Of an int, it says that the value may come from a failed cast.
    """

    low: Any
    high: Any
    undefined: Any

    def __new__(cls, low: Any, high: Any, undefined: Any = False) -> Range:
        self = tuple.__new__(cls, (low, high))
        self.low, self.high, self.undefined = low, high, undefined
        return self

    def __getnewargs__(self) -> tuple:
        return self.low, self.high, self.undefined

    @property
    def size(self) -> Any:
        return greater(-self.low, self.high)

    @property
    def is_bounded(self) -> Any:
        return (self.low > -math.inf) & (self.high < math.inf)

    def holds(self, value: float) -> Any:
        return (self.low <= value) & (value <= self.high)


# From the ranges of the operands, the range of the result.
Rule = Callable[..., Range]
ANYTHING = Range(-math.inf, math.inf)


def lesser(x: Any, y: Any) -> Any:
    """This and the next two are NumPy's functions, but several times as fast on single numbers."""
    return (
        (x if x < y or x != x else y) if isinstance(x, float) and isinstance(y, float) else np.minimum(x, y)
    )


def greater(x: Any, y: Any) -> Any:
    return (
        (x if x > y or x != x else y) if isinstance(x, float) and isinstance(y, float) else np.maximum(x, y)
    )


def where(test: Any, then: Any, otherwise: Any) -> Any:
    return np.where(test, then, otherwise) if isinstance(test, np.ndarray) else then if test else otherwise


def spanning(values: list[Any], undefined: Any) -> Range:
    """The range between these values. One that is NaN, as inf - inf is, says nothing."""
    low, high = reduce(lesser, values), reduce(greater, values)
    return Range(where(low == low, low, -math.inf), where(high == high, high, math.inf), undefined)


def _arithmetic(low: Any, high: Any, x: Range, y: Range) -> Range:
    """An infinite result of bounded operands is an overflow."""
    overflows = x.is_bounded & y.is_bounded & ((low == -math.inf) | (high == math.inf))
    low, high = where(low == low, low, -math.inf), where(high == high, high, math.inf)
    return Range(low, high, x.undefined | y.undefined | overflows)


def _exploding(values: list[Any], undefined: Any) -> Range:
    """For functions that reach infinity from modest operands."""
    low, high = spanning(values, undefined)
    return Range(low, high, undefined | (low == -math.inf) | (high == math.inf))


def monotone(function: Callable[[Any], Any], low: float = -math.inf, high: float = math.inf) -> Rule:
    """For a function that only rises or only falls, and is defined from `low` to `high`."""

    def rule(x: Range) -> Range:
        ends = [function(lesser(greater(end, low), high)) for end in x]
        return _exploding(ends, x.undefined | (x.low < low) | (x.high > high))

    return rule


def slowly_rising(function: Callable[[Any], Any], at_zero_too: bool) -> Rule:
    """For sqrt and ln, which cannot overflow."""

    def rule(x: Range) -> Range:
        outside = x.low < 0 if at_zero_too else x.low <= 0
        return spanning([function(greater(end, 0.0)) for end in x], x.undefined | outside)

    return rule


def cast(function: Callable[[Any], Any]) -> Rule:
    """For a rising function whose result is cast to int. A cast that fails gives a huge negative number."""

    def rule(x: Range) -> Range:
        may_fail = x.undefined | ((x.high >= -FAILED_CAST) & (x.high < math.inf))
        low = where(may_fail, -math.inf, function(x.low))
        return Range(low, greater(function(x.high), FAILED_CAST), may_fail)

    return rule


def wave(function: Callable[[Any], Any], peak: float) -> Rule:
    def rule(x: Range) -> Range:
        low, high = spanning([function(x.low), function(x.high)], False)
        low = where(_passes(x, peak + math.pi, 2 * math.pi), -1.0, low)
        return Range(low, where(_passes(x, peak, 2 * math.pi), 1.0, high), x.undefined)

    return rule


def _passes(x: Range, point: float, period: float) -> Any:
    """Whether x may hold `point` plus some periods. The margin is far more than this test's own rounding."""
    margin = 1e-9 * (1 + x.size)
    return np.floor((x.high + margin - point) / period) >= np.ceil((x.low - margin - point) / period)


def tangent(x: Range) -> Range:
    has_pole = _passes(x, math.pi / 2, math.pi)
    return spanning([where(has_pole, math.nan, np.tan(end)) for end in x], x.undefined)


def add(x: Range, y: Range) -> Range:
    return _arithmetic(x.low + y.low, x.high + y.high, x, y)


def subtract(x: Range, y: Range) -> Range:
    return _arithmetic(x.low - y.high, x.high - y.low, x, y)


def negate(x: Range) -> Range:
    return Range(-x.high, -x.low, x.undefined)


def magnitude(x: Range) -> Range:
    return Range(greater(greater(x.low, -x.high), 0.0), x.size, x.undefined)


def multiply(x: Range, y: Range) -> Range:
    corners = [where((p == 0) | (q == 0), 0.0, p * q) for p in x for q in y]
    low, high = reduce(lesser, corners), reduce(greater, corners)
    # A value that is squared at every step overflows within a dozen.
    explodes = (x.size == math.inf) & (y.size == math.inf)
    return Range(low, high, _arithmetic(low, high, x, y).undefined | explodes)


def square(x: Range) -> Range:
    return multiply(magnitude(x), magnitude(x))


def divide(x: Range, y: Range) -> Range:
    """Where an unbounded x meets an unbounded y, the other corners already give 0 and infinity."""
    corners = [where(abs(q) == math.inf, 0.0, np.divide(p, q)) for p in x for q in y]
    low, high, by_zero = reduce(lesser, corners), reduce(greater, corners), y.holds(0.0)
    undefined = _arithmetic(low, high, x, y).undefined | by_zero
    return Range(where(by_zero, -math.inf, low), where(by_zero, math.inf, high), undefined)


def int_divide(x: Range, y: Range) -> Range:
    """The quotient is largest at the divisors nearest to 0, and is 0 at 0 itself."""
    divisors = [y.low, y.high, *(lesser(greater(unit, y.low), y.high) for unit in (-1.0, 1.0))]
    quotients = []
    for p in x:
        for q in divisors:
            quotient = where(abs(p) == math.inf, p * np.sign(q), np.floor_divide(p, q))
            quotients.append(where(q == 0, 0.0, quotient))
    return spanning(quotients, False)


def remainder(x: Range, y: Range) -> Range:
    """It has the sign of y. Rounding can make it equal to y."""
    is_itself = (x.low >= 0) & (x.high < y.low)
    high = where(x.low >= 0, lesser(x.high, y.high), y.high)
    undefined = x.undefined | y.undefined | y.holds(0.0)
    return Range(where(is_itself, x.low, lesser(y.low, 0.0)), greater(high, 0.0), undefined)


def int_remainder(x: Range, y: Range) -> Range:
    low, high = remainder(x, y)
    low, high = greater(low, lesser(y.low + 1, 0.0)), lesser(high, greater(y.high - 1, 0.0))
    is_known = (x.low == x.high) & (y.low == y.high) & (y.low != 0) & x.is_bounded
    return Range(where(is_known, np.mod(x.low, y.low), low), where(is_known, np.mod(x.low, y.low), high))


def power(x: Range, y: Range) -> Range:
    """For a base that is not negative the extremes are at the corners."""
    is_whole = (y.low == y.high) & (np.floor(y.low) == y.low)
    is_odd = is_whole & (np.mod(y.low, 2) == 1)
    is_fraction = (y.low == y.high) & (np.floor(y.low) != y.low)
    bases = [where(is_fraction, greater(end, 0.0), size) for end, size in zip(x, magnitude(x))]
    low, high = spanning([np.power(base, exponent) for base in bases for exponent in y], False)
    may_flip = (x.low < 0) & (is_odd | (y.low != y.high))
    low = where(may_flip, -high, low)
    # An odd power rises, or falls on each side of 0.
    is_monotone = is_odd & ((y.low > 0) | (x.high < 0))
    ends = spanning([np.power(end, y.low) for end in x], False)
    low, high = where(is_monotone, ends.low, low), where(is_monotone, ends.high, high)
    # A zero or an infinity that came about on the way may have either sign.
    low = where(x.holds(0.0) & (y.low < 0) & (is_odd | (y.low != y.high)), -math.inf, low)
    high = where(x.undefined & (x.low == -math.inf), math.inf, high)
    low = where(x.undefined & (x.low == -math.inf), lesser(low, 0.0), low)
    # NaN to the power of 0 is 1, and so is 1 to the power of NaN.
    is_one = (x.undefined & y.holds(0.0)) | (y.undefined & x.holds(1.0))
    values = [low, high, where(is_one, 1.0, low)]
    has_no_root = (x.low < 0) & (is_fraction | (y.low != y.high))
    return _exploding(values, x.undefined | y.undefined | has_no_root)


def hypotenuse(x: Range, y: Range) -> Range:
    x, y = magnitude(x), magnitude(y)
    return _arithmetic(np.hypot(x.low, y.low), np.hypot(x.high, y.high), x, y)


def log_gamma(function: Callable[[Any], Any]) -> Rule:
    """It is convex. The margin covers the error of the series."""
    lowest_at, lowest, margin = 1.4616321449683623, -0.1214862905358497, 1e-10

    def rule(x: Range) -> Range:
        ends = [where((end > 0) & (end < 1e300), function(end)[()], math.inf) for end in x]
        low = where(x.holds(lowest_at), lowest, lesser(*ends))
        widening = where(x.low == x.high, 0.0, margin)
        low, high = low - widening * (1 + abs(low)), greater(*ends) + widening * (1 + abs(greater(*ends)))
        return _exploding([low, high], x.undefined)

    return rule


def least(x: Range, y: Range) -> Range:
    return Range(lesser(x.low, y.low), lesser(x.high, y.high), x.undefined | y.undefined)


def greatest(x: Range, y: Range) -> Range:
    return Range(greater(x.low, y.low), greater(x.high, y.high), x.undefined | y.undefined)


def _comparison(surely: Any, possibly: Any, x: Range, y: Range) -> Range:
    """A comparison with NaN is false."""
    return Range(where(x.undefined | y.undefined, 0.0, 1.0 * surely), 1.0 * possibly)


def less(x: Range, y: Range) -> Range:
    return _comparison(x.high < y.low, x.low < y.high, x, y)


def at_most(x: Range, y: Range) -> Range:
    return _comparison(x.high <= y.low, x.low <= y.high, x, y)


def equal(x: Range, y: Range) -> Range:
    return _comparison((x.high <= y.low) & (y.high <= x.low), (x.low <= y.high) & (y.low <= x.high), x, y)


def choice(test: Range, then: Range, otherwise: Range) -> Range:
    may_hold, may_fail = test.high > 0, test.low < 1
    return Range(
        lesser(where(may_hold, then.low, math.inf), where(may_fail, otherwise.low, math.inf)),
        greater(where(may_hold, then.high, -math.inf), where(may_fail, otherwise.high, -math.inf)),
        (may_hold & then.undefined) | (may_fail & otherwise.undefined),
    )


def total(*flags: Range) -> Range:
    return Range(sum(flag.low for flag in flags), sum(flag.high for flag in flags))


def largest_finite(values: np.ndarray) -> float:
    largest = max(values.max(initial=0), -values.min(initial=0))
    return float(largest if math.isfinite(largest) else np.abs(values[np.isfinite(values)]).max(initial=0))
