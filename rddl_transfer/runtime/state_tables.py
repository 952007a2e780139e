"""Policies and values that are stored state by state."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rddl_transfer.runtime.actions import ActionSpace
from rddl_transfer.runtime.lookahead import StateValues
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.runtime.parts import Part
from rddl_transfer.runtime.policies import Policy
from rddl_transfer.runtime.state_codes import StateCodes, sortable

# What one backup may be off by, as a share of the values in it. It is 2^13 times the error of one operation,
# which covers sums of that many outcomes.
BACKUP_ERROR = 2.0**-40
# Stands for a floor that cannot be proven. It stays finite in a learner's float32.
NO_FLOOR = -float(np.finfo(np.float32).max)


@dataclass(frozen=True, eq=False)
class StateIndex:
    codes: StateCodes
    # The (words, states) codes of the stored states, in the order of `sortable`.
    known: np.ndarray

    def find(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A place for each state, and a mask of the states that are really there."""
        codes, fits = self.codes.from_rows(states)
        wanted = sortable(codes)
        places = np.minimum(self._sorted.searchsorted(wanted), len(self._sorted) - 1)
        return places, fits & (self._sorted[places] == wanted)

    @cached_property
    def _sorted(self) -> np.ndarray:
        return sortable(self.known)


@dataclass(frozen=True, eq=False)
class StateTable:
    """Entries by steps left. States whose entries are all equal share a row."""

    index: StateIndex
    rows: np.ndarray
    # (steps, rows, ...). The last layer also serves every greater number of steps.
    entries: np.ndarray

    def at(self, places: np.ndarray, steps_left: np.ndarray | int) -> np.ndarray:
        return self.entries[np.minimum(steps_left, len(self.entries)) - 1, self.rows[places]]


@dataclass(frozen=True, eq=False)
class StoredPolicy(Policy):
    table: StateTable
    # Acts in the states that the table lacks. Without one, the no-op or else the first legal action does.
    fallback: Policy | None

    @property
    def reads_steps_left(self) -> bool:
        return len(self.table.entries) > 1 or bool(self.fallback and self.fallback.reads_steps_left)

    def act(self, space: ActionSpace, states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
        places, is_known = self.table.index.find(states)
        actions = self.table.at(places, steps_left).astype(np.intp)
        if not is_known.all():
            others, steps = states[~is_known], steps_left[~is_known]
            actions[~is_known] = (
                self.fallback.act(space, others, steps) if self.fallback else space.idle(others)
            )
        return actions


@dataclass(frozen=True, eq=False)
class StoredValues(StateValues):
    table: StateTable
    # The value of a state that the table lacks.
    elsewhere: float

    def of(self, space: ActionSpace, states: np.ndarray) -> Callable[[int], np.ndarray]:
        places, is_known = self.table.index.find(states)
        return lambda steps: np.where(is_known, self.table.at(places, steps).astype(float), self.elsewhere)


@dataclass(frozen=True, eq=False)
class StoredQ(Part):
    """Only for states that the table has. Its last axis has a column for each kind of action."""

    table: StateTable
    columns: np.ndarray

    def values(
        self, space: ActionSpace, states: np.ndarray, actions: np.ndarray | None, steps_left: np.ndarray
    ) -> np.ndarray:
        places, _ = self.table.index.find(states)
        stored = self.table.at(places, steps_left).astype(float)
        if actions is None:
            return stored[:, self.columns]
        return stored[np.arange(len(states)), self.columns[actions]]


@dataclass(frozen=True, eq=False)
class ReachableBound(Part):
    """`inside`, moved outwards by its error, at the states of `index`. Elsewhere, `reward_limit` a step."""

    index: StateIndex
    inside: Part
    # -1 for a lower bound, and 1 for an upper one.
    side: int
    margin: float
    # No step's expected reward lies beyond this, on that side, and neither does 0.
    reward_limit: float
    objective: Objective

    def values(
        self, space: ActionSpace, states: np.ndarray, actions: np.ndarray | None, steps_left: np.ndarray
    ) -> np.ndarray:
        limits = self.reward_limit * self.objective.total_weight(steps_left)
        if actions is None:
            limits = limits[:, None]
        _, is_known = self.index.find(states)
        chosen = None if actions is None else actions[is_known]
        inside = self.inside.values(space, states[is_known], chosen, steps_left[is_known])
        # An infinity on the wrong side turns into NaN here, and NaN gives way to the limit.
        with np.errstate(invalid="ignore"):
            inside += self.side * (self.margin + BACKUP_ERROR * np.abs(inside))
        (np.fmax if self.side < 0 else np.fmin)(inside, limits[is_known], out=inside)
        values = inside
        if not is_known.all():
            values = np.broadcast_to(limits, (len(states), *inside.shape[1:])).copy()
            values[is_known] = inside
        if self.reward_limit == -np.inf:
            values[values == -np.inf] = NO_FLOOR
        return values

    def in_fringe(self, states: np.ndarray) -> np.ndarray:
        return ~self.index.find(states)[1]
