"""Whether a model that comes without its environment was trained on plain states and actions.

It keeps no wrappers. It does keep its spaces, its last observation and its recent returns.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from rddl_transfer.errors import InputError
from rddl_transfer.policy.teachers import SourceTask, Teacher, log
from rddl_transfer.simulation.comparison import Estimate
from rddl_transfer.simulation.episodes import Actor, noise_from, play
from rddl_transfer.simulation.gym_env import TargetEnv

REMEDY = (
    "load it in a FILE.py with the environment and wrappers that it was trained in, as in "
    "`policy = PPO.load(path, env=env)`, or define `policy` there as a function"
)
PLAYED_STEPS = 4000
# A column whose rarest values make up less than this share of its visits has shown all that it can take.
UNSEEN_SHARE = 0.002
# Scaling leaves an observation at least so many times smaller than the usual state.
SHRUNK = 5
# Fewer recorded episodes say too little about the return.
FEWEST_RETURNS = 10


def check_spaces(record: Mapping[str, Any], task: SourceTask, name: str) -> None:
    ours: Any = TargetEnv(task.simulator)
    seen, acts = record["observation_space"], record["action_space"]
    if not isinstance(seen, spaces.Box) or type(acts) is not type(ours.action_space):
        cause = "its spaces are not those of gymnasium_env(), so the meaning of its actions is unknown"
        raise InputError(f"{name}: {cause}; {REMEDY}")
    if seen.shape != ours.observation_space.shape or (
        acts != ours.action_space if task.space.is_listed else acts.shape != ours.action_space.shape
    ):
        shapes = f"it maps {seen.shape} observations to {acts}, and this task {ours.observation_space.shape}"
        cause = f"this model is for another task: {shapes} to {ours.action_space}"
        raise InputError(f"{name}: {cause}; if wrappers made it so, {REMEDY}")
    if not task.space.is_listed and not np.allclose(
        [acts.low, acts.high],
        [ours.action_space.low, ours.action_space.high],
    ):
        raise InputError(f"{name}: its actions have other bounds than the task's, as if rescaled; {REMEDY}")


def check_unscaled(record: Mapping[str, Any], teacher: Teacher, task: SourceTask, name: str) -> None:
    """`record` has the model's attributes. `teacher` is the model read as if it saw plain states."""
    actor, generator = teacher.actor(task.space), np.random.default_rng(0)
    played, _ = task.visit(actor, task.simulator.reset(task.episodes_for(PLAYED_STEPS)), generator)
    visited, seen, last = (
        np.concatenate([task.states, played]),
        record["observation_space"],
        record["_last_obs"],
    )
    is_ours = seen == TargetEnv(task.simulator).observation_space
    if last is None and not is_ours:
        raise InputError(f"{name}: nothing in it shows that it saw plain states; {REMEDY}")
    fits_space = ((visited.astype(seen.dtype) >= seen.low) & (visited.astype(seen.dtype) <= seen.high)).all()
    if not fits_space or (last is not None and not _are_states(last, visited, record, task)):
        raise InputError(f"{name}: it was trained on scaled or changed observations; {REMEDY}")
    if doubt := _doubt_of_returns(record, actor, task):
        # Another reward explains a lower return just as well, where all else is as gymnasium_env() has it.
        if not is_ours:
            raise InputError(f"{name}: {doubt}, so it seems to have seen the task in another way; {REMEDY}")
        log.warning("%s: %s; unless it was trained on another reward, %s", name, doubt, REMEDY)
    elif not is_ours:
        log.warning("%s: its observations are read as STATE_FLUENTS, and its actions as ACTIONS", name)


def was_normalised(record: Mapping[str, Any]) -> bool:
    """Only VecNormalize makes an on-policy model keep an original observation."""
    return "n_steps" in record and "buffer_size" not in record and record["_last_original_obs"] is not None


def _are_states(last: np.ndarray, visited: np.ndarray, record: Mapping[str, Any], task: SourceTask) -> bool:
    # VecNormalize gives float32, whatever the space says.
    if last.dtype != record["observation_space"].dtype:
        return False
    if was_normalised(record) and not all(
        (visited.astype(last.dtype) == row).all(axis=1).any() for row in last
    ):
        return False
    types, last = np.array(task.simulator.STATE_TYPES), last.astype(float)
    if (last[:, types != "real"] % 1).any():
        return False
    sizes, usual = (np.abs(states[:, types == "real"]).sum(axis=1) for states in (last, visited))
    if (sizes < np.median(usual) / SHRUNK).all() and (usual <= sizes.max()).mean() < UNSEEN_SHARE:
        return False
    return all(
        _fits(values, known) for values, known in zip(last[:, types == "real"].T, visited.T[types == "real"])
    )


def _fits(values: np.ndarray, known: np.ndarray) -> bool:
    """Whether one real fluent, which has been seen to take the `known` values, may also take these."""
    distinct, counts = np.unique(known, return_counts=True)
    if len(distinct) == 1:
        return True
    middle, spread = (distinct[0] + distinct[-1]) / 2, distinct[-1] - distinct[0]
    if (counts == 1).sum() >= UNSEEN_SHARE * len(known):
        return bool((np.abs(values - middle) <= spread).all())
    steps = (values - distinct[0]) / np.diff(distinct).min()
    is_on_lattice = np.isclose(steps, steps.round(), 0, 1e-3)
    return bool((is_on_lattice | np.isclose(values[:, None], distinct, 1e-5, 1e-7).any(axis=1)).all())


def _doubt_of_returns(record: Mapping[str, Any], actor: Actor, task: SourceTask) -> str | None:
    """Read rightly, a model that had learned something keeps at least half its lead over chance."""
    recorded = np.array([episode["r"] for episode in record["ep_info_buffer"] or ()], float)
    if len(recorded) < FEWEST_RETURNS:
        return None
    generator, simulator, count = np.random.default_rng(1), task.simulator, task.episodes_for(PLAYED_STEPS)

    def total(actor: Actor) -> Estimate:
        noise = noise_from(generator, simulator, count)
        moments = play(simulator, simulator.reset(count), actor, noise, simulator.HORIZON)
        return Estimate.of(np.sum([moment.rewards for moment in moments], axis=0))

    then, now = Estimate.of(recorded), total(actor)
    chance = total(lambda states, _: task.space.random(states, generator))
    if then.low > chance.high and now.high < (then.low + chance.mean) / 2:
        return f"it recorded returns of {then.mean:.4g}, and earns {now.mean:.4g} in the source task"
    return None
