"""The artifact and trained agents inside other people's code."""

import itertools

import numpy as np
import pyRDDLGym
import pytest
from gymnasium.utils.env_checker import check_env

import rddl_transfer
from corpus import PROBLEMS
from helpers import bundled, write_policy


def test_agents_evaluate_in_the_users_own_environment(tmp_path, compiled):
    artifact, (domain, _, target) = compiled("pick_and_place"), bundled("pick_and_place")
    env = pyRDDLGym.make(str(domain), str(target))
    assert artifact.source_agent().evaluate(env)["mean"] == pytest.approx(4.0986, abs=1e-4)
    assert artifact.greedy_agent().evaluate(artifact.pyrddlgym_env())["mean"] >= 4.0986
    run = rddl_transfer.train(
        artifact, tmp_path / "run", methods=["dqn", "md-dqn-plus"], seeds=2, episodes=60
    )
    for method, seed, episode, _, value in run.curves:
        if episode == 60:
            assert rddl_transfer.load_agent(run.path, method, seed).evaluate(env)["mean"] == pytest.approx(
                value
            )


@pytest.mark.parametrize("name", ["Sidewalk_rddlsim", "Blackjack_arcade", "TSP_or"])
def test_enums_and_preconditions_through_both_environments(tmp_path, name):
    files = PROBLEMS[name].files
    artifact = rddl_transfer.compile(*files, policy=write_policy(tmp_path, ""), output=tmp_path / "out")
    check_env(artifact.gymnasium_env(), skip_render_check=True)
    env = pyRDDLGym.make(*map(str, files), enforce_action_constraints=True)
    assert np.array_equal(artifact.bound.encode([env.reset()[0]]), artifact.simulator.reset())
    assert np.isfinite(artifact.greedy_agent().evaluate(env, seed=0)["mean"])


def test_numpy_numbers_are_options_too(tmp_path, compiled):
    artifact = compiled("powergen", horizon=np.int64(3), discount=np.float32(0.5))
    run = rddl_transfer.train(artifact, tmp_path / "run", seeds=np.int64(1), episodes=np.int64(0))
    assert artifact.manifest["options"]["horizon"] == 3 and len(run.curves) == 1
    with pytest.raises(rddl_transfer.InputError, match="did you mean 'diff'"):
        artifact.to_xaddpy("dif")


def test_the_gymnasium_environment_keeps_time_outs_apart(compiled):
    env = compiled("reservoir").gymnasium_env()
    check_env(env, skip_render_check=True)
    env.reset(seed=0)
    assert [env.step(0)[2:4] for _ in range(20)] == [(False, False)] * 19 + [(False, True)]


@pytest.mark.parametrize("which", ["bound", "target"])
def test_diagrams_in_xaddpy(compiled, which):
    artifact = compiled("pick_and_place")
    context, root = artifact.to_xaddpy(which, action=1)
    x, y, holds = (
        next(v for v in context.collect_vars(root) if str(v) == name) for name in ("x", "y", "has_object")
    )
    for state in itertools.product(np.arange(0, 7.5, 0.5).tolist(), [0.0, 2.0, 2.5, 4, 6, 7.0], [0, 1]):
        ours = (
            artifact.bound.lower_bound([state])[0, 1]
            if which == "bound"
            else artifact.simulator.step([state], [1], np.zeros((1, 0)))[1][0]
        )
        theirs = context.evaluate(
            root, {holds: bool(state[2])}, {x: state[0], y: state[1]}, primitive_type=True
        )
        assert theirs == pytest.approx(ours, abs=1e-12)
