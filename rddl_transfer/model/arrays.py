"""The value of an expression on NumPy arrays, as the generated simulator computes it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np

from rddl_transfer.model.expr import Expr, fold
from rddl_transfer.model.operators import NUMPY, Op


def evaluate(root: Expr, fluents: Mapping[Expr, Any]) -> np.ndarray:
    """`root` must make no draw."""
    known = {f: np.asarray(values, bool if f.type == "bool" else float) for f, values in fluents.items()}
    with np.errstate(all="ignore"):
        return fold(root, array_value, known)


def array_value(expr: Expr, args: list[np.ndarray]) -> np.ndarray:
    match expr.op:
        case Op.CONSTANT:
            return np.asarray(expr.payload, bool if expr.type == "bool" else float)
        case Op.SHARED:
            return args[0]
        case Op.AND:
            return reduce(np.logical_and, args)
        case Op.OR:
            return reduce(np.logical_or, args)
        case Op.COUNT:
            return reduce(np.add, args[1:], args[0].astype(np.int32)).astype(float)
        case Op.IF if expr.type == "bool":
            return (args[0] & args[1]) | (~args[0] & args[2])
        case Op.IF:
            return np.where(args[0], args[1], args[2])
    return NUMPY[expr.op](*args)
