"""The range of a ground expression, by the rules in the records of its operators and distributions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from rddl_transfer.meaning import ranges as r
from rddl_transfer.meaning.operators import COMPARISONS, GROWING, Op
from rddl_transfer.meaning.ranges import ANYTHING, Range
from rddl_transfer.model.casts import computes_on_a_cast
from rddl_transfer.model.distributions import distribution_of
from rddl_transfer.model.expr import Expr, fold

__all__ = ["ANYTHING", "Interval", "Intervals", "Range", "narrowed", "state_ranges"]

# A Range, or a plain (low, high) for a value that is always finite.
Interval = tuple[Any, Any]
# How many nodes of a branch are looked at again in the light of its condition. This keeps the time linear.
MOST_REVISITED = 24


class Intervals:
    """The range of any expression, given the ranges of the fluents."""

    def __init__(self, fluents: Mapping[Expr, Interval]) -> None:
        self._fluents = fluents
        self._known: dict[Expr, Range] = {}
        self._visits_left = 0

    def __call__(self, root: Expr) -> Range:
        if root in self._known:
            return self._known[root]
        with np.errstate(all="ignore"):
            return fold(root, self._first_range, self._known)

    def _first_range(self, expr: Expr, args: list[Range]) -> Range:
        if expr in self._fluents:
            return _as_range(self._fluents[expr])
        self._visits_left = MOST_REVISITED
        return self._range(expr, args, {})

    def _range(self, expr: Expr, args: list[Range], facts: dict[Expr, Range]) -> Range:
        if expr.is_constant:
            return Range(float(expr.payload), float(expr.payload)) if not expr.partial else _undefined(expr)
        if not args:
            return ANYTHING
        match expr.op:
            case Op.DRAW:
                is_undefined = False
                for parameter in args if expr.type == "real" else ():
                    is_undefined = is_undefined | parameter.undefined
                return Range(*distribution_of(expr).support(*args), is_undefined)
            case Op.IF if expr.type != "bool":
                test, then, otherwise = expr.args
                branches = (
                    self._given(test, True, then, args[1], facts),
                    self._given(test, False, otherwise, args[2], facts),
                )
                return r.choice(args[0], *branches)
            case Op.MUL if expr.args[0] is expr.args[1]:
                return _with_wrapping(expr, r.square(args[0]), args)
            case Op.MUL:
                for cast, other in ((0, 1), (1, 0)):
                    if expr.args[cast].op is Op.COUNT and len(expr.args[cast].args) == 1:
                        when_on = self._given(
                            expr.args[cast].args[0], True, expr.args[other], args[other], facts
                        )
                        low, high = r.choice(args[cast], when_on, Range(0.0, 0.0))
                        return Range(low, high, args[other].undefined)
        return _with_wrapping(expr, expr.op.record.range(*args), args)

    def _given(self, test: Expr, holds: bool, branch: Expr, known: Range, facts: dict[Expr, Range]) -> Range:
        """The range of a branch in the cases that take it."""
        if branch.is_constant or not (test.args or facts):
            return known
        learned = dict(facts)
        for comparison, is_true in _comparisons(test, holds):
            ends = [learned.get(arg) or self._known[arg] for arg in comparison.args]
            for expr, limit in _limited(comparison, is_true, *ends).items():
                learned[expr] = _meet(limit, learned.get(expr) or self._known[expr])
        return _meet(known, self._revisit(branch, learned)) if learned else known

    def _revisit(self, expr: Expr, facts: dict[Expr, Range]) -> Range:
        known = self._known[expr]
        if expr in facts or not expr.args or self._visits_left <= 0:
            return facts.get(expr, known)
        self._visits_left -= len(expr.args)
        if expr.op is Op.IF:
            test = self._revisit(expr.args[0], facts) if self._visits_left > 0 else self._known[expr.args[0]]
            return _meet(
                known, self._range(expr, [test, *(self._known[arg] for arg in expr.args[1:])], facts)
            )
        if self._visits_left < 0:
            return known
        args = [self._revisit(arg, facts) for arg in expr.args]
        if all(new is self._known[arg] for new, arg in zip(args, expr.args)):
            return known
        return self._range(expr, args, facts)


def narrowed(ranges: Mapping[Expr, Interval], conditions: Iterable[Expr]) -> dict[Expr, Interval]:
    """The ranges, cut down by each condition that compares one of their fluents with something bounded."""
    result, range_of = dict(ranges), Intervals(ranges)
    for condition in conditions:
        for comparison, is_true in _comparisons(condition, True):
            ends = [_as_range(result[arg]) if arg in result else range_of(arg) for arg in comparison.args]
            for fluent, limited in _limited(comparison, is_true, *ends).items():
                if fluent in result:
                    limited = _meet(limited, _as_range(result[fluent]))
                    result[fluent] = Range(float(limited.low), float(limited.high), bool(limited.undefined))
    return result


def state_ranges(
    by_type: Mapping[Expr, Interval],
    invariants: Iterable[Expr],
    next_state: Mapping[Expr, Expr],
    action_ranges: Mapping[Expr, Interval],
) -> dict[Expr, Interval]:
    """The ranges in valid states. Real fluents count as defined if no step can make one undefined."""
    invariants = list(invariants)
    hopeful = narrowed(narrowed(by_type, invariants), invariants)
    reals = [fluent for fluent in by_type if fluent.type == "real"]
    if not reals:
        return hopeful
    suspected = {**by_type, **{fluent: Range(*by_type[fluent], True) for fluent in reals}}
    wary = narrowed(narrowed(suspected, invariants), invariants)
    range_of = Intervals({**action_ranges, **hopeful})
    exposed = (fluent for fluent in reals if _as_range(wary[fluent]).undefined)
    return wary if any(range_of(next_state[fluent]).undefined for fluent in exposed) else hopeful


def _as_range(ends: Interval) -> Range:
    if isinstance(ends, Range):
        return ends
    return Range(*(end.astype(float, copy=False) if np.ndim(end) else float(end) for end in ends))


def _with_wrapping(expr: Expr, result: Range, operands: list[Range]) -> Range:
    """Arithmetic on the -2^63 of a failed cast can wrap around to any int. A remainder stays in its range."""
    if expr.type != "int" and (result.undefined is False or not computes_on_a_cast(expr)):
        return result
    if expr.op not in GROWING:
        return Range(result.low, result.high, r.where(result.is_bounded, False, result.undefined))
    wraps = operands[-1].undefined | (expr.op is not Op.INT_MOD and operands[0].undefined)
    undefined = wraps if expr.type == "int" else result.undefined
    return Range(r.where(wraps, -np.inf, result.low), r.where(wraps, np.inf, result.high), undefined)


def _undefined(constant: Expr) -> Range:
    return r.spanning([constant.payload], True)


def _meet(one: Range, other: Range) -> Range:
    return Range(
        r.greater(one.low, other.low), r.lesser(one.high, other.high), one.undefined & other.undefined
    )


def _comparisons(condition: Expr, holds: bool) -> Iterator[tuple[Expr, bool]]:
    """Comparisons of numbers whose truth follows from that of the condition."""
    pending = [(condition, holds)]
    for _ in range(MOST_REVISITED):
        if not pending:
            return
        expr, is_true = pending.pop()
        if expr.op is Op.NOT:
            pending.append((expr.args[0], not is_true))
        elif expr.op is (Op.AND if is_true else Op.OR):
            pending += [(arg, is_true) for arg in expr.args[:MOST_REVISITED]]
        elif expr.op in COMPARISONS and expr.args[0].type != "bool":
            yield expr, is_true


def _limited(comparison: Expr, is_true: bool, left: Range, right: Range) -> dict[Expr, Range]:
    """What the outcome of a comparison says of those of its operands that are not constant."""
    wholes = [arg.type != "real" for arg in comparison.args]
    if comparison.op is Op.EQUAL and is_true:
        both = _meet(left, right)
        limits = [_rounded_in(both, is_whole) for is_whole in wholes]
    elif comparison.op is Op.EQUAL:
        limits = [_without(left, right, wholes[0]), _without(right, left, wholes[1])]
    elif is_true:
        limits = _ordered(left, right, comparison.op is Op.LESS, wholes)
    else:
        # A comparison also fails where the other operand is NaN.
        large, small = _ordered(right, left, comparison.op is Op.AT_MOST, wholes[::-1])[::-1]
        limits = [_unless(right.undefined, left, large), _unless(left.undefined, right, small)]
    if is_true:
        # Neither is NaN then, and one that is bounded is not infinite either.
        limits = [Range(at.low, at.high, r.where(at.is_bounded, False, at.undefined)) for at in limits]
    found = {arg: limit for arg, limit in zip(comparison.args, limits) if not arg.is_constant}
    return {arg.args[0]: _of_size(limit) for arg, limit in found.items() if arg.op is Op.ABS} | found


def _of_size(size: Range) -> Range:
    """Only the -2^63 of a failed cast has a negative size."""
    return Range(r.where(size.low < 0, -np.inf, -size.high), size.high, size.undefined)


def _ordered(small: Range, large: Range, is_strict: bool, wholes: list[bool]) -> list[Range]:
    high = _last_value(large.high, is_strict, wholes[0])
    low = -_last_value(-small.low, is_strict, wholes[1]) + 0.0
    return [
        Range(small.low, r.lesser(small.high, high), small.undefined),
        Range(r.greater(large.low, low), large.high, large.undefined),
    ]


def _last_value(limit: Any, is_strict: bool, is_whole: bool) -> Any:
    if is_whole:
        return np.ceil(limit) - 1 if is_strict else np.floor(limit)
    return limit


def _rounded_in(ends: Range, is_whole: bool) -> Range:
    return Range(np.ceil(ends.low), np.floor(ends.high)) if is_whole else ends


def _without(ends: Range, other: Range, is_whole: bool) -> Range:
    """An int that differs from a known number loses that number, if it is one of its ends."""
    if not is_whole:
        return ends
    is_known = r.where(other.undefined, False, other.low == other.high)
    return Range(
        ends.low + (is_known & (ends.low == other.low)), ends.high - (is_known & (ends.high == other.low))
    )


def _unless(is_in_doubt: Any, wide: Range, narrow: Range) -> Range:
    low, high = (r.where(is_in_doubt, *ends) for ends in zip(wide, narrow))
    return Range(low, high, wide.undefined)
