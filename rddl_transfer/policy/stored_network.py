"""A Q-network as plain arrays: how features are made from a state, then ReLU layers."""

from __future__ import annotations

import numpy as np

from rddl_transfer.runtime.network import Features, QNetwork
from rddl_transfer.store.folders import Arrays

FORMAT_VERSION = 1
FEATURE_KEYS = ("columns", "centre", "gain", "one_hot", "limit")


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


def q_network(network: Arrays) -> QNetwork:
    return QNetwork(Features.of(network), layers_of(network))


def outputs(network: Arrays, states: np.ndarray) -> np.ndarray:
    return q_network(network)(states)
