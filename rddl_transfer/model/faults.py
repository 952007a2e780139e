"""What can go wrong only as a task runs: a draw with invalid parameters, and an int too large for floats."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rddl_transfer.errors import InputError, LimitError, Place, RddlTransferError
from rddl_transfer.meaning.operators import Op
from rddl_transfer.model import algebra as a
from rddl_transfer.model.distributions import distribution_of, violations
from rddl_transfer.model.expr import TRUE, ZERO, Expr, constant, fold, postorder
from rddl_transfer.model.intervals import Interval, Intervals, Range

# Ints are held in floats, which have every one below this. pyRDDLGym's go on to 2^63, and then wrap around.
WIDE_INT = 2**53
Places = Mapping[Expr, Place | None]


class Fault(NamedTuple):
    expr: Expr
    condition: Expr
    error: RddlTransferError


def too_wide(subject: str, at: Place | None) -> LimitError:
    advice = "keep it smaller, or make it a real, as in 1.0 * n"
    return LimitError(f"{subject} past the limit of 2^53 on the size of an int; {advice}", at)


def invalid_draws(roots: Sequence[Expr], places: Places, range_of: Intervals) -> list[Fault]:
    """Those that intervals cannot rule out."""
    return [
        Fault(
            draw, condition, InputError(f"{complaint}, but a reachable state breaks this", places.get(draw))
        )
        for draw in postorder([root for root in roots if root.random])
        if draw.op is Op.DRAW
        for complaint, condition in violations(distribution_of(draw), draw.args)
        if range_of(condition).high > 0
    ]


def wide_ints(roots: Sequence[Expr], places: Places, ranges: Mapping[Expr, Interval]) -> list[Fault]:
    """Refuse int arithmetic that can grow too large on bounded operands, and list that on unbounded ones."""
    written = {expr for expr in places if expr.type == "int" or (expr.args and expr.op is not Op.DRAW)}
    ints = [expr for expr in postorder(roots) if expr.args and expr in written] if written else []
    # Such a limit in the invariants stands for none.
    range_of = Intervals(
        {fluent: _without_wide_ends(ends) for fluent, ends in ranges.items()} if ints else {}
    )
    certain, possible = [], []
    for expr in ints:
        if range_of(expr).size >= WIDE_INT:
            condition = a.apply(Op.AT_MOST, constant(WIDE_INT), a.apply(Op.ABS, expr))
            operands = [range_of(arg) for arg in expr.args]
            if expr.op is not Op.DRAW and all(x.is_bounded and not x.undefined for x in operands):
                certain.append(
                    Fault(expr, condition, too_wide("in a valid state this int can be", places[expr]))
                )
            else:
                possible.append(
                    Fault(expr, condition, too_wide("in a reachable state this int is", places[expr]))
                )
    if found := int(range_of(detector(certain, roots)).high):
        raise certain[found - 1].error
    return possible


def detector(faults: Sequence[Fault], roots: Sequence[Expr]) -> Expr:
    """An expression that is 1 + the index of a fault that affects `roots`, or else 0."""
    return _worst(detectors(faults, roots)) if faults else ZERO


def detectors(faults: Sequence[Fault], roots: Sequence[Expr]) -> list[Expr]:
    """One for each root."""
    own: dict[Expr, list[Expr]] = {}
    for index, fault in enumerate(faults):
        own.setdefault(fault.expr, []).append(a.if_(fault.condition, constant(index + 1), ZERO))

    def combine(expr: Expr, below: list[Expr]) -> Expr:
        if expr.op is Op.IF:
            return _worst([below[0], a.if_(expr.args[0], below[1], below[2])])
        worst = _worst([*below, *own.get(expr, ())])
        sound = [arg for arg, fault in zip(expr.args, below) if fault is ZERO]
        return worst if worst is ZERO else a.if_(_is_needed(expr, sound), worst, ZERO)

    known: dict[Expr, Expr] = {}
    return [fold(root, combine, known) for root in roots]


def _worst(numbers: list[Expr]) -> Expr:
    return a.reduce(Op.MAX, list(dict.fromkeys(number for number in numbers if number is not ZERO)) or [ZERO])


def _is_needed(expr: Expr, sound: list[Expr]) -> Expr:
    """Whether no sound operand settles the result by itself."""
    match expr.op:
        case Op.AND:
            return a.and_(sound)
        case Op.OR:
            return a.not_(a.or_(sound))
        case Op.MUL:
            return a.and_(a.not_(a.equal(arg, ZERO)) for arg in sound)
    return TRUE


def _without_wide_ends(ends: Interval) -> Interval:
    low, high = ends
    if max(-low, high) < WIDE_INT / 2:
        return ends
    low, high = (-math.inf if low <= -WIDE_INT / 2 else low), (math.inf if high >= WIDE_INT / 2 else high)
    return Range(low, high, isinstance(ends, Range) and ends.undefined)
