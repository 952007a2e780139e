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
REMEMBERS = "the policy is stateful: its wrappers remember earlier states, and a bound cannot follow that"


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
        self.is_known = isinstance(self._base, TargetEnv | RDDLEnv)
        # Whether the model met the environment at the bottom directly, and that may be gymnasium_env().
        is_plain = type(self._base) is TargetEnv or not self.is_known
        self.is_bare = is_plain and _innermost_active(env) is self._base
        self._any_action = copy.deepcopy(env.action_space).sample()
        # Where the wrappers show the time, a copy of them after each number of steps.
        self._after_steps: list[Any] = []
        if self.is_known:
            self._check()

    @property
    def reads_the_clock(self) -> bool:
        return bool(self._after_steps)

    def observations(self, states: np.ndarray, steps: np.ndarray) -> Any:
        return _stacked([self._show(*asked)[1] for asked in zip(self._raw(states), steps)], self._space)

    def actions(self, states: np.ndarray, steps: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        arrived = []
        for seen, step, action in zip(self._raw(states), steps, chosen):
            env, _ = self._show(seen, step)
            self._cue.actions.clear()
            env.step(action)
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

    def _show(self, seen: Any, step: int) -> tuple[Any, Any]:
        """The wrappers as they are on meeting this state in this step, and what they make of it."""
        self._cue.observation = seen
        if not (step and self._after_steps):
            return self._env, copy.deepcopy(self._env.reset()[0])
        env = _twins(self._after_steps[step - 1])
        return env, copy.deepcopy(env.step(self._any_action)[0])

    def _episode(self, states: np.ndarray) -> tuple[Any, list[Any]]:
        """What the wrappers make of these states in turn, and a copy of the wrappers after each."""
        first, *later = self._raw(states)
        shown, copies = [self._show(first, 0)[1]], [_twins(self._env)]
        for seen in later:
            self._cue.observation = seen
            shown.append(copy.deepcopy(self._env.step(self._any_action)[0]))
            copies.append(_twins(self._env))
        return _stacked(shown, self._space), copies

    def _check(self) -> None:
        if self._is_rddl:
            self._dicts.check_model(self._base.model, "this model")
        else:
            check_same_task(self._base.simulator, self._task.simulator, "this model")
        steps, walked = np.arange(self._task.simulator.HORIZON), self._task.states
        states = walked[steps % len(walked)]
        in_turn, _ = self._episode(states)
        if not _are_equal(in_turn, self.observations(states, steps)):
            _, self._after_steps = self._episode(np.roll(states, 1, axis=0))
            if not _are_equal(in_turn, self.observations(states, steps)):
                raise InputError(REMEMBERS)
        probes, _ = self._task.probes
        starts = np.zeros(len(probes), int)
        if len(walked) > 1 and _are_equal(
            *(self.observations(s, starts) for s in (probes, np.roll(probes, 1, 0)))
        ):
            cause = "the model's wrappers show the same in every state, so they must read it in another way"
            raise InputError(f"{cause} than from `reset` and `step`; pass a function instead")

    def _with_puppet(self, env: Any) -> Any:
        env = _innermost_active(env)
        twin = twin_of(env)
        inner = _held(env)
        if isinstance(env, TargetEnv | RDDLEnv) or not inner:
            self._base = env
            return _puppet(twin, self._cue, self._task) if isinstance(env, TargetEnv | RDDLEnv) else twin
        if isinstance(env, gymnasium.wrappers.NormalizeObservation):
            twin.update_running_mean = False
        vars(twin).update({name: self._with_puppet(held) for name, held in inner.items()})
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


def _are_equal(first: Any, second: Any) -> bool:
    if isinstance(first, dict):
        return all(_are_equal(values, second[name]) for name, values in first.items())
    return np.array_equal(first, second, equal_nan=True)


def _twins(env: Any) -> Any:
    twin = twin_of(env)
    vars(twin).update({name: _twins(inner) for name, inner in _held(env).items()})
    return twin


def _held(env: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(env).items() if isinstance(value, gymnasium.Env)}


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
            # Wrappers may also read the state and the time where pyRDDLGym keeps them.
            self.state, self.timestep = cue.observation, 0
            return cue.observation, self._info()

        def step(self, action: Any) -> Any:
            cue.actions.append(copied(action))
            self.state, self.timestep = cue.observation, self.timestep + 1
            return cue.observation, 0.0, False, False, self._info()

        def action_masks(self) -> np.ndarray:
            return task.space.legal(cue.observation[None])[0]

        def _info(self) -> dict[str, Any]:
            return {"action_mask": self.action_masks()} if base is TargetEnv and task.space.is_listed else {}

    env.__class__ = Puppet if type(env) is base else type("Puppet", (type(env), Puppet), {})
    return env
