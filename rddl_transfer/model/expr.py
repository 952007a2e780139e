"""Ground expressions: typed, interned nodes, so that equal expressions are one object."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Container, Iterable
from typing import Any

from rddl_transfer.language.task import NUMERIC, scalar_type
from rddl_transfer.model.operators import PARTIAL, Op


class Expr:
    """An operator over `args`. `payload` is a constant's value, a fluent's key or a draw's identity.

    An enum value is its index, and `type` is then the enum's name.
    """

    __slots__ = ("__weakref__", "args", "op", "partial", "payload", "random", "type")

    def __init__(self, op: Op, args: tuple[Expr, ...], type_: str, payload: Any) -> None:
        self.op, self.args, self.type, self.payload = op, args, type_, payload
        self.random: bool = op is Op.DRAW
        # Whether the value may be infinite or undefined.
        self.partial: bool = op in PARTIAL and not (op is Op.DIV and args[1].is_constant and args[1].payload)
        for arg in args:
            self.random |= arg.random
            self.partial |= arg.partial
        self.partial &= type_ != "bool"

    @property
    def is_constant(self) -> bool:
        return self.op is Op.CONSTANT

    @property
    def is_enum(self) -> bool:
        return self.type not in NUMERIC

    def __repr__(self) -> str:
        if not self.args:
            return repr(self.payload)
        return f"{self.op.name.lower()}({', '.join(map(repr, self.args))})"


_interned: weakref.WeakValueDictionary[tuple, Expr] = weakref.WeakValueDictionary()


def node(op: Op, args: tuple[Expr, ...], type_: str, payload: Any = None) -> Expr:
    key = (op, args, type_, payload)
    found = _interned.get(key)
    if found is None:
        found = _interned[key] = Expr(op, args, type_, payload)
    return found


def live_nodes() -> int:
    return len(_interned)


def constant(value: bool | int | float, type_: str | None = None) -> Expr:
    return node(Op.CONSTANT, (), type_ or scalar_type(value), value)


TRUE, FALSE, ZERO, ONE = constant(True), constant(False), constant(0), constant(1)


def postorder(roots: Iterable[Expr], known: Container[Expr] = ()) -> list[Expr]:
    """Each node below `roots` once, operands first. It stops at `known` nodes and does not recurse."""
    order: list[Expr] = []
    seen: set[Expr] = set()
    stack = [(None, iter(roots))]  # type: list[tuple[Expr | None, Any]]
    while stack:
        parent, pending = stack[-1]
        for child in pending:
            if child not in seen and child not in known:
                seen.add(child)
                if child.args:
                    stack.append((child, iter(child.args)))
                    break
                order.append(child)
        else:
            stack.pop()
            if parent is not None:
                order.append(parent)
    return order


def find(roots: Iterable[Expr], *ops: Op) -> list[Expr]:
    return [expr for expr in postorder(roots) if expr.op in ops]


def fold(root: Expr, combine: Callable[[Expr, list[Any]], Any], results: dict[Expr, Any]) -> Any:
    """Compute a value for `root` from the values of its operands, filling `results` on the way."""
    for expr in postorder([root], results):
        results[expr] = combine(expr, [results[arg] for arg in expr.args])
    return results[root]
