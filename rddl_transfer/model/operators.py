"""The operators of ground expressions, and the NumPy function that gives each its meaning."""

from __future__ import annotations

import math
from collections.abc import Callable
from enum import IntEnum
from typing import Any

import numpy as np


class Op(IntEnum):
    CONSTANT, STATE, ACTION, DRAW = range(4)
    # A random interm or next-state fluent. Nothing simplifies through it, so its readers share its draws.
    SHARED = 4
    NOT, AND, OR, LESS, AT_MOST, EQUAL, IF = range(5, 12)
    # The number of true operands. With one operand it is the cast from bool to int.
    COUNT = 12
    ADD, SUB, MUL, DIV, NEG, MIN, MAX, ABS = range(13, 21)
    SGN, ROUND, FLOOR, CEIL, FLOOR_DIV, MOD, POW, HYPOT, SQRT, EXP, LN, LNGAMMA = range(21, 33)
    COS, SIN, TAN, ACOS, ASIN, ATAN, COSH, SINH, TANH = range(33, 42)


COMPARISONS = frozenset({Op.LESS, Op.AT_MOST, Op.EQUAL})
PARTIAL = frozenset(
    {Op.DIV, Op.FLOOR_DIV, Op.MOD, Op.POW, Op.SQRT, Op.EXP, Op.LN, Op.LNGAMMA, Op.ACOS, Op.ASIN}
)

# RDDL's function name and NumPy's.
FUNCTIONS = {
    Op.MIN: ("min", "minimum"), Op.MAX: ("max", "maximum"), Op.ABS: ("abs", "abs"), Op.SGN: ("sgn", "sign"),
    Op.ROUND: ("round", "rint"), Op.FLOOR: ("floor", "floor"), Op.CEIL: ("ceil", "ceil"),
    Op.FLOOR_DIV: ("div", "floor_divide"), Op.MOD: ("fmod", "mod"), Op.POW: ("pow", "power"),
    Op.HYPOT: ("hypot", "hypot"), Op.SQRT: ("sqrt", "sqrt"), Op.EXP: ("exp", "exp"), Op.LN: ("ln", "log"),
    Op.COS: ("cos", "cos"), Op.SIN: ("sin", "sin"), Op.TAN: ("tan", "tan"),
    Op.ACOS: ("acos", "arccos"), Op.ASIN: ("asin", "arcsin"), Op.ATAN: ("atan", "arctan"),
    Op.COSH: ("cosh", "cosh"), Op.SINH: ("sinh", "sinh"), Op.TANH: ("tanh", "tanh"),
}  # fmt: skip
RDDL_FUNCTIONS = {op: names[0] for op, names in FUNCTIONS.items()} | {Op.LNGAMMA: "lngamma"}
INFIX = {Op.ADD: "+", Op.SUB: "-", Op.MUL: "*", Op.DIV: "/", Op.LESS: "<", Op.AT_MOST: "<=", Op.EQUAL: "=="}

NUMPY: dict[Op, Callable[..., Any]] = {
    **{op: getattr(np, names[1]) for op, names in FUNCTIONS.items()},
    Op.ADD: np.add, Op.SUB: np.subtract, Op.MUL: np.multiply, Op.DIV: np.divide, Op.NEG: np.negative,
    Op.LESS: np.less, Op.AT_MOST: np.less_equal, Op.EQUAL: np.equal, Op.NOT: np.logical_not,
    Op.LNGAMMA: np.vectorize(lambda x: math.lgamma(x) if x > 0 else math.nan, otypes=[float]),
}  # fmt: skip
