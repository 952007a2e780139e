"""The joint actions, enumerated one fluent at a time while the preconditions prune."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from rddl_transfer import limits
from rddl_transfer.errors import InputError, LimitError
from rddl_transfer.language.task import Task, written
from rddl_transfer.model.expr import Expr, find
from rddl_transfer.model.intervals import Interval, Intervals
from rddl_transfer.model.operators import Op

STILL_WORKS = "`diff` still works on this pair"
LARGEST_FRONTIER = 8 * limits.JOINT_ACTIONS
LARGEST_TABLE = 2**25


def check_trainable(task: Task) -> None:
    """Refuse, before any grounding, what a Q-function over a list of actions cannot handle."""
    for declared in task.of_kind("observ-fluent"):
        cause = f"'{declared.name}' is an observ-fluent, and a bound needs full observability, not a POMDP"
        raise InputError(f"{cause}; {STILL_WORKS}", declared.at)
    for declared in task.of_kind("action-fluent"):
        if declared.type == "real":
            cause = f"'{declared.name}' is a real-valued action, and Q-learning needs discrete actions"
            raise InputError(f"{cause}; {STILL_WORKS}", declared.at)
    if not task.of_kind("state-fluent"):
        raise InputError(f"the domain has no state-fluent to learn from; {STILL_WORKS}", task.domain.at)
    if (
        sum(task.count(declared.parameters) for declared in task.of_kind("action-fluent")) ** 2
        > LARGEST_TABLE
    ):
        raise _too_many(task)


def joint_actions(
    task: Task,
    fluents: Sequence[Expr],
    defaults: Sequence[float],
    ranges: Mapping[Expr, Interval],
    preconditions: Sequence[Expr],
) -> np.ndarray:
    """A row for each action that some state may allow. Those that change fewer fluents come first."""
    readers: dict[Expr, list[Expr]] = {fluent: [] for fluent in fluents}
    reads = {condition: find([condition], Op.ACTION) for condition in preconditions}
    for condition, read in reads.items():
        for fluent in read:
            readers[fluent].append(condition)
    column = {fluent: index for index, fluent in enumerate(fluents)}
    rows, changes = np.zeros((1, 0)), np.zeros(1, int)
    for index, fluent in enumerate(fluents):
        values = _values(task, fluent, ranges[fluent])
        parents, choices = np.divmod(np.arange(len(rows) * len(values)), len(values))
        changes = changes[parents] + (values[choices] != defaults[index])
        keep = changes <= task.max_nondef_actions
        earlier = {f for condition in readers[fluent] for f in reads[condition] if column[f] < index}
        fixed = {f: rows[parents, column[f]] for f in earlier} | {fluent: values[choices]}
        range_of = Intervals({**ranges, **{f: (value, value) for f, value in fixed.items()}})
        for condition in readers[fluent]:
            keep &= range_of(condition)[1] > 0
        if keep.sum() > min(LARGEST_FRONTIER, LARGEST_TABLE // len(fluents)):
            raise _too_many(task)
        rows, changes = np.column_stack([rows[parents[keep]], values[choices[keep]]]), changes[keep]
    if len(rows) > limits.JOINT_ACTIONS:
        raise _too_many(task)
    if not len(rows):
        raise InputError("the action-preconditions allow no action in any state", task.domain.at)
    order = np.lexsort([*(rows == defaults).T[::-1], changes])
    return rows[order]


def _values(task: Task, fluent: Expr, bounds: Interval) -> np.ndarray:
    low, high = bounds
    if math.isinf(high - low):
        cause = f"the int action {written(*fluent.payload)} has no bounds in the action-preconditions"
        raise InputError(f"{cause}; {STILL_WORKS}", task.pvariables[fluent.payload[0]].at)
    if high - low >= limits.JOINT_ACTIONS:
        raise _too_many(task)
    return np.arange(low, high + 1)


def _too_many(task: Task) -> LimitError:
    cause = f"too many joint actions: the limit is {limits.JOINT_ACTIONS:,}; lower max-nondef-actions"
    return LimitError(f"{cause}; {STILL_WORKS}", task.at)
