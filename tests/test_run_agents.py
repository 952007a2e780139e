"""What a run hands back: never a worse policy, and one that works on its own."""

import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rddl_transfer
from helpers import compile_small, real, within, write_policy, write_task
from rddl_transfer import InputError
from rddl_transfer.runner.agents import run_actors
from rddl_transfer.runner.runs.bundle import Bundle
from rddl_transfer.runner.runs.judging import Judge

COUNTER = "n : { state-fluent, int, default = 0 };"
SOURCE_RETURN = 4.0986


def python(code, folder):
    return subprocess.run(
        [sys.executable, "-c", code], cwd=folder, capture_output=True, text=True, check=True
    )


@pytest.fixture(scope="module")
def learned(compiled, tmp_path_factory):
    """The source and the greedy policy both earn less than training does."""
    folder = tmp_path_factory.mktemp("learned") / "run"
    return rddl_transfer.train(compiled("powergen", "negative"), folder, seeds=2, episodes=40)


def test_a_curve_that_falls_costs_nothing(tmp_path, compiled):
    artifact = compiled("pick_and_place")
    options = {"methods": ["dqn", "md-dqn-plus"], "seeds": 2, "episodes": 3, "learning_rate": 1.0}
    run = rddl_transfer.train(artifact, tmp_path / "run", **options)
    env = artifact.pyrddlgym_env()
    greedy = artifact.greedy_agent().evaluate(env)["mean"]
    finals = {(point.method, point.seed): point.value for point in run.curves}
    assert max(finals["dqn", 0], finals["dqn", 1]) < SOURCE_RETURN <= greedy
    assert rddl_transfer.load_agent(run, "dqn", 1).evaluate(env)["mean"] == pytest.approx(finals["dqn", 1])
    for agent in (rddl_transfer.load_agent(run), rddl_transfer.load_agent(run, "md-dqn-plus", 1)):
        assert agent.evaluate(env)["mean"] >= greedy
    only_dqn = rddl_transfer.train(artifact, tmp_path / "dqn", methods="dqn", seeds=1, episodes=0)
    assert rddl_transfer.load_agent(only_dqn).evaluate(env)["mean"] == greedy


def test_the_luckiest_of_many_worse_policies_does_not_win(tmp_path):
    """Each challenger idles in one step, which costs little beside the luck that it then takes on."""
    reward = "if (go) then K else K - 0.5 + 40 * (Bernoulli(0.5) - 0.5)"
    artifact = compile_small(tmp_path, COUNTER, "n' = n;", reward, within(0, 1, "n"))
    judge = Judge(Bundle.of(artifact), evaluation_episodes=32)

    def idling_at(step):
        def act(states, steps_left):
            return (steps_left != step).astype(int)

        act.simulator = artifact.simulator
        return act

    challengers = [idling_at(step) for step in range(1, 13)]
    assert max(map(judge._promise, challengers)) > judge._promise(judge.incumbent)
    assert judge.winner(challengers).kind == "source"


def test_a_better_policy_is_kept(learned):
    (row,) = rddl_transfer.report(learned)
    assert row["kept_return_interval"][0] > row["greedy_return_interval"][1]
    assert row["greedy_return"] > row["source_return"]
    assert list(run_actors(learned)) == [
        "source",
        "greedy",
        "best",
        "md-dqn-plus seed 0",
        "md-dqn-plus seed 1",
    ]


def test_policy_py_stands_alone_and_agents_pickle(tmp_path, learned):
    shutil.copy(learned.path / "policy.py", tmp_path)
    simulator, states = learned.artifact.simulator, learned.bundle.scales["states"][:50]
    seen = [simulator.decode(state) for state in states]
    code = f"""
import sys
sys.modules["rddl_transfer"] = sys.modules["torch"] = None
import policy
print([policy.Agent().sample_action(seen) for seen in {seen}])
"""
    agents = [rddl_transfer.load_agent(learned, seed=seed) for seed in (None, 0, 1)]
    best, *seeds = ([agent.sample_action(one) for one in seen] for agent in agents)
    assert python(code, tmp_path).stdout.strip() == str(best) and best in seeds
    for agent, actions in zip(agents, [best, *seeds]):
        assert list(map(pickle.loads(pickle.dumps(agent)).sample_action, seen)) == actions


def test_loading_an_agent_needs_no_torch(learned):
    code = "import sys, rddl_transfer as r; r.load_agent('.'); r.load_agent('.', seed=1); print(*sys.modules)"
    assert "torch" not in python(code, learned.path).stdout.split()


def test_an_edited_policy_py_survives_an_extension(tmp_path, compiled):
    run = rddl_transfer.train(compiled("pick_and_place"), tmp_path / "run", seeds=1, episodes=0)
    edited = (run.path / "policy.py").read_text() + "# Mine.\n"
    (run.path / "policy.py").write_text(edited)
    rddl_transfer.train(compiled("pick_and_place"), run.path, resume=True, episodes=1)
    assert (run.path / "policy.kept.py").read_text() == edited


def test_the_agent_of_an_artifact(tmp_path, compiled):
    shutil.unpack_archive(Path(__file__).with_name("stored") / "version-1.zip", tmp_path)
    env = compiled("pick_and_place").pyrddlgym_env()
    for artifact in (compiled("pick_and_place"), tmp_path / "artifact"):
        assert rddl_transfer.load_agent(artifact).evaluate(env)["mean"] == pytest.approx(
            SOURCE_RETURN, abs=1e-4
        )
        with pytest.raises(InputError, match="only a run has methods"):
            rddl_transfer.load_agent(artifact, "dqn")


def test_a_fitted_prior_takes_the_place_of_a_sampled_bound(tmp_path):
    """The source policy never goes, and going earns 1 more in each of the 12 steps."""
    task = (real("x"), "x' = Uniform(0, 1);", "x + (K - 1) * go", within(0, 1, "x"))
    artifact = compile_small(tmp_path, *task, policy="go = false;", source_q="sampled")
    run = rddl_transfer.train(artifact, tmp_path / "run", seeds=1, episodes=2, prior_effort=0.01)
    (row,) = rddl_transfer.report(run)
    assert row["model_steps"] > 1000 and row["rollout_steps"] == 0
    gain = np.sum(0.9 ** np.arange(12))
    assert row["greedy_return"] - row["source_return"] == pytest.approx(gain)
    assert rddl_transfer.load_agent(run).sample_action({"x": 0.5}) == {"go": True}


def test_actions_that_cannot_be_listed_are_for_solve(tmp_path):
    fluents = real("x") + "push : { action-fluent, real, default = 0.0 };"
    files = write_task(tmp_path, fluents, "x' = 0.5;", "K * x - push * push", within(0, 1, "x"))
    policy = write_policy(tmp_path, "go = false; push = 0.0;")
    artifact = rddl_transfer.compile(*files, set={"K": 2.0}, policy=policy, output=tmp_path / "artifact")
    with pytest.raises(InputError, match="use `solve`"):
        rddl_transfer.train(artifact, tmp_path / "run")
    assert not (tmp_path / "run").exists()
