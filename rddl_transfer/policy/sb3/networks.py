"""A ReLU DQN as one of our own networks, which generated files can carry."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from rddl_transfer.policy.stored_network import stored
from rddl_transfer.store.folders import Arrays

NO_LIMIT = 1e30


def dqn_network(
    tensors: Mapping[str, Any], options: Mapping[str, Any], normaliser: Any = None
) -> Arrays | None:
    """`options` are its `policy_kwargs`. None unless it is a plain MlpPolicy of a DQN."""
    activation = getattr(options.get("activation_fn"), "__name__", "ReLU")
    own = [name for name in tensors if not name.startswith("q_net_target.")]
    if activation != "ReLU" or "features_extractor_class" in options:
        return None
    if not all(re.fullmatch(r"q_net\.q_net\.\d+\.(weight|bias)", name) for name in own):
        return None
    arrays = [tensors[name].cpu().numpy().copy() for name in own]
    layers = [(weight.T, bias) for weight, bias in zip(arrays[::2], arrays[1::2])]
    size = arrays[0].shape[1]
    centre, gain, limit = np.zeros(size), np.ones(size), NO_LIMIT
    if normaliser is not None and normaliser.norm_obs:
        centre, limit = normaliser.obs_rms.mean, normaliser.clip_obs
        gain = 1 / np.sqrt(normaliser.obs_rms.var + normaliser.epsilon)
    features = {"columns": np.arange(size), "centre": centre, "gain": gain, "one_hot": np.zeros(size)}
    return stored(features | {"limit": np.array(limit)}, layers)
