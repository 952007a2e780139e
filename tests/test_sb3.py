"""A Stable-Baselines3 model is read as it acts in its own environment, or refused."""

import base64
import json
import pickle
import zipfile
from collections import deque

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces, wrappers
from stable_baselines3 import A2C, DQN, PPO, SAC
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from helpers import bundled
from rddl_transfer import InputError
from rddl_transfer.simulation.gym_env import TargetEnv
from teaching import assert_acts_as_in, pump, rddl_env, source_task, spy, teacher_of

FILES = bundled("reservoir")[:2]
SMALL = {
    DQN: {"buffer_size": 500},
    SAC: {"buffer_size": 500},
    PPO: {"n_steps": 32, "batch_size": 32, "n_epochs": 1},
    A2C: {"n_steps": 32},
}


@pytest.fixture(scope="module")
def task():
    return source_task(*FILES)


def trained(algorithm, env, policy="MlpPolicy", **options):
    """Briefly, and then given weights whose actions vary with the state."""
    model = algorithm(policy, env, seed=0, policy_kwargs={"net_arch": [16], **options}, **SMALL[algorithm])
    model.learn(64)
    env = model.get_env()
    env.action_space.seed(0)
    with torch.no_grad():
        while len(np.unique(run(model, 20), axis=0)) == 1:
            for weights in model.policy.parameters():
                weights.normal_(std=0.5)
    return model


def run(model, steps=60):
    """The model's actions. It takes each second step, and the others are random."""
    env, chosen = model.get_env(), []
    if isinstance(env, VecNormalize):
        env.training = False
    env.reset()
    for _ in range(steps):
        seen = env.step(np.array([env.action_space.sample()]))[0]
        chosen.append(model.predict(seen, deterministic=True)[0])
        env.step(chosen[-1])
    return chosen


def steps_in(model, task, monkeypatch):
    """As `spy` gives them, for a model on our environment."""
    steps, step = [], task.simulator.step

    def noted(states, actions, noise):
        steps.append((task.simulator.decode(states[0]), 1, task.space.as_dict(actions[0])))
        return step(states, actions, noise)

    with monkeypatch.context() as patch:
        patch.setattr(task.simulator, "step", noted)
        run(model)
    return steps[1::2]


def normalised(env):
    return VecNormalize(DummyVecEnv([lambda: env]))


def scaled(env):
    return wrappers.TransformObservation(env, lambda seen: seen / 100, env.observation_space)


def as_dict_with_other_actions(env):
    space = spaces.Dict({name: spaces.Box(-9, 9, (1,)) for name in "ab"})
    env = wrappers.TransformObservation(
        env, lambda seen: {"b": seen[:1] / 9 - 5, "a": seen[1:] / 9 - 5}, space
    )
    return wrappers.TransformAction(env, lambda action: 3 - action, env.action_space)


@pytest.mark.parametrize(
    ("algorithm", "wrap", "is_embedded"),
    [
        (DQN, lambda env: env, True),
        (DQN, normalised, True),
        (DQN, scaled, False),
        (DQN, lambda env: Shifted(env.simulator), False),
        (PPO, normalised, False),
        (A2C, as_dict_with_other_actions, False),
    ],
)
def test_a_model_on_our_environment(task, monkeypatch, algorithm, wrap, is_embedded):
    policy = "MultiInputPolicy" if wrap is as_dict_with_other_actions else "MlpPolicy"
    model = trained(algorithm, wrap(TargetEnv(task.simulator)), policy)
    steps, teacher = steps_in(model, task, monkeypatch), teacher_of(model, task)
    assert_acts_as_in(steps, teacher, task)
    assert (teacher.policy is not None) == is_embedded


class Switches(gymnasium.ActionWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.action_space = spaces.MultiBinary(2)

    def action(self, action):
        return {"release": action[::-1]}


class Own(gymnasium.Env):
    """A user's class that holds pyRDDLGym's."""

    observation_space, action_space = spaces.Box(-9, 9, (2,)), spaces.Discrete(2)

    def __init__(self, env):
        self.inner = env

    def reset(self, seed=None, options=None):
        return self._seen(self.inner.reset(seed=seed)[0]), {}

    def step(self, action):
        seen, *rest = self.inner.step({f"release___t{2 - action}": True})
        return self._seen(seen), *rest

    def _seen(self, seen):
        return np.array([seen["water___t2"], seen["water___t1"]], np.float32) / 10 - 5


def timed(env):
    return wrappers.TimeAwareObservation(wrappers.TimeLimit(Own(env), 20))


class Shifted(TargetEnv):
    def reset(self, **options):
        seen, info = super().reset(**options)
        return seen - 50, info

    def step(self, action):
        seen, *rest = super().step(action)
        return seen - 50, *rest


@pytest.mark.parametrize("wrap", [Switches, Own, timed])
def test_a_model_on_pyrddlgym(task, tmp_path, wrap):
    env = rddl_env(FILES, vectorized=wrap is Switches)
    model = trained(PPO, normalised(wrap(env)), "MultiInputPolicy" if wrap is Switches else "MlpPolicy")
    steps = spy(env)
    run(model)
    assert_acts_as_in(steps[1::2], teacher_of(model, task), task)
    with pytest.raises(InputError, match="for another task"):
        teacher_of(model, source_task(*bundled("powergen")[:2]))
    model.save(tmp_path / "model.zip")
    with pytest.raises(InputError, match=r"load it in a FILE\.py"):
        teacher_of(tmp_path / "model.zip", task)


def test_real_actions_that_were_rescaled(tmp_path, monkeypatch):
    task = source_task(*pump(tmp_path))
    model = trained(SAC, wrappers.RescaleAction(TargetEnv(task.simulator), -1.0, 1.0))
    states = task.states[:50]
    space, chosen = task.space, model.predict(states, deterministic=True)[0]
    expected = space.low + (chosen + 1) / 2 * (space.high - space.low)
    assert teacher_of(model, task).wish(states, np.ones(50, int)) == pytest.approx(expected, abs=1e-4)
    model.save(tmp_path / "model.zip")
    with pytest.raises(InputError, match="as if rescaled"):
        teacher_of(tmp_path / "model.zip", task)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: VecFrameStack(DummyVecEnv([lambda: env]), 2),
        lambda env: wrappers.FlattenObservation(wrappers.FrameStackObservation(env, 2)),
    ],
)
def test_wrappers_that_remember(task, wrap):
    with pytest.raises(InputError, match="stateful"):
        teacher_of(trained(A2C, wrap(TargetEnv(task.simulator))), task)


@pytest.mark.parametrize(
    ("algorithm", "options"), [(DQN, {}), (DQN, {"activation_fn": torch.nn.Tanh}), (PPO, {})]
)
def test_a_saved_model(task, tmp_path, monkeypatch, algorithm, options):
    model = trained(algorithm, TargetEnv(task.simulator), **options)
    model.save(tmp_path / "model.zip")
    steps = steps_in(model, task, monkeypatch)
    for policy in (tmp_path / "model.zip", algorithm.load(tmp_path / "model.zip"), model.predict):
        assert_acts_as_in(steps, teacher_of(policy, task), task)


@pytest.mark.parametrize("algorithm", [DQN, PPO])
@pytest.mark.parametrize("wrap", [normalised, scaled])
def test_a_saved_model_that_saw_scaled_states(task, tmp_path, algorithm, wrap):
    trained(algorithm, wrap(TargetEnv(task.simulator))).save(tmp_path / "model.zip")
    for policy in (tmp_path / "model.zip", algorithm.load(tmp_path / "model.zip")):
        with pytest.raises(InputError, match="scaled or changed observations"):
            teacher_of(policy, task)


def test_recorded_returns_that_it_does_not_earn(task, tmp_path):
    env = TargetEnv(task.simulator)
    env = wrappers.TransformObservation(env, lambda seen: seen[::-1], spaces.Box(0, 100, (2,)))
    model = trained(A2C, env)
    model.ep_info_buffer = deque([{"r": 1000.0}] * 20)
    model.save(tmp_path / "model.zip")
    with pytest.raises(InputError, match="recorded returns of 1000"):
        teacher_of(tmp_path / "model.zip", task)


def test_a_saved_model_runs_no_code(task, tmp_path):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    trained(A2C, TargetEnv(task.simulator)).save(tmp_path / "model.zip")
    with (
        zipfile.ZipFile(tmp_path / "model.zip") as old,
        zipfile.ZipFile(tmp_path / "changed.zip", "w") as new,
    ):
        field = {":serialized:": base64.b64encode(pickle.dumps(Marker())).decode()}
        new.writestr("data", json.dumps(json.loads(old.read("data")) | {"_last_obs": field}))
        new.writestr("policy.pth", old.read("policy.pth"))
    with pytest.raises(InputError, match="cannot read its _last_obs safely"):
        teacher_of(tmp_path / "changed.zip", task)
    assert not (tmp_path / "ran").exists()
