"""A user's policy as we read it, beside what it does in its own environment."""

import numpy as np
import pyRDDLGym
import pytest

from helpers import real, within, write_task
from rddl_transfer.emit.modules import load_simulator
from rddl_transfer.language.files import read_pair
from rddl_transfer.model.diff import pair_tasks
from rddl_transfer.model.dynamics import ground_dynamics
from rddl_transfer.policy.reading import read_teacher
from rddl_transfer.policy.teachers import SourceTask
from rddl_transfer.runtime.objective import Objective


def source_task(*files):
    pair = pair_tasks(*read_pair(files)[:2])
    dynamics = ground_dynamics(pair.target)
    objective = Objective("episode", dynamics.task.discount, dynamics.task.horizon)
    return SourceTask(dynamics, load_simulator(dynamics, pair.source_reward, objective))


def teacher_of(policy, task):
    return read_teacher(policy, task, read_run=None)


def walker(folder):
    """x goes up with `go`, and down without."""
    cpfs = "x' = min[6.0, max[0.0, x + 2 * go - 1]];"
    return write_task(folder, real("x"), cpfs, "K * (x >= 2 ^ x <= 3)", within(0, 6, "x"))


def depot(folder):
    """Fluents of each type and shape, and one action at a time."""
    return write_task(
        folder,
        real("x") + "lit(a, b) : { state-fluent, bool, default = false };"
        "mode : { state-fluent, m, default = @slow }; stock(b) : { state-fluent, int, default = 1 };"
        "flip(a, b) : { action-fluent, bool, default = false };"
        "pick : { action-fluent, m, default = @slow };",
        "x' = x / 2 + go + Uniform(0, 1); lit'(?i, ?j) = lit(?i, ?j) ~= (flip(?i, ?j) | Bernoulli(0.2));"
        "mode' = pick; stock'(?j) = mod[stock(?j) + Bernoulli(0.5), 3];",
        "K * x + (sum_{?i : a, ?j : b} [lit(?i, ?j)])",
        types="a : object; b : object; m : {@slow, @fast};",
        objects="a : {a2, a1}; b : {b1, b2, b3};",
        settings="discount = 1.0; max-nondef-actions = 1;",
    )


def pump(folder):
    """Real actions."""
    return write_task(
        folder,
        "water(t) : { state-fluent, real, default = 5.0 }; flow(t) : { action-fluent, real, default = 0.0 };",
        "water'(?t) = min[10.0, max[0.0, water(?t) + Uniform(0, 2) - flow(?t)]];",
        "-K * (sum_{?t : t} [abs[water(?t) - 3]]) - go",
        "action-preconditions { forall_{?t : t} [flow(?t) >= 0.0]; forall_{?t : t} [flow(?t) <= 3.0]; };"
        "state-invariants { forall_{?t : t} [water(?t) >= 0.0]; forall_{?t : t} [water(?t) <= 10.0]; };",
        types="t : object;",
        objects="t : {t1, t2};",
    )


def rddl_env(files, **options):
    return pyRDDLGym.make(*map(str, files), **options)


def spy(env):
    """A list that gains a row for each step in pyRDDLGym: the state, the steps left and the action."""
    steps, step = [], env.sampler.step

    def noted(actions):
        ground = env.model.ground_vars_with_values
        state = ground({name: env.sampler.subs[name] for name in env.model.state_fluents})
        steps.append((state, env.horizon - env.timestep, ground(actions)))
        return step(actions)

    env.sampler.step = noted
    return steps


def assert_acts_as_in(steps, teacher, task):
    seen, steps_left, taken = zip(*steps[::-1])
    expected = task.space.from_dicts(list(taken))
    assert len(np.unique(expected, axis=0)) > 1
    assert teacher.wish(task.simulator.encode(seen), np.array(steps_left)) == pytest.approx(
        expected, abs=1e-4
    )
