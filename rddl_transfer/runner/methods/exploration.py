"""Exploration by visit counts. A confident prior undoes random steps, but it cannot undo a count."""

from __future__ import annotations

import numpy as np

from rddl_transfer.runner.learning.method import ILLEGAL, Choice, Method, Seen, Transition
from rddl_transfer.runner.learning.replay import Replay
from rddl_transfer.runner.settings import Settings
from rddl_transfer.runtime.action_list import greedy
from rddl_transfer.store.folders import Arrays

# A prime. Pairs that share a counter only add noise to exploration.
COUNTERS = 8191
# Features are standardised, so states within a third of a standard deviation count as one.
CELLS_A_UNIT = 3
# What an untried action gains, in scaled units: about the spread of one step's outcome.
NOVELTY_BONUS = 0.5
# The counts explore too, so only this share of the random steps is taken. The others follow the values.
RANDOM_SHARE = 0.3
# Adding multiples of the golden ratio to one uniform number puts the actions in a scattered order.
SCATTER = 0.6180339887498949
# How often an expedition begins in an episode's length. With more, a reward that has been found is met
# again too seldom.
EXPEDITIONS = 2.0
# The share of its novelty that a pair hands back to the pair that leads to it.
REACH = 0.9
# On an expedition, the order of random steps only breaks ties.
TIE_BREAK = 1e-3


class CountedExploration(Method):
    """A random step takes the least tried action, and a greedy step leans towards it.

    Neither looks beyond the state that it is in. So an episode may end with an expedition, which heads for
    the nearest untried pair. On its own this is DQN with md-dqn-plus's exploration, the control in
    docs/results.md.
    """

    def attach(self, replay: Replay, settings: Settings) -> None:
        self._visits = np.zeros((len(replay.rows), COUNTERS), np.float32)
        # 1 for an untried pair, and less the more it and all that lies behind it have been tried.
        self._novelty = np.ones_like(self._visits)
        self._seeds, self._actions = np.arange(len(replay.rows)), np.arange(self.problem.actions)
        self._hash = np.random.default_rng(0).integers(2**30, size=self.problem.feature_count).astype(float)
        self._last, self._on_expedition = np.zeros(len(replay.rows), int), np.zeros(len(replay.rows), bool)
        self._scatter = self._actions * SCATTER

    def choose(self, seen: Seen, choice: Choice) -> np.ndarray:
        counters = self._counters(seen)
        visits = self._visits[self._seeds[:, None], counters]
        tries = 1 + visits
        # A lower bound is pessimistic, so a low value counts only as far as the action has had its turn.
        turn = tries / tries.max(axis=1, keepdims=True)
        best = choice.values.max(axis=1, keepdims=True, where=seen.legal, initial=ILLEGAL)
        scores = (choice.values - best) * turn**2 + NOVELTY_BONUS * own_novelty(visits)
        is_random = choice.is_random & (choice.uniforms < RANDOM_SHARE)
        is_due = choice.picks < EXPEDITIONS / self.problem.simulator.HORIZON
        self._on_expedition &= choice.clock > 0
        self._on_expedition |= is_due & visits.all(axis=1, where=seen.legal)
        if is_random.any() or self._on_expedition.any():
            # Among equals the last action comes first, which leads further into the unknown.
            order = (choice.uniforms[:, None] / RANDOM_SHARE + self._scatter) % 1 / 2
            order[self._seeds, self._last] += 0.5
            scores = np.where(is_random[:, None], order - visits, scores)
            novelty = self._novelty[self._seeds[:, None], counters]
            scores = np.where(self._on_expedition[:, None], novelty + TIE_BREAK * order, scores)
        self._last = actions = greedy(scores, seen.legal)
        self._taken = counters[self._seeds, actions]
        self._visits[self._seeds, self._taken] += 1
        return actions

    def remember(self, step: Transition) -> dict[str, np.ndarray]:
        counters, taken = self._counters(step.after), (self._seeds, self._taken)
        leads_on = (step.discounts > 0) & (counters[self._seeds, step.actions] != self._taken)
        behind = self._novelty[self._seeds[:, None], counters].max(axis=1, where=step.after.legal, initial=0)
        self._novelty[taken] = np.maximum(own_novelty(self._visits[taken]), REACH * behind * leads_on)
        return {}

    def _counters(self, seen: Seen) -> np.ndarray:
        cells = (np.rint(seen.features * CELLS_A_UNIT) @ self._hash).astype(np.int64)
        return (cells[:, None] + self._actions) % COUNTERS

    def memory(self) -> Arrays:
        tables = {"visits": self._visits, "novelty": self._novelty}
        return tables | {"last_actions": self._last, "on_expedition": self._on_expedition}

    def recall(self, arrays: Arrays) -> None:
        self._visits[:], self._novelty[:] = arrays["visits"], arrays["novelty"]
        self._last, self._on_expedition[:] = arrays["last_actions"], arrays["on_expedition"]


def own_novelty(visits: np.ndarray) -> np.ndarray:
    return 1 / np.sqrt(1 + visits)
