"""A Q-network as plain arrays: how features are made from a state, then ReLU layers."""

from __future__ import annotations

import numpy as np

from rddl_transfer.store.folders import Arrays

FORMAT_VERSION = 1
FEATURE_KEYS = ("columns", "centre", "gain", "one_hot", "limit")


class Features:
    def __init__(self, arrays: Arrays) -> None:
        self.arrays = {key: arrays[key] for key in FEATURE_KEYS}
        self.size = len(arrays["columns"])
        self._columns, self._one_hot = arrays["columns"].astype(np.intp), arrays["one_hot"] > 0
        self._centre, self._gain, self._limit = arrays["centre"], arrays["gain"], float(arrays["limit"])
        self._has_enums = self._one_hot.any()

    def __call__(self, states: np.ndarray) -> np.ndarray:
        read = states.take(self._columns, axis=1)
        scaled = np.fmax(np.fmin((read - self._centre) * self._gain, self._limit), -self._limit)
        return np.where(self._one_hot, read == self._centre, scaled) if self._has_enums else scaled


def layers_of(network: Arrays) -> list[tuple[np.ndarray, np.ndarray]]:
    count = sum(name.startswith("weight") for name in network)
    return [(network[f"weight{index}"], network[f"bias{index}"]) for index in range(count)]


def stored(features: Arrays, layers: list[tuple[np.ndarray, np.ndarray]]) -> Arrays:
    arrays = {"format_version": np.array(FORMAT_VERSION), **{key: features[key] for key in FEATURE_KEYS}}
    for index, (weight, bias) in enumerate(layers):
        arrays |= {f"weight{index}": weight, f"bias{index}": bias}
    return arrays


def rescaled(network: Arrays, scale: float, offset: float) -> Arrays:
    """The network whose outputs are `scale * output + offset`."""
    *hidden, (weight, bias) = layers_of(network)
    return stored(network, [*hidden, (weight.astype(float) * scale, bias.astype(float) * scale + offset)])


def outputs(network: Arrays, states: np.ndarray) -> np.ndarray:
    values = Features(network)(states)
    for index, (weight, bias) in enumerate(layers_of(network)):
        values = (np.maximum(values, 0) if index else values) @ weight + bias
    return values
