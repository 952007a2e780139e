"""The paper's MD-DQN."""

from __future__ import annotations

import numpy as np
import torch

from rddl_transfer.runner.learning.method import Method, Transition
from rddl_transfer.runner.learning.replay import Batch, Replay
from rddl_transfer.runner.methods.sampled_bound import SampledBound
from rddl_transfer.runner.runs.problem import Problem
from rddl_transfer.runner.settings import Settings
from rddl_transfer.store.folders import Arrays


class MdDqn(Method):
    """Algorithm 1 of the paper: each sampled target is clipped at the bound."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.fields = {"bound": 1}
        self._sampled: SampledBound | None = None

    def attach(self, replay: Replay, settings: Settings) -> None:
        if self.problem.transfer.bound.MOST_ROLLOUT_STEPS:
            self._sampled = SampledBound(self.problem, replay, settings.rollout_budget)

    def remember(self, step: Transition) -> dict[str, np.ndarray]:
        states, steps_left = step.before.states, step.before.steps_left
        if self._sampled:
            return {"bound": self._sampled.note(step.number, states, steps_left, step.actions)}
        values = self.problem.transfer.bound.lower_bound(states, step.actions, steps_left)
        return {"bound": self.problem.units.scaled(values, steps_left)}

    def end_episode(self, over: np.ndarray, episode: np.ndarray, steps: int) -> None:
        if self._sampled:
            self._sampled.spend(over, episode, steps)

    def target(self, batch: Batch, next_values: torch.Tensor) -> torch.Tensor:
        return super().target(batch, next_values).clamp_(min=batch["bound"])

    def memory(self) -> Arrays:
        return self._sampled.memory() if self._sampled else {}

    def recall(self, arrays: Arrays) -> None:
        if self._sampled:
            self._sampled.recall(arrays)
