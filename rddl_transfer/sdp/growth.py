"""Cells hold an int of any size, but pyRDDLGym's wrap around. So steps may not multiply one by much."""

from __future__ import annotations

from functools import partial

import numpy as np

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.meaning import ranges as r
from rddl_transfer.meaning.operators import Op
from rddl_transfer.model.dynamics import name_of
from rddl_transfer.model.expr import Expr, fold
from rddl_transfer.model.intervals import Intervals, Range
from rddl_transfer.model.overflow import modest_test, unbounded_ints
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.sdp.rounding import steps_until
from rddl_transfer.sdp.subtasks import Subtask

# The first step stays below 2^53, and ints wrap around at 2^63.
LARGEST_GAIN = 2.0**10
# Steps that weigh less than this in all are lost in the allowance for rounding.
LEAST_WEIGHT = 1e-13


def check_ints(subtask: Subtask, objective: Objective) -> None:
    dynamics = subtask.dynamics
    unbounded = unbounded_ints(dynamics, subtask.states)
    keeps_a_failed_cast = any(dynamics.range_of(subtask.next_state[f]).undefined for f in unbounded)
    if keeps_a_failed_cast or modest_test(dynamics).allows(dynamics.overflows.among(subtask.states)):
        raise NotSymbolic("an int may pass 2^53 in a valid state")
    if not unbounded:
        return
    known = {fluent: Range(unit, unit) for fluent, unit in zip(unbounded, np.eye(len(unbounded)))}
    combine = partial(_slopes, dynamics.range_of, np.zeros(len(unbounded)))
    gains = np.array([fold(subtask.next_state[fluent], combine, known).size for fluent in unbounded])
    with np.errstate(all="ignore"):
        overall = np.linalg.matrix_power(gains, steps_until(objective, LEAST_WEIGHT))
    if not np.maximum(gains, overall).sum(axis=1).max() <= LARGEST_GAIN:
        name = name_of(unbounded[gains.sum(axis=1).argmax()])
        raise NotSymbolic(f"steps may multiply {name} until it wraps around; bound it in state-invariants")


def _slopes(range_of: Intervals, flat: np.ndarray, expr: Expr, slopes: list[Range]) -> Range:
    """The range of the slope of `expr` on each unbounded int. A bounded value does not grow with any."""
    if range_of(expr).is_bounded or not any(slope.size.any() for slope in slopes):
        return Range(flat, flat)
    match expr.op:
        case Op.ADD | Op.SUB | Op.NEG | Op.SHARED:
            return expr.op.record.range(*slopes)
        case Op.MUL:
            left, right = map(range_of, expr.args)
            return r.add(r.multiply(slopes[0], right), r.multiply(left, slopes[1]))
        case Op.IF | Op.MIN | Op.MAX:
            return r.choice(Range(0.0, 1.0), *slopes[-2:])
        case Op.ABS:
            return Range(-slopes[0].size, slopes[0].size)
    return Range(flat - np.inf, flat + np.inf)
