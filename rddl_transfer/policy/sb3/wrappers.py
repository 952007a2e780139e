"""What a model saw of a state, and what its action meant, through the wrappers that it was trained in.

The wrappers are copied and run as they are. Only the environment at the bottom is replaced, by a puppet that
shows the state which we ask about, and notes the action that arrives.
"""

from __future__ import annotations

import copy
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np
from stable_baselines3.common import vec_env
from stable_baselines3.common.monitor import Monitor

from rddl_transfer.errors import InputError
from rddl_transfer.policy.agents import twin_of
from rddl_transfer.policy.callables import copied
from rddl_transfer.policy.dicts import Dicts
from rddl_transfer.policy.outputs import check_same_task
from rddl_transfer.policy.teachers import SourceTask
from rddl_transfer.simulation.gym_env import TargetEnv
from rddl_transfer.simulation.reference import quietly

with quietly():
    from pyRDDLGym.core.env import RDDLEnv

# These change neither observations nor actions, and some would write to the user's logs.
PASSIVE = (
    Monitor, gymnasium.RewardWrapper, gymnasium.wrappers.NormalizeReward, gymnasium.wrappers.TimeLimit,
    gymnasium.wrappers.OrderEnforcing, gymnasium.wrappers.PassiveEnvChecker, gymnasium.wrappers.RecordVideo,
    gymnasium.wrappers.RecordEpisodeStatistics, vec_env.VecMonitor, vec_env.VecCheckNan,
    vec_env.VecVideoRecorder,
)  # fmt: skip
REMEMBERS = "the policy is stateful: its wrappers show it more than the state, and a bound cannot follow that"


@dataclass
class _Cue:
    observation: Any = None
    actions: list[Any] = field(default_factory=list)


class Wrappers:
    """The Gymnasium wrappers of one environment, around ours or pyRDDLGym's."""

    def __init__(self, env: gymnasium.Env, task: SourceTask) -> None:
        self._task, self._dicts, self._cue = task, Dicts(task), _Cue()
        self._space = env.observation_space
        self._base: Any = None
        self._env = self._with_puppet(env)
        # Whether nothing stands between the model and the environment at the bottom.
        self.is_bare = type(_innermost_active(env)) is type(self._base) and not self._is_rddl
        self.is_known = isinstance(self._base, TargetEnv | RDDLEnv)
        if self.is_known:
            self._check()

    def observations(self, states: np.ndarray) -> Any:
        return _stacked([self._show(seen) for seen in self._raw(states)], self._space)

    def actions(self, states: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        arrived = []
        for seen, action in zip(self._raw(states), chosen):
            self._show(seen)
            self._env.step(action)
            if len(self._cue.actions) != 1:
                raise InputError("the model's wrappers do not take one step of the task for each action")
            arrived.append(self._cue.actions.pop())
        if self._is_rddl:
            return self._dicts.actions(arrived, is_strict=False)
        return plain_actions(np.array(arrived), self._task)

    @property
    def _is_rddl(self) -> bool:
        return isinstance(self._base, RDDLEnv)

    def _raw(self, states: np.ndarray) -> list[Any]:
        if self._is_rddl:
            return self._dicts.observations(states, as_tensors=self._base.vectorized)
        return list(states.copy())

    def _show(self, seen: Any) -> Any:
        self._cue.observation = seen
        self._cue.actions.clear()
        return copy.deepcopy(self._env.reset()[0])

    def _check(self) -> None:
        if self._is_rddl:
            self._dicts.check_model(self._base.model, "this model")
        else:
            check_same_task(self._base.simulator, self._task.simulator, "this model")
        states, _ = self._task.probes
        self._show(self._raw(states)[-1])
        in_turn, action = [], copy.deepcopy(self._env.action_space).sample()
        for seen in self._raw(states):
            self._cue.observation = seen
            in_turn.append(copy.deepcopy(self._env.step(action)[0]))
        if not are_equal(_stacked(in_turn, self._space), self.observations(states)):
            raise InputError(REMEMBERS)

    def _with_puppet(self, env: Any) -> Any:
        env = _innermost_active(env)
        twin = twin_of(env)
        inner = [name for name, value in vars(env).items() if isinstance(value, gymnasium.Env)]
        if isinstance(env, TargetEnv | RDDLEnv) or not inner:
            self._base = env
            return _puppet(twin, self._cue, self._task) if isinstance(env, TargetEnv | RDDLEnv) else twin
        if isinstance(env, gymnasium.wrappers.NormalizeObservation):
            twin.update_running_mean = False
        for name in inner:
            vars(twin)[name] = self._with_puppet(vars(env)[name])
        return twin


class VectorWrappers:
    """Stable-Baselines3's own wrappers, which work on batches."""

    def __init__(self, env: Any) -> None:
        self._feed = _Feed()
        self.layers: list[Any] = []
        while isinstance(env, vec_env.VecEnvWrapper):
            if isinstance(env, vec_env.VecFrameStack):
                raise InputError(REMEMBERS)
            if not isinstance(env, PASSIVE):
                self.layers.append(twin_of(env))
            env = env.venv
        self.inner = env

    def observations(self, seen: Any) -> Any:
        for layer in reversed(self.layers):
            if isinstance(layer, vec_env.VecNormalize):
                seen = layer.normalize_obs(seen)
            else:
                layer.venv, self._feed.observations = self._feed, seen
                seen = layer.reset()
        return seen

    def actions(self, chosen: np.ndarray) -> np.ndarray:
        for layer in self.layers:
            layer.venv = self._feed
            layer.step_async(chosen)
            chosen = self._feed.actions
        return chosen


class _Feed:
    observations: Any = None
    actions: Any = None

    def reset(self) -> Any:
        return self.observations

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = actions


def plain_actions(chosen: np.ndarray, task: SourceTask) -> np.ndarray:
    """Actions as `gymnasium_env()` takes them."""
    if task.space.is_listed:
        return chosen.reshape(len(chosen)).astype(int)
    return chosen.reshape(len(chosen), -1).astype(float)


def are_equal(first: Any, second: Any) -> bool:
    if isinstance(first, dict):
        return all(are_equal(values, second[name]) for name, values in first.items())
    return np.array_equal(first, second, equal_nan=True)


def _innermost_active(env: Any) -> Any:
    while isinstance(env, PASSIVE):
        env = env.env
    return env


def _stacked(rows: list[Any], space: Any) -> Any:
    """As a vectorised environment's buffers hold them."""
    if isinstance(space, gymnasium.spaces.Dict):
        return {name: _stacked([row[name] for row in rows], part) for name, part in space.items()}
    return np.array(rows).astype(space.dtype).reshape(len(rows), *space.shape)


def _puppet(env: Any, cue: _Cue, task: SourceTask) -> Any:
    """A subclass's own `step` and `reset` still run, and reach these through `super()`."""
    base: Any = RDDLEnv if isinstance(env, RDDLEnv) else TargetEnv

    class Puppet(base):
        def reset(self, *_: Any, **__: Any) -> Any:
            self.state = cue.observation
            return cue.observation, self._info()

        def step(self, action: Any) -> Any:
            cue.actions.append(copied(action))
            self.state = cue.observation
            return cue.observation, 0.0, False, False, self._info()

        def action_masks(self) -> np.ndarray:
            return task.space.legal(cue.observation[None])[0]

        def _info(self) -> dict[str, Any]:
            return {"action_mask": self.action_masks()} if base is TargetEnv and task.space.is_listed else {}

    env.__class__ = Puppet if type(env) is base else type("Puppet", (type(env), Puppet), {})
    return env
