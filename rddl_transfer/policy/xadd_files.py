"""pyRDDLGym-symbolic's policy.json, read as it is written: xaddpy's import would move its boundaries."""

from __future__ import annotations

import ast
import json
import re
from pathlib import Path

from rddl_transfer import limits
from rddl_transfer.errors import InputError, LimitError, Place, Source, unknown
from rddl_transfer.language import syntax as s
from rddl_transfer.language.parser import read_source
from rddl_transfer.model.dynamics import Dynamics, name_of
from rddl_transfer.model.expr import Expr
from rddl_transfer.policy.writing import PolicyWriter

TOKEN = re.compile(r"\[[^\]]*\]|\S")
SYMBOLS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/",
    ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "~=",
}  # fmt: skip


def xadd_policy_text(path: Path, dynamics: Dynamics) -> str:
    source = read_source(path)
    try:
        listing = json.loads(source.text)
    except json.JSONDecodeError as error:
        raise InputError(f"not valid JSON: {error.msg}", Place(source, error.lineno, error.colno)) from None
    at = Place(source, 1, 1)
    names = listing.get("action-fluents") if isinstance(listing, dict) else None
    if not isinstance(names, list) or not all(
        isinstance(n, str) and isinstance(listing.get(n), str) for n in names
    ):
        raise InputError('expected {"action-fluents": [names], name: "path.xadd", ...}', at)
    actions = {_plain(name_of(fluent)): fluent for fluent in dynamics.action_fluents}
    writer, choices = PolicyWriter(dynamics), {}
    for name in names:
        if _plain(name) not in actions:
            raise unknown("action fluent", name, map(name_of, dynamics.action_fluents), at)
        # pyRDDLGym-symbolic resolves paths against the working directory; a moved folder needs its own.
        given = Path(listing[name])
        file = next((p for p in (given, path.parent / given, path.parent / given.name) if p.is_file()), given)
        fluent = actions[_plain(name)]
        choices[fluent] = _Reader(read_source(file), fluent, dynamics, writer).read()
    return writer.text("imported", choices, {}, "Imported from pyRDDLGym-symbolic's XADD files.")


def _plain(name: str) -> str:
    return name.replace("-", "_")


class _Reader:
    def __init__(self, source: Source, action: Expr, dynamics: Dynamics, writer: PolicyWriter) -> None:
        self._source, self._action, self._writer = source, action, writer
        self._fluents = {_plain(name_of(fluent)): fluent for fluent in dynamics.states}
        self._tokens = TOKEN.finditer(source.text)
        self._offset = 0

    def read(self) -> s.Node:
        self._expect("(")
        root = self._node(1)
        self._expect("")
        return root

    def _node(self, depth: int) -> s.Node:
        """`[leaf] )` or `[decision] ( true ) ( false ) )`."""
        if depth > limits.NESTING // 2:
            raise LimitError(
                f"the diagram is deeper than the limit of {limits.NESTING // 2} levels", self._place()
            )
        try:
            content = ast.parse(self._expect("[")[1:-1].strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise InputError("cannot read this expression", self._place()) from None
        value = self._expression(content)
        if self._expect("()") == ")":
            return self._leaf(value)
        then = self._node(depth + 1)
        self._expect("(")
        otherwise = self._node(depth + 1)
        self._expect(")")
        return s.If(value, then, otherwise)

    def _leaf(self, value: s.Node) -> s.Node:
        if not isinstance(value, s.Constant):
            return value
        is_fraction = self._action.type != "real" and value.value % 1
        if is_fraction or (self._action.type == "bool" and value.value not in (0, 1)):
            cause = f"the policy is random: a leaf is {value.value}, and a bound needs a deterministic policy"
            raise InputError(cause, self._place())
        return self._writer.value(value.value, self._action.type)

    def _expression(self, node: ast.expr) -> s.Node:
        match node:
            case ast.Constant(value) if isinstance(value, int | float):
                return s.Constant(value)
            case ast.Name(name):
                if name not in self._fluents:
                    raise unknown("state fluent", name, self._fluents, self._place())
                return self._writer.fluent(self._fluents[name])
            case ast.UnaryOp(ast.USub(), operand):
                return s.Unary("-", self._expression(operand))
            case ast.BinOp(left, ast.Pow(), right):
                return s.Call("pow", (self._expression(left), self._expression(right)))
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in SYMBOLS:
                return s.Chain((SYMBOLS[type(op)],), (self._expression(left), self._expression(right)))
        raise InputError(f"'{ast.unparse(node)}' is not supported in a policy", self._place())

    def _expect(self, starts: str) -> str:
        match = next(self._tokens, None)
        self._offset, token = (match.start(), match[0]) if match else (len(self._source.text), "")
        if not (token[:1] in starts if token else not starts):
            wanted = " or ".join(f"'{start}'" for start in starts) or "the end of the file"
            raise InputError(
                f"expected {wanted}, found {repr(token[:20]) if token else 'the end of the file'}",
                self._place(),
            )
        return token

    def _place(self) -> Place:
        before = self._source.text[: self._offset]
        return Place(self._source, before.count("\n") + 1, len(before) - before.rfind("\n"))
