"""Ground expressions: typed, interned nodes, so that equal expressions are one object."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Container, Iterable
from typing import Any

from rddl_transfer.language.task import NUMERIC, scalar_type
from rddl_transfer.meaning.operators import Op

# Looking up a member of an enum is slow, and every new node needs these.
_CONSTANT, _DRAW = Op.CONSTANT, Op.DRAW


class Expr:
    """An operator over `args`. `payload` is a constant's value, a fluent's key or a draw's `Origin`.

    An enum value is its index, and `type` is then the enum's name.
    """

    __slots__ = ("__weakref__", "args", "is_constant", "op", "partial", "payload", "random", "type")

    def __init__(self, op: Op, args: tuple[Expr, ...], type_: str, payload: Any) -> None:
        self.op, self.args, self.type, self.payload = op, args, type_, payload
        self.is_constant = op is _CONSTANT
        random, partial = op is _DRAW, op.record.is_partial
        if self.is_constant:
            partial = type_ == "real" and not math.isfinite(payload)
        elif partial and op is Op.DIV:
            partial = not (args[1].is_constant and args[1].payload)
        for arg in args:
            random |= arg.random
            partial |= arg.partial
        self.random: bool = random
        # Whether finite fluents may give a value that is NaN or infinite.
        self.partial: bool = partial and type_ == "real"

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
    if value != value:
        return UNDEFINED
    if value == 0 and math.copysign(1, value) < 0:
        return NEGATIVE_ZERO
    return node(_CONSTANT, (), type_ or scalar_type(value), value)


# Not interned by value: NaN equals nothing, and -0.0 equals 0.0 although 1 / x tells them apart.
UNDEFINED, NEGATIVE_ZERO = Expr(_CONSTANT, (), "real", math.nan), Expr(_CONSTANT, (), "real", -0.0)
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
