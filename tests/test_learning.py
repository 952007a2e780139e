"""What the methods learn."""

import numpy as np
import pytest

import rddl_transfer
from brute_force import Solved
from hand_models import solve
from helpers import bundled, bundled_policy, compile_small, within, write_policy
from rddl_transfer.runner.learning.learner import Learner
from rddl_transfer.runner.methods.exploration import CountedExploration
from rddl_transfer.runner.methods.registry import METHOD_CLASSES
from rddl_transfer.runner.runs.bundle import Bundle
from rddl_transfer.runner.runs.trained import load_trained
from rddl_transfer.runner.settings import METHODS, Settings
from reference import branching

COUNTER = "n : { state-fluent, int, default = 0 };"
TO_THE_FAR_GOAL = """east = x < 2.0; west = x > 2.0; south = (x == 2.0) ^ ~has-object ^ (y > 4.0);
    north = (x == 2.0) ^ (if (has-object) then (y < 6.0) else (y < 2.0));
    pick-up = (x == 2.0) ^ ~has-object ^ (y >= 2.0) ^ (y <= 4.0);"""


def mean_return(run, method, episodes):
    return np.mean(
        [point.value for point in run.curves if point.method == method and point.episode in episodes]
    )


def learned(run, method, states):
    return np.mean(
        [load_trained(run, method, seed).q_values(np.array(states, float)) for seed in range(run.plan.seeds)],
        axis=0,
    )


def test_md_dqn_plus_has_q_star_as_its_fixed_point_and_algorithm_1_does_not(tmp_path):
    """Two states and a noisy reward. The source policy always goes, which is right in only one of them."""
    task = (COUNTER, "n' = Bernoulli(0.3 + 0.4 * go);", "4 * n' - K * go * n", within(0, 1, "n"))
    artifact = compile_small(tmp_path, *task, task_options={"settings": "discount = 0.5;"})
    sampler, bound = branching(artifact), artifact.bound
    solved = Solved(
        [(0.0,), (1.0,)], 2, lambda state, action: sampler.outcomes(state, bound.ACTIONS[action]), 0.5
    )
    options = {"methods": ["md-dqn", "md-dqn-plus"], "seeds": 8, "episodes": 300, "epsilon_end": 1.0}
    run = rddl_transfer.train(artifact, tmp_path / "run", **options)
    optimal = solved.q_optimal()
    assert (optimal - bound.lower_bound(solved.array)).min() > 0.1
    assert learned(run, "md-dqn-plus", solved.array) == pytest.approx(optimal, abs=0.03)
    floors = clipped = bound.lower_bound(solved.array)
    for _ in range(60):
        best = clipped.max(axis=1)
        clipped = np.array(
            [
                [
                    sum(
                        chance * max(reward + 0.5 * best[solved.index[after]], floors[row, column])
                        for chance, reward, after in sampler.outcomes(state, action)
                    )
                    for column, action in enumerate(bound.ACTIONS)
                ]
                for row, state in enumerate(solved.states)
            ]
        )
    assert (clipped - optimal).min() > 0.4
    assert learned(run, "md-dqn", solved.array) == pytest.approx(clipped, abs=0.15)


@pytest.mark.parametrize("options", [{}, {"horizon": 1}, {"horizon": 3}, {"source_q": "sampled"}])
def test_md_dqn_plus_starts_no_worse_than_the_source_policy(tmp_path, compiled, options):
    run = rddl_transfer.train(
        compiled("pick_and_place", **options), tmp_path / "run", seeds=2, episodes=0, prior_effort=0.01
    )
    assert min(point.value for point in run.curves) >= 4.0986


def test_md_dqn_plus_overcomes_a_harmful_source_policy(tmp_path, compiled):
    methods = ["dqn", "md-dqn-plus"]
    run = rddl_transfer.train(
        compiled("pick_and_place", "negative"), tmp_path / "run", methods=methods, seeds=4, episodes=150
    )
    assert mean_return(run, "md-dqn-plus", range(151)) >= mean_return(run, "dqn", range(151))
    assert mean_return(run, "md-dqn-plus", [140, 150]) > 3


def test_md_dqn_plus_finds_a_goal_where_the_source_policy_never_goes(tmp_path):
    moved = {"LEFT(near)": 0.0, "RIGHT(near)": 1.0, "PAY(far)": -0.5}
    files, policy = bundled("pick_and_place")[:2], write_policy(tmp_path, TO_THE_FAR_GOAL)
    artifact = rddl_transfer.compile(*files, set=moved, policy=policy, output=tmp_path / "artifact")
    run = rddl_transfer.train(artifact, tmp_path / "run", seeds=4, episodes=70)
    optimal, _ = solve("pick_and_place", moved, artifact.bound.ACTIONS).episode_returns(20)
    assert mean_return(run, "md-dqn-plus", [0]) == 0 and mean_return(run, "md-dqn-plus", [70]) > 0.9 * optimal


def test_md_dqn_plus_does_not_diverge_on_a_reward_far_larger_than_the_source_policy_earns(tmp_path):
    far = {"LEFT(far)": 4.0, "RIGHT(far)": 5.0, "TOP(far)": 6.0, "PAY(near)": 0.1, "PAY(far)": 2.0}
    files, policy = bundled("pick_and_place")[:2], bundled_policy("pick_and_place")
    artifact = rddl_transfer.compile(*files, set=far, policy=policy, output=tmp_path / "artifact")
    run = rddl_transfer.train(artifact, tmp_path / "run", seeds=12, episodes=100)
    solved = solve("pick_and_place", far, artifact.bound.ACTIONS)
    values = [load_trained(run, "md-dqn-plus", seed).q_values(solved.array) for seed in range(12)]
    assert np.median(values, axis=(1, 2)).max() < 2 * solved.q_optimal().max()


def test_expeditions_reach_a_state_that_only_one_long_chain_of_actions_leads_to(tmp_path):
    """A wrong step resets the count, so random steps would get there once in 2,000 episodes."""
    cpf = "n' = if (n == 11 | go == (mod[n, 3] == 0)) then min[n + 1, 11] else 0;"
    artifact = compile_small(
        tmp_path, COUNTER, cpf, "K * (n' == 11)", within(0, 11, "n"), policy="go = n > 0;"
    )
    learner = Learner(CountedExploration(Bundle.of(artifact).problem()), Settings(), range(8), 60)
    while not learner.is_finished:
        learner.advance(100)
    rewards = learner.replay.fields["reward"][:, : learner.steps, 0]
    assert (np.ptp(rewards, axis=1) > 0).all()


def test_ppr_reuses_the_source_policy(compiled):
    """With nothing learned and nothing random, only the source policy can bring the object to its goal."""
    problem = Bundle.of(compiled("pick_and_place")).problem()
    settings = Settings(learning_rate=0, epsilon_start=0, epsilon_end=0)
    paid = {}
    for name in ("dqn", "ppr"):
        learner = Learner(METHOD_CLASSES[name](problem), settings, range(2), episodes=20)
        learner.advance(400)
        rewards = learner.replay.fields["reward"][:, :, 0] * problem.units.scale
        paid[name] = (rewards > 0.5).sum(axis=1)
    assert (paid["dqn"] == 0).all() and (paid["ppr"] > 20).all()


def test_the_episode_objective_counts_the_steps_left(tmp_path):
    """Going costs 3 and pays 2 in every later step, so it is right with 3 or more steps left."""
    task = (COUNTER, "n' = max[n, go];", "K * n - 3 * go", within(0, 1, "n"))
    options = {"objective": "episode", "task_options": {"settings": "discount = 1.0;"}}
    artifact = compile_small(tmp_path, *task, policy="go = false;", **options)
    methods = ("dqn", "md-dqn", "md-dqn-plus")
    run = rddl_transfer.train(artifact, tmp_path / "run", methods=methods, seeds=1, episodes=100)
    left = np.array([1, 4, 8, 12])
    for method in methods:
        values = load_trained(run, method, 0).q_values(np.ones((4, 1)), left)
        assert values == pytest.approx(np.column_stack([2 * left, 2 * left - 3]), abs=1), method
    agent = rddl_transfer.load_agent(run)
    assert [bool(agent.sample_action({"n": 0})) for _ in range(12)] == [True] * 10 + [False] * 2


def test_every_method_learns_on_the_same_number_of_steps(tmp_path, compiled):
    run = rddl_transfer.train(
        compiled("powergen", "negative"), tmp_path / "run", methods=METHODS, seeds=2, episodes=100
    )
    assert all(point.env_steps == 20 * point.episode for point in run.curves)
    assert min(mean_return(run, method, [90, 100]) for method in METHODS) > -60


def test_learning_bootstraps_through_time_outs_but_not_through_termination(tmp_path):
    artifact = compile_small(
        tmp_path, COUNTER, "n' = go;", "K + go", "termination { n == 1; };" + within(0, 1, "n")
    )
    run = rddl_transfer.train(artifact, tmp_path / "run", methods="dqn", seeds=2, episodes=250)
    assert learned(run, "dqn", [[0]])[0] == pytest.approx([20, 3], abs=0.3)


@pytest.mark.parametrize("source_q", ["auto", "sampled"])
def test_illegal_actions_are_never_taken(tmp_path, source_q):
    task = (
        COUNTER,
        "n' = mod[n + 1, 3];",
        "100 * go * (n == 1) + K * go",
        "action-preconditions { go => n ~= 1; };" + within(0, 2, "n"),
    )
    artifact = compile_small(tmp_path, *task, source_q=source_q)
    run = rddl_transfer.train(
        artifact,
        tmp_path / "run",
        methods=["dqn", "md-dqn", "ppr", "md-dqn-plus"],
        seeds=1,
        episodes=40,
        prior_effort=0.005,
    )
    best = sum(2 * 0.9**step for step in range(12) if step % 3 != 1)
    assert max(point.value for point in run.curves) == pytest.approx(best)
    assert all(mean_return(run, method, [40]) == pytest.approx(best) for method in run.plan.methods)


def test_a_sampled_bound_stays_within_its_budget(tmp_path, compiled):
    options = {"methods": ["dqn", "md-dqn"], "seeds": 2, "episodes": 30, "rollout_budget": 500}
    results = rddl_transfer.train(
        compiled("reservoir", source_q="sampled"), tmp_path / "run", **options
    ).results
    assert 0 < results["md-dqn"]["rollout_steps"] <= 500 * results["md-dqn"]["training_steps"]
    assert results["md-dqn"]["rollout_seconds"] > 0 == results["dqn"]["rollout_steps"]


def test_training_on_pyrddlgym(tmp_path, compiled):
    options = {"seeds": 1, "episodes": 10, "simulator": "pyrddlgym", "evaluation_episodes": 32}
    run = rddl_transfer.train(compiled("pick_and_place"), tmp_path / "run", **options)
    assert [point.episode for point in run.curves] == [0, 10] and run.curves[0].value >= 4.0986
