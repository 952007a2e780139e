"""The learner for large tasks, against values that brute force or the task's construction gives."""

import itertools
import subprocess
import sys
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

from brute_force import episode_q
from corpus import PROBLEMS
from helpers import write_task
from rddl_transfer import improve
from rddl_transfer.emit.modules import load_simulator, policy_source
from rddl_transfer.improve.effects import guards_of, offer_for
from rddl_transfer.improve.model import Model
from rddl_transfer.improve.sites import find_sites
from rddl_transfer.improve.work import Work
from rddl_transfer.language.files import read_pair
from rddl_transfer.model.dynamics import ground_dynamics
from rddl_transfer.model.ground import Grounder
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.runtime.policies import Policy
from rddl_transfer.simulation.comparison import paired_returns
from rddl_transfer.simulation.episodes import actor_of, noise_from, play, wanderer
from rddl_transfer.store.modules import load_module

HORIZON, TOP = 12, 4
EPISODE, DISCOUNTED = Objective("episode", 1.0, HORIZON), Objective("discounted", 0.9, HORIZON)
ONE_ACTION = "discount = 1.0; max-nondef-actions = 1;"
RUNG = "x : { state-fluent, int, default = 0 };"


def task_of(files, objective=EPISODE):
    grounder = Grounder(read_pair(files).source)
    dynamics = ground_dynamics(grounder)
    reward = grounder.expression(grounder.task.domain.reward, "reward")
    return improve.Task(dynamics, reward, load_simulator(dynamics, reward, objective))


def ladder(folder, reward=f"2 * (x == {TOP}) - go", objective=EPISODE):
    """Climbing costs, and pays only at the top, so it is wrong when few steps are left."""
    cpfs = f"x' = if (go ^ Bernoulli(0.8)) then min[x + 1, {TOP}] else x;"
    limits = f"state-invariants {{ x >= 0; x <= {TOP}; }};"
    return task_of(write_task(folder, RUNG, cpfs, reward, limits, settings=ONE_ACTION), objective)


def ladder_outcomes(rung, go):
    reward = 2 * (rung == TOP) - go
    return [(0.8, reward, min(rung + go, TOP)), (0.2, reward, rung)]


def ladder_value(task, policy):
    act = actor_of(policy, task.simulator)

    @cache
    def choose(rung, steps):
        return int(act(np.array([[rung]], float), np.array([steps]))[0])

    return episode_q(ladder_outcomes, 2, 1.0, choose)(0, HORIZON)[choose(0, HORIZON)]


def ring(folder, size=12):
    """Machines fail, sooner beside a failed one, and one can be mended in each step."""
    files = write_task(
        folder,
        "NEXT(m, m) : { non-fluent, bool, default = false }; up(m) : { state-fluent, bool, default = true };"
        "mend(m) : { action-fluent, bool, default = false };",
        "up'(?m) = mend(?m) | (up(?m) ^ Bernoulli(0.75 + 0.2 * (exists_{?n : m} [NEXT(?n, ?m) ^ up(?n)])));",
        "(sum_{?m : m} [up(?m) - 0.2 * mend(?m)]) - go",
        types="m : object;",
        objects=f"m : {{ {', '.join(f'm{i}' for i in range(size))} }};",
        values=" ".join(f"NEXT(m{i}, m{(i + 1) % size});" for i in range(size)),
        settings=ONE_ACTION,
    )
    return task_of(files)


class Always(Policy):
    def __init__(self, action):
        self.action = action

    def act(self, space, states, steps_left):
        return np.full(len(states), self.action)


def mender(task):
    """Mends the first machine that is down."""
    mends = np.array([task.simulator.ACTIONS.index({f"mend___m{i}": True}) for i in range(12)])
    return lambda states, _: np.where(states.all(axis=1), 0, mends[states.argmin(axis=1)])


def mean_returns(task, *actors):
    return paired_returns(task.simulator, actors, [1], 1024).mean(axis=1)


def some_states(simulator):
    generator = np.random.default_rng(0)
    actor, noise = wanderer(simulator.ACTION_SPACE, generator, 64), noise_from(generator, simulator, 64)
    return np.vstack([m.states[m.alive] for m in play(simulator, simulator.reset(64), actor, noise, HORIZON)])


@pytest.fixture(scope="module")
def climbed(tmp_path_factory):
    task = ladder(tmp_path_factory.mktemp("ladder"))
    return task, improve.improve(task, effort=0.03)


@pytest.fixture(scope="module")
def mended(tmp_path_factory):
    task = ring(tmp_path_factory.mktemp("ring"))
    return task, improve.improve(task, effort=0.04)


def test_it_finds_the_optimum_and_reads_the_clock(climbed):
    task, result = climbed
    optimum = max(episode_q(ladder_outcomes, 2, 1.0)(0, HORIZON))
    assert ladder_value(task, result.policy) > 0.98 * optimum > 0
    assert actor_of(result.policy, task.simulator)(np.zeros((2, 1)), np.array([HORIZON, 2])).tolist() == [
        1,
        0,
    ]
    assert result.model_steps > 0
    assert not result.interrupted


def test_a_discounted_policy_is_stationary(tmp_path):
    task = ladder(tmp_path, objective=DISCOUNTED)
    policy, rungs = improve.improve(task, effort=0.03).policy, np.arange(TOP + 1.0)[:, None]
    for steps in (1, HORIZON):
        assert policy.act(task.simulator.ACTION_SPACE, rungs, np.full(TOP + 1, steps)).tolist() == [
            1,
            1,
            1,
            1,
            0,
        ]


def test_shared_weights_match_a_good_rule(mended):
    task, result = mended
    assert "links" in result.policy.network.weights
    learned, rule, idle = mean_returns(
        task, actor_of(result.policy, task.simulator), mender(task), lambda s, _: np.zeros(len(s), int)
    )
    assert learned - idle > 0.9 * (rule - idle) > 0


def test_the_signals_sum_to_the_reward(mended):
    task, generator = mended[0], np.random.default_rng(0)
    states = some_states(task.simulator)
    actions = task.simulator.ACTION_SPACE.random(states, generator)
    model = Model(task, find_sites(task.dynamics), Work(1))
    signals = model.step(states.T != 0, actions[None], generator).rewards[:, 0]
    assert signals.any(axis=1).sum() == 13
    np.testing.assert_allclose(signals.sum(axis=0), task.simulator.step(states, actions, generator)[1])


def test_the_written_policy_acts_alike_alone_and_in_a_batch(mended):
    task, result = mended
    module = load_module(policy_source(result.policy, task.dynamics, EPISODE), "policy.py")
    states = some_states(task.simulator)
    clock = np.arange(len(states)) % HORIZON + 1
    together = result.policy.act(task.simulator.ACTION_SPACE, states, clock)
    assert len(set(together)) > 5
    assert [module.act(state[None], steps)[0] for state, steps in zip(states, clock)] == together.tolist()
    assert module.act(states[:0]).shape == (0,)


def assert_nothing_of_worth_is_withheld(task):
    """With the same noise, some action on offer does all that each legal action does, at no greater cost."""
    simulator, generator = task.simulator, np.random.default_rng(0)
    space, count = simulator.ACTION_SPACE, len(simulator.ACTIONS)
    noise = noise_from(generator, simulator, 4)
    walks = play(simulator, simulator.reset(4), wanderer(space, generator, 4), noise, 20)
    states = np.unique(np.vstack([moment.states for moment in walks]), axis=0)
    offer = offer_for(task.dynamics, guards_of(task.dynamics, task.reward), states.T)
    offered = np.isfinite(offer.masked(np.zeros((len(offer.actions), len(states))), space, states))
    for state, kept in zip(states, offered.T):
        uniforms = generator.random((1, simulator.NOISE)).repeat(count, axis=0)
        following, rewards, _ = simulator.step(np.tile(state, (count, 1)), np.arange(count), uniforms)
        best = {}
        for action in offer.actions[kept]:
            key = following[action].tobytes()
            best[key] = max(best.get(key, -np.inf), rewards[action])
        for action in np.flatnonzero(space.legal(state[None])[0]):
            assert best[following[action].tobytes()] >= rewards[action] - 1e-9
    return offered.sum(axis=0).mean() / count


@pytest.mark.parametrize(
    ("name", "most_offered"),
    [
        ("TriangleTireworld_MDP_ippc2014", 0.1),
        ("CooperativeRecon_MDP_ippc2011", 0.6),
        ("Wildfire_MDP_ippc2014", 0.95),
    ],
)
def test_actions_without_effect_are_not_on_offer(name, most_offered):
    assert assert_nothing_of_worth_is_withheld(task_of(PROBLEMS[name].files)) <= most_offered


@pytest.mark.parametrize(
    ("cpf", "reward", "share"),
    [
        ("lit | (go ^ lit)", "lit - go", 0.5),
        ("lit | (go ^ lit)", "lit + go", 1),
        ("lit | (go ^ lit)", "lit + (go ^ ~lit)", 1),
        ("lit | (go ^ lit)", "lit - ~go", 1),
        ("lit | (go ^ ~lit) | (go ^ lit)", "lit - go", 1),
        ("go", "lit - go", 1),
        ("lit", "lit", 0.5),
    ],
)
def test_an_action_that_pays_or_acts_stays_on_offer(tmp_path, cpf, reward, share):
    files = write_task(tmp_path, "lit : { state-fluent, bool, default = false };", f"lit' = {cpf};", reward)
    assert assert_nothing_of_worth_is_withheld(task_of(files)) == share


@pytest.mark.parametrize("effect", ["also ^ lit", "false"])
def test_a_fluent_without_effect_leaves_an_actions_fitted_value_alone(tmp_path, effect):
    flags = "".join(
        f"{name} : {{ state-fluent, bool, default = false }};" for name in ("lit", "paid", "gone")
    )
    cpfs = f"lit' = Bernoulli(0.05); paid' = {effect}; gone' = go;"
    also = "also : { action-fluent, bool, default = false };"
    task = task_of(write_task(tmp_path, flags + also, cpfs, "paid + 5 * gone", settings="discount = 1.0;"))
    actions, space = task.simulator.ACTIONS, task.simulator.ACTION_SPACE
    both = actions.index({"go": True, "also": True})
    policy = SimpleNamespace(act=lambda _, states, __: np.full(len(states), both))
    fitted = improve.fit_values(task, policy, effort=0.02).values
    (values,) = replace(fitted, caution=0.0).values(space, task.simulator.reset(), None, np.array([HORIZON]))
    assert values - values[both] == pytest.approx([0 if "go" in action else -5 for action in actions], abs=1)


def test_restarts_open_a_lock_that_chance_would_not(tmp_path):
    """Nine right keys in a row, of six each: one random episode in millions does it."""
    keys = "key : { action-fluent, int, default = 0 };"
    cpfs = "x' = if (x == 9) then 9 else if (~go ^ key == 1 + mod[3 * x, 5]) then x + 1 else 0;"
    limits = "state-invariants { x >= 0; x <= 9; }; action-preconditions { key >= 0; key <= 5; };"
    task = task_of(write_task(tmp_path, RUNG + keys, cpfs, "x == 9", limits, settings=ONE_ACTION))
    policy = improve.improve(task, effort=0.06).policy
    assert mean_returns(task, actor_of(policy, task.simulator))[0] == HORIZON - 9


def test_a_seed_repeats(climbed):
    first, again, other = (improve.improve(climbed[0], effort=0.003, seed=seed).memory for seed in (0, 0, 1))
    np.testing.assert_equal(first, again)
    assert not np.array_equal(first["actor_dense_1"], other["actor_dense_1"])


@pytest.mark.parametrize("hands_on_memory", [True, False])
def test_it_leaves_a_source_that_never_climbs(climbed, tmp_path, hands_on_memory):
    task, solved = climbed
    source = improve.improve(ladder(tmp_path, "-go"), effort=0.01)
    assert ladder_value(task, source.policy) == 0
    result = improve.improve(task, source.policy, source.memory if hands_on_memory else None, effort=0.03)
    assert ladder_value(task, result.policy) > 0.95 * ladder_value(task, solved.policy)


def test_a_memory_is_used_only_where_it_fits(climbed, mended, tmp_path):
    task, solved = climbed
    np.savez(tmp_path / "memory.npz", **solved.memory)
    memory = dict(np.load(tmp_path / "memory.npz"))

    def value_from(memory, on=task):
        return ladder_value(on, improve.improve(on, memory=memory, effort=0).policy)

    assert value_from(memory) == ladder_value(task, solved.policy)
    assert value_from(memory, ladder(tmp_path, objective=DISCOUNTED)) > 0
    broken = memory | {"actor_dense_2": memory["actor_dense_2"] * np.nan}
    for unfit in (mended[1].memory, memory | {"version": np.array(99)}, broken, {}):
        assert value_from(unfit) == 0


def test_a_better_start_is_kept(climbed):
    task, solved = climbed
    assert improve.improve(task, solved.policy, effort=0.0005).policy is solved.policy


def test_ctrl_c_gives_what_was_learned(climbed):
    task, reports = climbed[0], []

    def on_progress(share, so_far):
        reports.append((share, so_far))
        if share > 0.8:
            raise KeyboardInterrupt

    result = improve.improve(task, Always(0), effort=0.03, on_progress=on_progress)
    assert result.interrupted
    assert result.memory
    assert ladder_value(task, result.policy) > 0
    assert reports[0][1] == 0
    assert all(earlier[0] < later[0] for earlier, later in itertools.pairwise(reports))


def test_imitation_keeps_a_teachers_lead(mended):
    task, generator = mended[0], np.random.default_rng(0)
    pupil = actor_of(improve.imitate(task, mender(task), effort=0.03).policy, task.simulator)
    space = task.simulator.ACTION_SPACE
    copied, taught, random = mean_returns(task, pupil, mender(task), lambda s, _: space.random(s, generator))
    assert copied - random > 0.98 * (taught - random) > 0


def test_fitted_values_are_the_policys_and_improve_it(climbed):
    task = climbed[0]
    fitted = improve.fit_values(task, Always(1), effort=0.04)
    moments = [(0, HORIZON), (1, 10), (2, 9), (3, 6), (TOP, 5), (TOP, 1)]
    rungs, clock = np.array(moments).T
    space, q = task.simulator.ACTION_SPACE, episode_q(ladder_outcomes, 2, 1.0, lambda *_: 1)
    values, exact = (
        fitted.values.values(space, 1.0 * rungs[:, None], None, clock),
        np.array([q(*m) for m in moments]),
    )
    np.testing.assert_allclose(values, exact, atol=0.6)
    assert values.argmax(axis=1).tolist() == exact.argmax(axis=1).tolist() == [1, 1, 1, 1, 0, 0]
    chosen = fitted.values.values(space, 1.0 * rungs[:, None], np.ones(len(moments), int), clock)
    np.testing.assert_array_equal(chosen, values[:, 1])


REAL = "x : { state-fluent, real, default = 1.0 };"
# In each of these it is best to `go` at the start.
AWKWARD = {
    "huge": (REAL, "x' = x + Normal(0, 1);", "pow[10.0, 90] * go * exp[200 + x]"),
    "tiny": (REAL, "x' = x + Normal(0, 1);", "pow[10.0, -40] * go"),
    "NaN reward": (REAL, "x' = x;", "sqrt[go - 0.5 * x]"),
    "infinite reward": (REAL, "x' = x;", "ln[go * x]"),
    "infinite state": (REAL, "x' = exp[9 * x] + sqrt[Normal(1, 1)];", "go"),
    "termination": (RUNG, "x' = x + ~go;", "1 - 0.5 * go", "termination { x >= 1; };"),
    "dead end": (RUNG, "x' = x + ~go;", "1 - 0.5 * go", "action-preconditions { x < 1 | (go ^ x < 0); };"),
    "precondition": (RUNG, "x' = x + 1;", "go", "action-preconditions { go => x < 3; };"),
    "one action": (RUNG, "x' = x;", "0", "action-preconditions { go; };"),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_tasks(tmp_path, name):
    task = task_of(write_task(tmp_path, *AWKWARD[name], settings=ONE_ACTION))
    simulator, result = task.simulator, improve.improve(task, effort=0.01)
    with np.errstate(all="ignore"):
        states = some_states(simulator)
    actions = result.policy.act(simulator.ACTION_SPACE, states, np.full(len(states), HORIZON))
    assert simulator.ACTIONS[actions[0]] == {"go": True}
    assert simulator.ACTION_SPACE.is_legal(states, actions).all()
    assert all(np.isfinite(values).all() for values in result.memory.values())


def test_enums_and_a_million_steps(tmp_path):
    fluents = "seen : { state-fluent, side, default = @a }; guess : { action-fluent, side, default = @a };"
    cpfs = "seen' = Discrete(side, @a : 0.4, @b : 0.3, @c : 0.3);"
    files = write_task(
        tmp_path, fluents, cpfs, "guess == seen", types="side : {@a, @b, @c};", settings=ONE_ACTION
    )
    files[1].write_text(files[1].read_text().replace(f"horizon = {HORIZON}", "horizon = 1000000"))
    task = task_of(files, Objective("episode", 1.0, 10**6))
    act = actor_of(improve.improve(task, effort=0.01).policy, task.simulator)
    for steps in (1, 10**6):
        actions = act(np.arange(3.0)[:, None], np.full(3, steps))
        assert [task.simulator.ACTIONS[action].get("guess", 0) for action in actions] == [0, 1, 2]


def test_the_longest_list_of_actions(tmp_path):
    names = [f"b{i}" for i in range(13)]
    fluents = RUNG + "".join(f"{name} : {{ action-fluent, bool, default = false }};" for name in names)
    reward = "go" + "".join(f" {'+-'[i % 2]} {name}" for i, name in enumerate(names))
    task = task_of(write_task(tmp_path, fluents, "x' = x;", reward, settings="discount = 1.0;"))
    assert len(task.simulator.ACTIONS) == 2**14
    act = actor_of(improve.improve(task, effort=0.03).policy, task.simulator)
    chosen = task.simulator.ACTIONS[act(task.simulator.reset(), np.array([HORIZON]))[0]]
    assert set(chosen) == {"go", *names[::2]}


def test_an_int_action_with_many_values(tmp_path):
    fluents = RUNG + "order : { action-fluent, int, default = 0 };"
    limits = "action-preconditions { order >= 0; order <= 999; ~go; };"
    task = task_of(
        write_task(tmp_path, fluents, "x' = Bernoulli(0.5);", "-abs[order - 200 - 500 * x]", limits)
    )
    act = actor_of(improve.improve(task, effort=0.03).policy, task.simulator)
    orders = [task.simulator.ACTIONS[action]["order"] for action in act(np.array([[0.0], [1.0]]), HORIZON)]
    np.testing.assert_allclose(orders, [200, 700], atol=10)


def test_torch_is_imported_only_to_learn():
    code = "import sys, rddl_transfer.improve; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
