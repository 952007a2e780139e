"""V, the value of the policy, with one output for each reward signal."""

from __future__ import annotations

import numpy as np

from rddl_transfer.improve.networks import Network

# How far each round moves the scale and the mean rewards towards what it saw.
ADAPTATION = 0.1
# The loss counts the error of the sum of the values at this weight, beside that of each.
WEIGHT_OF_SUM = 0.05
# Keeps a scale above zero where nothing varies.
SMALLEST_SCALE = 1e-100


class Critic:
    """A value is a mean reward for each step left, plus the network's output times a scale.

    The scale follows the values, and the output layer makes up for each change (van Hasselt et al., 2016).
    """

    def __init__(self, network: Network, mean_rewards: np.ndarray, scale: float) -> None:
        self.network, self.mean_rewards, self.scale = network, mean_rewards, scale

    def values(self, inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """A (signals, N) array. `weights` is the return of a reward of 1 in every step."""
        return np.outer(self.mean_rewards, weights) + np.float64(self.scale) * self.network.predict(inputs)

    def standardised(self, targets: np.ndarray, errors: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """What the network should output for these values, after adapting to them."""
        self.mean_rewards = self.mean_rewards + ADAPTATION * (errors @ weights) / (weights @ weights)
        rest = targets - np.outer(self.mean_rewards, weights)
        size = float(np.sqrt(np.square(rest).mean(axis=1).max()))
        scale = max(self.scale + ADAPTATION * (size - self.scale), size / 4, SMALLEST_SCALE)
        self.network.scale_outputs(self.scale / scale)
        self.scale = scale
        return (rest / scale).astype(np.float32)

    def learn(self, inputs: np.ndarray, targets: np.ndarray, rate: float) -> None:
        errors = self.network(inputs) - self.network.tensor(targets)
        self.network.descend((errors.square().sum(0) + WEIGHT_OF_SUM * errors.sum(0).square()).mean(), rate)
