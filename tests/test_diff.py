"""The diff task is readable, loads in pyRDDLGym and pays R_t - R_s. Other dynamics are refused."""

import itertools

import numpy as np
import pyRDDLGym
import pytest
from xaddpy import XADD

import rddl_transfer
import reference
from hand_models import MODELS
from helpers import bundled, real, run, write_task
from rddl_transfer import InputError

PAIRS = list(itertools.product(MODELS, ("positive", "negative")))


def diff_files(artifact):
    return [artifact.path / "diff" / name for name in ("domain.rddl", "instance.rddl")]


def test_reservoir_is_one_term_about_one_dam(tmp_path):
    result = run("diff", *bundled("reservoir"), "-o", tmp_path / "out")
    assert "reward = 0.5 * (water(@t1) < 45.0);" in (tmp_path / "out/diff/domain.rddl").read_text()
    assert result.returncode == 0 and [path.name for path in (tmp_path / "out").iterdir()] == ["diff"]


@pytest.mark.parametrize(("domain", "target"), PAIRS)
def test_bundled_diffs_in_pyrddlgym(compiled, domain, target):
    file, source, changed = bundled(domain, target)
    gaps = reference.diff_reward_gaps(
        (file, source), (file, changed), diff_files(compiled(domain, target)), 200
    )
    assert np.abs(gaps).max() < 1e-12


@pytest.mark.parametrize(("domain", "target"), PAIRS)
def test_the_xadd_file_is_right_in_xaddpy_also_on_thresholds(compiled, domain, target):
    artifact, model = compiled(domain, target), MODELS[domain]
    context = XADD()
    root = context.import_xadd(str(artifact.path / "diff/reward.xadd"))
    values = {
        "reservoir": [[19, 20, 40, 44.5, 45, 55, 55.5, 65, 80, 81]] * 2,
        "powergen": [[0, 3, 6]] * 3 + [[False]],
    }
    for state in itertools.product(*values.get(domain, [range(8), range(8), [False, True]])):
        old, new = (model.outcomes(state, {}, model.defaults | c)[0][1] for c in ({}, getattr(model, target)))
        named = {name.replace("-", "_"): value for name, value in zip(artifact.bound.STATE_FLUENTS, state)}
        assigned = {variable: named[str(variable)] for variable in context.collect_vars(root)}
        flags = {variable: value for variable, value in assigned.items() if isinstance(value, bool)}
        numbers = {variable: value for variable, value in assigned.items() if variable not in flags}
        assert context.evaluate(root, flags, numbers, primitive_type=True) == pytest.approx(new - old)


def test_identical_rewards_are_said_to_be_so(tmp_path):
    result = run("diff", *bundled("powergen")[:2], "-o", tmp_path / "out")
    assert result.returncode == 0 and "identical" in result.stdout


def test_each_file_may_hold_its_own_domain(tmp_path):
    domain, *instances = bundled("reservoir")
    for path in instances:
        (tmp_path / path.name).write_text(domain.read_text() + path.read_text())
    artifact = rddl_transfer.diff(*(tmp_path / path.name for path in instances), output=tmp_path / "out")
    assert artifact.summary["reward"] == "0.5 * (water(@t1) < 45.0)"


def test_a_changed_interm_keeps_its_one_draw(tmp_path):
    pvariables = real("x") + "luck : { interm-fluent, bool }; cost : { interm-fluent, real };"
    cpfs = "luck = Bernoulli(0.5); x' = x + luck; cost = K * luck + Normal(0, 1);"
    files = write_task(tmp_path, pvariables, cpfs, "abs[cost] + cost * cost - x'")
    artifact = rddl_transfer.diff(*files, set={"K": 3}, output=tmp_path / "out")
    assert (artifact.path / "diff/domain.rddl").read_text().count("Normal") == 2
    assert "Normal draw" in artifact.summary["xadd"]["left_out"]
    sampler = reference.simulator(*diff_files(artifact))
    for _ in range(50):
        reward, luck = sampler.step({})[1], sampler.subs["luck"]
        noise = sampler.subs["diff-part-1"]
        assert reward == pytest.approx(
            abs(3 * luck + noise) + (3 * luck + noise) ** 2 - abs(luck + noise) - (luck + noise) ** 2
        )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("- OUTFLOW(?d) * release(?d)", "", r"the CPF of water'\(t1\) is written differently"),
        ("default = 0.5", "default = 0.6", r"RAIN-CHANCE\(t1\) is 0.5 in the source and 0.6"),
        ("[water(?d) >= 0.0]", "[water(?d) > 0.0]", "state-invariants"),
        (
            "state-invariants",
            "termination { exists_{?d : dam} [water(?d) > 90]; }; state-invariants",
            "termination",
        ),
        (
            "state-invariants",
            "action-preconditions { exists_{?d : dam} release(?d); }; state-invariants",
            "precond",
        ),
        ("action-fluent, bool, default = false", "action-fluent, bool, default = true", "another default"),
        (
            "release(dam) :",
            "spare : { action-fluent, bool, default = false }; release(dam) :",
            "has no bool action",
        ),
    ],
)
def test_other_dynamics_are_refused(tmp_path, old, new, message):
    domain, source, _ = bundled("reservoir")
    (tmp_path / "other.rddl").write_text(domain.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        rddl_transfer.diff(domain, source, target_domain=tmp_path / "other.rddl", output=tmp_path / "out")


def test_rewording_the_dynamics_and_moving_the_start_are_fine(tmp_path):
    domain, source, _ = bundled("reservoir")
    reworded = domain.read_text().replace("OUTFLOW(?d) * release(?d)", "release(?d) * (2 * 2.5)")
    (tmp_path / "domain.rddl").write_text(
        reworded.replace("default = 45.0 };\n        release", "default = 9.0 };release")
    )
    (tmp_path / "target.rddl").write_text(source.read_text().replace("horizon = 20", "horizon = 7"))
    artifact = rddl_transfer.compile(
        domain,
        source,
        tmp_path / "target.rddl",
        target_domain=tmp_path / "domain.rddl",
        policy=domain.with_name("policy.rddl"),
        output=tmp_path / "out",
    )
    assert (artifact.simulator.START, artifact.simulator.HORIZON) == ((9.0, 9.0), 7)


def test_a_draw_that_reads_the_next_state_times_a_partial_function_is_written_once(tmp_path):
    reward = "K * ((if (Bernoulli(0.25)) then x' else 0) * sqrt[x'] > 1)"
    artifact = rddl_transfer.diff(
        *write_task(tmp_path, real("x"), "x' = 4;", reward), set=["K=2"], output=tmp_path / "out"
    )
    assert diff_files(artifact)[0].read_text().count("Bernoulli") == 1
    env = pyRDDLGym.make(*map(str, diff_files(artifact)))
    env.reset(seed=0)
    assert {env.step({})[1] for _ in range(12)} == {0, 1}
