"""A saved model. Its pickles may build arrays, spaces and the library's own layers, and nothing else."""

from __future__ import annotations

import base64
import io
import json
import pickle
import re
import zipfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rddl_transfer.errors import InputError
from rddl_transfer.policy.sb3.networks import dqn_network
from rddl_transfer.policy.sb3.records import REMEDY, check_spaces, check_unscaled
from rddl_transfer.policy.teachers import SourceTask, Teacher, network_teacher

NEEDED = ("observation_space", "action_space", "policy_kwargs")
OPTIONAL = ("_last_obs", "_last_original_obs", "ep_info_buffer")
ALLOWED = re.compile(
    r"collections (deque|OrderedDict)|numpy (ndarray|dtype)"
    r"|numpy\._?core\.(multiarray (_reconstruct|scalar)|numeric _frombuffer)"
    r"|gymnasium\.spaces\.\w+ (Box|Dict|Discrete|MultiBinary|MultiDiscrete)"
    r"|torch\.nn\.modules\.activation [A-Z]\w+|torch\.optim\.\w+ [A-Z]\w+"
    r"|stable_baselines3\.common\.(torch_layers (Flatten|Combined)Extractor|sb2_compat\.\w+ RMSpropTFLike)"
    r"|(stable_baselines3|sb3_contrib)(\.\w+)+\.policies [A-Z]\w+Policy"
)


def file_teacher(path: Path, task: SourceTask) -> Teacher:
    try:
        with zipfile.ZipFile(path) as archive:
            fields = dict(json.loads(archive.read("data")))
            tensors = torch.load(
                io.BytesIO(archive.read("policy.pth")), map_location="cpu", weights_only=True
            )
    except Exception as error:
        raise InputError(f"{path}: cannot read this as a Stable-Baselines3 file: {error}") from error
    record = fields | {name: _field(fields, name, path) for name in (*NEEDED, *OPTIONAL)}
    check_spaces(record, task, str(path))
    if network := dqn_network(tensors, record["policy_kwargs"]):
        teacher = network_teacher({"kind": "sb3", "origin": "a Stable-Baselines3 DQN"}, network, task.space)
    else:
        teacher = _rebuilt(record, tensors, task, path)
    check_unscaled(record, teacher, task, str(path))
    return teacher


def _rebuilt(record: dict[str, Any], tensors: dict[str, Any], task: SourceTask, path: Path) -> Teacher:
    if not find_spec("stable_baselines3"):
        raise InputError(f"{path}: this model needs the extra 'rddl-transfer[sb3]'")
    from rddl_transfer.policy.sb3.models import predicted
    from rddl_transfer.policy.sb3.wrappers import plain_actions

    build, seen = _field(record, "policy_class", path), record["observation_space"]
    options = record["policy_kwargs"] | ({"use_sde": True} if record.get("use_sde") else {})
    try:
        # Building a network draws its first weights, which must not move the caller's random numbers.
        with torch.random.fork_rng(devices=[]):
            policy = build(seen, record["action_space"], lambda _: 0.0, **options)
        policy.load_state_dict(tensors)
    except Exception as error:
        raise InputError(f"{path}: cannot rebuild this model ({error!s:.200}); {REMEDY}") from error
    if hasattr(policy, "lstm_actor"):
        raise InputError(f"{path}: the policy is stateful: it is recurrent, and a bound cannot follow that")

    def wish(states: np.ndarray, _: np.ndarray) -> np.ndarray:
        masks = task.space.legal(states) if task.space.is_listed else None
        return plain_actions(predicted(policy, states.astype(seen.dtype), masks), task)

    return Teacher({"kind": "sb3", "origin": f"a Stable-Baselines3 {build.__name__}"}, wish)


def _field(fields: dict[str, Any], name: str, path: Path) -> Any:
    value = fields.get(name)
    try:
        if isinstance(value, dict) and ":serialized:" in value:
            return _Unpickler(io.BytesIO(base64.b64decode(value[":serialized:"]))).load()
        return value if name in OPTIONAL else fields[name]
    except Exception as error:
        raise InputError(f"{path}: cannot read its {name} safely ({error}); {REMEDY}") from error


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("numpy.random"):
            return _Ignored
        if not ALLOWED.fullmatch(f"{module} {name}"):
            raise pickle.UnpicklingError(f"it would run {module}.{name}")
        return super().find_class(module, name)


class _Ignored:
    """Stands for a space's random generator."""

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, _: Any) -> None:
        pass
