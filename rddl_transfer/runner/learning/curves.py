"""Evaluation during training: each seed's curve, and the agents at its end and at its peak."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch

from rddl_transfer.runner.learning.method import Method
from rddl_transfer.runner.learning.network import Stack
from rddl_transfer.runner.runs.weights import STAGES, weights_file
from rddl_transfer.runner.settings import EVALUATE_EVERY
from rddl_transfer.runtime.action_list import greedy
from rddl_transfer.runtime.trained import cautious
from rddl_transfer.simulation.episodes import returns
from rddl_transfer.store.folders import Arrays

# The stream of random numbers that follows the learner's own.
EVALUATION = 2


class Curves:
    def __init__(
        self, method: Method, agents: Stack, sizes: Sequence[int], seeds: Sequence[int], episodes: int
    ) -> None:
        self._method, self._agents, self._seeds = method, agents, seeds
        self._episodes = episodes if method.problem.simulator.NOISE else 1
        # Rows of (seed, episode, environment steps, mean return, its standard error).
        self.rows: list[list[float]] = []
        self._weights = {stage: Stack(len(seeds), sizes, "cpu") for stage in STAGES}
        self._margins = {stage: np.zeros(len(seeds)) for stage in STAGES}
        self._highest = np.full(len(seeds), -np.inf)

    @np.errstate(all="ignore")
    def evaluate(self, due: np.ndarray, episode: np.ndarray, steps: int) -> None:
        indices, margins = np.flatnonzero(due), self._method.margins()
        for index, totals in zip(indices.tolist(), self._returns(indices, episode, margins)):
            mean, error = totals.mean(), totals.std() / np.sqrt(max(len(totals) - 1, 1))
            self.rows.append([self._seeds[index], episode[index], steps, mean, error])
            # An evaluation that only ends the run is no peak, since a longer run would not have had it.
            is_peak = episode[index] % EVALUATE_EVERY == 0 and mean >= self._highest[index]
            if is_peak:
                self._highest[index] = mean
            for stage in STAGES if is_peak else ("final",):
                self._weights[stage].write(index, self._agents.read(index))
                self._margins[stage][index] = 0.0 if margins is None else margins[index]

    def _returns(self, indices: np.ndarray, episode: np.ndarray, margins: np.ndarray | None) -> np.ndarray:
        method, simulator, count = self._method, self._method.problem.simulator, self._episodes
        generators = [np.random.default_rng([self._seeds[i], EVALUATION, episode[i]]) for i in indices]
        subset = None if len(indices) == len(self._seeds) else indices

        def act(states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
            seen = method.see(states, steps_left)
            values = method.q_values(self._agents.outputs(seen.features, subset), seen.prior)
            if margins is None:
                return greedy(values, seen.legal)
            return cautious(values, seen.prior, seen.legal, margins[indices].repeat(count))

        def noise() -> np.ndarray:
            return np.concatenate([generator.random((count, simulator.NOISE)) for generator in generators])

        return returns(simulator, simulator.reset(len(indices) * count), act, noise).reshape(-1, count)

    def weights(self, index: int) -> Arrays:
        """One seed's file in RUN/weights."""
        layers = {stage: stack.read(index) for stage, stack in self._weights.items()}
        margins = {stage: float(values[index]) for stage, values in self._margins.items()}
        is_cautious = self._method.margins() is not None
        return weights_file(self._method.problem.inputs, layers, margins if is_cautious else None)

    def memory(self) -> Arrays:
        arrays = {"curve": np.array(self.rows, float), "highest": self._highest}
        for stage in STAGES:
            arrays |= {stage: self._weights[stage].flat.numpy(), f"{stage}_margins": self._margins[stage]}
        return arrays

    def recall(self, arrays: Arrays) -> None:
        self.rows, self._highest = arrays["curve"].tolist(), arrays["highest"].copy()
        for stage in STAGES:
            self._weights[stage].flat.copy_(torch.from_numpy(arrays[stage].copy()))
            self._margins[stage] = arrays[f"{stage}_margins"].copy()
