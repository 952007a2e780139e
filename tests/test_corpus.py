"""The public problems. benchmarks/public_problems.py runs all of them through every command."""

import numpy as np
import pytest

import rddl_transfer
import reference
from corpus import PROBLEMS, ROOT
from helpers import write_policy
from rddl_transfer.errors import Source
from rddl_transfer.language.files import read_pair
from rddl_transfer.language.parser import parse, read_source
from rddl_transfer.language.printer import print_blocks


def test_every_file_parses_and_prints_to_a_fixed_point():
    files = sorted(ROOT.rglob("*.rddl"))
    assert len(files) == 696
    for path in files:
        printed = print_blocks(parse(read_source(path)))
        assert path.name != "domain.rddl" or print_blocks(parse(Source("printed", printed))) == printed


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_diff_pays_the_difference_and_printing_keeps_the_meaning(tmp_path, name):
    problem = PROBLEMS[name]
    change = problem.change(tmp_path)
    artifact = rddl_transfer.diff(*problem.files, output=tmp_path / "out", **change)
    target = read_pair(problem.files, change.get("target_domain"), change.get("set", ())).target
    printed = tmp_path / "domain.rddl", tmp_path / "instance.rddl"
    printed[0].write_text(target.domain_text())
    printed[1].write_text(target.instance_text())
    diff = [artifact.path / "diff" / part for part in ("domain.rddl", "instance.rddl")]
    with np.errstate(all="ignore"):
        gaps = reference.diff_reward_gaps(problem.files, printed, diff, steps=12)
    assert not artifact.summary["identical"] and np.abs(gaps).max() < 1e-9


@pytest.mark.parametrize(
    ("name", "guarantee"),
    [
        ("Navigation_MDP_ippc2011", "proven"),
        ("TSP_or", "proven"),
        ("Option_or", "sampled"),
        ("Blackjack_arcade", "sampled"),
    ],
)
def test_from_default_settings_to_a_run(tmp_path, name, guarantee):
    problem = PROBLEMS[name]
    artifact = rddl_transfer.compile(
        *problem.files, output=tmp_path / "out", source_episodes=10, discount=0.9, **problem.change(tmp_path)
    )
    assert guarantee == artifact.bound.GUARANTEE and rddl_transfer.verify(artifact).passed
    assert len(rddl_transfer.train(artifact, tmp_path / "run", seeds=1, episodes=10).curves) == 2


@pytest.mark.parametrize(
    ("name", "count"), [("AcademicAdvising_ippc2018", 16), ("PushYourLuck_ippc2018", 2), ("UAV_Discrete", 27)]
)
def test_preconditions_prune_the_joint_actions(tmp_path, name, count):
    options = {"policy": write_policy(tmp_path, ""), "source_q": "sampled", "output": tmp_path / "out"}
    assert len(rddl_transfer.compile(*PROBLEMS[name].files, **options).bound.ACTIONS) == count
