"""Content hashes of expressions, the same in every process."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable

from rddl_transfer.model.expr import Expr, fold
from rddl_transfer.model.operators import Op

COMMUTATIVE = frozenset({Op.AND, Op.OR, Op.COUNT, Op.ADD, Op.MUL, Op.MIN, Op.MAX, Op.EQUAL})
ASSOCIATIVE = COMMUTATIVE - {Op.EQUAL, Op.COUNT}
MODULUS = 2**256


def _hash(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest())


def digest(roots: Iterable[Expr], *extra: object) -> str:
    """Equal only for expressions that compute the very same floats."""
    known: dict[Expr, int] = {}
    hashes = [fold(root, lambda e, args: _hash(int(e.op), e.type, e.payload, args), known) for root in roots]
    return f"{_hash(hashes, extra):064x}"


class Meanings:
    """Hashes that ignore the order and grouping of sums, products and connectives, and interm names."""

    def __init__(self) -> None:
        self._known: dict[Expr, tuple[int, int]] = {}

    def __call__(self, root: Expr) -> int:
        return fold(root, self._combine, self._known)[0]

    @staticmethod
    def _combine(expr: Expr, args: list[tuple[int, int]]) -> tuple[int, int]:
        """The node's hash, and the sum of its operands' hashes for a parent of the same operator."""
        if expr.op is Op.SHARED:
            return args[0][0], 0
        if expr.op in COMMUTATIVE:
            merged = (
                operands if arg.op is expr.op and expr.op in ASSOCIATIVE else own
                for arg, (own, operands) in zip(expr.args, args)
            )
            operands = sum(merged) % MODULUS
            return _hash(int(expr.op), operands), operands
        payload = float(expr.payload) if expr.is_constant else expr.payload
        return _hash(int(expr.op), payload, [own for own, _ in args]), 0
