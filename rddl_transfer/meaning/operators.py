"""The operators of ground expressions. Checks, folding, intervals and generated code read these records."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import reduce
from typing import Any

import numpy as np

from rddl_transfer.meaning import ranges as r
from rddl_transfer.runtime import functions as f

# The result is an int if every operand is one, and a real otherwise.
WIDEST = "widest"


@dataclass(frozen=True)
class Operator:
    # A function's name in RDDL, or an operator's symbol.
    spelling: str = ""
    # None stands for any number of operands.
    arity: int | None = 0
    result: str = WIDEST
    # Its meaning on arrays. Generated code calls it by name, so it must be NumPy's or from `runtime`.
    function: Callable[..., Any] = NotImplemented
    range: r.Rule = NotImplemented
    operands: str = "real"
    # Whether ordinary operands can give NaN or an infinity.
    is_partial: bool = False
    is_commutative: bool = False
    # Whether it gives the same, but for rounding, however its operands are bracketed.
    is_associative: bool = False
    # This replaces `function` where the result is an int.
    on_ints: Callable[..., Any] | None = None

    def function_for(self, result: str) -> Callable[..., Any]:
        return self.on_ints if self.on_ints and result == "int" else self.function


def _regroupable(spelling: str, arity: int | None, result: str, function: Callable, rule: r.Rule) -> Operator:
    return Operator(spelling, arity, result, function, rule, is_commutative=True, is_associative=True)


def _real(spelling: str, function: Callable, rule: r.Rule, *, is_partial: bool = False) -> Operator:
    return Operator(spelling, 1, "real", function, rule, is_partial=is_partial)


def _all(*flags: np.ndarray) -> np.ndarray:
    return reduce(np.logical_and, flags)


def _any(*flags: np.ndarray) -> np.ndarray:
    return reduce(np.logical_or, flags)


def _choose(test: np.ndarray, then: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    if then.dtype == bool:
        return (test & then) | (~test & otherwise)
    return np.where(test, then, otherwise)


class Op(IntEnum):
    """Ints, because expressions are interned by a hash of their operator."""

    record: Operator

    def __new__(cls, record: Operator) -> Op:
        member = int.__new__(cls, len(cls.__members__))
        member._value_, member.record = int(member), record
        return member

    CONSTANT = Operator()
    STATE = Operator()
    ACTION = Operator()
    # Its meaning is in the record of its distribution.
    DRAW = Operator(arity=None)
    # A random interm or next-state fluent. Nothing simplifies through it, so its readers share its draws.
    SHARED = Operator("", 1, WIDEST, lambda x: x, lambda x: x)

    NOT = Operator("~", 1, "bool", np.logical_not, lambda x: r.Range(1.0 - x.high, 1.0 - x.low))
    AND = _regroupable("^", None, "bool", _all, lambda *flags: reduce(r.least, flags))
    OR = _regroupable("|", None, "bool", _any, lambda *flags: reduce(r.greatest, flags))
    LESS = Operator("<", 2, "bool", np.less, r.less)
    AT_MOST = Operator("<=", 2, "bool", np.less_equal, r.at_most)
    EQUAL = Operator("==", 2, "bool", np.equal, r.equal, is_commutative=True)
    IF = Operator("", 3, WIDEST, _choose, r.choice)
    # The number of true operands. With one operand it is the cast from bool to int.
    COUNT = Operator("", None, "int", f.count_true, r.total, is_commutative=True)

    ADD = _regroupable("+", 2, WIDEST, np.add, r.add)
    SUB = Operator("-", 2, WIDEST, np.subtract, r.subtract)
    MUL = replace(_regroupable("*", 2, WIDEST, np.multiply, r.multiply), on_ints=f.int_multiply)
    DIV = Operator("/", 2, "real", np.divide, r.divide, is_partial=True)
    NEG = Operator("-", 1, WIDEST, np.negative, r.negate, on_ints=f.int_negate)
    MIN = _regroupable("min", 2, WIDEST, np.minimum, r.least)
    MAX = _regroupable("max", 2, WIDEST, np.maximum, r.greatest)
    ABS = Operator("abs", 1, WIDEST, np.abs, r.magnitude)

    SGN = Operator("sgn", 1, "int", f.int_sign, r.cast(np.sign))
    ROUND = Operator("round", 1, "int", f.int_round, r.cast(np.rint))
    FLOOR = Operator("floor", 1, "int", f.int_floor, r.cast(np.floor))
    CEIL = Operator("ceil", 1, "int", f.int_ceil, r.cast(np.ceil))
    FLOOR_DIV = Operator("div", 2, "int", f.int_div, r.int_divide, operands="int")
    INT_MOD = Operator("mod", 2, "int", f.int_mod, r.int_remainder, operands="int")
    MOD = Operator("fmod", 2, WIDEST, np.mod, r.remainder, is_partial=True)
    POW = Operator("pow", 2, WIDEST, np.power, r.power, is_partial=True)
    HYPOT = Operator("hypot", 2, "real", np.hypot, r.hypotenuse)

    SQRT = _real("sqrt", np.sqrt, r.slowly_rising(np.sqrt, at_zero_too=True), is_partial=True)
    EXP = _real("exp", np.exp, r.monotone(np.exp), is_partial=True)
    LN = _real("ln", np.log, r.slowly_rising(np.log, at_zero_too=False), is_partial=True)
    LNGAMMA = _real("lngamma", f.lngamma, r.log_gamma(f.lngamma), is_partial=True)
    COS = _real("cos", np.cos, r.wave(np.cos, peak=0.0))
    SIN = _real("sin", np.sin, r.wave(np.sin, peak=np.pi / 2))
    TAN = _real("tan", np.tan, r.tangent)
    ACOS = _real("acos", np.arccos, r.monotone(np.arccos, -1.0, 1.0), is_partial=True)
    ASIN = _real("asin", np.arcsin, r.monotone(np.arcsin, -1.0, 1.0), is_partial=True)
    ATAN = _real("atan", np.arctan, r.monotone(np.arctan))
    COSH = _real("cosh", np.cosh, lambda x: r.monotone(np.cosh)(r.magnitude(x)), is_partial=True)
    SINH = _real("sinh", np.sinh, r.monotone(np.sinh), is_partial=True)
    TANH = _real("tanh", np.tanh, r.monotone(np.tanh))


COMPARISONS = frozenset({Op.LESS, Op.AT_MOST, Op.EQUAL})
CASTS = frozenset({Op.SGN, Op.ROUND, Op.FLOOR, Op.CEIL})
# The operators whose int result floats may get wrong, once it is large.
GROWING = frozenset({Op.ADD, Op.SUB, Op.MUL, Op.NEG, Op.ABS, Op.POW, Op.FLOOR_DIV, Op.INT_MOD})
# Those that RDDL writes as `name[...]`, and those that RDDL and Python both write between two operands.
FUNCTIONS = {op.record.spelling: op for op in Op if op.record.spelling.isalpha()}
INFIX = {op: op.record.spelling for op in Op if op.record.arity == 2 and op not in FUNCTIONS.values()}
# Functions that pyRDDLGym computes from others: the outer one, and the one that it applies to each operand.
COMPOSED = {"log": (Op.DIV, Op.LN), "gamma": (Op.EXP, Op.LNGAMMA)}
