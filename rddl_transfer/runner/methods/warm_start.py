"""The paper's baseline that starts from the source's Q-values."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch

from rddl_transfer.policy.stored_network import layers_of, rescaled
from rddl_transfer.runner.learning.method import Method
from rddl_transfer.runner.learning.network import Adam, Stack
from rddl_transfer.runner.runs.problem import Problem
from rddl_transfer.runner.runs.weights import Layers
from rddl_transfer.simulation.scales import STATES_KEPT

# Enough for the fit to settle on the bundled tasks.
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
    source, features, units = problem.transfer.source_network, problem.inputs, problem.units
    if source is None or not np.array_equal(source["columns"], features["columns"]):
        return None
    (weight, bias), *rest = layers_of(rescaled(source, 1 / units.scale, -units.offset / units.scale))
    if [len(weight), len(bias), *(len(later) for _, later in rest)] != list(sizes):
        return None
    shift = (features["centre"] - source["centre"]) * source["gain"]
    return [(weight * (source["gain"] / features["gain"])[:, None], bias + shift @ weight), *rest]


def _fit(
    problem: Problem, network: Stack, sizes: Sequence[int], generators: Sequence[np.random.Generator]
) -> None:
    states, bound = problem.scales["states"], problem.transfer.bound
    if bound.SOURCE_IS_SAMPLED:
        states = states[: max(8, FIT_SAMPLED_PAIRS // problem.actions)]
    horizon = problem.objective.horizon
    if problem.objective.is_episode and not bound.SOURCE_IS_SAMPLED:
        # A task with few states must still show each of them at many times.
        states = np.resize(states, (STATES_KEPT, states.shape[1]))
    steps_left = np.random.default_rng(0).integers(1, horizon + 1, len(states))
    values = problem.units.scaled(bound.source_q(states, None, steps_left), steps_left)
    known = np.abs(values) < 1e20
    features, targets, weights = (
        torch.tensor(array, dtype=torch.float32, device=network.flat.device)
        for array in (problem.features(states, steps_left), np.where(known, values, 0.0), known)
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
