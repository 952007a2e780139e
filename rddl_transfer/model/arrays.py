"""The value of an expression on NumPy arrays, as the generated simulator computes it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from rddl_transfer.model.expr import Expr, fold


def evaluate(root: Expr, fluents: Mapping[Expr, Any]) -> np.ndarray:
    """`root` must make no draw."""
    known = {f: np.asarray(values, bool if f.type == "bool" else float) for f, values in fluents.items()}
    with np.errstate(all="ignore"):
        return fold(root, array_value, known)


def array_value(expr: Expr, args: list[np.ndarray]) -> np.ndarray:
    if expr.is_constant:
        return np.asarray(expr.payload, bool if expr.type == "bool" else float)
    return expr.op.record.function_for(expr.type)(*args)
