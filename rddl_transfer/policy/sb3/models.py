"""A model as a Python object, with the environment that it holds."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecNormalize

from rddl_transfer.errors import InputError
from rddl_transfer.policy.callables import remembering
from rddl_transfer.policy.sb3.networks import dqn_network
from rddl_transfer.policy.sb3.records import REMEDY, check_spaces, check_unscaled, was_normalised
from rddl_transfer.policy.sb3.wrappers import VectorWrappers, Wrappers, plain_actions
from rddl_transfer.policy.teachers import SourceTask, Teacher, check_repeatable, network_teacher


def model_teacher(model: Any, task: SourceTask) -> Teacher:
    name = f"a Stable-Baselines3 {type(model).__name__}"
    if hasattr(model.policy, "lstm_actor"):
        raise InputError("the policy is stateful: it is recurrent, and a bound cannot follow that")
    outer = VectorWrappers(model.get_env())
    inner = Wrappers(outer.inner.envs[0], task) if hasattr(outer.inner, "envs") else None
    normalisers = [layer for layer in outer.layers if isinstance(layer, VecNormalize)]
    is_plain = inner is None or inner.is_bare
    if not is_plain and not (inner and inner.is_known):
        cause = "its environment is built on neither gymnasium_env() nor pyRDDLGym's"
        raise InputError(f"{name}: {cause}, so its wrappers cannot be followed; pass a function instead")
    record = vars(model) | _inside(outer, normalisers)
    is_certain = bool(inner and inner.is_known)
    if not is_certain:
        check_spaces(record, task, name)
    elif was_normalised(record):
        raise InputError(f"{name}: it was trained in a VecNormalize, which it no longer has; {REMEDY}")
    teacher = _teacher(model, None if is_plain else inner, outer, task, {"kind": "sb3", "origin": name})
    if is_plain and len(normalisers) == len(outer.layers) <= 1:
        network = dqn_network(model.policy.state_dict(), model.policy_kwargs, *normalisers)
        teacher = network_teacher(teacher.report, network, task.space) if network else teacher
    if not is_certain:
        check_unscaled(record, teacher, task, name)
    return teacher


def predicted(policy: Any, observations: Any, masks: np.ndarray | None) -> np.ndarray:
    if "action_masks" not in inspect.signature(policy.predict).parameters:
        return policy.predict(observations, deterministic=True)[0]
    if masks is None:
        raise InputError("a maskable model can be read only on the actions of gymnasium_env()")
    return policy.predict(observations, deterministic=True, action_masks=masks)[0]


def _teacher(
    model: Any, inner: Wrappers | None, outer: VectorWrappers, task: SourceTask, report: dict[str, Any]
) -> Teacher:
    space: spaces.Space = (outer.inner or model).observation_space

    def wish(states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
        steps = task.simulator.HORIZON - steps_left
        seen = inner.observations(states, steps) if inner else states.astype(space.dtype)
        masks = task.space.legal(states) if task.space.is_listed and not inner else None
        chosen = outer.actions(predicted(model.policy, outer.observations(seen), masks))
        return inner.actions(states, steps, chosen) if inner else plain_actions(chosen, task)

    check_repeatable(wish, task)
    if inner is None:
        return Teacher(report, wish)
    is_timed = inner.reads_the_clock
    return Teacher(report, remembering(wish, reads_the_clock=is_timed), reads_the_clock=is_timed)


def _inside(outer: VectorWrappers, normalisers: list[VecNormalize]) -> dict[str, Any]:
    """The model's attributes as they would be without the wrappers that we can see."""
    if not outer.layers:
        return {}
    last = getattr(normalisers[-1], "old_obs", ()) if normalisers else ()
    return {
        "observation_space": outer.inner.observation_space,
        "action_space": outer.inner.action_space,
        "_last_obs": last if np.size(last) else None,
        "_last_original_obs": None,
    }
