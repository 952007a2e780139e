"""Syntax trees to RDDL that pyRDDLGym reads with the same meaning."""

from __future__ import annotations

import math
from collections.abc import Iterable
from decimal import Decimal

from rddl_transfer.language import syntax as s

WIDTH = 100
INDENT = "    "
OPEN_ENDED, UNARY, ATOM = 0, 8, 9
PRECEDENCE = {
    "<=>": 1, "=>": 2, "|": 3, "^": 4,
    "==": 5, "~=": 5, "<": 5, "<=": 5, ">": 5, ">=": 5,
    "+": 6, "-": 6, "*": 7, "/": 7,
}  # fmt: skip


def print_blocks(blocks: Iterable[s.Block]) -> str:
    return "\n".join(_block(block) + "\n" for block in blocks)


def print_scalar(value: s.Scalar) -> str:
    """Positional digits only: pyRDDLGym reads neither `1e-3` nor `1.`."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(value)
    if math.isinf(value):
        return "pos-inf" if value > 0 else "neg-inf"
    digits = format(Decimal(repr(value)), "f")
    return digits if "." in digits else digits + ".0"


def print_expression(node: s.Node) -> str:
    match node:
        case s.Constant(value):
            return print_scalar(value)
        case s.Literal(name):
            return f"@{name}"
        case s.Variable(name):
            return name
        case s.Reference(name, args):
            return _applied(name, map(print_expression, args))
        case s.Unary(op, operand):
            return op + _operand(operand, ATOM)
        case s.Chain(ops, (first, *rest)):
            level = PRECEDENCE[ops[0]] + 1
            later = (f"{op} {_operand(operand, level)}" for op, operand in zip(ops, rest))
            return _flow([_operand(first, level), *later])
        case s.If():
            branches, otherwise = node.unrolled()
            parts = [
                _flow([f"{'else ' if i else ''}if ({print_expression(test)}) then", _operand(value, 1)])
                for i, (test, value) in enumerate(branches)
            ]
            return _flow([*parts, f"else {_operand(otherwise, 1)}"], hang="")
        case s.Switch(subject, labels, args):
            heads = (f"case @{label.name}" if label else "default" for label in labels)
            cases = [f"{head} : {print_expression(value)}" for head, value in zip(heads, args)]
            return _commas(f"switch ({print_expression(subject)}) {{", cases, "}")
        case s.Call(function, args):
            return _commas(f"{function}[", map(print_expression, args), "]")
        case s.Draw(distribution, args):
            return _commas(f"{distribution}(", map(print_expression, args), ")")
        case s.DiscreteDraw(distribution, type_, labels, args):
            outcomes = (f"@{label.name} : {print_expression(p)}" for label, p in zip(labels, args))
            return _commas(f"{distribution}(", [type_, *outcomes], ")")
        case s.VectorDraw(distribution, variable, args):
            return _commas(f"{distribution}[{variable}](", map(print_expression, args), ")")
        case s.Aggregate(op, variables, body):
            typed = ", ".join(f"{variable} : {type_}" for variable, type_ in variables)
            return _commas(f"{op}_{{{typed}}} [", [print_expression(body)], "]")
        case s.Matrix(op, row, column, body):
            return _commas(f"{op}[row={row}, col={column}][", [print_expression(body)], "]")
    raise AssertionError(node)


def _operand(node: s.Node, least: int) -> str:
    match node:
        case s.If() | s.Aggregate():
            level = OPEN_ENDED
        case s.Chain(ops):
            level = PRECEDENCE[ops[0]]
        case s.Unary():
            level = UNARY
        case s.Constant(value) if value < 0:
            level = UNARY
        case _:
            level = ATOM
    text = print_expression(node)
    return text if level >= least else f"({text})"


def _fits(parts: list[str]) -> bool:
    return sum(map(len, parts)) + len(parts) <= WIDTH and not any("\n" in part for part in parts)


def _flow(parts: list[str], hang: str = INDENT) -> str:
    return " ".join(parts) if _fits(parts) else "\n".join(parts).replace("\n", "\n" + hang)


def _commas(opening: str, items: Iterable[str], closing: str) -> str:
    parts = list(items)
    if _fits([opening, *parts]):
        return opening + ", ".join(parts) + closing
    return opening + "\n" + _indented(",\n".join(parts)) + closing


def _indented(text: str) -> str:
    return INDENT + text.replace("\n", "\n" + INDENT)


def _applied(name: str, args: Iterable[str]) -> str:
    listed = ", ".join(args)
    return f"{name}({listed})" if listed else name


def _section(keyword: str, statements: Iterable[str], *, required: bool = False) -> list[str]:
    lines = [_indented(f"{statement};") for statement in statements]
    return ["\n".join([f"{keyword} {{", *lines, "};"])] if lines or required else []


def _type(definition: s.TypeDef, prefix: str) -> str:
    if definition.members is None:
        return f"{definition.name} : object"
    return f"{definition.name} : {{{', '.join(prefix + member.name for member in definition.members)}}}"


def _label(literal: s.Literal) -> str:
    return f"@{literal.name}"


def _pvariable(declared: s.PVariable) -> str:
    default = f", default = {print_expression(declared.default)}" if declared.default else ""
    return f"{_applied(declared.name, declared.parameters)} : {{ {declared.kind}, {declared.type}{default} }}"


def _assignment(assignment: s.Assignment) -> str:
    return f"{_applied(assignment.name, map(_label, assignment.args))} = {print_expression(assignment.value)}"


def _definition(head: str, body: s.Node) -> str:
    text = print_expression(body)
    return _flow([f"{head} =", text]) if isinstance(body, s.If) else f"{head} = {text}"


def _declarations(block: s.Domain | s.Policy) -> list[str]:
    cpfs = (_definition(_applied(cpf.name, cpf.parameters), cpf.body) for cpf in block.cpfs)
    return [
        *_section("types", (_type(definition, "@") for definition in block.types)),
        *_section("pvariables", map(_pvariable, block.pvariables), required=True),
        *_section("cpfs", cpfs, required=True),
    ]


def _values(block: s.NonFluents | s.Instance) -> list[str]:
    return [
        *_section("objects", (_type(definition, "") for definition in block.objects)),
        *_section("non-fluents", map(_assignment, block.values)),
    ]


def _block(block: s.Block) -> str:
    if isinstance(block, s.Domain):
        parts = [f"requirements = {{ {', '.join(block.requirements)} }};"] if block.requirements else []
        parts += [*_declarations(block), _definition("reward", block.reward) + ";"]
        for keyword, conditions in block.conditions.items():
            parts += _section(keyword, map(print_expression, conditions))
        return _braces("domain", block.name, parts, gap="\n\n")
    parts = [f"domain = {block.domain.name};"] if block.domain else []
    if isinstance(block, s.Policy):
        return _braces("policy", block.name, parts + _declarations(block), gap="\n\n")
    if isinstance(block, s.NonFluents):
        return _braces("non-fluents", block.name, parts + _values(block))
    parts += [f"non-fluents = {block.non_fluents.name};"] if block.non_fluents else []
    parts += _values(block) + _section("init-state", map(_assignment, block.start))
    parts += [f"{key} = {print_expression(value)};" for key, value in block.settings.items()]
    return _braces("instance", block.name, parts)


def _braces(keyword: str, name: str, parts: list[str], gap: str = "\n") -> str:
    return f"{keyword} {name} {{\n{gap.join(map(_indented, parts))}\n}}"
