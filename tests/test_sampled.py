"""A sampled bound keeps its confidence for any distribution of returns, and its stated width."""

import numpy as np
import pytest

from hand_models import MODELS, solve
from helpers import compile_small, real, within
from rddl_transfer.runtime.confidence import lower_limit

# The least reward of each source task, from its RDDL, with each term at its worst.
LEAST_REWARD = {"reservoir": -4.0, "powergen": -5.0 - 6 * (0.2 + 0.3 + 0.4), "pick_and_place": 0.0}
COUNTER = "n : { state-fluent, int, default = 0 };"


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
    above_floor = source_q[rows] - 10 * LEAST_REWARD[domain]
    allowed = 0.5 * return_deviation(source, policy, source_q)[rows] + 0.03 * above_floor + 1e-4
    assert bound.GUARANTEE == "sampled"
    assert np.mean(gaps >= 0) >= 0.99
    assert np.mean(gaps <= allowed) >= 0.99


@pytest.mark.parametrize(
    ("draw", "mean"),
    [
        *((lambda g, n, p=p: g.random(n) >= p, 1 - p) for p in (0.001, 0.01, 0.018, 0.03, 0.5)),
        (lambda g, n: g.random(n) < 0.01, 0.01),
        (lambda g, n: g.pareto(1.1, n), 10.0),
        (lambda g, n: g.lognormal(0, 3, n), np.exp(4.5)),
        (lambda g, n: 100 + g.random(n), 100.5),
    ],
)
def test_the_limit_on_rare_losses_and_heavy_tails(draw, mean):
    samples = draw(np.random.default_rng(0), (3000, 256)).astype(float)
    with np.errstate(all="ignore"):
        assert np.mean(lower_limit(samples, 0.01) > mean) <= 0.01


def test_the_limit_gives_up_little_more_than_any_must():
    with np.errstate(all="ignore"):
        (limit,) = lower_limit(np.ones((1, 256)), 0.01)
    assert np.log(100) / 256 * 0.99 < 1 - limit < np.log(100) / 256 * 1.2


@pytest.mark.parametrize("chance", [0.002, 0.01, 0.02])
def test_a_rare_loss_in_a_task(tmp_path, chance):
    """x only tells the states apart, so that each has its own rollouts."""
    task = (real("x") + real("y", 1.0), "x' = x; y' = Uniform(0, 1);", f"1 - K * 50 * (y' < {chance})")
    artifact = compile_small(tmp_path, *task, "termination { y < 1; };", source_q="sampled", set={})
    claims = artifact.bound.lower_bound([[x, 1.0] for x in range(1000)], [1] * 1000)
    assert artifact.bound.GUARANTEE == "sampled" and np.mean(claims > 1 - 50 * chance) <= 0.01


def test_a_floor_that_only_the_dynamics_give(tmp_path):
    """x' = x / 2 + go + Exponential(1) never falls far, and has the mean 4 + (x - 4) / 2^t under `go`."""
    bound = compile_small(tmp_path, real("x"), "x' = x / 2 + go + Exponential(1);", "K * x").bound
    x = np.linspace(-5, 9, 400)
    truth = 2 * (40 + (x - 4) / 0.55)
    gaps = truth - bound.lower_bound(x[:, None], np.ones(400, int))
    assert bound.GUARANTEE == "sampled"
    assert np.mean(gaps >= 0) >= 0.99 and np.mean(gaps <= 0.15 * truth) >= 0.99


def test_with_no_floor_the_values_are_means_and_the_fluent_is_named(tmp_path):
    artifact = compile_small(tmp_path, real("x"), "x' = x / 2 + go + Exponential(1);", "-K * x")
    x = np.linspace(-5, 9, 100)
    errors = artifact.bound.lower_bound(x[:, None], np.ones(100, int)) + 2 * (40 + (x - 4) / 0.55)
    assert artifact.bound.GUARANTEE == "estimated" and "keep x within limits" in artifact.manifest["notes"][0]
    assert abs(errors.mean()) < 0.3 and np.abs(errors).max() < 2


def test_an_episode_bounds_a_fluent_that_drifts(tmp_path):
    task = (real("x"), "x' = x - Uniform(0, 1);", "K * x")
    assert compile_small(tmp_path / "for ever", *task).bound.GUARANTEE == "estimated"
    bound = compile_small(tmp_path, *task, objective="episode").bound
    truth = np.array([sum(2 * 0.9**t * (x - t / 2) for t in range(left)) for x, left in ((0, 12), (-3, 5))])
    gaps = truth - bound.lower_bound([[0], [-3]], [0, 0], steps_left=[12, 5])
    assert bound.GUARANTEE == "sampled" and (gaps > 0).all() and (gaps < 0.2 * np.abs(truth)).all()


def test_a_deterministic_episode_takes_one_rollout_and_needs_no_floor(tmp_path):
    bound = compile_small(tmp_path, real("x", 1.0), "x' = x * x + 0.01;", "-K * x", objective="episode").bound
    x, truth = 0.5, 0.0
    for step in range(7):
        x, truth = x * x + 0.01, truth - 2 * 0.9**step * x
    values, costs = bound.lower_bound_with_cost([[0.5]], [0], 7)
    assert bound.GUARANTEE == "sampled" and costs[0] == 7 and truth - 1e-6 < values[0] <= truth


def test_a_very_long_horizon_costs_a_bounded_number_of_steps(tmp_path):
    task = (real("x"), "x' = Uniform(0, 1);", "K * x * x", within(0, 1, "x"))
    options = {"task_options": {"settings": "discount = 1.0;"}, "set": {"K": 2, "horizon": 100_000}}
    bound = compile_small(tmp_path, *task, **options).bound
    values, costs = bound.lower_bound_with_cost([[0.5]], [0])
    assert costs[0] <= bound.MOST_ROLLOUT_STEPS < 5e6 and 0 < values[0] <= 2 / 3 * 100_000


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
    artifact = compile_small(tmp_path, real("x") + real("y"), cpfs, "x * x + K * (y >= 2)", within(0, 4, "y"))
    guarantees = [(term["part"], term["guarantee"]) for term in artifact.manifest["terms"]]
    assert sorted(guarantees) == [("diff", "proven"), ("source", "proven"), ("source", "sampled")]
    difference = artifact.bound.lower_bound([[0, 0]]) - artifact.bound.source_q([[0, 0]])
    assert difference[0] == pytest.approx([7.29, 8.1], abs=1e-3)


def test_rollouts_follow_the_fallback_and_stop_where_no_action_is_legal(tmp_path):
    task = (COUNTER, "n' = n + 1 + 2 * go;", "K * (1 + n)")
    rules = "action-preconditions { n ~= 5; go => n > 1; };" + within(0, 9, "n")
    bound = compile_small(tmp_path, *task, rules, source_q="sampled").bound
    assert bound.lower_bound([[0]])[0] == pytest.approx([2 * (1 + 0.9 * 2 + 0.81 * 3), -np.inf], abs=1e-4)
