"""Expected values as expressions without draws, by linearity and independence."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from rddl_transfer.meaning.operators import Op
from rddl_transfer.model import algebra as a
from rddl_transfer.model.distributions import distribution_of, mean
from rddl_transfer.model.expr import ONE, ZERO, Expr, constant, fold, node


class Mean(NamedTuple):
    value: Expr
    # The same sum with every term made positive. The rounding error of `value` grows with it.
    size: Expr


def supplied(role: str, identity: object, type_: str = "real") -> Expr:
    """A leaf for a value that the caller of a generated function supplies."""
    return node(Op.STATE, (), type_, (role, identity))


class Means:
    """Where no rule applies, the mean is a supplied leaf, to be found by listing the outcomes."""

    def __init__(self) -> None:
        # For each such leaf: the leaf for its size, and the expression that it is the mean of.
        self.unresolved: dict[Expr, tuple[Expr, Expr]] = {}
        self._means: dict[Expr, Mean] = {}
        self._draws: dict[Expr, frozenset[Expr]] = {}

    def __call__(self, root: Expr) -> Mean:
        return fold(root, self._mean, self._means)

    def draws(self, root: Expr) -> frozenset[Expr]:
        return fold(root, _draws_below, self._draws) if root.random else frozenset()

    def _mean(self, expr: Expr, args: list[Mean]) -> Mean:
        if not expr.random:
            return Mean(a.number(expr), a.apply(Op.ABS, expr))
        found = self._by_rule(expr, args)
        if found is None:
            found = Mean(supplied("mean", expr), supplied("size", expr))
            self.unresolved[found.value] = (found.size, expr)
        return found

    def _by_rule(self, expr: Expr, args: list[Mean]) -> Mean | None:
        values, sizes = [arg.value for arg in args], [arg.size for arg in args]
        match expr.op:
            case Op.SHARED:
                return args[0]
            case Op.ADD | Op.SUB | Op.COUNT:
                return Mean(
                    a.reduce(Op.SUB if expr.op is Op.SUB else Op.ADD, values), a.reduce(Op.ADD, sizes)
                )
            case Op.NEG:
                return Mean(a.apply(Op.NEG, *values), *sizes)
            case Op.MUL if self._are_independent(expr.args):
                return Mean(a.apply(Op.MUL, *values), a.apply(Op.MUL, *sizes))
            case Op.DIV if not expr.args[1].random:
                return Mean(a.apply(Op.DIV, *values), a.apply(Op.DIV, *sizes))
            case Op.NOT:
                return _chance(_complement(*values))
            case Op.AND if self._are_independent(expr.args):
                return _chance(a.reduce(Op.MUL, values))
            case Op.OR if self._are_independent(expr.args):
                return _chance(_any_of(values))
            case Op.IF if all(self._are_independent([expr.args[0], branch]) for branch in expr.args[1:]):
                return Mean(_mixed(expr.args[0], *values), _mixed(expr.args[0], values[0], *sizes[1:]))
            case Op.DRAW:
                return self._of_draw(expr)
        return None

    def _of_draw(self, draw: Expr) -> Mean | None:
        if distribution_of(draw).name == "Bernoulli":
            return None if draw.args[0].random else _chance(_clipped(*draw.args))
        formula = mean(draw)
        return None if formula is None else self(formula)

    def _are_independent(self, operands: Sequence[Expr]) -> bool:
        draws = [self.draws(operand) for operand in operands]
        return len(frozenset().union(*draws)) == sum(map(len, draws))


def _draws_below(expr: Expr, below: list[frozenset[Expr]]) -> frozenset[Expr]:
    own = frozenset([expr] if expr.op is Op.DRAW else [])
    return own.union(*below)


def _chance(value: Expr) -> Mean:
    return Mean(value, ONE)


def _complement(chance: Expr) -> Expr:
    return a.apply(Op.SUB, ONE, chance)


def _clipped(chance: Expr) -> Expr:
    """As the simulator's `uniform < chance` reads it, NaN included."""
    return a.if_(a.apply(Op.LESS, ZERO, chance), a.apply(Op.MIN, chance, constant(1.0)), ZERO)


def _any_of(chances: Sequence[Expr]) -> Expr:
    """Not 1 less the chance of none, which would round a tiny chance to 0."""
    result = chances[0]
    for chance in chances[1:]:
        result = a.apply(Op.ADD, result, a.apply(Op.MUL, _complement(result), chance))
    return result


def _mixed(condition: Expr, chance: Expr, then: Expr, otherwise: Expr) -> Expr:
    if not condition.random:
        return a.if_(condition, then, otherwise)
    return a.apply(Op.ADD, a.product(chance, then), a.product(_complement(chance), otherwise))
