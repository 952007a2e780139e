"""The preconditions of actions that cannot be listed: limits on one fluent, and constraints over several."""

from __future__ import annotations

import math
import sys
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from rddl_transfer.meaning.operators import Op
from rddl_transfer.model import algebra as a
from rddl_transfer.model.dynamics import Dynamics
from rddl_transfer.model.expr import FALSE, ONE, TRUE, ZERO, Expr, constant, find, postorder

ORDERINGS = (Op.LESS, Op.AT_MOST)
# x + |x| * this rounds to the next float above x (Rump, Zimmermann, Boldo and Melquiond, 2009).
NEXT_FLOAT = constant(2.0**-53 * (1 + 2.0**-52))
SMALLEST = constant(sys.float_info.min)
# A broken inequality is this much further from holding, so that a step by its excess crosses the line.
MARGIN = constant(1e-12)
# An undefined or infinite excess counts as this, so that excesses can be added and compared.
LARGEST_EXCESS = constant(1e100)


class Limit(NamedTuple):
    """The highest or the lowest value that a fluent may take, as a function of the state."""

    fluent: Expr
    is_upper: bool
    value: Expr


def separate(dynamics: Dynamics) -> tuple[list[Limit], list[Expr]]:
    """The limits and the constraints. What the fluents' ranges already imply is left out."""
    limits: list[Limit] = []
    constraints: list[Expr] = []
    for precondition in dynamics.preconditions:
        if dynamics.range_of(precondition).low == 1:
            continue
        excuse, demand = _as_implication(precondition)
        for part in a.conjuncts(demand):
            found = _as_limits(part)
            if not found:
                constraints.append(a.or_([excuse, part]))
            for limit in found:
                no_limit = constant(math.inf if limit.is_upper else -math.inf)
                limits.append(limit._replace(value=a.if_(excuse, no_limit, limit.value)))
    return limits, constraints


def _as_implication(condition: Expr) -> tuple[Expr, Expr]:
    """The states in which a condition holds whatever the action, and what it demands in the others."""
    options = condition.args if condition.op is Op.OR else (condition,)
    reads_action = [bool(find([option], Op.ACTION)) for option in options]
    return (
        a.or_(option for option, reads in zip(options, reads_action) if not reads),
        a.or_(option for option, reads in zip(options, reads_action) if reads),
    )


def _as_limits(condition: Expr) -> list[Limit]:
    read = find([condition], Op.ACTION)
    if len(read) != 1:
        return []
    (fluent,) = read
    if fluent.type != "bool":
        return list(_compared(fluent, condition))
    (may_be_on,), (may_be_off,) = (a.substitute([condition], {fluent: value}) for value in (TRUE, FALSE))
    return [Limit(fluent, True, a.number(may_be_on)), Limit(fluent, False, a.number(a.not_(may_be_off)))]


def _compared(fluent: Expr, condition: Expr) -> Iterator[Limit]:
    """The limits that a comparison of the bare fluent with a function of the state amounts to."""
    is_negated = condition.op is Op.NOT and condition.args[0].op in ORDERINGS
    comparison = condition.args[0] if is_negated else condition
    if comparison.op not in (*ORDERINGS, Op.EQUAL) or fluent not in comparison.args:
        return
    is_left = comparison.args[0] is fluent
    other = comparison.args[1 if is_left else 0]
    if find([other], Op.ACTION):
        return
    is_strict = (comparison.op is Op.LESS) != is_negated
    for is_upper in (True, False) if comparison.op is Op.EQUAL else (is_left != is_negated,):
        yield Limit(fluent, is_upper, _last_value(other, is_upper, is_strict))


def _last_value(limit: Expr, is_upper: bool, is_strict: bool) -> Expr:
    if not is_strict:
        return limit
    gap = a.apply(Op.MAX, a.apply(Op.MUL, a.apply(Op.ABS, limit), NEXT_FLOAT), SMALLEST)
    return a.apply(Op.SUB if is_upper else Op.ADD, limit, gap)


def excesses(constraints: Sequence[Expr], changeable: Container[Op] = (Op.ACTION,)) -> list[Expr]:
    """How far each constraint is from holding, by a change in such leaves. It is 0 exactly where it holds."""
    known: dict[Expr, tuple[Expr, Expr]] = {}
    acted_on: set[Expr] = set()
    for expr in postorder(constraints):
        if expr.op in changeable or not acted_on.isdisjoint(expr.args):
            acted_on.add(expr)
        if expr.type != "bool":
            known[expr] = ZERO, ZERO
        elif expr in acted_on:
            known[expr] = _distances(expr, [known[arg] for arg in expr.args])
        else:
            # Nothing can change this, so it must never look like the nearest way out.
            known[expr] = a.if_(expr, ZERO, LARGEST_EXCESS), a.if_(expr, LARGEST_EXCESS, ZERO)
    return [known[constraint][0] for constraint in constraints]


def _distances(expr: Expr, operands: list[tuple[Expr, Expr]]) -> tuple[Expr, Expr]:
    """How far a condition is from being true, and from being false."""
    to_true, to_false = [pair[0] for pair in operands], [pair[1] for pair in operands]
    match expr.op:
        case Op.NOT:
            return to_false[0], to_true[0]
        case Op.AND:
            return a.total(to_true), a.reduce(Op.MIN, to_false)
        case Op.OR:
            return a.reduce(Op.MIN, to_true), a.total(to_false)
        case Op.LESS | Op.AT_MOST:
            gap = _gap(expr, MARGIN)
            return a.if_(expr, ZERO, gap), a.if_(expr, gap, ZERO)
        case Op.EQUAL if expr.args[0].type in ("int", "real"):
            return a.if_(expr, ZERO, _gap(expr, SMALLEST)), a.number(expr)
    return a.if_(expr, ZERO, ONE), a.number(expr)


def _gap(comparison: Expr, margin: Expr) -> Expr:
    gap = a.apply(Op.ADD, a.apply(Op.ABS, a.apply(Op.SUB, *comparison.args)), margin)
    return a.if_(a.apply(Op.LESS, gap, LARGEST_EXCESS), gap, LARGEST_EXCESS)


def clusters(constraints: Sequence[Expr]) -> list[list[Expr]]:
    """The constraints in the smallest groups that share no action fluent."""
    parents: dict[Expr, Expr] = {}

    def root(node: Expr) -> Expr:
        while (parent := parents.setdefault(node, node)) is not node:
            parents[node] = parents[parent]
            node = parents[node]
        return node

    for constraint in constraints:
        for fluent in find([constraint], Op.ACTION):
            parents[root(fluent)] = root(constraint)
    groups: dict[Expr, list[Expr]] = {}
    for constraint in constraints:
        groups.setdefault(root(constraint), []).append(constraint)
    return list(groups.values())
