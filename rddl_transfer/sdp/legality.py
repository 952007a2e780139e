"""Proof that a rule's action is always legal. Without a list of actions, no fallback can be followed."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

import numpy as np

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.meaning.operators import Op
from rddl_transfer.model import algebra as a
from rddl_transfer.model.dynamics import Dynamics
from rddl_transfer.model.expr import TRUE, Expr
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.sdp.budget import Meter
from rddl_transfer.sdp.cell_model import CellModel
from rddl_transfer.sdp.subtasks import Subtasks

# A condition that needs more of the budget than this belongs to a task that will not fit either.
SHARE = 1 / 64


def check_legal(allowed: Expr, subtasks: Subtasks) -> None:
    for condition in a.conjuncts(allowed):
        if not (_holds_by_form(condition, subtasks.dynamics) or _holds_in_every_cell(condition, subtasks)):
            raise NotSymbolic("the actions cannot be listed, and the policy's own is not provably legal")


def _holds_by_form(condition: Expr, dynamics: Dynamics) -> bool:
    """Clipping an action to its bounds makes it legal, whatever is clipped and however floats round."""
    range_of = dynamics.range_of

    @cache
    def at_most(small: Expr, large: Expr) -> bool:
        if small is large or range_of(small)[1] <= range_of(large)[0]:
            return True
        if small.op in (Op.MIN, Op.MAX):
            each = [at_most(arg, large) for arg in small.args]
            if any(each) if small.op is Op.MIN else all(each):
                return True
        if large.op in (Op.MIN, Op.MAX):
            each = [at_most(small, arg) for arg in large.args]
            return all(each) if large.op is Op.MIN else any(each)
        if small.op is Op.MUL and large in small.args and range_of(large)[0] >= 0:
            return (
                all(range_of(arg)[1] <= 1 for arg in small.args if arg is not large)
                and len(set(small.args)) > 1
            )
        return False

    if condition.op is not Op.AT_MOST or any(range_of(arg).undefined for arg in condition.args):
        return False
    try:
        return at_most(*condition.args)
    except RecursionError:
        return False


def _holds_in_every_cell(condition: Expr, subtasks: Subtasks) -> bool:
    """With widened cuts the cells cover every float, and each way in which rounding can decide."""
    fluents = subtasks.reach.reads(condition)
    if fluents is None:
        return False
    subtask = subtasks.over(fluents, {}, subtasks.invariants_within(fluents), TRUE)
    still = replace(subtask, next_state={fluent: fluent for fluent in subtask.states}, continues=condition)
    try:
        with np.errstate(all="ignore"):
            model = CellModel(still, Objective("episode", 1.0, 1), Meter(SHARE), 0, True, {})
            holding = model.cells_where(model.subtask.continues, model.valid)
        model.check_decisions()
        model.rounding.check_separation(model.partition, model.grid)
    except NotSymbolic:
        return False
    return len(holding) == len(model.valid)
