"""The episode objective, counting draws and staircases in the symbolic engine, against brute force."""

import itertools

import numpy as np
import pytest
from scipy import stats

from brute_force import episode_q
from engine_tasks import DISCOUNTED, EPISODE, OBJECTIVES, Grounded, check_rule, gaps
from helpers import bundled, bundled_policy, real, within
from rddl_transfer.compiler.source_value import source_and_diff
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.sdp.bound import evaluate_reward, evaluate_rewards
from rddl_transfer.sdp.budget import Budget
from rddl_transfer.sdp.optimum import maximise
from rddl_transfer.sdp.regression import Factors
from test_engine import COUNTER, EXACT, GRID, STEP, TENTHS

each_objective = pytest.mark.parametrize("objective", OBJECTIVES.values(), ids=OBJECTIVES)


@pytest.mark.parametrize("name", EXACT)
def test_exact_features(tmp_path, name):
    task, policy, starts = EXACT[name]
    check_rule(Grounded.small(tmp_path, *task, policy=policy), EPISODE, starts[::2])


@pytest.mark.parametrize("reward", ["x > 0.3", "-(x > 0.3)", "x - 2 * (x >= 0.7)"])
@pytest.mark.parametrize("dynamics", ["min[1.0, x + 0.1 * go]", "0.8 * x + 0.2 * Bernoulli(0.5)"])
def test_where_floats_round(tmp_path, dynamics, reward):
    task = Grounded.small(tmp_path, real("x"), f"x' = {dynamics};", reward, within(0, 1, "x"))
    check_rule(task, Objective("episode", 0.95, 7), [(x,) for x in TENTHS], clear=[(0.123,), (0.456,)])


def test_a_long_episode_is_refused_by_the_budget(tmp_path):
    task = Grounded.small(tmp_path, COUNTER, "n' = mod[n + 1, 100];", "n", within(0, 99, "n"))
    value = task.evaluate(Objective("episode", 1.0, 1_000_000))
    assert value.sampled == task.terms and "size budget" in value.groups[0].reason


@each_objective
@pytest.mark.parametrize("reward", ["exp[133.4 * n]", "1 / (n - 2)", "sqrt[n - 1]"])
def test_a_value_that_is_not_finite_is_not_proven(tmp_path, objective, reward):
    task = Grounded.small(tmp_path, COUNTER, "n' = min[5, n + 1];", reward, within(0, 5, "n"))
    assert task.evaluate(objective).sampled == task.terms


def test_a_comparison_with_an_undefined_branch_is_not_proven(tmp_path):
    reward = "(if (n > 0) then x else sqrt[n - 1]) <= 3"
    task = Grounded.small(tmp_path, COUNTER + real("x"), "n' = n; x' = x;", reward, within(0, 4, "n", "x"))
    assert "undefined" in task.evaluate(DISCOUNTED).groups[0].reason


@each_objective
@pytest.mark.parametrize(
    "draw", ["Poisson(0.5 + n * go)", "Binomial(n + 1, 0.4)", "Geometric(0.7)", "NegativeBinomial(2, 0.8)"]
)
def test_counting_draws(tmp_path, objective, draw):
    declared, cpfs = (
        COUNTER + "d : { interm-fluent, int };",
        f"d = {draw}; n' = max[0, min[3, n + 2 * go - d]];",
    )
    reward = "n - 3 * max[0, d - n] * max[0, d - n]"
    task = Grounded.small(tmp_path, declared, cpfs, reward, within(0, 3, "n"), policy="go = n < 2;")
    check_rule(task, objective, [(0.0,), (3.0,)])


def test_a_count_that_breaks_an_invariant_ends_the_episode(tmp_path):
    task = Grounded.small(tmp_path, COUNTER, "n' = n + Poisson(0.5);", "1 + go", within(0, 3, "n"))
    check_rule(task, DISCOUNTED, [(0.0,), (3.0,)])


@pytest.mark.parametrize("sign", [1, -1])
def test_a_far_tail_that_matters_is_counted_on_both_sides(tmp_path, sign):
    reward = f"{sign} * pow[10.0, 20] * (Poisson(1.0) > 20)"
    task = Grounded.small(tmp_path, COUNTER, "n' = n;", reward, within(0, 0, "n"))
    truth = sign * 1e20 * stats.poisson.sf(20, 1.0) * EPISODE.horizon
    best = maximise(task.dynamics, task.terms, EPISODE, Budget())
    lower, upper = (task.claims(side, [(0,)], EPISODE.horizon)[0, 0] for side in (best.lower, best.upper))
    assert abs(truth) > 1 and lower <= truth <= upper


def test_a_tail_with_no_bound_is_not_proven(tmp_path):
    task = Grounded.small(tmp_path, COUNTER, "n' = n;", "-exp[Poisson(1.0)]", within(0, 0, "n"))
    assert "far tail" in task.evaluate(EPISODE).groups[0].reason


@each_objective
@pytest.mark.parametrize("function", ["floor", "ceil", "round"])
def test_staircases(tmp_path, objective, function):
    cpfs = f"x' = {STEP('x', f'1.5 * go - {function}[x / 2] * Bernoulli(0.5)')};"
    reward, policy = f"{function}[x - 2] - 0.5 * x", f"go = {function}[x] < 3;"
    task = Grounded.small(tmp_path, real("x"), cpfs, reward, within(0, 4, "x"), policy=policy)
    check_rule(task, objective, [(x,) for x in (*GRID, 0.5, 2.5, 0.123)])


def test_a_staircase_where_floats_round(tmp_path):
    task = Grounded.small(tmp_path, real("x"), "x' = min[1.0, x + 0.1];", "floor[10 * x]", within(0, 1, "x"))
    check_rule(task, EPISODE, [(x,) for x in TENTHS], clear=[(0.123,)])


def inventory_outcomes(state, order):
    stock, ordered = state
    demands = np.arange(40)
    rewards = -0.6 * stock - 4.0 * np.maximum(0, demands - stock) - 5.0 * (order > 0) - order
    chances = np.exp(-3.0) * np.cumprod(np.append(1.0, 3.0 / demands[1:]))
    following = [(min(20, max(0, stock - demand) + ordered), order) for demand in demands.tolist()]
    return list(zip(chances.tolist(), rewards.tolist(), following))


def test_inventory():
    task, month = Grounded(bundled("inventory"), bundled_policy("inventory")), Objective("episode", 1.0, 30)
    start, states = np.array([task.dynamics.start]), list(itertools.product((0, 5, 20), (0, 10)))

    def order_up_to(state, steps):
        return min(10, 16 - sum(state)) if sum(state) <= 6 else 0

    def episode_return(policy):
        def choose(state, steps):
            return int(policy.act(task.space, np.array([state], float), np.array([steps]))[0])

        return episode_q(inventory_outcomes, 11, 1.0, choose)((5, 0), 30)[choose((5, 0), 30)]

    value, q = task.evaluate(month), episode_q(inventory_outcomes, 11, 1.0, order_up_to)
    truth = np.array([q(state, 30) for state in states])
    assert gaps(truth, task.claims(value.parts, states, 30)).max() <= value.slack < 1e-3
    assert task.claims(value.parts, start, 30)[0, 10] == pytest.approx(-290.14, abs=0.005)
    best = maximise(task.dynamics, task.terms, month, Budget())
    for side in (best.lower, best.upper):
        assert task.claims(side, start, 30).max() == pytest.approx(-275.78, abs=0.005)
    assert episode_return(best.policy) == pytest.approx(-275.78, abs=0.005)
    stand_in = maximise(task.dynamics, task.terms, Objective("discounted", 1 - 1 / 30, 30), Budget())
    assert episode_return(stand_in.policy) == pytest.approx(-286.74, abs=0.005)


@each_objective
@pytest.mark.parametrize("domain", ["powergen", "pick_and_place"])
def test_two_rewards_share_their_transitions_and_get_what_each_would_alone(
    monkeypatch, tmp_path, objective, domain
):
    monkeypatch.setenv("RDDL_TRANSFER_CACHE", str(tmp_path))
    task, built, crossed = Grounded(bundled(domain, "negative"), bundled_policy(domain)), [], Factors.crossed
    monkeypatch.setattr(Factors, "crossed", lambda *args: built.append(1) or crossed(*args))
    together = evaluate_rewards([task.source, task.diff], task.rules, objective, Budget())
    shared = len(built)
    alone = [evaluate_reward(terms, task.rules, objective, Budget()) for terms in (task.source, task.diff)]
    assert len(built) == 3 * shared
    cached = [
        source_and_diff(task.source, task.diff, task.rules, objective, Budget(), use_cache=True) for _ in "12"
    ]
    assert [found for _, _, found in cached] == [False, True]
    states = np.random.default_rng(0).integers(0, 2, (50, len(task.dynamics.states)))
    for values in (alone, cached[1]):
        for one, other in zip(together, values):
            assert one.groups == other.groups
            assert np.array_equal(*(task.claims(v.parts, states, objective.horizon) for v in (one, other)))
