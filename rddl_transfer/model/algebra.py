"""Constructors that simplify. None reorders float arithmetic, so results round as in pyRDDLGym."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rddl_transfer.meaning.operators import CASTS, COMPARISONS, WIDEST, Op
from rddl_transfer.model.expr import FALSE, ONE, TRUE, ZERO, Expr, constant, fold, node

LONGEST_FLATTENED = 64


class Origin(NamedTuple):
    """What makes a draw the one that it is. No substitution changes it, so two draws never become one."""

    distribution: str
    # The ground CPF, or the reward, that makes it.
    owner: tuple
    # Its parameters as they were grounded, and how many draws like it its owner had made with those. So the
    # source and the target reward share a draw, whatever other terms each has.
    parameters: tuple[Expr, ...]
    repeat: int


def not_(operand: Expr) -> Expr:
    if operand.is_constant:
        return FALSE if operand.payload else TRUE
    return operand.args[0] if operand.op is Op.NOT else node(Op.NOT, (operand,), "bool")


def and_(operands: Iterable[Expr]) -> Expr:
    return _connect(Op.AND, operands, TRUE, FALSE)


def or_(operands: Iterable[Expr]) -> Expr:
    return _connect(Op.OR, operands, FALSE, TRUE)


def _connect(op: Op, operands: Iterable[Expr], neutral: Expr, decisive: Expr) -> Expr:
    """Stops reading `operands` at the first decisive one, which keeps grounding sparse."""
    kept: dict[Expr, None] = {}
    for operand in operands:
        if operand is decisive:
            return decisive
        if operand is not neutral:
            kept[operand] = None
    if len(kept) <= 1:
        return next(iter(kept), neutral)
    if any(operand.op is Op.NOT and operand.args[0] in kept for operand in kept):
        return decisive
    return node(op, tuple(kept), "bool")


def conjuncts(root: Expr) -> list[Expr]:
    found, pending = [], [root]
    while pending:
        expr = pending.pop()
        if expr.op is Op.AND:
            pending.extend(reversed(expr.args))
        elif expr is not TRUE:
            found.append(expr)
    return found


def number(operand: Expr) -> Expr:
    return count([operand]) if operand.type == "bool" else operand


def count(operands: Sequence[Expr]) -> Expr:
    unknown = tuple(operand for operand in operands if not operand.is_constant)
    known = constant(operands.count(TRUE))
    return apply(Op.ADD, node(Op.COUNT, unknown, "int"), known) if unknown else known


def if_(condition: Expr, then: Expr, otherwise: Expr) -> Expr:
    if condition.is_constant:
        return then if condition.payload else otherwise
    if then is otherwise:
        return then
    if condition.op is Op.NOT:
        return if_(condition.args[0], otherwise, then)
    if then.type == otherwise.type == "bool":
        if then.is_constant:
            return or_([condition, otherwise]) if then.payload else and_([not_(condition), otherwise])
        if otherwise.is_constant:
            return or_([not_(condition), then]) if otherwise.payload else and_([condition, then])
        return node(Op.IF, (condition, then, otherwise), "bool")
    then, otherwise = number(then), number(otherwise)
    return node(Op.IF, (condition, then, otherwise), "real" if otherwise.type == "real" else then.type)


def cases(branches: Sequence[tuple[Expr, Expr]], otherwise: Expr) -> Expr:
    for condition, value in reversed(branches):
        otherwise = if_(condition, value, otherwise)
    return otherwise


def equal(left: Expr, right: Expr) -> Expr:
    if left.is_constant and not right.is_constant:
        left, right = right, left
    if left.type == right.type == "bool":
        if right.is_constant:
            return left if right.payload else not_(left)
        return TRUE if left is right else node(Op.EQUAL, (left, right), "bool")
    if right.is_constant and _is_small_lookup(left):
        condition, then, otherwise = left.args
        return if_(condition, equal(then, right), equal(otherwise, right))
    return apply(Op.EQUAL, left, right)


def _is_small_lookup(root: Expr) -> bool:
    """Whether this is a tree of `if` over constants, such as a policy's choice."""
    pending = [root]
    for _ in range(4 * LONGEST_FLATTENED):
        if not pending:
            return root.op is Op.IF
        expr = pending.pop()
        if expr.op is Op.IF:
            pending += expr.args[1:]
        elif not expr.is_constant:
            break
    return False


def apply(op: Op, *operands: Expr) -> Expr:
    """Arithmetic, a function or a comparison. `1.0 * n` and the like come back as ints."""
    args = tuple(map(number, operands))
    left, right = args[0], args[-1]
    if left.is_constant and right.is_constant:
        return _evaluate(op, args)
    if left.is_constant or right.is_constant:
        if simpler := _without_constant(op, left, right):
            return simpler
    elif op is Op.NEG and left.op is op:
        return left.args[0]
    # A real may be NaN, which does not equal itself.
    elif left is right and op in COMPARISONS and left.type != "real":
        return constant(op is not Op.LESS)
    return node(op, args, _result_type(op, left, right))


def _result_type(op: Op, left: Expr, right: Expr) -> str:
    """Operands that were written as reals may be ints by now, so two results cannot count on being whole."""
    if op.record.result != WIDEST:
        return op.record.result
    may_be_real = op is Op.MOD or (op is Op.POW and not (right.is_constant and right.payload >= 0))
    return "int" if left.type == right.type == "int" and not may_be_real else "real"


def _without_constant(op: Op, left: Expr, right: Expr) -> Expr | None:
    known, other = (left, right) if left.is_constant else (right, left)
    if known.payload == 0 and op is Op.MUL and not other.partial:
        return ZERO
    # A failed cast wraps around as an int, and not as a real.
    if known.type == "real" and other.op in CASTS:
        return None
    if known.payload == 0 and (op is Op.ADD or (op is Op.SUB and known is right)):
        return other
    if known.payload == 1 and (op is Op.MUL or (op is Op.DIV and known is right)):
        return other
    return None


def _is(expr: Expr, value: int) -> bool:
    return expr.is_constant and expr.payload == value


def product(left: Expr, right: Expr, *, from_right: bool = False, may_be_nan: bool = False) -> Expr:
    """RDDL's `*`. pyRDDLGym stops where the factor that it looks at first is 0, so `0 * (1 / 0)` is 0."""
    first, second = (right, left) if from_right else (left, right)
    if _is(first, 0):
        return ZERO
    if first.is_constant or not (second.partial or may_be_nan):
        return apply(Op.MUL, left, right)
    if first.type == "bool":
        return if_(first, second, ZERO)
    return if_(equal(first, ZERO), ZERO, apply(Op.MUL, left, right))


def _evaluate(op: Op, args: tuple[Expr, ...]) -> Expr:
    type_ = _result_type(op, args[0], args[-1])
    with np.errstate(all="ignore"):
        value = op.record.function_for(type_)(*(np.float64(arg.payload) for arg in args)).item()
    return constant(int(value) if type_ == "int" and np.isfinite(value) else value)


def total(operands: Sequence[Expr]) -> Expr:
    """A sum in the order of NumPy's pairwise summation, which pyRDDLGym's `sum_` uses."""
    if all(operand.type == "bool" or operand is ZERO for operand in operands):
        return count([operand for operand in operands if operand is not ZERO])
    size = len(operands)
    if size > 128:
        half = size // 2 - size // 2 % 8
        return apply(Op.ADD, total(operands[:half]), total(operands[half:]))
    blocked = size - size % 8
    lanes = [reduce(Op.ADD, operands[lane:blocked:8]) for lane in range(8)] if blocked else [ZERO]
    while len(lanes) > 1:
        lanes = [apply(Op.ADD, a, b) for a, b in zip(lanes[::2], lanes[1::2])]
    return reduce(Op.ADD, [*lanes, *operands[blocked:]])


def reduce(op: Op, operands: Sequence[Expr]) -> Expr:
    result = number(operands[0])
    for operand in operands[1:]:
        if operand is not (ZERO if op is Op.ADD else ONE if op is Op.MUL else None):
            result = apply(op, result, operand)
    return result


def draw(origin: Origin, parameters: Sequence[Expr], type_: str) -> Expr:
    args = tuple(map(number, parameters))
    if origin.distribution == "Bernoulli" and (_is(args[0], 0) or _is(args[0], 1)):
        return constant(bool(args[0].payload))
    if origin.distribution == "Discrete":
        possible = [index for index, chance in enumerate(args) if not _is(chance, 0)]
        if len(possible) == 1:
            return constant(possible[0], type_)
    return node(Op.DRAW, args, type_, origin)


def shared(key: tuple, value: Expr) -> Expr:
    return node(Op.SHARED, (value,), value.type, key) if value.random else value


def rebuild(expr: Expr, args: Sequence[Expr]) -> Expr:
    """`expr` over other operands."""
    if tuple(args) == expr.args:
        return expr
    match expr.op:
        case Op.NOT:
            return not_(args[0])
        case Op.AND:
            return and_(args)
        case Op.OR:
            return or_(args)
        case Op.COUNT:
            return count(args)
        case Op.IF:
            return if_(*args)
        case Op.EQUAL:
            return equal(*args)
        case Op.SHARED:
            return shared(expr.payload, args[0])
        case Op.DRAW:
            return draw(expr.payload, args, expr.type)
    return apply(expr.op, *args)


def substitute(roots: Iterable[Expr], replacements: Mapping[Expr, Expr]) -> list[Expr]:
    results = dict(replacements)
    return [fold(root, rebuild, results) for root in roots]
