"""Ground expressions to straight-line NumPy code. Bools are bool arrays and numbers are floats.

Counts, and trees of `if` over small whole numbers such as a policy's, are bytes, which is much faster.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rddl_transfer.meaning.operators import COMPARISONS, INFIX, Op
from rddl_transfer.model.distributions import distribution_of
from rddl_transfer.model.dynamics import Dynamics, name_of
from rddl_transfer.model.expr import Expr, postorder
from rddl_transfer.runtime.functions import count_bytes, pick_byte

# A longer expression gets a line of its own.
LONGEST_INLINED = 70
# Python's compiler recurses over a chain of operators.
LONGEST_CHAIN = 50
BYTE_VALUES = 256
SYMBOLS = {op.record.function: symbol for op, symbol in INFIX.items()}


class Body(NamedTuple):
    """The statements of a function, the code of its results, and the helpers and noise that it needs."""

    statements: list[str]
    results: list[str]
    helpers: set[str]
    noise: int


class Code(NamedTuple):
    text: str
    is_atom: bool
    # The temporaries that `text` reads.
    reads: tuple[str, ...] = ()

    @property
    def operand(self) -> str:
        return self.text if self.is_atom else f"({self.text})"


def fluent_variables(dynamics: Dynamics) -> dict[Expr, str]:
    names: dict[Expr, str] = {}
    taken: set[str] = set()
    for prefix, fluents in (("s", dynamics.states), ("a", dynamics.action_fluents)):
        for fluent in fluents:
            name = prefix + "_" + re.sub(r"[\W_]+", "_", name_of(fluent))
            while name in taken:
                name += "_"
            taken.add(name)
            names[fluent] = name
    return names


def generate(roots: Sequence[Expr], variables: dict[Expr, str]) -> Body:
    order = postorder(roots)
    readers = Counter([*roots, *(arg for expr in order for arg in expr.args)])
    writer = _Writer(variables, _exclusive_draws(order, readers))
    # The code of a bool `if` repeats its last branch.
    readers.update(expr.args[2] for expr in order if expr.op is Op.IF and expr.type == "bool")
    for expr in order:
        code = writer.translate(expr)
        if expr.args and (readers[expr] > 1 or len(code.text) > LONGEST_INLINED):
            code = writer.assign(code)
        writer.codes[expr] = code
    # A result may be fed back in, and `~` on a comparison of plain Python floats would give an int.
    results = [
        _call("np.float64", [writer.codes[root]])
        if root.is_constant and root.type != "bool"
        else writer.wide(root)
        for root in roots
    ]
    statements, texts = _reuse_names(writer.assignments, results)
    return Body(statements, texts, writer.helpers, writer.noise)


def _exclusive_draws(order: list[Expr], readers: Counter[Expr]) -> dict[Expr, Expr]:
    """Two like draws that only the two branches of one `if` read can share their noise."""
    branches = (expr.args[1:] for expr in order if expr.op is Op.IF)
    return {
        second: first
        for first, second in branches
        if first.op is second.op is Op.DRAW and distribution_of(first) is distribution_of(second)
        if readers[first] == readers[second] == 1
    }


class _Writer:
    def __init__(self, variables: dict[Expr, str], shares_noise_with: dict[Expr, Expr]) -> None:
        self._variables, self._shares_noise_with = variables, shares_noise_with
        self._uniforms: dict[Expr, list[Code]] = {}
        self._small: set[Expr] = set()
        self.codes: dict[Expr, Code] = {}
        self.assignments: list[tuple[str, Code]] = []
        self.helpers: set[str] = set()
        self.noise = 0

    def assign(self, code: Code) -> Code:
        name = f"t{len(self.assignments)}"
        self.assignments.append((name, code))
        return Code(name, True, (name,))

    def wide(self, expr: Expr) -> Code:
        code = self.codes[expr]
        return _as_floats(code) if expr in self._small else code

    def _narrow(self, expr: Expr) -> Code | None:
        if expr.is_constant and type(expr.payload) is int and 0 <= expr.payload < BYTE_VALUES:
            return Code(str(expr.payload), True)
        return self.codes[expr] if expr in self._small else None

    def translate(self, expr: Expr) -> Code:
        if in_bytes := self._in_bytes(expr):
            return in_bytes
        args = [self.wide(arg) for arg in expr.args]
        match expr.op:
            case Op.CONSTANT:
                return _constant(expr.payload)
            case Op.STATE | Op.ACTION:
                return Code(self._variables[expr], True)
            case Op.SHARED:
                return args[0]
            case Op.DRAW:
                return self._calling(distribution_of(expr).sampler, [*self._noise_of(expr), *args])
            case Op.NOT | Op.NEG if expr.type != "int":
                return Code(expr.op.record.spelling + args[0].operand, False, args[0].reads)
            case Op.AND | Op.OR:
                symbol = "&" if expr.op is Op.AND else "|"
                while len(args) > LONGEST_CHAIN:
                    args = [self.assign(_infix(symbol, args[:LONGEST_CHAIN])), *args[LONGEST_CHAIN:]]
                return _infix(symbol, args)
            case Op.COUNT if len(args) == 1:
                return _as_floats(args[0])
            case Op.IF if expr.type == "bool":
                # `otherwise`, flipped where the test holds and `then` differs. It is quicker than `np.where`.
                test, then, otherwise = args
                return _infix("^", [otherwise, _infix("&", [test, _infix("^", [then, otherwise])])])
            case Op.IF:
                return _call("np.where", args)
        return self._calling(expr.op.record.function_for(expr.type), args)

    def _in_bytes(self, expr: Expr) -> Code | None:
        if expr.op is Op.COUNT and 1 < len(expr.args) < BYTE_VALUES:
            self._small.add(expr)
            return self._calling(count_bytes, [self.codes[arg] for arg in expr.args])
        if expr.op is not Op.IF and expr.op not in COMPARISONS:
            return None
        left, right = map(self._narrow, expr.args[-2:])
        if not (left and right):
            return None
        if expr.op is not Op.IF:
            return _infix(INFIX[expr.op], [left, right])
        self._small.add(expr)
        return self._calling(pick_byte, [self.codes[expr.args[0]], left, right])

    def _noise_of(self, draw: Expr) -> list[Code]:
        if draw in self._shares_noise_with:
            return self._uniforms[self._shares_noise_with[draw]]
        first, self.noise = self.noise, self.noise + distribution_of(draw).uniforms
        self._uniforms[draw] = [Code(f"noise[{index}]", True) for index in range(first, self.noise)]
        return self._uniforms[draw]

    def _calling(self, function: Callable, args: Sequence[Code]) -> Code:
        if function in SYMBOLS:
            return _infix(SYMBOLS[function], args)
        if isinstance(function, np.ufunc):
            return _call(f"np.{function.__name__}", args)
        self.helpers.add(function.__name__)
        return _call(function.__name__, args)


def _as_floats(code: Code) -> Code:
    return Code(f"{code.operand}.astype(float)", True, code.reads)


def _constant(value: bool | float) -> Code:
    if isinstance(value, bool):
        return Code(f"np.{value}_", True)
    return (
        Code(repr(float(value)), math.copysign(1, value) > 0)
        if math.isfinite(value)
        else Code(f"float('{value}')", True)
    )


def _reads(args: Sequence[Code]) -> tuple[str, ...]:
    return tuple(name for arg in args for name in arg.reads)


def _infix(symbol: str, args: Sequence[Code]) -> Code:
    return Code(f" {symbol} ".join(arg.operand for arg in args), False, _reads(args))


def _call(function: str, args: Sequence[Code]) -> Code:
    return Code(f"{function}({', '.join(arg.text for arg in args)})", True, _reads(args))


def _reuse_names(assignments: list[tuple[str, Code]], results: list[Code]) -> tuple[list[str], list[str]]:
    """A temporary's name is reused after its last reader, which frees its array while still in cache."""
    last_read = {name: index for index, (_, code) in enumerate(assignments) for name in code.reads}
    last_read |= dict.fromkeys(_reads(results), len(assignments))
    renamed: dict[str, str] = {}
    free: list[str] = []
    statements, used = [], 0

    def rename(code: Code) -> str:
        return re.sub(r"\bt\d+\b", lambda match: renamed[match[0]], code.text)

    for index, (name, code) in enumerate(assignments):
        free += [renamed[read] for read in dict.fromkeys(code.reads) if last_read[read] == index]
        if not free:
            free, used = [f"t{used}"], used + 1
        renamed[name] = free.pop()
        statements.append(f"{renamed[name]} = {rename(code)}")
    return statements, [rename(code) for code in results]
