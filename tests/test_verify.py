"""`verify` passes true artifacts and catches false ones."""

import shutil

import pytest

import rddl_transfer
from helpers import compile_small, real, run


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
