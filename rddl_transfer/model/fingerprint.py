"""Content hashes of expressions, the same in every process."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable

from rddl_transfer.meaning.operators import Op
from rddl_transfer.model.expr import Expr, fold

MODULUS = 2**256


def _hash(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest())


def digest(roots: Iterable[Expr], *extra: object) -> str:
    """Equal only for expressions that compute the very same floats."""
    known: dict[Expr, int] = {}

    def combine(expr: Expr, args: list[int]) -> int:
        # Draws are told apart by the order in which they are met.
        payload = (expr.payload.distribution, len(known)) if expr.op is Op.DRAW else expr.payload
        return _hash(expr.op.name, expr.type, payload, args)

    hashes = [fold(root, combine, known) for root in roots]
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
        if expr.op.record.is_commutative:
            merged = (
                operands if arg.op is expr.op and expr.op.record.is_associative else own
                for arg, (own, operands) in zip(expr.args, args)
            )
            operands = sum(merged) % MODULUS
            return _hash(int(expr.op), operands), operands
        payload = float(expr.payload) if expr.is_constant else expr.payload
        if expr.op is Op.DRAW:
            payload = expr.payload._replace(parameters=())
        return _hash(int(expr.op), payload, [own for own, _ in args]), 0
