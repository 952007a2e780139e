"""`verify` passes true artifacts and catches false ones."""

import shutil

import pytest

import rddl_transfer
from helpers import bundled, bundled_policy, compile_small, real, run, within, write_policy, write_task

HIT = "hit : { state-fluent, bool, default = false };"


def edited(artifact, folder, name, edit):
    path = shutil.copytree(artifact.path, folder / "copy") / name
    text = path.read_text()
    assert edit(text) != text
    path.write_text(edit(text))
    return folder / "copy"


def raised(amount):
    return lambda text: (
        f"{text}\n_true = lower_bound\nlower_bound = lambda s, a=None: _true(s, a) + {amount}\n"
    )


def test_a_reservoir_bound_raised_by_one_and_a_half(tmp_path, compiled):
    result = run("verify", edited(compiled("reservoir"), tmp_path, "lower_bound.py", raised(1.5)))
    assert result.returncode == 1 and "VIOLATION bound" in result.stdout and "water___t1=" in result.stdout


def test_a_bound_raised_in_a_few_states_only(tmp_path, compiled):
    edit = raised("0.1 * (s[:, :1] == 6) * (s[:, 2:] == 1)")
    verdict = rddl_transfer.verify(edited(compiled("pick_and_place"), tmp_path, "lower_bound.py", edit))
    assert "x=6.0" in verdict.checks[-1].violation and not verdict.passed


def test_a_changed_hash_alone_is_no_violation(tmp_path, compiled):
    result = run(
        "verify", edited(compiled("reservoir"), tmp_path, "lower_bound.py", lambda text: text + "# mine\n")
    )
    assert result.returncode == 0 and "lower_bound.py has changed" in result.stdout


@pytest.mark.parametrize(
    ("domain", "name", "old", "new", "check"),
    [
        (
            "pick_and_place",
            "diff/domain.rddl",
            "reward = 0.5 * (has-object ^",
            "reward = 0.5 * (",
            "diff reward",
        ),
        ("pick_and_place", "simulator.py", "np.minimum(7.0", "np.minimum(6.0", "simulator"),
        ("reservoir", "simulator.py", "noise[1] < 0.5", "noise[1] < 0.65", "simulator"),
    ],
)
def test_other_files_that_lie(tmp_path, compiled, domain, name, old, new, check):
    verdict = rddl_transfer.verify(
        edited(compiled(domain), tmp_path, name, lambda text: text.replace(old, new))
    )
    assert next(found.name for found in verdict.checks if found.violation) == check


def test_a_true_sampled_bound_with_a_random_reward_and_rare_prizes(tmp_path):
    reward = "K * 100 * Bernoulli(0.002) - Normal(x, K) * x"
    artifact = compile_small(tmp_path, real("x"), "x' = x / 2 + Uniform(-1, go);", reward, discount=0.8)
    assert artifact.bound.GUARANTEE == "sampled" and rddl_transfer.verify(artifact).passed


def shifted(name, amount):
    """`left` is the steps left, as a column where the values are for all actions."""
    return lambda text: (
        f"{text}\n_true = {name}\ndef {name}(s, a=None, steps_left=None):\n"
        "    left = OBJECTIVE.steps_left(steps_left, len(s))[(slice(None), None) if a is None else ...]\n"
        f"    return _true(s, a, steps_left) + {amount}\n"
    )


def violations(folder):
    return {check.name: check.violation for check in rddl_transfer.verify(folder).checks if check.violation}


@pytest.fixture
def quickly(monkeypatch):
    """Fewer steps in pyRDDLGym, for tests that do not rest on them."""
    for name in ("TRANSITIONS", "DIFF_PAIRS", "REFERENCE_STEPS"):
        monkeypatch.setattr(f"rddl_transfer.audit.verification.{name}", 200)


@pytest.fixture(scope="module")
def solved(tmp_path_factory):
    output = tmp_path_factory.mktemp("solved") / "artifact"
    pair, policy = bundled("pick_and_place", "negative"), bundled_policy("pick_and_place")
    return rddl_transfer.solve(*pair, policy=policy, output=output)


def test_a_solved_artifact(solved):
    verdict = rddl_transfer.verify(solved)
    assert [check.name for check in verdict.checks][2:] == ["policy", "upper bound", "bound"]
    assert verdict.passed and verdict.checks[-1].visible_excess < 1e-5


@pytest.mark.parametrize(
    ("name", "edit", "check", "words"),
    [
        ("lower_bound.py", shifted("lower_bound", "0.001 * (left == 3)"), "bound", "and 3 steps left"),
        ("lower_bound.py", shifted("upper_bound", -0.001), "upper bound", "but rollouts give"),
        (
            "policy.py",
            lambda text: f"{text}\nact = lambda s, left=None: np.zeros(len(s), int)\n",
            "policy",
            "differs",
        ),
    ],
)
def test_a_solved_artifact_that_lies(tmp_path, solved, quickly, name, edit, check, words):
    assert words in violations(edited(solved, tmp_path, name, edit))[check]


def test_it_sees_the_excess_that_it_says_it_would(tmp_path, quickly):
    task = (HIT, "hit' = Bernoulli(0.3 + 0.4 * hit);", "K * hit - go")
    artifact = compile_small(
        tmp_path, *task, objective="episode", task_options={"settings": "discount = 1.0;"}
    )
    verdict = rddl_transfer.verify(artifact, seed=1)
    excess = verdict.checks[-1].visible_excess
    assert verdict.passed and excess < 0.3 and f"{excess:.2g}" in verdict.checks[-1].extent
    assert list(violations(edited(artifact, tmp_path, "lower_bound.py", shifted("lower_bound", excess)))) == [
        "bound"
    ]


def test_a_discount_near_one(tmp_path, quickly):
    artifact = compile_small(tmp_path, HIT, "hit' = ~hit;", "K * hit", discount=0.999)
    assert rddl_transfer.verify(artifact).passed
    # The values are about 1,000. A rollout leaves a seventh of them to its tail.
    assert list(violations(edited(artifact, tmp_path, "lower_bound.py", shifted("lower_bound", 5)))) == [
        "bound"
    ]


def test_the_best_of_two_policies_by_rollouts(tmp_path, quickly):
    # Each rule is the better one on one side, so neither reaches the bound everywhere.
    task = (real("x"), "x' = max[-1, min[1, x + Uniform(-0.2, 0.2)]];", "K * x * go", within(-1, 1, "x"))
    files, rules = write_task(tmp_path, *task, settings="discount = 0.6;"), []
    for rule in ("true", "false"):
        (tmp_path / rule).mkdir()
        rules.append(write_policy(tmp_path / rule, f"go = {rule};"))
    artifact = rddl_transfer.compile(*files, set={"K": 2.0}, policy=rules, output=tmp_path / "out")
    assert artifact.bound.GUARANTEE == "sampled" and not violations(artifact)


def test_real_actions(tmp_path, quickly):
    artifact = compile_small(
        tmp_path,
        real("x") + " push : { action-fluent, real, default = 0.0 };",
        "x' = max[0, min[4, x + push + Uniform(-1, 1)]];",
        "K * x - push * push",
        within(0, 4, "x") + " action-preconditions { push >= -x; push <= 1.5; };",
        policy="push = min[1.5, 3 - x];",
        objective="episode",
    )
    assert artifact.bound.ACTIONS is None and not violations(artifact)
    stricter = edited(artifact, tmp_path, "target/domain.rddl", lambda text: text.replace("1.5", "1.25"))
    assert list(violations(stricter)) == ["simulator", "policy"]


def test_an_estimate_that_is_too_high_is_only_noted(tmp_path, quickly):
    artifact = compile_small(tmp_path, real("x"), "x' = x + Normal(0, 1);", "K * x", discount=0.5)
    verdict = rddl_transfer.verify(edited(artifact, tmp_path, "lower_bound.py", shifted("lower_bound", 5)))
    assert (
        artifact.bound.GUARANTEE == "estimated" and verdict.passed and "promises nothing" in verdict.notes[-1]
    )
