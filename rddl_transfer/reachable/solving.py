"""Optimal policies, values of any policy and exact returns, from one exploration."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np

from rddl_transfer.codegen.spaces import action_space
from rddl_transfer.errors import NotSymbolic
from rddl_transfer.meaning.ranges import largest_finite
from rddl_transfer.model.dynamics import Dynamics
from rddl_transfer.model.expr import Expr
from rddl_transfer.reachable.acting import Acting
from rddl_transfer.reachable.budget import Budget
from rddl_transfer.reachable.exploration import Exploration, search
from rddl_transfer.reachable.iteration import Backup, Backups, Greedy, Values, iterate
from rddl_transfer.reachable.rewards import pair_rewards
from rddl_transfer.reachable.steps import StepModel
from rddl_transfer.reachable.storing import Store
from rddl_transfer.runtime.action_list import ActionList
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.runtime.parts import Part
from rddl_transfer.runtime.policies import Policy
from rddl_transfer.runtime.state_tables import (
    BACKUP_ERROR,
    ReachableBound,
    StoredPolicy,
    StoredQ,
    StoredValues,
)

LOWER, UPPER = -1, 1
# Up to here Q itself is stored, which is some 20 times as quick to read as V is through a step of lookahead.
MOST_STORED_Q = 2**21
# Under the discounted objective, the search goes on past the horizon until further steps weigh this much.
UNEXPLORED_WEIGHT = 1e-4


@dataclass(frozen=True, eq=False)
class Evaluation:
    # Their sum is never above the policy's Q. It is within `slack` of it at the states that were explored.
    parts: list[Part]
    slack: float
    start_value: float


@dataclass(frozen=True, eq=False)
class Optimum(Evaluation):
    policy: Policy
    upper_parts: list[Part]
    start_ceiling: float
    # The states of the table and the policy's actions in them, if those do not depend on the steps left.
    stationary: tuple[np.ndarray, np.ndarray] | None


class _Stored(NamedTuple):
    """The exact values lie at most `below` and `above` those computed, which storing has `moved`."""

    inside: Part
    below: float
    above: float
    moved: float
    start: float


def explore(
    dynamics: Dynamics, rewards: Sequence[Expr], objective: Objective, effort: float = 1.0
) -> Explored:
    """Raises NotSymbolic if the task is too large, or its noise or its actions cannot be listed."""
    space = action_space(dynamics)
    if not isinstance(space, ActionList):
        raise NotSymbolic("the actions cannot be listed")
    model = StepModel(dynamics, rewards, objective)
    budget = Budget(effort, objective.horizon, model.transitions.codes.word_count)
    return Explored(model, space, search(model, space, budget, _needed_depth(model)), budget)


def _needed_depth(model: StepModel) -> float:
    objective = model.objective
    if objective.is_episode or objective.discount == 0:
        return objective.horizon
    if not all(math.isfinite(reward.high - reward.low) for reward in model.rewards):
        return math.inf
    return objective.horizon + math.log(UNEXPLORED_WEIGHT) / math.log(objective.discount)


class Explored:
    """A reward is named by its place in the list that was given to `explore`."""

    def __init__(self, model: StepModel, space: ActionList, exploration: Exploration, budget: Budget) -> None:
        self._model, self._exploration, self._budget = model, exploration, budget
        self._objective, self._store = model.objective, Store(model.transitions.codes, exploration.codes)
        self._acting = Acting(model, space, exploration, self._store)
        # A solve and a sweep come back to the same two rewards and the same few policies.
        self._rewards = lru_cache(2)(partial(pair_rewards, model, space, exploration, budget.effort))
        self._visits = lru_cache(4)(self._acting.visits)
        self.state_count, self.covers_all = len(exploration.nodes), exploration.covers_all
        self.is_closed = math.isinf(exploration.depth)

    @property
    def states(self) -> np.ndarray:
        return self._acting.rows(self._acting.everywhere)

    def optimise(self, reward: int, incumbent: Policy | None = None) -> Optimum:
        """The incumbent keeps the states where its action is among the best, and those outside the table."""
        backups = self._backups(reward, LOWER)
        greedy = Greedy(backups, self._acting.preferences(incumbent))
        if self._objective.is_episode:
            values = self._iterate(greedy)
        else:
            values = self._iterate(backups.best)
            greedy(values.by_steps[0], self._objective.horizon)
        lower = upper = self._stored(reward, backups, values)
        if len(self._exploration.frontier) or len(self._rewards(reward).unknown):
            backups = self._backups(reward, UPPER)
            upper = self._stored(reward, backups, self._iterate(backups.best))
        actions = self._acting.actions.astype(np.min_scalar_type(len(self._model.alike)))[greedy.choices()]
        return Optimum(
            [self._bound(reward, lower, LOWER)],
            self._slack(reward, lower),
            lower.start - lower.below,
            StoredPolicy(self._store.table(actions), incumbent),
            [self._bound(reward, upper, UPPER)],
            upper.start + upper.above,
            (self.states, actions[0].astype(np.intp)) if len(actions) == 1 else None,
        )

    def evaluate(self, policy: Policy, reward: int) -> Evaluation:
        backups, choices = self._backups(reward, LOWER), self._acting.choices(policy)
        if not self._objective.is_episode:
            choices = cache(choices)
        values = self._iterate(lambda values, steps_left: backups.following(values, choices(steps_left)))
        lower = self._stored(reward, backups, values)
        return Evaluation(
            [self._bound(reward, lower, LOWER)], self._slack(reward, lower), lower.start - lower.below
        )

    def episode_return(self, policy: Policy | None, reward: int) -> float:
        """With the instance's own horizon and discount. No policy means uniformly random legal actions."""
        pairs, counts = self._visits(policy)
        return float(self._rewards(reward).means.take(pairs) @ counts)

    def _backups(self, reward: int, side: int) -> Backups:
        rewards, unknown = self._rewards(reward), side * math.inf
        # An episode's values stay exact wherever the frontier is out of reach. Discounted ones never are.
        if not self._objective.is_episode:
            unknown = self._limit(reward, side)
        outside = unknown * float(self._objective.total_weight(self._objective.horizon))
        return Backups(self._exploration, rewards.filled(unknown), self._objective.discount, outside, side)

    def _iterate(self, backup: Backup) -> Values:
        return iterate(
            backup, self._exploration, self._objective, self._model.error, self._budget.most_backups()
        )

    def _stored(self, reward: int, backups: Backups, values: Values) -> _Stored:
        inside: Part
        if self._exploration.legal.size * len(values.by_steps) <= MOST_STORED_Q:
            before = [None, *values.by_steps[:-1]] if self._objective.is_episode else [values.by_steps[0]]
            table, moved = self._store.value_table(np.stack([backups.q(following).T for following in before]))
            inside = StoredQ(table, self._acting.choice_of)
        else:
            table, moved = self._store.value_table(values.by_steps)
            inside = self._model.lookahead(reward, StoredValues(table, backups.outside))
        weight = float(self._objective.total_weight(self._objective.horizon))
        error = values.error + self._model.charge + self._rewards(reward).error * weight
        return _Stored(inside, error, error + values.tail, moved, float(values.by_steps[-1, 0]))

    def _bound(self, reward: int, stored: _Stored, side: int) -> ReachableBound:
        margin = stored.moved + (stored.below if side == LOWER else stored.above)
        limit = self._limit(reward, side)
        return ReachableBound(self._store.index, stored.inside, side, margin, limit, self._objective)

    def _limit(self, reward: int, side: int) -> float:
        return self._model.rewards[reward].low if side == LOWER else self._model.rewards[reward].high

    def _slack(self, reward: int, stored: _Stored) -> float:
        # Each Q is also moved by a share of itself, and is at most a reward away from a value.
        own = 2 * BACKUP_ERROR * largest_finite(self._rewards(reward).means) + stored.below
        slack, objective = stored.below + stored.above + 2 * stored.moved + own, self._objective
        if objective.is_episode or self.is_closed or objective.discount == 0:
            return slack
        weight = objective.discount ** (self._exploration.depth - objective.horizon) / (
            1 - objective.discount
        )
        return slack + weight * (self._limit(reward, UPPER) - self._limit(reward, LOWER))
