"""The check that a proven bound passes before it is emitted."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from helpers import compile_small
from rddl_transfer.audit.proof import check_proof
from rddl_transfer.audit.statistics import refutes_mean

# With this much time the numbers of samples are fixed.
AMPLE = 1e6
HIT = "hit : { state-fluent, bool, default = false };"


def altered(bound, change, **others):
    """`change` takes the states, the actions and the right values."""

    def lower_bound(states, actions, steps_left=None):
        return change(states, actions, bound.lower_bound(states, actions, steps_left))

    return SimpleNamespace(**(vars(bound) | {"lower_bound": lower_bound} | others))


def test_it_would_have_caught_two_draws_taken_for_one(tmp_path):
    # Once `go` is true, both are Bernoulli(0.5). Taken for one draw, they hit twice as often.
    twins = compile_small(tmp_path / "twins", HIT, "hit' = Bernoulli(0.5 * go) ^ Bernoulli(0.5);", "K * hit'")
    merged = compile_small(tmp_path / "merged", HIT, "hit' = Bernoulli(0.5 * go);", "K * hit'")
    assert merged.bound.lower_bound([[0.0]])[0, 1] == pytest.approx(10, abs=0.01)
    assert check_proof(merged.bound, merged.simulator, 2.0, AMPLE) is None
    assert "more than its own one-step backup" in check_proof(merged.bound, twins.simulator, 2.0, AMPLE)


@pytest.mark.parametrize("domain", ["reservoir", "powergen", "pick_and_place"])
def test_right_bounds_pass_and_raised_ones_fail(compiled, domain):
    artifact = compiled(domain)
    bound, simulator, states = artifact.bound, artifact.simulator, artifact.arrays("survey.npz")["states"]
    highest, scale = (
        float(artifact.arrays("survey.npz")["reward_range"]) * 2,
        np.abs(bound.lower_bound(states)).max(),
    )
    assert check_proof(bound, simulator, highest, AMPLE) is None
    everywhere = altered(bound, lambda states, actions, values: values + 0.2 * scale)
    assert check_proof(everywhere, simulator, highest, AMPLE)
    for_one_action = altered(bound, lambda states, actions, values: values + 0.03 * scale * (actions == 1))
    assert str(simulator.ACTIONS[1]) in check_proof(for_one_action, simulator, highest, AMPLE)
    assert "nan" in check_proof(altered(bound, lambda *given: given[2] * np.nan), simulator, highest, AMPLE)


def test_a_rare_prize_raises_no_alarm(tmp_path):
    artifact = compile_small(tmp_path, HIT, "hit' = Bernoulli(0.0000001);", "K * 10000000 * hit'")
    assert artifact.bound.lower_bound([[0.0]]).min() == pytest.approx(20, abs=0.1)
    assert check_proof(artifact.bound, artifact.simulator, 2e7, AMPLE) is None


def test_successors_with_the_safe_floor_raise_no_alarm(tmp_path):
    # The reward comes only with the floored successor, so the other successors alone would look too poor.
    artifact = compile_small(tmp_path, HIT, "hit' = Bernoulli(0.5);", "K * hit'")
    floored = SimpleNamespace(in_fringe=lambda states: states[:, 0] == 1)

    def with_floor(**others):
        return altered(artifact.bound, lambda states, _, values: values * (states[:, 0] == 0), **others)

    assert check_proof(with_floor(parts=lambda: [[floored]]), artifact.simulator, 2.0, AMPLE) is None
    assert check_proof(with_floor(), artifact.simulator, 2.0, AMPLE)


def test_the_greatest_of_two_policies_is_held_to_both(tmp_path):
    task = (HIT, "hit' = Bernoulli(0.5);", "K * go")
    busy, idle = (compile_small(tmp_path / rule, *task, policy=f"go = {rule};") for rule in ("true", "false"))
    acts = [idle.bound.source_action, busy.bound.source_action]
    alone = altered(busy.bound, lambda *given: given[2], source_action=acts[0])
    both = altered(
        alone, lambda *given: given[2], parts=lambda: [[], []], given_action=lambda i, *at: acts[i](*at)
    )
    assert check_proof(both, busy.simulator, 2.0, AMPLE) is None
    assert check_proof(alone, busy.simulator, 2.0, AMPLE)


@pytest.mark.parametrize("chance", [0.5, 0.01, 0.0005])
def test_betting_keeps_its_error_rate(chance):
    # Each sample has a mean of 0, and reaches its depth only with this chance.
    samples = np.where(np.random.default_rng(0).random((400, 1000)) < chance, -1.0, chance / (1 - chance))
    assert np.mean([refutes_mean(row, np.ones(1000), 0.05) for row in samples]) <= 0.05
    assert np.mean([refutes_mean(row + 0.2, np.ones(1000), 0.05) for row in samples]) > 0.9


def test_it_imports_neither_the_engine_nor_anything_slow():
    script = "import sys, rddl_transfer.audit.proof; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"scipy", "pyRDDLGym", "rddl_transfer.sdp", "rddl_transfer.model"} & set(loaded)
