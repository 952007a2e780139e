"""A reward as a weighted sum of terms, with exact weights so that shared terms cancel."""

from __future__ import annotations

import math
from collections.abc import Callable, Container
from fractions import Fraction

from rddl_transfer.errors import LimitError, Place
from rddl_transfer.meaning.operators import CASTS, Op
from rddl_transfer.model import algebra as a
from rddl_transfer.model.distributions import mean
from rddl_transfer.model.expr import FALSE, ONE, ZERO, Expr, constant, postorder

Terms = dict[Expr, Fraction]
Parts = list[tuple[Expr, Fraction]]
LONGEST_DISTRIBUTED = 8
# Where weights this many times those that remain cancel, their rounding shows in the result.
MOST_CANCELLED = 1e7
UNIT = Fraction(1)
# It leaves room for the squares of returns, which their variance needs.
LARGEST_WEIGHT = 10**100


def decimal_value(expr: Expr) -> Fraction | None:
    """A constant as the user wrote it, so that 0.45 - 0.3 is 0.15."""
    return Fraction(repr(expr.payload + 0)) if expr.is_constant and math.isfinite(expr.payload) else None


def split(root: Expr, whole: Container[Expr] = (), *, expected: bool = False) -> Terms:
    """The terms of `root`. Nodes in `whole` stay in one piece. With `expected`, only the mean is kept."""
    return weigh(decompose(root, whole, expected=expected))


def split_reward(root: Expr, whole: Container[Expr] = (), *, expected: bool = False) -> Terms:
    """`split` for a reward that is shown or written out. It stays whole if huge weights cancel in it."""
    parts = decompose(root, whole, expected=expected)
    terms, gross = weigh(parts), dict.fromkeys(parts, 0.0) | {root: 1.0}
    for expr, pieces in parts.items():
        for part, factor in pieces or ():
            gross[part] += size_of(factor) * gross[expr]
    net = max([1.0, *map(size_of, terms.values())])
    leaves = [expr for expr, pieces in parts.items() if pieces is None]
    # The cast of an undefined value is huge under any weight.
    drops_a_cast = any(leaf.op in CASTS and leaf.args[0].partial for leaf in leaves if leaf not in terms)
    is_faithful = not drops_a_cast and all(gross[leaf] <= MOST_CANCELLED * net for leaf in leaves)
    return terms if is_faithful else {a.number(root): UNIT}


def size_of(weight: Fraction) -> float:
    return abs(float(weight)) if abs(weight.numerator) < LARGEST_WEIGHT**3 * weight.denominator else math.inf


def decompose(root: Expr, whole: Container[Expr] = (), *, expected: bool = False) -> dict[Expr, Parts | None]:
    """Each node on the way from `root` to its terms, before its parts. A term has None."""
    return parents_first(root, lambda expr: _parts(expr, whole, expected))


def parents_first(root: Expr, parts_of: Callable[[Expr], Parts | None]) -> dict[Expr, Parts | None]:
    parts: dict[Expr, Parts | None] = {}
    order: dict[Expr, None] = {}
    stack = [(root, False)]
    while stack:
        expr, finished = stack.pop()
        if finished:
            order[expr] = None
        elif expr not in parts:
            parts[expr] = None
            found = parts_of(expr)
            # A rewrite that leads back to a node still being split would lose that node's weight.
            if any(part in parts and part not in order for part, _ in found or ()):
                found = None
            parts[expr] = found
            stack.append((expr, True))
            stack.extend((part, False) for part, _ in found or ())
    return {expr: parts[expr] for expr in reversed(order)}


def weigh(parts: dict[Expr, Parts | None], at: Place | None = None) -> Terms:
    weights = {next(iter(parts)): UNIT}
    for expr, pieces in parts.items():
        for part, factor in pieces or ():
            weight = weights[expr] if factor is UNIT else factor * weights[expr]
            weights[part] = weights[part] + weight if part in weights else weight
    terms = {expr: weights[expr] for expr, pieces in parts.items() if pieces is None and weights[expr]}
    if any(abs(weight.numerator) > LARGEST_WEIGHT * weight.denominator for weight in terms.values()):
        raise too_heavy(at)
    return terms


def too_heavy(at: Place | None) -> LimitError:
    return LimitError(
        f"a weight in the reward is over the limit of {LARGEST_WEIGHT:.0e}; returns could overflow", at
    )


def _parts(expr: Expr, whole: Container[Expr], expected: bool) -> Parts | None:
    if expr in whole:
        return None
    value = decimal_value(expr)
    if value is not None:
        return None if expr is ONE else [(ONE, value)]
    match expr.op:
        case Op.ADD | Op.COUNT | Op.SHARED:
            return [(arg, UNIT) for arg in expr.args]
        case Op.SUB:
            return [(expr.args[0], UNIT), (expr.args[1], -UNIT)]
        case Op.NEG:
            return [(expr.args[0], -UNIT)]
        case Op.DIV if divisor := decimal_value(expr.args[1]):
            return [(expr.args[0], 1 / divisor)]
        case Op.MUL:
            return _factored(*expr.args) or (_averaged(*expr.args) if expected else None)
        case Op.IF if expr.type != "bool" and not expr.is_enum:
            return _guarded(expr, whole, expected)
        case Op.DRAW if expected and (average := mean(expr)):
            return [(average, UNIT)]
    return None


def _factored(left: Expr, right: Expr) -> Parts | None:
    """Pull a constant factor out of a product."""
    for factor, other in ((left, right), (right, left)):
        if (value := decimal_value(factor)) is not None:
            return [(other, value)]
    (left_scale, left_rest), (right_scale, right_rest) = _scaled(left), _scaled(right)
    if left_rest is left and right_rest is right:
        return None
    return [(a.apply(Op.MUL, left_rest, right_rest), left_scale * right_scale)]


def _scaled(expr: Expr) -> tuple[Fraction, Expr]:
    if expr.op is Op.NEG:
        return Fraction(-1), expr.args[0]
    if expr.op is Op.MUL:
        for factor, other in (expr.args, expr.args[::-1]):
            if (value := decimal_value(factor)) is not None:
                return value, other
    return Fraction(1), expr


def _averaged(left: Expr, right: Expr) -> Parts | None:
    """The mean of a product with one random factor."""
    for fixed, random in ((left, right), (right, left)):
        if random.random and not fixed.random:
            pieces = _parts(random, (), True)
            # A cast or a name alone would give the same product again.
            while pieces and len(pieces) == 1 and random.op in (Op.COUNT, Op.SHARED):
                random = random.args[0]
                pieces = _parts(random, (), True)
            if pieces:
                return [(a.product(fixed, piece), factor) for piece, factor in pieces]
    return None


def _guarded(expr: Expr, whole: Container[Expr], expected: bool) -> Parts | None:
    """`if` as a sum of its guarded branches, so that a change in one branch cancels the other."""
    condition, then, otherwise = expr.args
    then_value, other_value = decimal_value(then), decimal_value(otherwise)
    if then_value is not None and other_value is not None:
        return [(condition, then_value - other_value), (ONE, other_value)]
    if not expected and any(inner.op is Op.DRAW for inner in postorder([condition], whole)):
        return None
    if then_value != 0 and other_value != 0:
        return [(a.if_(condition, then, ZERO), Fraction(1)), (a.if_(condition, ZERO, otherwise), Fraction(1))]
    guard, branch = (condition, then) if other_value == 0 else (a.not_(condition), otherwise)
    if _chain_length(branch) > LONGEST_DISTRIBUTED:
        return None
    pieces = _parts(branch, whole, expected and not guard.random)
    if pieces is None:
        return None
    return [
        (a.if_(guard, piece, FALSE if piece.type == "bool" else ZERO), factor) for piece, factor in pieces
    ]


def _chain_length(expr: Expr) -> int:
    length = 0
    while expr.op is Op.IF and length <= LONGEST_DISTRIBUTED:
        length, expr = length + 1, expr.args[2] if expr.args[2].op is Op.IF else expr.args[1]
    return length


def subtract(left: Terms, right: Terms) -> Terms:
    weights = {term: left.get(term, Fraction(0)) - right.get(term, 0) for term in left | right}
    return {term: weight for term, weight in weights.items() if weight}


def add(left: Terms, right: Terms) -> Terms:
    return subtract(left, {term: -weight for term, weight in right.items()})


def combine(terms: Terms) -> Expr:
    return a.total([a.apply(Op.MUL, constant(float(weight)), term) for term, weight in terms.items()])
