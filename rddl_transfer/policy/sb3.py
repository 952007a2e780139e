"""The Q-network of a Stable-Baselines3 DQN file. Only its tensors and JSON are read; nothing is unpickled."""

from __future__ import annotations

import io
import json
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rddl_transfer.errors import InputError
from rddl_transfer.policy.stored_network import stored
from rddl_transfer.store.folders import Arrays


def read_sb3_network(path: Path, simulator: Any) -> Arrays:
    """It must have been trained on states as `encode` gives them and on indices into ACTIONS."""
    try:
        with zipfile.ZipFile(path) as archive:
            options = json.loads(archive.read("data")).get("policy_kwargs", {})
            tensors = torch.load(
                io.BytesIO(archive.read("policy.pth")), map_location="cpu", weights_only=True
            )
    except Exception as error:
        raise InputError(f"{path}: cannot read this as a Stable-Baselines3 file: {error}") from error
    if (
        "ReLU" not in re.findall(r"\w+", str(options.get("activation_fn", "ReLU")))
        or "features_extractor_class" in options
    ):
        raise InputError(
            f"{path}: only an MlpPolicy with ReLU is supported; pass another as a callable in Python"
        )
    names = [
        name.removesuffix("weight") for name in tensors if re.fullmatch(r"q_net\.q_net\.\d+\.weight", name)
    ]
    if not names:
        raise InputError(f"{path}: this is not a DQN: it has no Q-network")
    layers = [(tensors[name + "weight"].numpy().T, tensors[name + "bias"].numpy()) for name in names]
    found, wanted = (
        (len(layers[0][0]), len(layers[-1][1])),
        (len(simulator.STATE_FLUENTS), len(simulator.ACTIONS)),
    )
    if found != wanted:
        shapes = "it maps {} inputs to {} actions, and this task has {} state fluents and {} joint actions"
        raise InputError(f"{path}: this network is for another task: {shapes.format(*found, *wanted)}")
    size = wanted[0]
    raw = {
        "columns": np.arange(size),
        "centre": np.zeros(size),
        "gain": np.ones(size),
        "one_hot": np.zeros(size),
    }
    return stored(raw | {"limit": np.array(1e30)}, layers)
