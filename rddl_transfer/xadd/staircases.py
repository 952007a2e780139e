"""`floor`, `ceil` and `round` of a bounded value, as a count of the thresholds that it passes."""

from __future__ import annotations

from collections.abc import Container

from rddl_transfer.meaning.operators import Op
from rddl_transfer.model import algebra as a
from rddl_transfer.model.expr import Expr, constant, fold
from rddl_transfer.model.intervals import Intervals

STAIRCASES = (Op.FLOOR, Op.CEIL, Op.ROUND)
MOST_STAIRS = 1024
# Past this size a float cannot hold a whole number and a half.
LARGEST_STAIR = 2**51


class Staircases:
    """Rewrites those that read a continuous fluent. The result is the same in floats, ties included."""

    def __init__(self, continuous: Container[Expr], range_of: Intervals) -> None:
        self._continuous, self._range_of = continuous, range_of
        self._known: dict[Expr, tuple[Expr, bool]] = {}

    def __call__(self, root: Expr) -> Expr:
        rewritten, _ = fold(root, self._rewrite, self._known)
        return rewritten

    def _rewrite(self, expr: Expr, args: list[tuple[Expr, bool]]) -> tuple[Expr, bool]:
        """The new expression, and whether it reads a continuous fluent."""
        varies = expr in self._continuous or any(reads for _, reads in args)
        operands = [operand for operand, _ in args]
        if varies and expr.op in STAIRCASES:
            low, high = self._range_of(expr)
            is_short = high - low <= MOST_STAIRS and max(-low, high) < LARGEST_STAIR
            if is_short and not self._range_of(expr.args[0]).undefined:
                passed = [_reaches(expr.op, operands[0], k) for k in range(int(low) + 1, int(high) + 1)]
                return a.apply(Op.ADD, a.count(passed), constant(int(low))), True
        return a.rebuild(expr, operands), varies


def _reaches(op: Op, value: Expr, whole: int) -> Expr:
    """Whether `op(value) >= whole`. A half rounds to the even neighbour."""
    if op is Op.FLOOR:
        return a.apply(Op.AT_MOST, constant(whole), value)
    if op is Op.CEIL:
        return a.apply(Op.LESS, constant(whole - 1), value)
    return a.apply(Op.LESS if whole % 2 else Op.AT_MOST, constant(whole - 0.5), value)
