"""Where a failed cast to int can end up. pyRDDLGym types values as it goes, so a real may hold an int."""

from __future__ import annotations

from rddl_transfer.meaning.operators import CASTS, GROWING, Op
from rddl_transfer.model.expr import Expr
from rddl_transfer.runtime.functions import FAILED_CAST

# These give one of their last two operands, with its type.
CHOICES = frozenset({Op.IF, Op.MIN, Op.MAX, Op.SHARED})


def computes_on_a_cast(expr: Expr) -> bool:
    """Whether this may be int arithmetic on the result of a cast, whatever its type as written."""
    if expr.op not in GROWING or not any(arg.op in CHOICES or _is_cast(arg) for arg in expr.args):
        return False
    ints = [[option for option in _options(arg) if option.type == "int"] for arg in expr.args]
    return all(ints) and any(_is_cast(option) for options in ints for option in options)


def _is_cast(expr: Expr) -> bool:
    return expr.op in CASTS or (expr.is_constant and expr.payload == FAILED_CAST)


def _options(root: Expr) -> set[Expr]:
    found, pending = {root}, [root]
    while pending:
        expr = pending.pop()
        if expr.op in CHOICES:
            pending += set(expr.args[-2:]) - found
            found.update(expr.args[-2:])
    return found
