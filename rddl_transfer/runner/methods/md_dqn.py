"""The paper's MD-DQN."""

from __future__ import annotations

import numpy as np
import torch

from rddl_transfer.runner.learning.method import Method, Step
from rddl_transfer.runner.learning.problem import Problem
from rddl_transfer.runner.learning.replay import Batch, Replay
from rddl_transfer.runner.methods.sampled_bound import SampledFloors
from rddl_transfer.runner.settings import Settings
from rddl_transfer.store.folders import Arrays


class MdDqn(Method):
    """Algorithm 1 of the paper: each sampled target is clipped at the bound."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.fields = {"floor": 1}
        self._sampled: SampledFloors | None = None

    def attach(self, replay: Replay, settings: Settings) -> None:
        if self.problem.rolls_out:
            self._sampled = SampledFloors(self.problem, replay, settings.rollout_budget)

    def remember(self, step: Step) -> dict[str, np.ndarray]:
        if self._sampled:
            return {"floor": self._sampled.note(step.number, step.before.states, step.actions)}
        return {
            "floor": self.problem.scaled(self.problem.bound.lower_bound(step.before.states, step.actions))
        }

    def end_episode(self, over: np.ndarray, episode: np.ndarray, steps: int) -> None:
        if self._sampled:
            self._sampled.spend(over, episode, steps)

    def target(self, batch: Batch, next_values: torch.Tensor) -> torch.Tensor:
        return super().target(batch, next_values).clamp_(min=batch["floor"])

    def memory(self) -> Arrays:
        return self._sampled.memory() if self._sampled else {}

    def recall(self, arrays: Arrays) -> None:
        if self._sampled:
            self._sampled.recall(arrays)
