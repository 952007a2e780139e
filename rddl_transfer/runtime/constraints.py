"""Preconditions over several action fluents, and two ways to find a nearby action that meets them.

Each row's result depends on that row alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rddl_transfer.runtime.states import Columns, Generated

# A slide tries so many points of its path at once, and then narrows in on the best.
SLIDE_POINTS = 16
# With three rounds a number stops within 1/4,096 of the path from where it becomes legal.
SLIDE_ROUNDS = 3
# A round of the search tries moves of so many fluents.
FLUENTS_TRIED_AT_ONCE = 8
# Finding a legal action is NP-hard, so the search gives up: after so many rounds and four for each fluent.
SEARCH_ROUNDS = 100
# A search that is stuck jumps in one round of so many, to leave a cycle.
JUMP_EVERY = 5


def unboxed(columns: Columns) -> Columns:
    """The columns of a single row as scalars, on which generated code runs several times as fast."""
    return [column[0] for column in columns] if columns[0].shape == (1,) else columns


@dataclass(frozen=True, eq=False)
class Constraints:
    """Constraints that share a fluent are in one cluster, so that clusters can be mended side by side."""

    # From the state and the action to how far each constraint is from holding: 0 exactly where it holds.
    excess: Generated
    # The first constraint of each cluster.
    cluster_starts: Sequence[int]
    # Each fluent's cluster, or the number of clusters if no constraint reads it.
    cluster_of: np.ndarray
    is_bool: np.ndarray
    is_whole: np.ndarray
    # Bools and enums, which have no values in between.
    is_choice: np.ndarray

    def amounts(self, state: Columns, actions: np.ndarray) -> np.ndarray:
        """(..., N, constraints) for actions of shape (..., N, K)."""
        numbers = np.ascontiguousarray(np.moveaxis(actions, -1, 0))
        action = [values != 0 if is_bool else values for values, is_bool in zip(numbers, self._bools)]
        results = self.excess(unboxed(state), unboxed(action))
        amounts = np.empty((len(results), *actions.shape[:-1]))
        for index, values in enumerate(results):
            amounts[index] = values
        return np.moveaxis(amounts, 0, -1)

    def by_cluster(self, amounts: np.ndarray) -> np.ndarray:
        """Sums over each cluster, and a last 0 for the fluents that are in none."""
        sums = np.zeros((*amounts.shape[:-1], len(self.cluster_starts) + 1))
        sums[..., :-1] = np.add.reduceat(amounts, self.cluster_starts, axis=-1)
        return sums

    def slide(self, state: Columns, start: np.ndarray, end: np.ndarray, order: np.ndarray) -> np.ndarray:
        """In each cluster, the first point on the way from `start` to `end` with the least excess.

        Numbers move in proportion. Bools and enums switch one by one, from the lowest `order`.
        """
        moving = self.is_choice & (start != end)
        places = np.lexsort((order, ~moving, np.broadcast_to(self.cluster_of, start.shape))).argsort(axis=1)
        switches_at = (places - self._first_place + 0.5) / self._most_choices

        def point(shares: np.ndarray) -> np.ndarray:
            share = shares[..., self.cluster_of]
            between = np.where(share < 1, start + share * (end - start), end)
            between = np.where(self.is_whole, np.rint(between), between)
            return np.where(self.is_choice, np.where(share > switches_at, end, start), between)

        low = np.zeros((len(start), len(self.cluster_starts) + 1))
        high = low + 1
        fractions, rounds = self._grid
        for _ in range(rounds):
            shares = low + fractions * (high - low)
            excess = self.by_cluster(self.amounts(state, point(shares)))
            spacing = (high - low) / (len(fractions) - 1)
            best = np.take_along_axis(shares, excess.argmin(axis=0)[None], axis=0)[0]
            low = np.maximum(best - spacing, 0)
            high = np.where(excess.min(axis=0) > 0, np.minimum(best + spacing, 1), best)
        return point(best)

    def search(
        self, state: Columns, start: np.ndarray, low: np.ndarray, high: np.ndarray, defaults: np.ndarray,
        most_changed: int,
    ) -> np.ndarray:  # fmt: skip
        """A legal action near `start`, or `start` if none is found.

        It moves one fluent at a time, and constraints that stay broken gain weight (Morris, 1993).
        """

        def amounts(rows: np.ndarray, actions: np.ndarray) -> np.ndarray:
            too_many = np.maximum((actions != defaults).sum(axis=-1, keepdims=True) - most_changed, 0)
            return np.concatenate([self.amounts([column[rows] for column in state], actions), too_many], -1)

        found, actions = start.copy(), start.copy()
        rows: np.ndarray = np.arange(len(start))
        weights: np.ndarray = np.ones(amounts(rows[:1], actions[:1]).shape[1]) + np.zeros((len(rows), 1))
        generator = np.random.default_rng(0)
        for round_ in range(SEARCH_ROUNDS + 4 * len(defaults)):
            broken = amounts(rows, actions)
            clusters = self.by_cluster(broken[:, :-1])
            is_legal = ~broken.any(axis=1)
            found[rows[is_legal]] = actions[is_legal]
            is_open = ~is_legal & ~clusters[:, self._without_fluents].any(axis=1)
            if not is_open.any():
                break
            rows, actions, weights, broken = (part[is_open] for part in (rows, actions, weights, broken))
            blame = clusters[is_open][:, self.cluster_of] + broken[:, -1:] * (actions != defaults)
            luck, places = generator.random((2, len(defaults)))
            is_movable = (blame > 0) & (low[rows] < high[rows])
            tried = np.argsort(-(is_movable + luck), axis=1)[:, :FLUENTS_TRIED_AT_ONCE].T
            moves = Moves(actions, tried, low[rows], high[rows], self.is_whole)
            cost = (weights * broken).sum(axis=1)
            step = np.where(self.is_whole, 1.0, np.maximum(blame, np.spacing(abs(actions))))
            probes = moves.to(moves.of(actions) + np.array([1, -1])[:, None, None] * moves.of(step))
            probe_costs = (weights * amounts(rows, moves.applied(probes))).sum(axis=-1)
            # The secant rule gives the value at which a linear constraint comes to hold.
            secants = moves.of(actions) + (probes - moves.of(actions)) * cost / (cost - probe_costs)
            reach = 2 * (abs(actions) + 1)
            ends = np.maximum(low[rows], actions - reach), np.minimum(high[rows], actions + reach)
            jumps = moves.of(ends[0] + places * (ends[1] - ends[0]))
            others = moves.to(np.concatenate([secants, [defaults[tried], jumps]]))
            values = np.concatenate([probes, others])
            costs = np.concatenate([probe_costs, (weights * amounts(rows, moves.applied(others))).sum(-1)])
            costs = np.where(values == moves.of(actions), np.inf, costs).reshape(-1, len(rows))
            is_stuck = costs.min(axis=0) >= cost
            weights += is_stuck[:, None] & (broken > 0)
            first_jump = len(costs) - len(tried)
            chosen = np.where(is_stuck & (round_ % JUMP_EVERY == 0), first_jump, costs.argmin(axis=0))
            each = np.arange(len(rows))
            actions[each, tried[chosen % len(tried), each]] = values.reshape(costs.shape)[chosen, each]
        return found

    @cached_property
    def _bools(self) -> list[bool]:
        return self.is_bool.tolist()

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.bincount(self.cluster_of, minlength=len(self.cluster_starts) + 1)

    @cached_property
    def _without_fluents(self) -> np.ndarray:
        return self._sizes == 0

    @cached_property
    def _first_place(self) -> np.ndarray:
        """For each fluent, how many fluents the clusters before its own have."""
        return (self._sizes.cumsum() - self._sizes)[self.cluster_of]

    @cached_property
    def _most_choices(self) -> int:
        return int(np.bincount(self.cluster_of, self.is_choice)[: len(self.cluster_starts)].max(initial=1))

    @cached_property
    def _grid(self) -> tuple[np.ndarray, int]:
        """The shares of a path that one round tries, and the number of rounds."""
        points, rounds = SLIDE_POINTS, SLIDE_ROUNDS
        if self.is_choice[self.cluster_of < len(self.cluster_starts)].all():
            points = min(points, self._most_choices)
            rounds = 1 + int(np.ceil(np.log(self._most_choices / points) / np.log(SLIDE_POINTS / 2)))
        return np.linspace(0, 1, points + 1)[:, None, None], rounds


@dataclass(frozen=True, eq=False)
class Moves:
    """Changes of one fluent at a time. `tried` is (F, N): so many columns of each of the N actions."""

    actions: np.ndarray
    tried: np.ndarray
    low: np.ndarray
    high: np.ndarray
    is_whole: np.ndarray

    def of(self, table: np.ndarray) -> np.ndarray:
        return table[np.arange(len(table)), self.tried]

    def to(self, values: np.ndarray) -> np.ndarray:
        """The nearest values that the tried fluents can take."""
        values = np.where(np.isfinite(values), values, self.of(self.actions))
        values = np.where(self.is_whole[self.tried], np.rint(values), values)
        return np.fmin(np.fmax(values, self.of(self.low)), self.of(self.high))

    def applied(self, values: np.ndarray) -> np.ndarray:
        """The (M, F, N, K) actions that (M, F, N) values lead to."""
        is_moved = self.tried[..., None] == np.arange(self.actions.shape[1])
        return np.where(is_moved, values[..., None], self.actions)
