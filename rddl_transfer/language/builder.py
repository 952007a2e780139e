"""What each rule of the grammar builds. Lark calls these methods by the rules' names as it parses."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from lark import Token, Transformer, v_args

from rddl_transfer.errors import InputError, Place
from rddl_transfer.language import syntax as s

Section = tuple[Token, Any]
LARGEST_INT = 2**63 - 1


@v_args(inline=True)
class TreeBuilder(Transformer):
    def __init__(self, place: Callable[[Token], Place]) -> None:
        super().__init__()
        self._at = place

    # Blocks

    def file(self, *blocks: s.Block) -> list[s.Block]:
        return list(blocks)

    def domain(self, name: Token, *sections: Section) -> s.Domain:
        found = self._by_keyword(sections)
        if "reward" not in found:
            raise InputError(f"domain '{name}' has no reward", self._at(name))
        parts = [found.pop(key, ()) for key in ("requirements", "types", "pvariables", "cpfs", "reward")]
        requirements, types, pvariables, cpfs, reward = parts
        return s.Domain(str(name), requirements, types, pvariables, cpfs, reward, found, self._at(name))

    def policy(self, name: Token, *sections: Section) -> s.Policy:
        found = self._by_keyword(sections)
        types, pvariables, cpfs = (found.get(key, ()) for key in ("types", "pvariables", "cpfs"))
        return s.Policy(str(name), found.get("domain"), types, pvariables, cpfs, self._at(name))

    def non_fluents(self, _: Token, name: Token, *sections: Section) -> s.NonFluents:
        found = self._by_keyword(sections)
        if "init-state" in found:
            raise InputError("init-state belongs in the instance block", self._at(name))
        objects, values = found.get("objects", ()), found.get("non-fluents", ())
        return s.NonFluents(str(name), found.get("domain"), objects, values, self._at(name))

    def instance(self, name: Token, *sections: Section) -> s.Instance:
        found = self._by_keyword(sections)
        domain, non_fluents = found.pop("domain", None), found.pop("non-fluents =", None)
        objects, values, start = (found.pop(key, ()) for key in ("objects", "non-fluents", "init-state"))
        return s.Instance(str(name), domain, non_fluents, objects, values, start, found, self._at(name))

    def _by_keyword(self, sections: tuple[Section, ...]) -> dict[str, Any]:
        found = {}
        for keyword, content in sections:
            key = "cpfs" if keyword == "cdfs" else str(keyword)
            if key in found:
                raise InputError(f"'{keyword}' is given twice in this block", self._at(keyword))
            found[key] = content
        return found

    # Sections

    def _listing(self, keyword: Token, *entries: Any) -> Section:
        return keyword, entries

    types = pvariables = cpfs = conditions = objects = values = _listing

    def requirements(self, keyword: Token, *names: Token) -> Section:
        return keyword, tuple(map(str, names))

    def reward(self, keyword: Token, value: s.Node) -> Section:
        return keyword, value

    number_setting = reward

    def terminate_when(self, keyword: Token, _: s.Node) -> Section:
        raise InputError("pyRDDLGym cannot run terminate-when; use a termination section", self._at(keyword))

    def domain_name(self, keyword: Token, name: Token) -> Section:
        return keyword, self.literal(name)

    def non_fluents_name(self, keyword: Token, name: Token) -> Section:
        return keyword.update(value="non-fluents ="), self.literal(name)

    # Declarations

    def object_type(self, name: Token) -> s.TypeDef:
        return s.TypeDef(str(name), None, self._at(name))

    def members(self, name: Token, *members: Token) -> s.TypeDef:
        return s.TypeDef(str(name), self.labels(*members), self._at(name))

    def pvariable(
        self,
        name: Token,
        parameters: tuple[str, ...],
        kind: Token,
        type_: Token,
        key: Token | None,
        value: Any,
    ) -> s.PVariable:
        default = value if key == "default" else None
        return s.PVariable(str(name), parameters, str(kind), str(type_), default, self._at(name))

    def parameters(self, *names: Token) -> tuple[str, ...]:
        return tuple(map(str, names))

    parameter_types = parameters

    def cpf(self, name: Token, parameters: tuple[str, ...], body: s.Node) -> s.Cpf:
        return s.Cpf(str(name), parameters, body, self._at(name))

    def labels(self, *labels: Token) -> tuple[s.Literal, ...]:
        return tuple(map(self.literal, labels))

    def flag(self, negation: Token | None, name: Token, args: tuple[s.Literal, ...]) -> s.Assignment:
        return self.setting(name, args, s.Constant(negation is None, self._at(name)))

    def setting(
        self, name: Token, args: tuple[s.Literal, ...], value: s.Constant | s.Literal
    ) -> s.Assignment:
        return s.Assignment(str(name), args, value, self._at(name))

    def override(self, name: Token, *parts: Any) -> s.Override:
        *args, value = parts
        return s.Override(str(name), tuple(args), value, self._at(name))

    # Expressions

    def number(self, digits: Token) -> s.Constant:
        if math.isinf(float(digits)) or (digits.isdigit() and float(digits) >= LARGEST_INT):
            raise InputError("this number is too large for 64 bits", self._at(digits))
        value = int(digits.lstrip("0") or 0) if digits.isdigit() else float(digits)
        return s.Constant(value, self._at(digits))

    def signed(self, minus: Token | None, digits: Token) -> s.Constant:
        number = self.number(digits)
        return s.Constant(-number.value, self._at(minus)) if minus else number

    def truth(self, word: Token) -> s.Constant:
        return s.Constant(word == "true", self._at(word))

    def infinity(self, word: Token) -> s.Constant:
        return s.Constant(math.inf if word == "pos-inf" else -math.inf, self._at(word))

    def literal(self, name: Token) -> s.Literal:
        return s.Literal(str(name).removeprefix("@"), self._at(name))

    def variable(self, name: Token) -> s.Variable:
        return s.Variable(str(name), self._at(name))

    def reference(self, name: Token, *args: s.Node) -> s.Reference:
        return s.Reference(str(name), args, self._at(name))

    def chain(self, *parts: Any) -> s.Node:
        if len(parts) == 1:
            return parts[0]
        return s.Chain(tuple("^" if op == "&" else str(op) for op in parts[1::2]), parts[::2], parts[0].at)

    def unary(self, op: Token, operand: s.Node) -> s.Node:
        return operand if op == "+" else s.Unary(str(op), operand, self._at(op))

    def call(self, name: Token, *args: s.Node) -> s.Call:
        return s.Call(str(name), args, self._at(name))

    def conditional(self, keyword: Token, condition: s.Node, then: s.Node, otherwise: s.Node) -> s.If:
        return s.If(condition, then, otherwise, self._at(keyword))

    def case(self, label: Token, value: s.Node) -> tuple[s.Literal | None, s.Node]:
        return (None if label.type == "DEFAULT" else self.literal(label)), value

    def switch(self, keyword: Token, subject: s.Node, *cases: tuple[s.Literal | None, s.Node]) -> s.Switch:
        labels, values = zip(*cases)
        return s.Switch(subject, labels, values, self._at(keyword))

    def draw(self, name: Token, *args: s.Node) -> s.Draw:
        return s.Draw(str(name), args, self._at(name))

    def outcome(self, label: Token, chance: s.Node | Token) -> tuple[s.Literal, s.Node]:
        if isinstance(chance, Token):
            raise InputError("pyRDDLGym cannot run 'otherwise'; write the probability out", self._at(chance))
        return self.literal(label), chance

    def discrete_draw(self, name: Token, type_: Token, *outcomes: tuple[s.Literal, s.Node]) -> s.DiscreteDraw:
        labels, chances = zip(*outcomes)
        return s.DiscreteDraw(str(name), str(type_), labels, chances, self._at(name))

    def vector_draw(self, name: Token, variable: Token, *args: s.Reference) -> s.VectorDraw:
        return s.VectorDraw(str(name), str(variable), args, self._at(name))

    def typed(self, variable: Token, type_: Token) -> tuple[str, str]:
        return str(variable), str(type_)

    def aggregate(self, op: Token, *parts: Any) -> s.Aggregate:
        return s.Aggregate(str(op), parts[:-1], parts[-1], self._at(op))

    def matrix(self, op: Token, row: Token, column: Token, body: s.Node) -> s.Matrix:
        return s.Matrix(str(op), str(row), str(column), body, self._at(op))

    def external(self, name: Token, *_: s.Node) -> s.Node:
        raise InputError(
            f"${name} calls outside Python code, which a standalone module cannot hold", self._at(name)
        )
