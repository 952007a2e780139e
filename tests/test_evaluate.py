"""`evaluate` against brute force and pyRDDLGym."""

import json
import shutil

import numpy as np
import pytest

import rddl_transfer
from helpers import ROOT, bundled, compile_small, real, run, within
from rddl_transfer import InputError, evaluate

HIT = "hit : { state-fluent, bool, default = false };"
# The return of a reward of 1 in each of a small task's 12 steps.
WEIGHT = sum(0.9**step for step in range(12))


def by_policy(rows):
    return {row["policy"]: row for row in rows}


def covers(row, name, truth):
    """Within twice the 95% margin."""
    low, high = row[f"{name}_interval"]
    return abs(row[name] - truth) <= high - low + 1e-9


@pytest.mark.parametrize("simulator", ["compiled", "pyrddlgym"])
def test_returns_in_closed_form_with_shared_noise(tmp_path, simulator):
    artifact = compile_small(tmp_path, HIT, "hit' = Bernoulli(0.3);", "10 * hit' - K * go")
    rows = by_policy(evaluate(artifact, simulator=simulator, episodes=100))
    assert list(rows) == ["no-op", "random", "source", "greedy"]
    for policy, cost in {"no-op": 0, "random": 1, "source": 2, "greedy": 0}.items():
        assert covers(rows[policy], "return", (3 - cost) * WEIGHT) and not rows[policy]["exact"]
        assert covers(rows[policy], "difference", (2 - cost) * WEIGHT)
    # The noise cancels in the difference, and not in the return.
    assert (
        np.ptp(rows["greedy"]["difference_interval"]) < 1e-9 < 1 < np.ptp(rows["greedy"]["return_interval"])
    )


def test_the_intervals_cover_95_times_in_100(tmp_path):
    artifact = compile_small(tmp_path, HIT, "hit' = Bernoulli(0.3);", "K * hit'")
    found = [evaluate(artifact, episodes=20, seed=seed)[2]["return_interval"] for seed in range(100)]
    assert 88 <= sum(low <= 0.6 * WEIGHT <= high for low, high in found) < 100


def test_a_deterministic_task_is_exact_but_for_the_random_policy(compiled):
    artifact = compiled("pick_and_place")
    rows = by_policy(evaluate(artifact.path))
    played = artifact.source_agent().evaluate(artifact.pyrddlgym_env())["mean"]
    assert rows["source"]["return_interval"] == pytest.approx([played, played]) and rows["source"]["exact"]
    assert rows["random"]["episodes"] > 1 and not rows["random"]["exact"]


def test_a_dear_greedy_policy_is_left_out(tmp_path):
    task = (real("x"), "x' = max[0, min[1, x + Normal(go, 1)]];", "K * x", within(0, 1, "x"))
    greedy = by_policy(evaluate(compile_small(tmp_path, *task)))["greedy"]
    assert greedy["return"] is None and "rollouts" in greedy["left_out"]


def test_each_task_gets_its_own_rows(compiled):
    folders = [compiled("powergen", target).path for target in ("positive", "negative")]
    rows = evaluate(*folders, folders[0], episodes=50)
    assert rows == evaluate(folders[0], episodes=50) + evaluate(folders[1], episodes=50)
    assert [str(folder) in row["task"] for folder, row in zip(folders, rows[::4])] == [True, True]


def test_bad_input(tmp_path, compiled):
    rddl_transfer.diff(*bundled("powergen"), output=tmp_path / "diff")
    good = compiled("powergen")
    for folders, options, message in [
        ([], {}, "at least one"),
        ([tmp_path / "none"], {}, "no such folder"),
        ([tmp_path / "diff"], {}, "only a diff"),
        ([good], {"episodes": 0}, "episodes"),
        ([good], {"simulator": "pyrdlgym"}, "did you mean"),
    ]:
        with pytest.raises(InputError, match=message):
            evaluate(*folders, **options)
    assert evaluate(good, episodes=1)[0]["return_interval"] is None


def test_a_solved_artifact_beside_its_source_on_the_command_line(tmp_path, compiled):
    artifact = compiled("reservoir", "negative")
    solved = rddl_transfer.solve(artifact, output=tmp_path / "[bold]solved")
    rows = json.loads(run("evaluate", solved.path, artifact.path, "--json", check=True).stdout)
    assert [row["policy"] for row in rows][:5] == ["no-op", "random", "source", "greedy", "solved"]
    assert [row["policy"] for row in rows].count("source") == 1
    before, after = (solved.manifest["values"][name]["mean"] for name in ("before", "target_task"))
    assert covers(rows[2], "return", before) and covers(rows[4], "difference", after - before)
    assert f"the target task of {solved.path}" in run("evaluate", solved.path, check=True).stdout


def test_with_no_source_policy_there_are_no_differences(tmp_path):
    solved = rddl_transfer.solve(*bundled("pick_and_place"), scratch=True, output=tmp_path / "out")
    rows = by_policy(evaluate(solved))
    assert rows["source"]["left_out"] and rows["solved"]["difference"] is None
    assert rows["solved"]["return"] == pytest.approx(solved.manifest["values"]["target_task"]["mean"])


def test_a_stored_run_and_its_artifact(tmp_path):
    shutil.unpack_archive(ROOT / "tests/stored/version-1.zip", tmp_path)
    rows = by_policy(evaluate(tmp_path / "artifact", tmp_path / "finished"))
    finished = rddl_transfer.Run(tmp_path / "finished")
    for method, seed, episode, _, value in finished.curves:
        if episode == finished.plan.episodes:
            assert rows[f"{method} seed {seed}"]["return"] == pytest.approx(value)
    assert len(rows) == 4 + len(finished.plan.methods) * finished.plan.seeds


def test_a_new_run(tmp_path, compiled):
    artifact = compiled("pick_and_place")
    trained = rddl_transfer.train(artifact, tmp_path / "run", seeds=1, episodes=10)
    played = rddl_transfer.load_agent(trained).evaluate(artifact.pyrddlgym_env())["mean"]
    best = by_policy(evaluate(trained))["best"]
    assert best["return"] == pytest.approx(played) and best["difference"] >= 0


def test_real_actions_have_no_greedy_policy(tmp_path):
    pvariables = HIT + " push : { action-fluent, real, default = 0.0 };"
    limits = "action-preconditions { push >= 0; push <= 1; };"
    task = (pvariables, "hit' = Bernoulli(0.5);", "K * push + hit", limits)
    artifact = compile_small(tmp_path, *task, policy="push = 0.75;", objective="episode")
    rows = by_policy(evaluate(artifact, simulator="pyrddlgym", episodes=40))
    assert rows["greedy"]["left_out"] == "the actions cannot be listed"
    assert rows["no-op"]["difference"] == pytest.approx(-1.5 * WEIGHT)
    assert covers(rows["random"], "difference", -0.5 * WEIGHT)
