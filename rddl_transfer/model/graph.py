"""Which fluents each fluent depends on."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from rddl_transfer.meaning.operators import Op
from rddl_transfer.model.expr import Expr, find, fold, postorder

FLUENTS = (Op.STATE, Op.ACTION)


def fluents_read(roots: Iterable[Expr]) -> list[Expr]:
    return find(roots, *FLUENTS)


def influences(definitions: Mapping[Expr, Expr], roots: Iterable[Expr]) -> set[Expr]:
    """Every fluent that can affect `roots`, now or after any number of steps."""
    seen: set[Expr] = set()
    pending = list(roots)
    while pending:
        fresh = postorder(pending, seen)
        seen.update(fresh)
        pending = [definitions[expr] for expr in fresh if expr in definitions]
    return {expr for expr in seen if expr.op in FLUENTS}


class NarrowReach:
    """`influences` for many roots in turn. Giving up past `most` state fluents keeps the total linear."""

    def __init__(self, definitions: Mapping[Expr, Expr], most: int) -> None:
        self._definitions, self._most = definitions, most
        self._reads: dict[Expr, frozenset[Expr] | None] = {}

    def __call__(self, roots: Iterable[Expr]) -> frozenset[Expr] | None:
        found: set[Expr] = set()
        pending, states = list(roots), 0
        while pending:
            read = self.reads(pending.pop())
            if read is None:
                return None
            fresh = read - found
            found |= fresh
            states += sum(fluent.op is Op.STATE for fluent in fresh)
            if states > self._most:
                return None
            pending += [self._definitions[fluent] for fluent in fresh if fluent in self._definitions]
        return frozenset(found)

    def reads(self, root: Expr) -> frozenset[Expr] | None:
        """The fluents in `root` itself, or None if they are too many."""
        return self._reads[root] if root in self._reads else fold(root, self._union, self._reads)

    def _union(self, expr: Expr, parts: list[frozenset[Expr] | None]) -> frozenset[Expr] | None:
        if expr.op in FLUENTS:
            return frozenset([expr])
        known = [part for part in parts if part is not None]
        if len(known) < len(parts):
            return None
        both = known[0] if len(known) == 1 else frozenset().union(*known)
        is_wide = len(both) > self._most and sum(fluent.op is Op.STATE for fluent in both) > self._most
        return None if is_wide else both
