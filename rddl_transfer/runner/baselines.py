"""The paper's two transfer baselines."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch

from rddl_transfer.policy.stored_network import layers_of, rescaled
from rddl_transfer.runner.methods import Choice, Method, Seen, Step
from rddl_transfer.runner.network import Adam, Layers, Stack
from rddl_transfer.runner.problem import Problem
from rddl_transfer.runner.replay import Replay
from rddl_transfer.runner.settings import Settings
from rddl_transfer.store.folders import Arrays

LEARNER, SOURCE = 0, 1
REUSE_DECAY, TEMPERATURE_STEP = 0.95, 0.05
FIT_STEPS, FIT_BATCH, FIT_RATE = 3000, 128, 0.003
# A sampled Q_s is fitted on so many state-action pairs.
FIT_SAMPLED_PAIRS = 256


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


class WarmStart(Method):
    """Starts from the source network, or where none of this shape exists, from a network fitted to Q_s."""

    def initialise(
        self, network: Stack, sizes: Sequence[int], generators: Sequence[np.random.Generator]
    ) -> None:
        layers = _source_layers(self.problem, sizes)
        if layers is None:
            _fit(self.problem, network, sizes, generators)
            return
        for index in range(len(generators)):
            network.write(index, layers)


def _source_layers(problem: Problem, sizes: Sequence[int]) -> Layers | None:
    """The source network's layers, over the target task's features and in its units."""
    source, features = problem.source_network, problem.survey
    if source is None or not np.array_equal(source["columns"], features["columns"]):
        return None
    (weight, bias), *rest = layers_of(rescaled(source, 1 / problem.scale, -problem.offset / problem.scale))
    if [len(weight), len(bias), *(len(later) for _, later in rest)] != list(sizes):
        return None
    shift = (features["centre"] - source["centre"]) * source["gain"]
    return [(weight * (source["gain"] / features["gain"])[:, None], bias + shift @ weight), *rest]


def _fit(
    problem: Problem, network: Stack, sizes: Sequence[int], generators: Sequence[np.random.Generator]
) -> None:
    states = problem.survey["states"]
    states = (
        states[: max(8, FIT_SAMPLED_PAIRS // problem.actions)] if problem.bound.SOURCE_IS_SAMPLED else states
    )
    values = problem.scaled(problem.bound.source_q(states))
    known = np.abs(values) < 1e20
    features, targets, weights = (
        torch.tensor(array, dtype=torch.float32, device=network.flat.device)
        for array in (problem.features(states), np.where(known, values, 0.0), known)
    )
    gradient, optimiser = (
        Stack(len(generators), sizes, str(network.flat.device)),
        Adam(network.flat, FIT_RATE),
    )
    picks = np.stack(
        [generator.integers(len(states), size=(FIT_STEPS, FIT_BATCH)) for generator in generators], axis=1
    )
    for step, rows in enumerate(torch.from_numpy(picks), 1):
        layers = network.forward(features[rows])
        network.backward(layers, (layers[-1] - targets[rows]) * weights[rows], gradient)
        optimiser.step(gradient.flat, step)
