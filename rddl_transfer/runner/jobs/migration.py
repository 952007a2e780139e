"""An unfinished checkpoint of an earlier format version, as the current one would have written it."""

from __future__ import annotations

import numpy as np
import torch

from rddl_transfer.runner.learning.learner import Learner
from rddl_transfer.runner.learning.network import Stack
from rddl_transfer.runner.methods.exploration import own_novelty
from rddl_transfer.runner.methods.plus import MdDqnPlus
from rddl_transfer.runner.runs.weights import VALUE_GATE, VERSION_1_VALUE_GATE_GAIN
from rddl_transfer.runtime.trained import RANKING_GATE_GAIN
from rddl_transfer.store.folders import Arrays


def migrated(checkpoint: Arrays, learner: Learner) -> Arrays:
    """`learner` has not begun, and lends its empty counts to what an earlier version did not keep."""
    version = checkpoint["format_version"]
    arrays = _from_version_1(checkpoint, learner) if version == 1 else checkpoint
    return _from_version_2(arrays, learner) if version <= 2 else arrays


def _from_version_2(checkpoint: Arrays, learner: Learner) -> Arrays:
    if not isinstance(learner.method, MdDqnPlus):
        return checkpoint
    highest = checkpoint["replay_reward"].max(axis=(1, 2), initial=0).astype(float)
    derived = {"novelty": own_novelty(checkpoint["visits"]), "highest_reward": highest}
    return learner.method.memory() | checkpoint | derived


def _from_version_1(checkpoint: Arrays, learner: Learner) -> Arrays:
    arrays = learner.snapshot() | {name.replace("floor_", "bound_"): checkpoint[name] for name in checkpoint}
    if "floor_row_keys" in checkpoint:
        arrays["bound_steps_left"] = np.ones(checkpoint["floor_row_keys"].shape, np.int64)
    # Version 1 kept each transition as one row.
    widths = {name: field.shape[2] for name, field in learner.replay.fields.items()}
    if isinstance(learner.method, MdDqnPlus):
        shared = {name: width for name, width in widths.items() if name not in learner.method.fields}
        fields = _plus_fields(checkpoint["replay"], shared, learner.problem.actions)
        arrays |= {name: _regained(arrays[name], learner) for name in ("online", "target", "final")}
    else:
        fields = _split(checkpoint["replay"], widths)
    return arrays | {"peak": arrays["final"]} | {f"replay_{name}": field for name, field in fields.items()}


def _split(rows: np.ndarray, widths: dict[str, int]) -> Arrays:
    return dict(zip(widths, np.split(rows, np.cumsum(list(widths.values())), axis=2)))


def _plus_fields(rows: np.ndarray, shared: dict[str, int], actions: int) -> Arrays:
    own = {"prior": 1, "slope_w": 1, "slope_u": 1, "slopes_v_k": 2, "surprise": 1}
    own |= {"next_values": actions, "next_proven": actions, "next_of_source": 1}
    fields = _split(rows, shared | own)
    gain = -fields["slope_u"] / RANKING_GATE_GAIN
    next_gains = fields["next_values"] - fields["next_of_source"]
    return fields | {
        "gain": gain,
        "of_source": (fields["prior"] - gain).clip(min=0),
        "next_gains": next_gains,
    }


def _regained(flat: np.ndarray, learner: Learner) -> np.ndarray:
    stack = Stack(len(learner.seeds), learner.sizes, "cpu")
    stack.flat.copy_(torch.from_numpy(flat.copy()))
    for tensor in stack.layers[-1]:
        tensor[..., VALUE_GATE] *= VERSION_1_VALUE_GATE_GAIN
    return stack.flat.numpy()
