"""Interval analysis. A bool is 0 or 1. Rounding is monotone, so float bounds hold for float results."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from rddl_transfer.model.distributions import SUPPORT
from rddl_transfer.model.expr import Expr, fold
from rddl_transfer.model.operators import COMPARISONS, NUMPY, Op

# Each end is a float, or an array of them for many cases at once.
Interval = tuple[Any, Any]
ANYTHING = (-math.inf, math.inf)
INCREASING = frozenset(
    {Op.ADD, Op.MIN, Op.MAX, Op.SGN, Op.ROUND, Op.FLOOR, Op.CEIL, Op.EXP, Op.ATAN, Op.SINH, Op.TANH}
)
RANGES = {
    Op.SIN: (-1.0, 1.0), Op.COS: (-1.0, 1.0), Op.ACOS: (0.0, math.pi), Op.ASIN: (-math.pi / 2, math.pi / 2),
    Op.COSH: (1.0, math.inf), Op.HYPOT: (0.0, math.inf),
}  # fmt: skip


class Intervals:
    """The range of any expression, given the ranges of the fluents."""

    def __init__(self, fluents: Mapping[Expr, Interval]) -> None:
        self._known = dict(fluents)

    def __call__(self, root: Expr) -> Interval:
        with np.errstate(all="ignore"):
            return fold(root, _range, self._known)


def narrowed(ranges: Mapping[Expr, Interval], conditions: Iterable[Expr]) -> dict[Expr, Interval]:
    """The ranges, cut down by each condition that compares one of their fluents with something bounded."""
    result, range_of = dict(ranges), Intervals(ranges)
    for condition in conditions:
        negated = condition.op is Op.NOT and condition.args[0].op in (Op.LESS, Op.AT_MOST)
        comparison = condition.args[0] if negated else condition
        if comparison.op not in COMPARISONS:
            continue
        small, large = reversed(comparison.args) if negated else comparison.args
        strict = (comparison.op is Op.LESS) != negated
        for below, above in [(small, large), (large, small)][: 1 + (comparison.op is Op.EQUAL)]:
            if below in result:
                limit = _last_value(range_of(above)[1], strict, below.type != "real")
                result[below] = (result[below][0], min(result[below][1], limit))
            if above in result:
                limit = -_last_value(-range_of(below)[0], strict, above.type != "real")
                result[above] = (max(result[above][0], limit), result[above][1])
    return result


def _last_value(limit: float, strict: bool, whole: bool) -> float:
    if whole:
        return float(np.ceil(limit) - 1 if strict else np.floor(limit))
    return float(limit)


def _range(expr: Expr, args: list[Interval]) -> Interval:
    low, high = _raw_range(expr, args)
    if expr.type == "real":
        return np.where(low == low, low, -math.inf)[()], np.where(high == high, high, math.inf)[()]
    return low, high


def _raw_range(expr: Expr, args: list[Interval]) -> Interval:
    op = expr.op
    lows, highs = [low for low, _ in args], [high for _, high in args]
    if op in INCREASING:
        return NUMPY[op](*lows), NUMPY[op](*highs)
    match op:
        case Op.CONSTANT:
            return float(expr.payload), float(expr.payload)
        case Op.SHARED:
            return args[0]
        case Op.NOT:
            return 1.0 - highs[0], 1.0 - lows[0]
        case Op.AND:
            return reduce(np.minimum, lows), reduce(np.minimum, highs)
        case Op.OR:
            return reduce(np.maximum, lows), reduce(np.maximum, highs)
        case Op.COUNT:
            return sum(lows), sum(highs)
        case Op.LESS | Op.AT_MOST:
            return 1.0 * NUMPY[op](highs[0], lows[1]), 1.0 * NUMPY[op](lows[0], highs[1])
        case Op.EQUAL:
            surely = (highs[0] <= lows[1]) & (highs[1] <= lows[0])
            return 1.0 * surely, 1.0 * ((lows[0] <= highs[1]) & (lows[1] <= highs[0]))
        case Op.IF:
            may_hold, may_fail = highs[0] > 0, lows[0] < 1
            return (
                np.minimum(np.where(may_hold, lows[1], math.inf), np.where(may_fail, lows[2], math.inf)),
                np.maximum(np.where(may_hold, highs[1], -math.inf), np.where(may_fail, highs[2], -math.inf)),
            )
        case Op.SUB:
            return lows[0] - highs[1], highs[0] - lows[1]
        case Op.NEG:
            return -highs[0], -lows[0]
        case Op.ABS:
            return _magnitude(args[0])
        case Op.MUL:
            return _hull(
                [np.where((x == 0) | (y == 0), 0.0, np.multiply(x, y)) for x in args[0] for y in args[1]]
            )
        case Op.DIV | Op.FLOOR_DIV:
            low, high = _hull([np.divide(x, y) for x in args[0] for y in args[1]])
            safe = ((lows[1] > 0) | (highs[1] < 0)) & (low == low)
            low = low if op is Op.DIV else np.floor(low) - 1
            return np.where(safe, low, -math.inf)[()], np.where(safe, high, math.inf)[()]
        case Op.MOD:
            return np.minimum(lows[1], 0.0), np.maximum(highs[1] - (expr.type == "int"), 0.0)
        case Op.SQRT | Op.LN:
            return NUMPY[op](np.maximum(lows[0], 0.0)), NUMPY[op](highs[0])
        case Op.POW if expr.args[1].is_constant and lows[1] > 0:
            low, high = _magnitude(args[0]) if lows[1] % 2 == 0 else args[0]
            return np.power(low if lows[1] % 1 == 0 else np.maximum(low, 0.0), lows[1]), np.power(
                high, lows[1]
            )
        case Op.DRAW:
            by_parameters = {"Uniform": (lows[0], highs[-1]), "Binomial": (0.0, highs[0])}
            return (SUPPORT | by_parameters | {"Discrete": (0.0, len(args) - 1.0)}).get(
                expr.payload[0], ANYTHING
            )
    return RANGES.get(op, ANYTHING)


def _magnitude(interval: Interval) -> Interval:
    low, high = interval
    return np.maximum(np.maximum(low, -high), 0.0), np.maximum(-low, high)


def _hull(values: list[Any]) -> Interval:
    return reduce(np.minimum, values), reduce(np.maximum, values)
