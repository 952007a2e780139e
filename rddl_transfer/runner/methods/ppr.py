"""The paper's baseline that follows the source policy in some episodes."""

from __future__ import annotations

import numpy as np

from rddl_transfer.runner.learning.method import Choice, Method, Seen, Transition
from rddl_transfer.runner.learning.replay import Replay
from rddl_transfer.runner.settings import Settings
from rddl_transfer.store.folders import Arrays

LEARNER, SOURCE = 0, 1
# The constants that Fernandez and Veloso published.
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

    def choose(self, seen: Seen, choice: Choice) -> np.ndarray:
        actions, clock, uniforms = super().choose(seen, choice), choice.clock, choice.uniforms
        gain, uses, picked, _ = self._memory.values()
        starting = clock == 0
        if starting.any():
            lead = TEMPERATURE_STEP * uses.sum(axis=1) * (gain[:, SOURCE] - gain[:, LEARNER])
            picked[starting] = (uniforms < (1 + np.tanh(lead / 2)) / 2)[starting]
        follows = (picked == SOURCE) & (uniforms < REUSE_DECAY**clock)
        if not follows.any():
            return actions
        return np.where(
            follows, self.problem.transfer.bound.source_action(seen.states, seen.steps_left), actions
        )

    def remember(self, step: Transition) -> dict[str, np.ndarray]:
        # Rewards are not shifted to start at 0: that would favour long episodes, and otherwise cancels.
        weight = self.problem.objective.discount**step.clock / self.problem.scales["reward_range"]
        self._memory["reuse_return"] += weight * step.rewards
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
