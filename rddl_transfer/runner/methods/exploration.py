"""Exploration by visit counts. A confident prior undoes random steps, but it cannot undo a count."""

from __future__ import annotations

import numpy as np

from rddl_transfer.runner.learning.method import ILLEGAL, Choice, Method, Seen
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


class CountedExploration(Method):
    """A random step takes the least tried action, and a greedy step leans towards it.

    On its own it is DQN with md-dqn-plus's exploration, the control in docs/results.md.
    """

    def attach(self, replay: Replay, settings: Settings) -> None:
        self._visits = np.zeros((len(replay.rows), COUNTERS), np.float32)
        self._seeds, self._actions = np.arange(len(replay.rows)), np.arange(self.problem.actions)
        self._hash = np.random.default_rng(0).integers(2**30, size=self.problem.feature_count).astype(float)
        self._last = np.zeros(len(replay.rows), int)
        self._scatter = self._actions * SCATTER

    def choose(self, seen: Seen, choice: Choice) -> np.ndarray:
        cells = (np.rint(seen.features * CELLS_A_UNIT) @ self._hash).astype(np.int64)
        counters = (cells[:, None] + self._actions) % COUNTERS
        visits = self._visits[self._seeds[:, None], counters]
        tries = 1 + visits
        # A lower bound is pessimistic, so a low value counts only as far as the action has had its turn.
        turn = tries / tries.max(axis=1, keepdims=True)
        best = choice.values.max(axis=1, keepdims=True, where=seen.legal, initial=ILLEGAL)
        scores = (choice.values - best) * turn**2 + NOVELTY_BONUS / np.sqrt(tries)
        is_random = choice.is_random & (choice.uniforms < RANDOM_SHARE)
        if is_random.any():
            # Among the least tried the last action comes first, which leads further into the unknown.
            rarity = (choice.uniforms[:, None] / RANDOM_SHARE + self._scatter) % 1 / 2 - visits
            rarity[self._seeds, self._last] += 0.5
            scores = np.where(is_random[:, None], rarity, scores)
        self._last = actions = greedy(scores, seen.legal)
        self._visits[self._seeds, counters[self._seeds, actions]] += 1
        return actions

    def memory(self) -> Arrays:
        return {"visits": self._visits, "last_actions": self._last}

    def recall(self, arrays: Arrays) -> None:
        self._visits[:] = arrays["visits"]
        self._last = arrays["last_actions"]
