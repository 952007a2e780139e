"""The sampled bound keeps its stated confidence and width on tasks with known values."""

import numpy as np
import pytest

from hand_models import MODELS, solve
from helpers import compile_small, real, within


def return_deviation(solved, policy, q):
    """Exact, for rewards that the state and the action decide."""
    every, rewards = np.arange(len(policy)), solved.rewards
    second = np.zeros_like(q)
    for _ in range(200):
        second = (
            rewards**2
            + 2 * rewards * (q - rewards)
            + 0.81 * (solved.moves @ second[every, policy]).reshape(q.shape)
        )
    return np.sqrt(np.maximum(second - q**2, 0))


@pytest.mark.parametrize("domain", MODELS)
def test_coverage_and_width(compiled, domain):
    bound, model = compiled(domain, source_q="sampled").bound, MODELS[domain]
    source = solve(domain, {}, bound.ACTIONS)
    policy = np.array([bound.ACTIONS.index(model.policy(state)) for state in source.states])
    source_q, q = source.q_policy(policy), solve(domain, model.positive, bound.ACTIONS).q_policy(policy)
    rows = np.random.default_rng(0).permutation(len(policy))[:200]
    gaps = q[rows] - bound.lower_bound(source.array[rows])
    allowed = 0.5 * return_deviation(source, policy, source_q)[rows] + 0.02 * np.abs(source_q[rows]) + 1e-4
    assert bound.GUARANTEE == "sampled"
    assert np.mean(gaps >= 0) >= 0.99
    assert np.mean(gaps <= allowed) >= 0.99


def test_coverage_with_unbounded_and_skewed_noise(tmp_path):
    """x' = x / 2 + go + Exponential(1) has the mean 4 + (x - 4) / 2^t under `go`."""
    bound = compile_small(tmp_path, real("x"), "x' = x / 2 + go + Exponential(1);", "-K * x").bound
    x = np.linspace(-5, 9, 400)
    truth = -2 * (40 + (x - 4) / 0.55)
    gaps = truth - bound.lower_bound(x[:, None], np.ones(400, int))
    assert np.mean(gaps >= 0) >= 0.99 and np.mean(gaps <= 0.5 * 6.7 + 0.02 * np.abs(truth)) >= 0.99


def test_a_state_gets_the_same_answer_in_any_batch(compiled):
    bound = compiled("powergen", source_q="sampled").bound
    states = np.array([[2, 2, 2, 0], [6, 0, 1, 1], [2, 2, 2, 0], [0, 0, 0, 0]], float)
    together = bound.lower_bound(states)
    assert np.array_equal(together, np.concatenate([bound.lower_bound(state[None]) for state in states]))
    assert np.array_equal(together[:, 3], bound.lower_bound(states, [3] * 4))


def test_actions_share_their_noise(tmp_path):
    bound = compile_small(tmp_path, real("x"), "x' = Normal(0, 1);", "K * (x * x + 0.001 * go)").bound
    idle, go = bound.lower_bound([[0.5]])[0]
    assert go - idle == pytest.approx(0.002, rel=0.01)


def test_a_simple_diff_stays_exact_beside_a_hard_source(tmp_path):
    cpfs = "x' = sin[x] + Normal(0, 1); y' = min[4.0, y + go];"
    artifact = compile_small(
        tmp_path, real("x") + real("y"), cpfs, "-x * x + K * (y >= 2)", within(0, 4, "y")
    )
    guarantees = [(term["part"], term["guarantee"]) for term in artifact.manifest["terms"]]
    assert sorted(guarantees) == [("diff", "proven"), ("source", "proven"), ("source", "sampled")]
    difference = artifact.bound.lower_bound([[0, 0]]) - artifact.bound.source_q([[0, 0]])
    assert difference[0] == pytest.approx([7.29, 8.1], abs=1e-3)


def test_rollouts_follow_the_fallback_and_stop_where_no_action_is_legal(tmp_path):
    task = ("n : { state-fluent, int, default = 0 };", "n' = n + 1 + 2 * go;", "K * (1 + n)")
    rules = "action-preconditions { n ~= 5; go => n > 1; };" + within(0, 9, "n")
    bound = compile_small(tmp_path, *task, rules, source_q="sampled").bound
    assert bound.lower_bound([[0]])[0] == pytest.approx([2 * (1 + 0.9 * 2 + 0.81 * 3), -np.inf], abs=1e-4)
