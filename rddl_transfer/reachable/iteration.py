"""Bellman backups over an exploration, for the best action or for a policy's."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.meaning.ranges import largest_finite
from rddl_transfer.reachable.exploration import Exploration
from rddl_transfer.runtime.lookahead import PAIRS_AT_ONCE
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.runtime.state_tables import BACKUP_ERROR

# The discounted tail is iterated until it is within this share of the largest value.
AIMED_TAIL = 1e-7
# Once this share of the budget is spent, a wider tail will do. It is a tenth of the 0.1% that is promised.
HURRIED_SHARE, WIDEST_TAIL = 1 / 16, 1e-4
# The distinct action in each state of the table, given the steps left.
Choices = Callable[[int], np.ndarray]
# From the values after a step, or None if it is the last, and the steps left, to the values before it.
Backup = Callable[[np.ndarray | None, int], np.ndarray]


class Values(NamedTuple):
    """The exact iterate lies from `by_steps` less `error` to `by_steps` plus `error` and `tail`."""

    # (steps, states). The discounted objective has one row.
    by_steps: np.ndarray
    error: float
    tail: float


class Backups:
    """For one reward. `outside` is the value of the frontier; it may be infinite, with the sign of `side`."""

    def __init__(
        self, exploration: Exploration, rewards: np.ndarray, discount: float, outside: float, side: int
    ) -> None:
        self.legal, self.outside, self._unknown = exploration.legal, outside, side * np.inf
        self._exploration, self._rewards, self._discount = exploration, rewards, discount
        self._continuing = np.flatnonzero(exploration.goes_on)
        self._continuing_nodes = exploration.nodes[self._continuing]
        self.stuck = np.flatnonzero(~exploration.legal.any(axis=0))

    def q_blocks(self, values: np.ndarray | None) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Some states at a time: their (actions, states) Q, and its best. `values` are as for a Backup."""
        following, (actions, states) = self._at_nodes(values), self._rewards.shape
        size = max(1, PAIRS_AT_ONCE // actions)
        for first in range(0, states, size):
            block = slice(first, first + size)
            q = following.take(self._exploration.successors[:, block], mode="wrap")
            q += self._rewards[:, block]
            best = q.max(axis=0)
            # NaN comes only from infinite values, which say nothing, and from the -inf of illegal actions.
            if np.isnan(best).any():
                q = np.where(self.legal[:, block], np.where(np.isnan(q), self._unknown, q), -np.inf)
                best = q.max(axis=0)
            yield block, q, best

    @np.errstate(invalid="ignore", over="ignore")
    def q(self, values: np.ndarray | None) -> np.ndarray:
        return np.hstack([q for _, q, _ in self.q_blocks(values)])

    def best(self, values: np.ndarray | None, steps_left: int) -> np.ndarray:
        result = np.hstack([best for _, _, best in self.q_blocks(values)])
        result[self.stuck] = 0.0
        return result

    def following(self, values: np.ndarray | None, choices: np.ndarray) -> np.ndarray:
        pairs = choices.astype(np.intp) * len(choices) + np.arange(len(choices))
        result = self._rewards.take(pairs) + self._at_nodes(values).take(
            self._exploration.successors.take(pairs)
        )
        result[np.isnan(result)] = self._unknown
        result[self.stuck] = 0.0
        return result

    def _at_nodes(self, values: np.ndarray | None) -> np.ndarray:
        edges = self._exploration.edges
        if values is None or self._discount == 0:
            return np.zeros(edges.starts[-1])
        at_states = np.zeros(edges.sizes[0])
        at_states[self._exploration.frontier] = self.outside
        at_states[self._continuing_nodes] = values[self._continuing]
        return edges.means(self._discount * at_states)


class Greedy:
    """Backs up the best action, and remembers which it took."""

    def __init__(self, backups: Backups, preferred: Choices) -> None:
        self._backups, self._preferred = backups, preferred
        self._choices: list[np.ndarray] = []
        self._always_best = backups.legal.copy()

    @np.errstate(invalid="ignore", over="ignore")
    def __call__(self, values: np.ndarray | None, steps_left: int) -> np.ndarray:
        legal = self._backups.legal
        result, choices = np.empty(legal.shape[1]), self._preferred(steps_left).copy()
        for block, q, best in self._backups.q_blocks(values):
            ties = q >= best - BACKUP_ERROR * np.abs(best)
            ties &= legal[:, block]
            self._always_best[:, block] &= ties
            result[block], choices[block] = best, _kept_if_allowed(choices[block], ties)
        self._choices.append(choices)
        result[self._backups.stuck] = 0.0
        return result

    def choices(self) -> np.ndarray:
        """(steps, states). It has one row if each state has an action that is always among the best."""
        if np.array_equal(self._always_best.any(axis=0), self._backups.legal.any(axis=0)):
            return _kept_if_allowed(self._choices[-1], self._always_best)[None]
        return np.stack(self._choices)


def _kept_if_allowed(choices: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Each choice that an (actions, states) mask allows, and else the first action that it does."""
    refused, choices = np.flatnonzero(~allowed[choices, np.arange(len(choices))]), choices.copy()
    choices[refused] = allowed.T[refused].argmax(axis=1)
    return choices


@np.errstate(invalid="ignore", over="ignore")
def iterate(
    backup: Backup,
    exploration: Exploration,
    objective: Objective,
    error: float,
    most_backups: int,
) -> Values:
    """`error` is that of one backup, as a share of the largest value."""
    if objective.is_episode:
        by_steps, values = np.empty((objective.horizon, len(exploration.nodes))), None
        for steps_left in range(1, objective.horizon + 1):
            by_steps[steps_left - 1] = values = backup(values, steps_left)
        largest, tail = max(map(largest_finite, by_steps)), 0.0
    else:
        values, largest, tail = _converged(backup, exploration, objective, most_backups)
        by_steps = values[None]
    # A tie may lose as much as rounding does.
    weight = float(objective.total_weight(objective.horizon))
    return Values(by_steps, (error + BACKUP_ERROR) * largest * weight, tail)


def _converged(
    backup: Backup,
    exploration: Exploration,
    objective: Objective,
    most_backups: int,
) -> tuple[np.ndarray, float, float]:
    """MacQueen's bounds (docs/guarantees.md). No backup lowers the result, so greedy actions earn it."""
    # The end of an episode and the frontier are absorbing states, whose values do not change.
    absorbs = np.count_nonzero(exploration.goes_on) < exploration.edges.sizes[0]
    following = np.zeros(len(exploration.nodes))
    for count in range(most_backups):
        values, following = following, backup(following, objective.horizon)
        # A value that stays infinite has not changed.
        changes = np.where(following == values, 0.0, following - values)
        low, high = (
            changes.min(initial=0.0 if absorbs else np.inf),
            changes.max(initial=0.0 if absorbs else -np.inf),
        )
        lower, tail = values + low / (1 - objective.discount), (high - low) / (1 - objective.discount)
        largest = largest_finite(lower)
        if tail <= (AIMED_TAIL if count < HURRIED_SHARE * most_backups else WIDEST_TAIL) * largest:
            return lower, max(largest, largest_finite(following)), float(tail)
    raise NotSymbolic(f"its values do not settle within the budget of {most_backups:,} backups")
