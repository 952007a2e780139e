"""`solve` gives the optimum where the task fits, never a worse policy, and an artifact like any other."""

import pickle
import signal
import subprocess
import sys

import numpy as np
import pytest

import rddl_transfer
from hand_models import MODELS, solve
from helpers import (
    COMMAND,
    bundled,
    bundled_policy,
    compile_small,
    real,
    run,
    within,
    write_policy,
    write_task,
)
from rddl_transfer import InputError
from rddl_transfer.compiler import assembling, solver
from rddl_transfer.improve import Improved
from rddl_transfer.runtime.embedded import Embedded

PAIRS = [(domain, target) for domain in MODELS for target in ("positive", "negative")]
# Continuous noise keeps this from the exact solvers. Going pays where x is low.
NOISY = (real("x"), "x' = max[-2.0, min[2.0, x + go - 0.5 + Normal(0, 0.04)]];", "-abs[x] - 0.05 * K * go")


@pytest.fixture(scope="module")
def solved(compiled, tmp_path_factory):
    return rddl_transfer.solve(
        compiled("powergen", "negative"), output=tmp_path_factory.mktemp("solved") / "out"
    )


def optimal(truth, steps):
    return truth.iterate(lambda q: q.max(axis=1), steps)


@pytest.mark.parametrize(("domain", "target"), PAIRS)
def test_the_policy_and_both_bounds_against_brute_force(tmp_path, domain, target):
    artifact = rddl_transfer.solve(
        *bundled(domain, target), policy=bundled_policy(domain), output=tmp_path / "out"
    )
    bound, model, values = artifact.bound, MODELS[domain], artifact.manifest["values"]
    truth = solve(domain, getattr(model, target), bound.ACTIONS)
    every, own = np.arange(len(truth.states)), np.zeros(len(truth.states))
    for steps in range(1, 21):
        q, best = truth.backup(own), optimal(truth, steps) if steps in (1, 7, 20) else None
        own = q[every, bound.source_action(truth.array, steps_left=steps)]
        if best is not None:
            tolerance, rows = 1e-3 * np.abs(best).max(), every[:: 1 + len(every) // 500]
            lower, upper = (
                f(truth.array[rows], steps_left=steps) for f in (bound.lower_bound, bound.upper_bound)
            )
            assert (lower <= q[rows] + 1e-12).all() and (best[rows] <= upper + 1e-12).all()
            assert (upper - lower).max() <= tolerance
    rule = np.array([bound.ACTIONS.index(model.policy(state)) for state in truth.states])
    assert bound.GUARANTEE == "proven" and values["target_task"]["exact"]
    assert values["before"]["mean"] == pytest.approx(truth.q_policy(rule, 20)[0, rule[0]], rel=1e-6)
    assert [own[0], values["target_task"]["mean"], values["ceiling"]["mean"]] == pytest.approx(
        [best[0].max()] * 3, rel=1e-3
    )


def test_inventory_on_the_command_line(tmp_path):
    domain, source, _ = bundled("inventory")
    options = ["--set", "HOLDING=0.6", "--policy", bundled_policy("inventory"), "-o", tmp_path / "out"]
    shown = run("solve", domain, source, *options, check=True).stdout
    assert "Source policy's return in the target task: -290.136 (exact)" in shown
    assert "New policy's return in the target task: -275.781 (exact)" in shown and "Ceiling" in shown


def test_the_discounted_objective(tmp_path, compiled):
    bound = rddl_transfer.solve(compiled("powergen"), objective="discounted", output=tmp_path / "out").bound
    truth = solve("powergen", MODELS["powergen"].positive, bound.ACTIONS)
    best = truth.q_optimal()
    assert (bound.lower_bound(truth.array) <= best + 1e-9).all() and (
        bound.upper_bound(truth.array) >= best
    ).all()
    assert bound.lower_bound(truth.array) == pytest.approx(best, abs=1e-3 * np.abs(best).max())


def test_a_discounted_optimum_that_is_worse_in_an_episode_is_not_handed_back(tmp_path):
    """Waiting pays from the 14th step on, which an episode of 12 never sees."""
    task = ("n : { state-fluent, int, default = 0 };", "n' = if (go) then 0 else min[13, n + 1];")
    artifact = compile_small(tmp_path, *task, "go + 50 * K * (n == 13)", within(0, 13, "n"))
    result = rddl_transfer.solve(artifact, objective="discounted", output=tmp_path / "solved")
    assert result.manifest["values"]["target_task"]["mean"] == pytest.approx(10 * (1 - 0.9**12))
    assert not result.manifest["solved"]["improved"] and result.bound.upper_bound([[0]]).max() > 100


def test_a_policy_that_needs_its_clock_is_not_handed_back_without_one(tmp_path):
    """Only the last step should cash in."""
    task = ("n : { state-fluent, int, default = 0 };", "n' = if (go) then 0 else 1;")
    artifact = compile_small(tmp_path, *task, "K * n + 0.5 * go", within(0, 1, "n"))
    best = rddl_transfer.solve(artifact, output=tmp_path / "best")
    assert best.bound.source_action([[1], [1]], [2, 1]).tolist() == [0, 1]
    with pytest.raises(InputError, match="depends on the steps left"):
        rddl_transfer.solve(best, objective="discounted", output=tmp_path / "out")


def test_every_command_takes_a_solved_artifact(tmp_path, solved):
    best = solved.manifest["values"]["target_task"]["mean"]
    assert rddl_transfer.verify(solved).passed
    assert rddl_transfer.inspect(solved, html=tmp_path / "page.html")["solved"]["improved"]
    trained = rddl_transfer.train(solved, tmp_path / "run", seeds=1, episodes=10)
    assert trained.curves[0].value == pytest.approx(best, rel=0.05)
    reused = rddl_transfer.compile(
        *bundled("powergen", "negative"), policy=solved.path, objective="episode", output=tmp_path / "reused"
    )
    assert reused.bound.lower_bound(reused.simulator.reset()).max() == pytest.approx(best, rel=1e-4)
    again = rddl_transfer.solve(reused.path, output=reused.path).manifest
    assert again["values"]["target_task"]["mean"] == pytest.approx(best) and not again["solved"]["improved"]
    assert not list(reused.path.glob("*.kept.*"))


def test_policy_py_works_alone_and_is_the_loaded_agent(tmp_path, solved):
    (tmp_path / "moved.py").write_bytes(solved.read("policy.py"))
    seen = {"output___p1": 3, "output___p2": 3, "output___p3": 3, "peak": True}
    script = (
        "import sys, numpy.random, numpy.typing; before = set(sys.modules)\n"
        "import moved; agent = moved.Agent()\n"
        f"print([agent.sample_action({seen}) for _ in range(20)])\n"
        "print({name.split('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    actions, imported = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, text=True
    ).splitlines()
    agent, bound = pickle.loads(pickle.dumps(rddl_transfer.load_agent(solved.path))), solved.bound
    by_clock = [
        bound.ACTIONS[a] for a in bound.source_action(bound.encode([seen] * 20), np.arange(20, 0, -1))
    ]
    assert actions == str([agent.sample_action(seen) for _ in range(20)]) == str(by_clock)
    assert imported == "{'moved'}"


def test_a_state_that_the_start_cannot_reach(tmp_path, compiled):
    bound = rddl_transfer.solve(compiled("pick_and_place"), output=tmp_path / "out").bound
    truth = solve("pick_and_place", MODELS["pick_and_place"].positive, bound.ACTIONS, [(4.5, 1.5, True)])
    state, best = truth.array[1:2], optimal(truth, 20)[1]
    assert np.isfinite(bound.lower_bound(state)).all() and bound.legal_actions(
        state, bound.source_action(state)
    )
    assert (bound.lower_bound(state) <= best).all() and (bound.upper_bound(state) >= best).all()


def test_a_task_that_does_not_fit_is_learned_and_repeats(tmp_path):
    artifact = compile_small(tmp_path, *NOISY, within(-2, 2, "x"))
    first, second = (rddl_transfer.solve(artifact, effort=0.02, output=tmp_path / name) for name in "ab")
    values = first.manifest["values"]
    assert values["target_task"]["low"] > values["before"]["high"] and not values["before"]["exact"]
    assert first.bound.GUARANTEE == "sampled" and not first.holds("policy.rddl")
    assert first.bound.lower_bound([[0.0]]).max() < values["target_task"]["high"]
    assert np.isinf(first.bound.upper_bound([[0.0]])).all()
    assert first.read("policy.py") == second.read("policy.py")


def test_a_worse_challenger_is_turned_down_except_from_scratch(tmp_path, monkeypatch):
    worse = Embedded(compile_small(tmp_path / "worse", *NOISY).read("policy.py").decode())
    artifact = compile_small(tmp_path, *NOISY, policy="go = x < 0;")
    monkeypatch.setattr(solver.improve, "improve", lambda *_: Improved(worse, {}, 0, False))
    kept, control = (
        rddl_transfer.solve(artifact, scratch=s, output=tmp_path / str(s)) for s in (False, True)
    )
    assert (
        kept.read("policy.rddl") == artifact.read("policy.rddl") and not kept.manifest["solved"]["improved"]
    )
    assert [each.bound.source_action([[1.0]])[0] for each in (kept, control)] == [0, 1]


def test_ctrl_c_keeps_the_best_policy_so_far(tmp_path):
    artifact = compile_small(tmp_path, *NOISY)
    process = subprocess.Popen(
        [*COMMAND, "solve", artifact.path, "-o", tmp_path / "out", "--effort", "0.4"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    assert "return so far" in process.stderr.readline()
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate()[1] and process.returncode == 130
    manifest = rddl_transfer.load_artifact(tmp_path / "out").manifest
    assert manifest["solved"]["interrupted"] and manifest["solved"]["improved"]


def test_the_bound_of_several_policies_is_the_greatest(tmp_path):
    task = (real("x"), "x' = min[4.0, max[0.0, x + 2 * go - 1]];", "K * abs[x - 2]", within(0, 4, "x"))
    files, states = write_task(tmp_path, *task), np.arange(5.0)[:, None]
    policies = []
    for name in ("true", "false"):
        (tmp_path / name).mkdir()
        policies.append(write_policy(tmp_path / name, f"go = {name};"))
    alone = [
        rddl_transfer.compile(*files, policy=p, output=tmp_path / "one").bound.lower_bound(states)
        for p in policies
    ]
    both = rddl_transfer.compile(*files, policy=policies, output=tmp_path / "both")
    assert both.bound.GUARANTEE == "proven" and both.bound.lower_bound(states) == pytest.approx(
        np.maximum(*alone)
    )
    assert both.bound.source_action(states[[0, 1, 3, 4]]).tolist() == [0, 0, 1, 1]
    assert rddl_transfer.verify(both).passed


def test_a_proof_that_fails_its_check_is_not_emitted(tmp_path, monkeypatch):
    monkeypatch.setattr(assembling, "check_proof", lambda *_: "it is too high")
    artifact = compile_small(tmp_path, real("x"), "x' = x;", "K * go")
    assert artifact.bound.GUARANTEE == "sampled" and "it is too high" in artifact.manifest["notes"][-1]
    assert 19.8 < artifact.bound.lower_bound([[0]])[0, 1] <= 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["compile", "--objective", "episode", "--horizon", "3"], "--horizon cannot go with"),
        (["compile", "--objective", "episode", "--discount", "0.5"], "--discount cannot go with"),
        (["compile", "--discount", "0.5", "--discount", "0.6"], "--discount can be given only once"),
        (["solve", "--objective", "episodic"], "did you mean 'episode'"),
        (["solve", "--effort", "-1"], "effort must be"),
        (["solve", "--device", "tpu"], "must be cpu, cuda"),
    ],
)
def test_bad_options(tmp_path, options, message):
    result = run(*options, *bundled("powergen"), "-o", tmp_path / "out")
    assert result.returncode == 2 and message in result.stderr and not (tmp_path / "out").exists()


def test_an_artifact_cannot_take_another_target(tmp_path, solved):
    with pytest.raises(InputError, match="holds its tasks"):
        rddl_transfer.solve(solved, set={"FINE": 1}, output=tmp_path / "out")
