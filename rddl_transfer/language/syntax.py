"""The syntax tree of RDDL. Nodes made by the compiler have no place."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rddl_transfer.errors import Place

Scalar = bool | int | float


class Constant(NamedTuple):
    value: Scalar
    at: Place | None = None


class Literal(NamedTuple):
    """An object or an enum value, without its `@`."""

    name: str
    at: Place | None = None


class Variable(NamedTuple):
    name: str
    at: Place | None = None


class Reference(NamedTuple):
    """A pvariable, primed or not, or an object written without `@`."""

    name: str
    args: tuple[Node, ...] = ()
    at: Place | None = None


class Unary(NamedTuple):
    op: str
    operand: Node
    at: Place | None = None


class Chain(NamedTuple):
    """Operands joined from the left by operators of one precedence, kept flat so that sums may be long."""

    ops: tuple[str, ...]
    args: tuple[Node, ...]
    at: Place | None = None


class If(NamedTuple):
    condition: Node
    then: Node
    otherwise: Node
    at: Place | None = None

    def unrolled(self) -> tuple[list[tuple[Node, Node]], Node]:
        """The branches of an else-if chain and its last `else`, without recursion."""
        branches = []
        node: Node = self
        while isinstance(node, If):
            branches.append((node.condition, node.then))
            node = node.otherwise
        return branches, node


class Switch(NamedTuple):
    subject: Node
    labels: tuple[Literal | None, ...]
    args: tuple[Node, ...]
    at: Place | None = None


class Call(NamedTuple):
    function: str
    args: tuple[Node, ...]
    at: Place | None = None


class Draw(NamedTuple):
    distribution: str
    args: tuple[Node, ...]
    at: Place | None = None


class DiscreteDraw(NamedTuple):
    distribution: str
    type: str
    labels: tuple[Literal, ...]
    args: tuple[Node, ...]
    at: Place | None = None


class VectorDraw(NamedTuple):
    distribution: str
    variable: str
    args: tuple[Reference, ...]
    at: Place | None = None


class Aggregate(NamedTuple):
    op: str
    variables: tuple[tuple[str, str], ...]
    body: Node
    at: Place | None = None


class Matrix(NamedTuple):
    op: str
    row: str
    column: str
    body: Node
    at: Place | None = None


Node = (
    Constant | Literal | Variable | Reference | Unary | Chain | If | Switch | Call
    | Draw | DiscreteDraw | VectorDraw | Aggregate | Matrix
)  # fmt: skip


class PVariable(NamedTuple):
    name: str
    parameters: tuple[str, ...]
    kind: str
    type: str
    default: Constant | Literal | None = None
    at: Place | None = None


class Cpf(NamedTuple):
    name: str
    parameters: tuple[str, ...]
    body: Node
    at: Place | None = None


class TypeDef(NamedTuple):
    """An enum or an object list. An object type that the instance fills has no members."""

    name: str
    members: tuple[Literal, ...] | None
    at: Place | None = None


class Assignment(NamedTuple):
    name: str
    args: tuple[Literal, ...]
    value: Constant | Literal
    at: Place | None = None


class Override(NamedTuple):
    """A `--set`. A variable stands for every object of its type."""

    name: str
    args: tuple[Literal | Variable, ...]
    value: Constant | Literal
    at: Place | None = None


class Domain(NamedTuple):
    name: str
    requirements: tuple[str, ...]
    types: tuple[TypeDef, ...]
    pvariables: tuple[PVariable, ...]
    cpfs: tuple[Cpf, ...]
    reward: Node
    conditions: dict[str, tuple[Node, ...]]
    at: Place | None = None


class Policy(NamedTuple):
    name: str
    domain: Literal | None
    types: tuple[TypeDef, ...]
    pvariables: tuple[PVariable, ...]
    cpfs: tuple[Cpf, ...]
    at: Place | None = None


class NonFluents(NamedTuple):
    name: str
    domain: Literal | None
    objects: tuple[TypeDef, ...]
    values: tuple[Assignment, ...]
    at: Place | None = None


class Instance(NamedTuple):
    name: str
    domain: Literal | None
    non_fluents: Literal | None
    objects: tuple[TypeDef, ...]
    values: tuple[Assignment, ...]
    start: tuple[Assignment, ...]
    settings: dict[str, Constant | Literal]
    at: Place | None = None


Block = Domain | Policy | NonFluents | Instance

TERMINATION, PRECONDITIONS, INVARIANTS = "termination", "action-preconditions", "state-invariants"


def children(node: Node) -> Sequence[Node]:
    match node:
        case Constant() | Literal() | Variable():
            return ()
        case Unary():
            return (node.operand,)
        case If():
            branches, otherwise = node.unrolled()
            return (*(part for branch in branches for part in branch), otherwise)
        case Switch():
            return (node.subject, *node.args)
        case Aggregate() | Matrix():
            return (node.body,)
        case _:
            return node.args


def walk(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(reversed(children(node)))


def is_draw(node: Node) -> bool:
    match node:
        case Draw():
            return not node.distribution.endswith("Delta")
        case Aggregate():
            return node.op.endswith("Discrete")
        case _:
            return isinstance(node, DiscreteDraw | VectorDraw)
