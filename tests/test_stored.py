"""What a release stored still opens. The samples in stored/ are never regenerated."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import rddl_transfer
from hand_models import PickAndPlace, solve

SAMPLES = sorted(Path(__file__).with_name("stored").glob("*.zip"))


@pytest.fixture(params=SAMPLES, ids=lambda path: path.stem)
def stored(request, tmp_path):
    """pick_and_place/positive with its policy.rddl: an artifact, a finished run and an interrupted one."""
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path


def test_the_artifact(stored):
    artifact = rddl_transfer.load_artifact(stored / "artifact")
    solved = solve("pick_and_place", PickAndPlace.positive, artifact.bound.ACTIONS)
    policy = [artifact.bound.ACTIONS.index(PickAndPlace.policy(state)) for state in solved.states]
    assert artifact.bound.lower_bound(solved.array) == pytest.approx(solved.q_policy(policy), abs=1e-3)
    assert rddl_transfer.inspect(artifact, html=stored / "page.html")["guarantee"] == "proven"
    assert rddl_transfer.verify(artifact).passed and artifact.to_xaddpy("bound")[1]
    assert len(rddl_transfer.train(artifact, stored / "new", seeds=1, episodes=10).curves) == 2


def test_the_finished_run(stored):
    run = rddl_transfer.Run(stored / "finished")
    env = rddl_transfer.load_artifact(stored / "artifact").pyrddlgym_env()
    for row in rddl_transfer.report(run, html=stored / "report.html"):
        agent = rddl_transfer.load_agent(run, row["method"], 0)
        assert agent.evaluate(env)["mean"] == pytest.approx(row["final_return"])


@pytest.mark.parametrize("name", ["solved", "learned", "controlled"])
def test_solved_artifacts(tmp_path, name):
    """A table, a network and a controller. The last two, for a heated room, hold the solver's memory."""
    shutil.unpack_archive(SAMPLES[1], tmp_path)
    artifact = rddl_transfer.load_artifact(tmp_path / name)
    recorded = artifact.manifest["values"]["target_task"]["mean"]
    played = rddl_transfer.load_agent(artifact).evaluate(artifact.pyrddlgym_env(), episodes=30, seed=0)
    assert played["mean"] == pytest.approx(recorded, abs=1e-6 + played["std"])
    further = rddl_transfer.solve(artifact, output=tmp_path / "further", effort=0.002)
    assert further.manifest["values"]["target_task"]["high"] >= recorded - 1e-6 - played["std"] / 10


def test_the_interrupted_run(stored):
    before = rddl_transfer.Run(stored / "interrupted").curves
    after = rddl_transfer.train(stored / "artifact", stored / "interrupted", resume=True).curves
    assert after[: len(before)] == before and len(after) > len(before) > 1
    assert np.isfinite([point.value for point in after]).all()
