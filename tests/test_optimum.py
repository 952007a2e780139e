"""The best policy on cells, and ceilings from the optima of terms, against brute force."""

import itertools

import numpy as np
import pytest

from engine_tasks import EPISODE, OBJECTIVES, ORACLE_ERROR, Grounded, gaps, steps_to_try
from helpers import real, within
from rddl_transfer.errors import NotSymbolic
from rddl_transfer.sdp.budget import Budget
from rddl_transfer.sdp.optimum import ceiling, maximise
from test_engine import COUNTER, EXACT, TENTHS

each_objective = pytest.mark.parametrize("objective", OBJECTIVES.values(), ids=OBJECTIVES)
MACHINE = "up(m) : { state-fluent, bool, default = true }; fix(m) : { action-fluent, bool, default = false };"
WEARS = "up'(?m) = if (fix(?m)) then Bernoulli(0.9) else up(?m) ^ Bernoulli(0.7);"
EARNS = "(sum_{?m : m} [up(?m) - 0.4 * fix(?m)])"


def check_optimum(task, objective, starts):
    """The greatest gap between the two sides, as a share of the largest value."""
    best, states = maximise(task.dynamics, task.terms, objective, Budget()), task.valid(starts)
    own, optimal = task.truth(objective, best.policy), task.truth(objective)
    for steps in steps_to_try(objective):
        lower, upper = (task.claims(side, states, steps) for side in (best.lower, best.upper))
        q = optimal(states, steps)
        assert np.isfinite([lower, upper]).all()
        gaps(own(states, steps), lower)
        gaps(upper, q)
        widest = (upper - lower)[np.isfinite(q)].max()
        assert widest <= best.slack + ORACLE_ERROR
    return widest / np.abs(q[np.isfinite(q)]).max()


def machines(folder, count, reward=EARNS, more="", declared="", cpfs="", limit="pos-inf", **options):
    objects = f"m : {{ {', '.join(f'm{number}' for number in range(count))} }};"
    settings = f"max-nondef-actions = {limit}; discount = 0.9;"
    task = (MACHINE + declared, WEARS + cpfs, reward, more)
    return Grounded.small(folder, *task, types="m : object;", objects=objects, settings=settings, **options)


@each_objective
@pytest.mark.parametrize("name", EXACT)
def test_exact_features(tmp_path, objective, name):
    task, _, starts = EXACT[name]
    assert check_optimum(Grounded.small(tmp_path, *task), objective, starts[::3]) < 1e-3


@pytest.mark.parametrize("reward", ["(x > 0.3) - 0.2 * go", "-(x > 0.3) + 0.5 * go", "-abs[x - 0.55]"])
@pytest.mark.parametrize("dynamics", ["min[1.0, max[0.0, x + 0.2 * go - 0.1]]", "0.8 * x + 0.2 * go"])
def test_where_floats_round(tmp_path, dynamics, reward):
    task = Grounded.small(tmp_path, real("x"), f"x' = {dynamics};", reward, within(0, 1, "x"))
    check_optimum(task, EPISODE, [(x,) for x in TENTHS])
    assert check_optimum(task, EPISODE, [(0.123,), (0.456,), (0.987,)]) < 0.01


def test_rounding_decides_a_precondition_and_a_comparison_of_two_fluents(tmp_path):
    cpfs = "x' = min[0.5, x + 0.1 * go]; y' = min[0.5, y + 0.1 * Bernoulli(0.5)];"
    more = "action-preconditions { go => x + 0.1 <= 0.3; };" + within(0, 0.5, "x", "y")
    task = Grounded.small(tmp_path, real("x") + real("y"), cpfs, "(x + y > 0.3) - 3 * (x + y > 0.6)", more)
    check_optimum(task, EPISODE, list(itertools.product((0.0, 0.1, 0.2, 0.17), repeat=2)))


def test_a_discounted_heater_is_within_its_bounds(tmp_path):
    task = Grounded.small(
        tmp_path, real("x"), "x' = 0.8 * x + 4 * go;", "-2 * (x < 8) - go", within(0, 20, "x")
    )
    objective = OBJECTIVES["discounted"]
    best, starts = maximise(task.dynamics, task.terms, objective, Budget()), np.linspace(0.01, 19.99, 300)
    x, earned, steps_left = starts, np.zeros(len(starts)), np.full(len(starts), objective.horizon)
    first = best.policy.act(task.space, starts[:, None], steps_left)
    for step in range(300):
        go = best.policy.act(task.space, x[:, None], steps_left)
        x, earned = 0.8 * x + 4 * go, earned + 0.9**step * (-2.0 * (x < 8) - go)
    lower, upper = (
        task.claims(side, starts[:, None], objective.horizon) for side in (best.lower, best.upper)
    )
    assert gaps(earned, lower[np.arange(len(starts)), first]).max() <= best.slack
    assert np.median(gaps(upper.max(axis=1), earned)) < 0.01


@each_objective
def test_independent_machines_are_solved_apart(tmp_path, objective):
    task = machines(tmp_path, 2, more="action-preconditions { forall_{?m : m} [fix(?m) => ~up(?m)]; };")
    assert len(maximise(task.dynamics, task.terms, objective, Budget()).policy.choices) == 2
    assert check_optimum(task, objective, list(itertools.product((0.0, 1.0), repeat=2))) < 1e-3


COUPLINGS = {
    "max-nondef-actions": {"limit": 1},
    "a precondition over all actions": {"more": "action-preconditions { (sum_{?m : m} [fix(?m)]) <= 1; };"},
    "an action that is forced": {"more": "action-preconditions { exists_{?m : m} [fix(?m)]; };"},
    "a dead end that saves costs": {
        "more": "action-preconditions { exists_{?m : m} [up(?m)]; };",
        "reward": f"{EARNS} - 5",
    },
    "termination that saves costs": {
        "more": "termination { forall_{?m : m} [~up(?m)]; };",
        "reward": "sum_{?m : m} [-1 + 0.5 * up(?m) - 0.4 * fix(?m)]",
    },
}


@each_objective
@pytest.mark.parametrize("name", COUPLINGS)
def test_coupled_machines(tmp_path, objective, name):
    task = machines(tmp_path, 2, **COUPLINGS[name])
    states = task.valid(itertools.product((0.0, 1.0), repeat=2))
    assert check_optimum(task, objective, states) < 1e-3
    parts, optimal = ceiling(task.dynamics, task.terms, objective, Budget()), task.truth(objective)
    for steps in steps_to_try(objective):
        gaps(task.claims(parts, states, steps), optimal(states, steps))


def test_a_term_that_leaves_out_termination_may_stop(tmp_path):
    declared, cpfs = COUNTER + COUNTER.replace("n :", "k :"), "n' = min[999, n + go]; k' = k;"
    more = "termination { n + k >= 2; };" + within(0, 999, "n", "k")
    task = machines(tmp_path, 1, "sum_{?m : m} [-1 - up(?m)]", more, declared, cpfs)
    states = [(1.0, 0.0, 0.0), (0.0, 1.0, 0.0)]
    claims = task.claims(ceiling(task.dynamics, task.terms, EPISODE, Budget()), states, EPISODE.horizon)
    assert gaps(claims, task.truth(EPISODE)(states, EPISODE.horizon)).min() < 1e-6


def test_a_ceiling_where_the_whole_does_not_fit(tmp_path):
    many, one = machines(tmp_path / "many", 40, limit=1), machines(tmp_path / "one", 1)
    with pytest.raises(NotSymbolic):
        maximise(many.dynamics, many.terms, EPISODE, Budget())
    claims = many.claims(ceiling(many.dynamics, many.terms, EPISODE, Budget()), [[1] * 40], EPISODE.horizon)
    assert claims[0, 0] == pytest.approx(40 * one.truth(EPISODE)([(1.0,)], EPISODE.horizon)[0, 0])


def test_no_ceiling_where_a_term_does_not_fit(tmp_path):
    task = machines(tmp_path, 40, "forall_{?m : m} [up(?m)]", limit=1)
    assert ceiling(task.dynamics, task.terms, EPISODE, Budget()) is None
