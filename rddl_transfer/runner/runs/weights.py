"""RUN/weights/METHOD-SEED.npz: a stored network, and for md-dqn-plus its margin and its curve's peak too."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from rddl_transfer.errors import InputError
from rddl_transfer.policy.stored_network import q_network, stored
from rddl_transfer.runtime.trained import Prior, TrainedPolicy
from rddl_transfer.store.folders import Arrays, read_npz

FORMAT_VERSION = 2
# The agent at the end of a seed's curve, and at its highest point.
STAGES = ("final", "peak")
# The final network with no margin is an agent too, so that caution costs nothing where it was needless.
TRAINED_KINDS = (*STAGES, "bold")
# Version 1 multiplied md-dqn-plus's output w by this, and clipped nothing at 0.
VERSION_1_VALUE_GATE_GAIN = 0.3
VALUE_GATE = -4

Layers = list[tuple[np.ndarray, np.ndarray]]


def weights_file(inputs: Arrays, layers: Mapping[str, Layers], margins: Mapping[str, float] | None) -> Arrays:
    arrays = stored(inputs, layers["final"]) | {"format_version": np.array(FORMAT_VERSION)}
    if margins is None:
        return arrays
    peak = stored(inputs, layers["peak"]) | {"margin": np.array(margins["peak"])}
    return arrays | {"margin": np.array(margins["final"])} | {f"peak_{name}": peak[name] for name in peak}


def read_weights(path: Path) -> Arrays:
    arrays = read_npz(path)
    if arrays.get("format_version", np.array(0)).tolist() not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"{path}: these are not weights in a format version up to {FORMAT_VERSION}")
    return arrays


def trained_policy(arrays: Arrays, prior: Prior | None, kind: str = "final") -> TrainedPolicy:
    """`prior` is for md-dqn-plus. Version 1 has no peak, so there the final network stands for it."""
    if prior is None:
        return TrainedPolicy(q_network(arrays))
    if arrays["format_version"] == 1:
        network = q_network({name: array.astype(float) for name, array in arrays.items()})
        for array in network.layers[-1]:
            array[..., VALUE_GATE] *= VERSION_1_VALUE_GATE_GAIN
        return TrainedPolicy(network, prior, clipped_at=-np.inf)
    if kind == "peak":
        arrays = {name.removeprefix("peak_"): arrays[name] for name in arrays if name.startswith("peak_")}
    return TrainedPolicy(q_network(arrays), prior, 0.0 if kind == "bold" else float(arrays["margin"]))
