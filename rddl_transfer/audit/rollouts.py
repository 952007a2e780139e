"""Returns of a bound's policies from given first actions, as ranges that allow for a cut-off tail."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from rddl_transfer.audit.claims import policies_of, value_ceiling
from rddl_transfer.audit.walks import Pairs
from rddl_transfer.simulation.episodes import Actor, noise_from, play
from rddl_transfer.simulation.protocols import Bound, Simulator

# A rollout stops where the discount leaves this weight, or else after so many steps.
LAST_WEIGHT, LONGEST_ROLLOUT = 2e-3, 2000
# The rewards of a tail are taken to stay within so many times the extremes that were seen.
TAIL_CAUTION = 2


class Returns(NamedTuple):
    """Each is shaped (pairs, rollouts). They differ only where a rollout was cut off."""

    low: np.ndarray
    high: np.ndarray


class Roller:
    def __init__(self, bound: Bound, generator: np.random.Generator) -> None:
        self._bound, self._generator, objective = bound, generator, bound.OBJECTIVE
        self.policies = policies_of(bound)
        self.length = min(objective.horizon if objective.is_episode else LONGEST_ROLLOUT, LONGEST_ROLLOUT)
        if objective.discount**self.length < LAST_WEIGHT and not objective.is_episode:
            steps = math.log(LAST_WEIGHT) / math.log(objective.discount) if objective.discount else 1
            self.length = math.ceil(steps)
        # What is left to the tail. An episode is played to its end.
        self.tail_weight = 0.0 if objective.is_episode else objective.discount**self.length
        # A heavy tail would hide everything, so a proven bound stands in for it, as it may if it is right.
        self.leans_on_bound = self.tail_weight > LAST_WEIGHT and bound.GUARANTEE == "proven"
        self.least = self.greatest = 0.0

    @property
    def tail_doubt(self) -> float:
        """How far the caution about a tail can move a return."""
        if not self.tail_weight:
            return 0.0
        extremes = TAIL_CAUTION * max(self.greatest, -self.least) + min(self.greatest, -self.least)
        return self.tail_weight * extremes / (1 - self._bound.DISCOUNT)

    def returns(self, simulator: Simulator, pairs: Pairs, repeats: int) -> Returns:
        """For each pair, those of the policy that did best from it. The choice errs on the high side."""
        starts = pairs.at(np.arange(pairs.size).repeat(repeats))
        played = np.array([self._played(simulator, starts, policy) for policy in self.policies])
        played = played.reshape(len(self.policies), 2, pairs.size, repeats)
        best = played[:, 1].mean(axis=2).argmax(axis=0)
        # Choosing would make the low side too high, so that one is the first policy's.
        return Returns(played[0, 0], played[best, 1, np.arange(pairs.size)])

    def _played(self, simulator: Simulator, starts: Pairs, policy: Actor) -> Returns:
        objective, first = self._bound.OBJECTIVE, [starts.actions]

        def actor(states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
            return first.pop() if first else np.asarray(policy(states, steps_left))

        noise, clock = noise_from(self._generator, simulator, starts.size), starts.steps_left
        moments = play(
            simulator, starts.states, actor, noise, self.length + 1, clock if objective.is_episode else None
        )
        total, low, high = np.zeros((3, starts.size))
        for step, moment in enumerate(moments):
            rewards = moment.rewards[np.isfinite(moment.rewards)]
            self.least, self.greatest = rewards.min(initial=self.least), rewards.max(initial=self.greatest)
            if step < self.length:
                total += objective.discount**step * moment.rewards
                continue
            is_cut, weight = moment.alive, TAIL_CAUTION / (1 - objective.discount)
            low[is_cut], high[is_cut] = weight * self.least, weight * self.greatest
            if self.leans_on_bound:
                ceiling = value_ceiling(self._bound, moment.states[is_cut], moment.steps_left[is_cut])
                high[is_cut] = np.where(np.isfinite(ceiling), ceiling, high[is_cut])
        return Returns(total + self.tail_weight * low, total + self.tail_weight * high)
