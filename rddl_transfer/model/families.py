"""Ground terms as a person would write them: in the instance's order, and as one sum over all objects."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction

from rddl_transfer.language import syntax as s
from rddl_transfer.language.printer import print_expression
from rddl_transfer.language.task import Key, Task
from rddl_transfer.meaning.operators import Op
from rddl_transfer.model.expr import Expr, postorder
from rddl_transfer.model.terms import Terms

# A weight and its term, which is None for the constant.
Weighted = tuple[Fraction, s.Node | None]
# Each variable of a sum, with its type.
Variables = tuple[tuple[str, str], ...]


def in_instance_order(terms: Terms, task: Task, names: Mapping[Expr, Key]) -> Terms:
    """Sorted by the first fluent that each term reads, and then by that fluent's objects."""
    declared = {name: index for index, name in enumerate(task.pvariables)}
    listed = {member: index for members in task.objects.values() for index, member in enumerate(members)}

    def place(key: Key) -> tuple[int, ...]:
        name, args = key
        return (declared[name.rstrip("'")], *(listed[arg] for arg in args))

    places = {expr: place(key) for expr, key in names.items()}
    for expr in postorder(terms, names):
        if expr.op in (Op.STATE, Op.ACTION):
            places[expr] = place(expr.payload)
        else:
            places[expr] = next(filter(None, map(places.get, expr.args)), ())
    return dict(sorted(terms.items(), key=lambda item: places[item[0]] or (len(declared),)))


def gather(
    terms: Sequence[tuple[Fraction, s.Node]], task: Task
) -> tuple[dict[Variables, list[Weighted]], list[Weighted]]:
    """The terms that hold for every binding of some variables, by those variables; and all other terms."""
    alike: dict[tuple[Fraction, str], dict[int, list[str]]] = {}
    for index, (weight, term) in enumerate(terms):
        shape, objects = _shape(term, task)
        alike.setdefault((weight, shape), {})[index] = objects
    families: dict[Variables, list[Weighted]] = {}
    gathered: set[int] = set()
    for members in alike.values():
        weight, term = terms[min(members)]
        if family := _for_all(term, list(members.values()), task):
            variables, body = family
            families.setdefault(variables, []).append((weight, body))
            gathered.update(members)
    return families, [term for index, term in enumerate(terms) if index not in gathered]


def _shape(term: s.Node, task: Task) -> tuple[str, list[str]]:
    """The term's text with types in place of objects, and those objects."""
    objects: list[str] = []

    def blank(literal: s.Literal) -> s.Node:
        objects.append(literal.name)
        return s.Variable(f"?{task.type_of[literal.name]}")

    return print_expression(_replaced(term, blank)), objects


def _for_all(term: s.Node, rows: list[list[str]], task: Task) -> tuple[Variables, s.Node] | None:
    """`rows` has the objects of terms shaped like `term`. They must be each binding exactly once."""
    columns = list(zip(*rows))
    varying = [column for column in dict.fromkeys(columns) if len(set(column)) > 1]
    types = [task.type_of[column[0]] for column in varying]
    if not varying or not len(set(zip(*varying))) == len(rows) == task.count(types):
        return None
    names: list[str] = []
    for type_ in types:
        name = f"?{type_[0].lower()}"
        names.append(f"{name}{len(names) + 1}" if name in names else name)
    variables = {column: s.Variable(name) for column, name in zip(varying, names)}
    pending = iter(columns)
    return tuple(zip(names, types)), _replaced(term, lambda literal: variables.get(next(pending), literal))


def _replaced(node: s.Node, replace: Callable[[s.Literal], s.Node]) -> s.Node:
    """`node` with each object replaced, from left to right."""
    match node:
        case s.Literal():
            return replace(node)
        case s.Unary(op, operand):
            return s.Unary(op, _replaced(operand, replace))
        case s.If():
            branches, otherwise = node.unrolled()
            pairs = [(_replaced(test, replace), _replaced(value, replace)) for test, value in branches]
            result = _replaced(otherwise, replace)
            for test, value in reversed(pairs):
                result = s.If(test, value, result)
            return result
        case s.Reference() | s.Chain() | s.Call() | s.Draw() | s.DiscreteDraw():
            return node._replace(args=tuple(_replaced(arg, replace) for arg in node.args))
    return node
