"""Agents and Gymnasium environments, here and in other processes."""

import copy
import pickle

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from helpers import compile_small, real, within
from rddl_transfer import InputError
from rddl_transfer.simulation.agents import Agent, greedy_agent, policy_agent, source_agent


def test_agents_pickle_and_play_as_before(compiled):
    artifact = compiled("pick_and_place")
    env, policy = artifact.pyrddlgym_env(), artifact.policy
    for agent in (policy_agent(policy), source_agent(artifact.bound), greedy_agent(artifact.bound)):
        twin = pickle.loads(pickle.dumps(agent))
        assert twin.evaluate(env)["mean"] == agent.evaluate(env)["mean"] >= 4.0986


def test_an_agent_counts_its_steps_and_evaluate_resets_it(compiled):
    artifact, seen = compiled("reservoir"), []
    agent = Agent(artifact.simulator, lambda states, steps_left: seen.extend(steps_left) or [0])
    agent.sample_action(artifact.simulator.decode(artifact.simulator.START))
    copy.copy(agent).sample_action(artifact.simulator.decode(artifact.simulator.START))
    agent.evaluate(artifact.pyrddlgym_env(), episodes=2)
    assert seen == [20, 19, *range(20, 0, -1), *range(20, 0, -1)]


def test_a_copy_of_an_environment_goes_on_alike(compiled):
    env = compiled("reservoir").gymnasium_env()
    env.reset(seed=0)
    env.step(1)
    twins = [copy.deepcopy(env), pickle.loads(pickle.dumps(env)), env]
    first, *others = ([twin.step(0)[0].tolist() for _ in range(8)] for twin in twins)
    assert others == [first, first]
    with pytest.raises(ValueError, match="expected an action from 0"):
        env.step(-1)


def test_the_environment_in_other_processes(compiled):
    from stable_baselines3.common.vec_env import SubprocVecEnv

    env = compiled("reservoir").gymnasium_env()
    workers = SubprocVecEnv([lambda: env], start_method="spawn")
    try:
        workers.seed(3)
        workers.reset()
        theirs = [workers.step(np.array([1]))[0][0].tolist() for _ in range(5)]
    finally:
        workers.close()
    env.reset(seed=3)
    assert theirs == [env.step(1)[0].tolist() for _ in range(5)]


def test_real_actions_are_a_box(tmp_path):
    pvariables = real("x", 1.0) + " push : { action-fluent, real, default = 0.0 };"
    limits = within(0, 2, "x") + " action-preconditions { push >= -x; push <= 2 - x; };"
    artifact = compile_small(tmp_path, pvariables, "x' = x + push;", "K * x", limits, policy="push = 1 - x;")
    env = artifact.gymnasium_env()
    check_env(env, skip_render_check=True)
    env.reset(seed=0)
    state, _, terminated, _, info = env.step([0.2, 1.75])
    assert (state.tolist(), terminated, info["action"].tolist()) == ([2.0], False, [0.0, 1.0])
    with pytest.raises(InputError, match="cannot be listed"):
        artifact.greedy_agent()
