"""The bound is a bound: on the bundled pairs, against brute force and the published values."""

import csv
import functools
import itertools

import numpy as np
import pytest

from hand_models import MODELS, solve
from helpers import DOMAINS
from reference import assert_bounds

PAIRS = list(itertools.product(MODELS, ("positive", "negative")))
OFF_LATTICE = {
    "reservoir": [(44.5, 55.25), (45.0, 54.999999999), (0.37, 100.0)],
    "pick_and_place": [(1.5, 2.0, False), (4.000000001, 0.3, False), (4.999999999, 2.0, True)],
    "powergen": [(*outputs, False) for outputs in itertools.product(range(7), repeat=3)],
}


@functools.cache
def truth(domain, target, actions):
    actions, model = [dict(action) for action in actions], MODELS[domain]
    solved = solve(domain, getattr(model, target, {}), actions, OFF_LATTICE[domain])
    policy = np.array([actions.index(model.policy(state)) for state in solved.states])
    return solved.array, policy, solved.q_policy(policy), np.abs(solved.rewards).max()


def truth_for(bound, domain, target):
    return truth(domain, target, tuple(tuple(action.items()) for action in bound.ACTIONS))


@pytest.mark.parametrize(("domain", "target"), PAIRS)
def test_every_reachable_state_and_some_off_the_lattice(compiled, domain, target):
    bound = compiled(domain, target).bound
    states, policy, q, largest_reward = truth_for(bound, domain, target)
    assert bound.GUARANTEE == "proven"
    assert_bounds(bound, states, q)
    assert (bound.source_action(states) == policy).all()
    assert np.array_equal(
        bound.lower_bound(states, policy), bound.lower_bound(states)[np.arange(len(states)), policy]
    )
    # Q_s and Q_d each leave a tail, and the diff is at most both rewards.
    span = 2 * (largest_reward + 2 * truth_for(bound, domain, "source")[-1])
    for horizon in (1, 3, 10, 20):
        short = compiled(domain, target, horizon=horizon).bound
        assert_bounds(short, states, q, tight=False)
        assert span * 0.9**horizon / (1 - 0.9) >= short.SLACK


@pytest.mark.parametrize("domain", MODELS)
def test_source_q(compiled, domain):
    bound = compiled(domain).bound
    states, _, q, _ = truth_for(bound, domain, "source")
    assert np.abs(bound.source_q(states) - q).max() < 1e-3 * np.abs(q).max()


def test_the_published_values(compiled):
    with (DOMAINS / "values.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["task"] != "source"]
    assert len(rows) > 100
    for row in rows:
        bound = compiled(row["domain"], row["task"]).bound
        seen = dict(part.split("=") for part in row["state"].lower().split())
        state = bound.encode(
            [{name: float({"true": 1, "false": 0}.get(text, text)) for name, text in seen.items()}]
        )
        value = bound.lower_bound(state)[
            0, bound.ACTIONS.index(dict.fromkeys(row["true_actions"].split(), True))
        ]
        assert (
            float(row["q_policy"]) - min(bound.SLACK, 1e-3) - 1e-9 <= value <= float(row["q_policy"]) + 1e-9
        )


def test_a_longer_horizon_is_tighter(compiled):
    slacks = [compiled("reservoir", horizon=horizon).bound.SLACK for horizon in (1, 3, 10, 20)]
    assert slacks == sorted(slacks, reverse=True) and slacks[0] > 10 * slacks[-1]


def test_one_float_from_a_threshold_rounding_carries_the_state_onto_it(compiled):
    bound, model = compiled("reservoir").bound, MODELS["reservoir"]
    starts = [(np.nextafter(55.0, 99).item(), 45.0), (45.0, np.nextafter(45.0, 0).item()), (1e-20, 50.0)]
    solved = solve("reservoir", model.positive, bound.ACTIONS, starts)
    q = solved.q_policy(np.array([bound.ACTIONS.index(model.policy(state)) for state in solved.states]))
    assert (bound.lower_bound(solved.array) <= q).all()
