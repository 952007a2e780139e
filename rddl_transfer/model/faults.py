"""Probabilities that depend on the state, and so can leave their range only as the task runs."""

from __future__ import annotations

from collections.abc import Sequence

from rddl_transfer.model import algebra as a
from rddl_transfer.model.distributions import PROBABILITY_AT, SUM_TOLERANCE
from rddl_transfer.model.expr import FALSE, ONE, TRUE, ZERO, Expr, constant, find, fold
from rddl_transfer.model.intervals import Intervals
from rddl_transfer.model.operators import Op


def fault_detector(roots: Sequence[Expr], range_of: Intervals) -> tuple[list[Expr], Expr]:
    """The suspect draws, and an expression that is 1 + the index of one made with a bad probability."""
    suspects = {draw: bad for draw in find(roots, Op.DRAW) if range_of(bad := _is_bad(draw))[1] > 0}
    numbers = {draw: constant(index + 1) for index, draw in enumerate(suspects)}

    def fault(expr: Expr, faults: list[Expr]) -> Expr:
        if expr.op is Op.IF:
            return _worst([faults[0], a.if_(expr.args[0], faults[1], faults[2])])
        if expr in suspects:
            return _worst([*faults, a.if_(suspects[expr], numbers[expr], ZERO)])
        worst = _worst(faults)
        return worst if worst is ZERO else a.if_(_is_needed(expr), worst, ZERO)

    known: dict[Expr, Expr] = {}
    return list(suspects), _worst([fold(root, fault, known) for root in roots]) if suspects else ZERO


def _worst(faults: list[Expr]) -> Expr:
    return a.reduce(Op.MAX, [fault for fault in faults if fault is not ZERO] or [ZERO])


def _is_needed(expr: Expr) -> Expr:
    """Whether no fixed operand settles the result before a random one is looked at."""
    fixed = [arg for arg in expr.args if not arg.random]
    match expr.op:
        case Op.AND:
            return a.and_(fixed)
        case Op.OR:
            return a.not_(a.or_(fixed))
        case Op.MUL:
            return a.and_(a.not_(a.equal(arg, ZERO)) for arg in fixed)
    return TRUE


def _is_bad(draw: Expr) -> Expr:
    name = draw.payload[0]
    if name in PROBABILITY_AT:
        chance = draw.args[PROBABILITY_AT[name]]
        return a.or_([a.apply(Op.LESS, chance, ZERO), a.apply(Op.LESS, ONE, chance)])
    if name == "Discrete":
        excess = a.apply(Op.ABS, a.apply(Op.SUB, a.total(draw.args), ONE))
        negative = (a.apply(Op.LESS, chance, ZERO) for chance in draw.args)
        return a.or_([*negative, a.apply(Op.LESS, constant(SUM_TOLERANCE), excess)])
    return FALSE
