"""The joint actions, enumerated one fluent at a time while the preconditions prune."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rddl_transfer import limits
from rddl_transfer.errors import InputError, LimitError
from rddl_transfer.language.task import Task
from rddl_transfer.meaning.operators import Op
from rddl_transfer.model.expr import Expr, find
from rddl_transfer.model.intervals import Interval, Intervals

STILL_WORKS = "`diff` still works on this pair"
# A later fluent can rule out part of an action, so there may be more parts than actions for a while.
LARGEST_FRONTIER = 8 * limits.JOINT_ACTIONS
# The list has a number for each action and fluent. So many take 256 MiB.
LARGEST_TABLE = 2**25
NO_COLUMN = -1
# A compile takes about 45 KiB for each state fluent, so this many of each kind stay near 2 GiB.
MOST_FLUENTS = 25_000


class Frontier(NamedTuple):
    """Actions as the fluents that leave their defaults. Short rows end in `NO_COLUMN`."""

    columns: np.ndarray
    values: np.ndarray

    @property
    def size(self) -> int:
        return len(self.columns)

    @property
    def changes(self) -> np.ndarray:
        return (self.columns != NO_COLUMN).sum(axis=1)

    def take(self, rows: np.ndarray) -> Frontier:
        return Frontier(self.columns[rows], self.values[rows])

    def table(self, columns: np.ndarray, defaults: np.ndarray) -> np.ndarray:
        """The value of each of these sorted columns in each action."""
        table = np.tile(defaults[columns], (self.size, 1))
        rows, slots = np.nonzero(np.isin(self.columns, columns))
        table[rows, columns.searchsorted(self.columns[rows, slots])] = self.values[rows, slots]
        return table


def check_supported(task: Task) -> None:
    """Refuse, before any grounding, a task that has no Q-function or is too large for one."""
    for declared in task.of_kind("observ-fluent"):
        cause = f"'{declared.name}' is an observ-fluent, and a bound needs full observability, not a POMDP"
        raise InputError(f"{cause}; {STILL_WORKS}", declared.at)
    if not task.of_kind("state-fluent"):
        raise InputError(f"the domain has no state-fluent to learn from; {STILL_WORKS}", task.domain.at)
    for kind in ("state-fluent", "action-fluent"):
        count = sum(task.count(declared.parameters) for declared in task.of_kind(kind))
        if count > MOST_FLUENTS:
            cause = f"{count:,} ground {kind}s are over the size limit of {MOST_FLUENTS:,}"
            raise LimitError(f"{cause}; {STILL_WORKS}", task.at)


def joint_actions(
    task: Task,
    fluents: Sequence[Expr],
    defaults: Sequence[float],
    ranges: Mapping[Expr, Interval],
    preconditions: Sequence[Expr],
) -> np.ndarray | None:
    """A row for each action that some state may allow, or None if they cannot be listed.

    Those that change fewer fluents come first.
    """
    impossible = InputError("the action-preconditions allow no action in any state", task.domain.at)
    if any(ranges[fluent][0] > ranges[fluent][1] for fluent in fluents):
        raise impossible
    if len(fluents) ** 2 > LARGEST_TABLE or not all(_has_few_values(f, ranges[f]) for f in fluents):
        return None
    listing = _Listing(fluents, np.array(defaults, float), ranges, preconditions, task.max_nondef_actions)
    frontier = listing.run()
    if frontier is None:
        return None
    if not frontier.size:
        raise impossible
    rows = frontier.table(np.arange(len(fluents)), listing.defaults)
    return rows[np.lexsort([*(rows == defaults).T[::-1], frontier.changes])]


def _has_few_values(fluent: Expr, bounds: Interval) -> bool:
    return fluent.type != "real" and bounds[1] - bounds[0] < limits.JOINT_ACTIONS


class _Listing:
    def __init__(
        self,
        fluents: Sequence[Expr],
        defaults: np.ndarray,
        ranges: Mapping[Expr, Interval],
        preconditions: Sequence[Expr],
        most_changed: float,
    ) -> None:
        self.fluents, self.defaults, self.ranges, self.most_changed = fluents, defaults, ranges, most_changed
        self.column = {fluent: index for index, fluent in enumerate(fluents)}
        self.reads = {condition: find([condition], Op.STATE, Op.ACTION) for condition in preconditions}
        self.readers: dict[Expr, list[Expr]] = {fluent: [] for fluent in fluents}
        for condition, read in self.reads.items():
            for fluent in read:
                if fluent.op is Op.ACTION:
                    self.readers[fluent].append(condition)

    def run(self) -> Frontier | None:
        frontier = Frontier(np.zeros((1, 0), np.int32), np.zeros((1, 0)))
        room = min(LARGEST_FRONTIER, LARGEST_TABLE // max(len(self.fluents), 1))
        next_count = limits.JOINT_ACTIONS
        for column in range(len(self.fluents)):
            frontier = self._extended(frontier, column, room)
            if frontier.size > room:
                return None
            if frontier.size > next_count:
                # The rows that are whole actions as they stand may be too many already.
                if self._allowed(frontier, self.reads, math.inf).sum() > limits.JOINT_ACTIONS:
                    return None
                next_count = frontier.size * 3 // 2
        return frontier if frontier.size <= limits.JOINT_ACTIONS else None

    def _extended(self, frontier: Frontier, column: int, room: int) -> Frontier:
        """Each row with each value of one more fluent that may be legal. It stops once they exceed `room`."""
        fluent = self.fluents[column]
        values = np.arange(self.ranges[fluent][0], self.ranges[fluent][1] + 1)
        changes = frontier.changes
        width = int(min(changes.max(initial=0) + 1, self.most_changed))
        padding = ((0, 0), (0, max(width - frontier.columns.shape[1], 0)))
        frontier = Frontier(
            np.pad(frontier.columns, padding, constant_values=NO_COLUMN), np.pad(frontier.values, padding)
        )
        pieces, size, stride = [frontier.take(np.arange(0))], 0, max(room // len(values), 1)
        for first in range(0, frontier.size, stride):
            pairs = np.arange(first * len(values), min(first + stride, frontier.size) * len(values))
            parents, choices = np.divmod(pairs, len(values))
            is_change = values[choices] != self.defaults[column]
            fits = changes[parents] + is_change <= self.most_changed
            piece, changed = frontier.take(parents[fits]), np.flatnonzero(is_change[fits])
            slots = changes[parents[fits][changed]]
            piece.columns[changed, slots] = column
            piece.values[changed, slots] = values[choices[fits][changed]]
            pieces.append(piece.take(self._allowed(piece, self.readers[fluent], column)))
            size += pieces[-1].size
            if size > room:
                break
        return Frontier(*map(np.concatenate, zip(*pieces)))

    def _allowed(self, frontier: Frontier, conditions: Iterable[Expr], last_column: float) -> np.ndarray:
        """The rows that some state may allow. The fluents after `last_column` may take any value."""
        allowed = np.ones(frontier.size, bool)
        for condition in conditions:
            ranges = {fluent: self.ranges[fluent] for fluent in self.reads[condition]}
            read = [self.column[fluent] for fluent in ranges if fluent.op is Op.ACTION]
            columns = np.array(sorted(column for column in read if column <= last_column), int)
            for column, values in zip(columns, frontier.table(columns, self.defaults).T):
                ranges[self.fluents[column]] = (values, values)
            allowed &= Intervals(ranges)(condition).high > 0
        return allowed
