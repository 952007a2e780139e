"""The paper's baseline that follows the source policy in some episodes."""

from __future__ import annotations

import numpy as np

from rddl_transfer.runner.learning.method import Choice, Method, Seen, Step
from rddl_transfer.runner.learning.replay import Replay
from rddl_transfer.runner.settings import Settings
from rddl_transfer.store.folders import Arrays

LEARNER, SOURCE = 0, 1
REUSE_DECAY, TEMPERATURE_STEP = 0.95, 0.05


class PolicyReuse(Method):
    """Probabilistic Policy Reuse (Fernandez and Veloso, 2006), on rewards scaled to lie from 0 to 1."""

    def attach(self, replay: Replay, settings: Settings) -> None:
        seeds = len(replay.rows)
        self._memory = {
            "reuse_gain": np.zeros((seeds, 2)),
            "reuse_uses": np.zeros((seeds, 2)),
            "reuse_choice": np.zeros(seeds, int),
            "reuse_return": np.zeros(seeds),
        }

    def steer(self, seen: Seen, choice: Choice) -> np.ndarray:
        actions, _, clock, uniforms = choice
        gain, uses, picked, _ = self._memory.values()
        starting = clock == 0
        if starting.any():
            lead = TEMPERATURE_STEP * uses.sum(axis=1) * (gain[:, SOURCE] - gain[:, LEARNER])
            picked[starting] = (uniforms < (1 + np.tanh(lead / 2)) / 2)[starting]
        follows = (picked == SOURCE) & (uniforms < REUSE_DECAY**clock)
        return (
            np.where(follows, self.problem.bound.source_action(seen.states), actions)
            if follows.any()
            else actions
        )

    def remember(self, step: Step) -> dict[str, np.ndarray]:
        # Rewards are not shifted to start at 0: that would favour long episodes, and otherwise cancels.
        problem = self.problem
        rewards = step.rewards * problem.scale + (1 - step.discounts) * problem.offset
        self._memory["reuse_return"] += (
            problem.simulator.DISCOUNT**step.clock * rewards / problem.survey["reward_range"]
        )
        return {}

    def end_episode(self, over: np.ndarray, episode: np.ndarray, steps: int) -> None:
        gain, uses, picked, total = self._memory.values()
        used = (np.flatnonzero(over), picked[over])
        uses[used] += 1
        gain[used] += (total[over] - gain[used]) / uses[used]
        total[over] = 0.0

    def memory(self) -> Arrays:
        return self._memory

    def recall(self, arrays: Arrays) -> None:
        self._memory = {name: arrays[name].copy() for name in self._memory}
