"""The solver for actions that cannot be listed, on tasks whose best return is known by hand."""

import runpy

import numpy as np
import pytest

import rddl_transfer
from helpers import real, write_task
from rddl_transfer import improve
from rddl_transfer.emit.modules import load_simulator
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.simulation.episodes import actor_of, noise_from, returns
from test_actions import enforcing_env, grounded

PUSH = "push : { action-fluent, real, default = 0.0 };"
BOUNDED = "action-preconditions { push >= -1; push <= 1; };"
UNDISCOUNTED = {"settings": "discount = 1.0;"}
# x is a random walk. The best action undoes its last step, which leaves a cost of 0.01 in each of 11 steps.
STEERING = (real("x") + PUSH, "x' = x + push + Normal(0, 0.01);", "-pow[x, 2]", BOUNDED)


def task_of(folder, *parts, objective="episode", **options):
    pair, dynamics = grounded(write_task(folder, *parts, **(UNDISCOUNTED | options)))
    objective = Objective(objective, dynamics.task.discount, dynamics.task.horizon)
    return improve.Task(dynamics, pair.target_reward, load_simulator(dynamics, pair.target_reward, objective))


def mean_return(task, policy):
    simulator = task.simulator
    noise = noise_from(np.random.default_rng(99), simulator, 500)
    return returns(simulator, simulator.reset(500), actor_of(policy, simulator), noise).mean()


@pytest.mark.parametrize("best", [0.0004, -30.0, 2000000.0])
def test_the_scale_of_an_unbounded_action_is_found(tmp_path, best):
    task = task_of(tmp_path, real("x") + PUSH, "x' = x;", f"-pow[push / ({best:f}) - 1, 2]")
    assert mean_return(task, improve.improve(task, effort=0.005).policy) > -0.12  # The no-op gets -12.


def test_a_dear_and_useless_action_does_not_hide_a_useful_one(tmp_path):
    fluents = real("x") + PUSH + PUSH.replace("push", "waste")
    task = task_of(tmp_path, fluents, "x' = x + waste / 1000000;", "-pow[push - 3, 2] - 50 * abs[waste]")
    assert mean_return(task, improve.improve(task, effort=0.005).policy) > -10  # The no-op gets -108.


def test_the_result_is_no_worse_than_doing_nothing(tmp_path):
    parts = real("x") + PUSH, "x' = x;"
    source = improve.improve(task_of(tmp_path / "source", *parts, "push", BOUNDED), effort=0.002)
    # Only the exact no-op is free, and all other actions lead towards the source's.
    target = task_of(tmp_path / "target", *parts, "push - 2 * (push ~= 0)", BOUNDED)
    assert mean_return(target, improve.improve(target, source.policy, source.memory, 0.002).policy) == 0


@pytest.mark.parametrize("objective", ["episode", "discounted"])
def test_feedback_is_learned_and_a_seed_repeats(tmp_path, objective):
    task = task_of(tmp_path, *STEERING, objective=objective, settings="discount = 0.99;")
    first, second = (improve.improve(task, effort=0.01, seed=3) for _ in range(2))
    assert mean_return(task, first.policy) > -0.12  # The no-op gets -0.61.
    assert all(np.array_equal(first.memory[name], second.memory[name]) for name in first.memory)


def test_a_goal_that_chance_never_meets_is_found(tmp_path):
    fluents = real("x") + real("y") + real("z") + "".join(PUSH.replace("push", name) for name in "uvw")
    bounds = f"action-preconditions {{ {' '.join(f'{name} >= -1; {name} <= 1;' for name in 'uvw')} }};"
    is_there = "abs[x - 3] < 0.1 ^ abs[y + 5] < 0.1 ^ abs[z - 2] < 0.1"
    reward = f"10 * ({is_there}) - 0.1 * (abs[u] + abs[v] + abs[w])"
    task = task_of(tmp_path, fluents, "x' = x + u; y' = y + v; z' = z + w;", reward, bounds)
    assert mean_return(task, improve.improve(task, effort=0.05).policy) > 8


def test_a_memory_carries_over_and_one_that_does_not_fit_is_left(tmp_path):
    source = task_of(tmp_path / "source", *STEERING)
    target = task_of(tmp_path / "target", *STEERING[:2], "-2 * pow[x, 2]", BOUNDED)
    memory = improve.improve(source, effort=0.01).memory
    assert mean_return(target, improve.improve(target, memory=memory, effort=0).policy) > -0.25
    broken = memory | {"hidden": memory["hidden"][:, 1:]}
    assert mean_return(target, improve.improve(target, memory=broken, effort=0).policy) < -1


def test_a_copy_loses_under_two_percent(tmp_path):
    task = task_of(tmp_path, real("x", 3.0) + PUSH, *STEERING[1:])

    def teacher(states, _):
        return np.hstack([np.zeros_like(states), np.clip(-states, -1, 1)])

    simulator = task.simulator
    noise = noise_from(np.random.default_rng(99), simulator, 500)
    expected = returns(simulator, simulator.reset(500), teacher, noise).mean()
    assert mean_return(task, improve.imitate(task, teacher, effort=0.02).policy) == pytest.approx(
        expected, rel=0.02
    )


def test_a_solved_policy_file_keeps_to_a_shared_budget_in_pyrddlgym(tmp_path):
    """Each step has 3 + x to spend. Ints pay 1 and the real pays K, but only with the switch on."""
    files = write_task(
        tmp_path, real("x", 1.0) + PUSH + "n : { action-fluent, int, default = 0 };",
        "x' = Uniform(0, 2);", "n + K * push - 0.5 * go",
        "action-preconditions { push >= 0; n >= 0; push + n <= 3 + x; (push > 0) => go; };",
        values="K = 0.5;", **UNDISCOUNTED,
    )  # fmt: skip
    rddl_transfer.solve(*files, set={"K": 2.0}, output=tmp_path / "solved", effort=0.05)
    agent, env = runpy.run_path(str(tmp_path / "solved" / "policy.py"))["Agent"](), enforcing_env(files)
    agent.reset()
    observation, _ = env.reset(seed=0)
    for _ in range(env.horizon):
        action = agent.sample_action(observation)
        assert action["push"] > 0.95 * (3 + observation["x"])
        observation, *_ = env.step(action)
