"""The paper's baseline that starts from the source's Q-values."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch

from rddl_transfer.policy.stored_network import layers_of, rescaled
from rddl_transfer.runner.learning.method import Method
from rddl_transfer.runner.learning.network import Adam, Layers, Stack
from rddl_transfer.runner.learning.problem import Problem

FIT_STEPS, FIT_BATCH, FIT_RATE = 3000, 128, 0.003
# A sampled Q_s is fitted on so many state-action pairs.
FIT_SAMPLED_PAIRS = 256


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
