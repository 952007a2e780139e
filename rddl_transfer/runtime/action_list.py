"""Joint actions that are few enough to list. An action is an index into the list."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rddl_transfer.runtime.actions import ActionSpace
from rddl_transfer.runtime.states import Columns, Generated

UNLISTED = -1
# The first legal action is usually an early one, so it is looked for among so many at a time.
ACTIONS_TRIED_AT_ONCE = 32


@dataclass(frozen=True, eq=False)
class ActionList(ActionSpace):
    # Each joint action as the fluents that leave their defaults.
    listed: tuple[dict[str, Any], ...]
    # The preconditions as conditions on the state alone, and for each the actions that need it.
    requirements: Generated | None = None
    needed_by: Sequence[np.ndarray] = ()

    @cached_property
    def table(self) -> Columns:
        """For each action fluent, its value in each action."""
        columns = {
            name: np.full(len(self.listed), default, bool if isinstance(default, bool) else float)
            for name, default in self.defaults.items()
        }
        for index, action in enumerate(self.listed):
            for name, value in action.items():
                columns[name][index] = value
        return list(columns.values())

    @property
    def is_listed(self) -> bool:
        return True

    @property
    def has_conditions(self) -> bool:
        return self.requirements is not None

    def legal(self, states: np.ndarray) -> np.ndarray:
        if self.requirements is None:
            return np.ones((len(states), len(self.listed)), bool)
        return self._unmet(states) @ self._needs == 0

    def checked(self, actions: ArrayLike, count: int) -> np.ndarray:
        actions = np.asarray(actions)
        return actions if actions.shape == (count,) else np.broadcast_to(actions, count)

    def columns(self, actions: np.ndarray) -> Columns:
        return [column[actions] for column in self.table]

    def from_legal_columns(self, columns: Columns, count: int) -> np.ndarray:
        weights, keys, order = self._index
        key = np.zeros(count)
        for weight, values in zip(weights, columns):
            key += weight * values
        return order.take(keys.searchsorted(key), mode="clip")

    def from_columns(self, columns: Columns, count: int) -> np.ndarray:
        found, matches = self.from_legal_columns(columns, count), np.ones(count, bool)
        for column, values in zip(self.table, columns):
            matches &= column[found] == values
        return np.where(matches, found, UNLISTED)

    def as_dict(self, action: Any) -> dict[str, Any]:
        return dict(self.listed[action])

    def is_legal(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        if self.requirements is None:
            return actions != UNLISTED
        return (actions != UNLISTED) & ~(self._unmet(states) * self._needs.T[actions]).any(axis=1)

    def repaired(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        is_legal = self.is_legal(states, actions)
        if is_legal.all():
            return actions
        actions = actions.copy()
        actions[~is_legal] = np.maximum(self._first_legal(states[~is_legal]), 0)
        return actions

    def can_act(self, states: np.ndarray) -> np.ndarray:
        return self._first_legal(states) != UNLISTED

    def random(self, states: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        return random_legal(self.legal(states), generator.random(len(states)))

    @cached_property
    def _needs(self) -> np.ndarray:
        needs = np.zeros((len(self.needed_by), len(self.listed)), np.float32)
        for row, indices in zip(needs, self.needed_by):
            row[indices] = 1
        return needs

    @cached_property
    def _index(self) -> tuple[list[float], np.ndarray, np.ndarray]:
        """Whole weights that give each action its own exact sum; the sums, sorted; and their actions."""
        limit = 2**52 // max(1, int(sum(np.abs(column.astype(float)).max() for column in self.table)))
        generator = np.random.default_rng(0)
        while True:
            weights = generator.integers(limit, size=len(self.table)).astype(float).tolist()
            keys = sum((w * column for w, column in zip(weights, self.table)), np.zeros(len(self.listed)))
            if len(np.unique(keys)) == len(keys):
                return weights, np.sort(keys), np.argsort(keys)

    def _unmet(self, states: np.ndarray) -> np.ndarray:
        assert self.requirements
        met = np.empty((len(self.needed_by), len(states)), bool)
        for index, values in enumerate(self.requirements(self.states.columns(states))):
            met[index] = values
        return (~met).T.astype(np.float32)

    def _first_legal(self, states: np.ndarray) -> np.ndarray:
        if self.requirements is None:
            return np.zeros(len(states), int)
        first, unmet = np.full(len(states), UNLISTED), self._unmet(states)
        for start in range(0, len(self.listed), ACTIONS_TRIED_AT_ONCE):
            open_rows = np.flatnonzero(first == UNLISTED)
            if not len(open_rows):
                break
            legal = unmet[open_rows] @ self._needs[:, start : start + ACTIONS_TRIED_AT_ONCE] == 0
            first[open_rows] = np.where(legal.any(axis=1), start + legal.argmax(axis=1), UNLISTED)
        return first


def random_legal(legal: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    counts = legal.cumsum(axis=1)
    return (counts > uniforms[:, None] * counts[:, -1:]).argmax(axis=1)


def greedy(values: np.ndarray, legal: np.ndarray) -> np.ndarray:
    return np.where(legal, values, -np.inf).argmax(axis=1)
