"""Each feature of the symbolic engine, against brute force on pyRDDLGym's own floats."""

import itertools

import numpy as np
import pytest

import rddl_transfer
from brute_force import Solved
from hand_models import Reservoir
from helpers import DOMAINS, bundled, bundled_policy, compile_small, real, within
from rddl_transfer.sdp.regression import Factors
from reference import assert_bounds, policy_q

STEP = "min[4.0, max[0.0, {0} + {1}]]".format
GRID = [0.0, 0.25, 1.0, 1.5, 2.0, 3.0, 3.75, 4.0]
TENTHS = [0.0, 0.1, 0.3, 0.1 + 0.2, 0.33, 0.7, 0.9999999999999999, 1.0]
COUNTER = "n : { state-fluent, int, default = 0 };"

EXACT = {
    "a decision over two reals": (
        (
            real("x") + real("y"),
            f"x' = {STEP('x', '2 * go - 1')}; y' = {STEP('y', 'Bernoulli(0.5) - 0.5')};",
            "K * (x + 2 * y > 5) - (x >= y)",
            within(0, 4, "x", "y"),
        ),
        "go = x + y <= 4;",
        list(itertools.product(GRID, GRID)),
    ),
    "linear leaves": (
        (
            real("x") + real("y"),
            f"x' = {STEP('x', 'go - Bernoulli(0.3)')}; y' = 4 - x;",
            "0.3 * y - K * abs[x' - 2]",
            within(0, 4, "x", "y"),
        ),
        "go = x < 3;",
        list(itertools.product([*GRID, 0.123], GRID)),
    ),
    "an invariant that ends the episode": (
        (real("x", 2.0), "x' = x + 2 * go - 2 * Bernoulli(0.5);", "K + x", within(0, 4, "x")),
        "go = x > 1;",
        [(x,) for x in GRID],
    ),
    "termination on another fluent": (
        (
            real("x") + COUNTER,
            "x' = x; n' = n + Bernoulli(0.2 + 0.1 * n);",
            "-K * (x > 1)",
            "termination { n >= 3; };" + within(0, 4, "x", "n"),
        ),
        "go = true;",
        list(itertools.product(GRID, [0.0, 2.0])),
    ),
    "an unbounded counter": (
        (COUNTER, "n' = if (n > 5) then 0 else n + 1 + go;", "K * (n == 4)", ""),
        "go = n > 2;",
        [(float(n),) for n in (-500, -100, -20, -1, 0, 3, 4, 9, 10**6)],
    ),
    "a reward that is linear where no invariant bounds it": (
        (real("x"), f"x' = {STEP('x', '2 * go - 1')};", "K * x", ""),
        "go = true;",
        [(x,) for x in (*GRID, -50.5, 77.0)],
    ),
    "a state with no legal action": (
        (
            COUNTER,
            "n' = n + 1 + go;",
            "K",
            "action-preconditions { n ~= 3; go => n > 0; };" + within(0, 4, "n"),
        ),
        "go = true;",
        [(float(n),) for n in range(5)],
    ),
    "one draw with two readers": (
        (
            COUNTER + "luck : { interm-fluent, bool };",
            "luck = Bernoulli(0.3); n' = luck;",
            "K * luck * n' + (n == 1) * Bernoulli(0.5)",
            within(0, 1, "n"),
        ),
        "go = true;",
        [(0.0,), (1.0,)],
    ),
}


@pytest.mark.parametrize("name", EXACT)
@pytest.mark.parametrize("horizon", [None, 2])
def test_exact_features(tmp_path, name, horizon):
    task, policy, starts = EXACT[name]
    artifact = compile_small(tmp_path, *task, policy=policy, horizon=horizon)
    assert artifact.bound.GUARANTEE == "proven"
    assert_bounds(artifact.bound, *policy_q(artifact, starts)[:2], tight=horizon is None)


@pytest.mark.parametrize("sign", ["K", "-K"])
@pytest.mark.parametrize(
    ("dynamics", "condition"),
    [
        ("min[1.0, x + 0.1 * go]", "x > 0.3"),
        ("min[1.0, x + 0.1 * go]", "x' + 0.1 >= 0.9"),
        ("min[1.0, max[0.0, x + 0.2 * go - 0.1]]", "abs[x - 0.5] <= 0.2"),
        ("0.5 * x + 0.5 * go", "x >= 1.0"),
        ("0.9 * x", "x > 0.3"),
    ],
)
def test_where_floats_round(tmp_path, sign, dynamics, condition):
    artifact = compile_small(
        tmp_path, real("x"), f"x' = {dynamics};", f"{sign} * ({condition})", within(0, 1, "x")
    )
    assert artifact.bound.GUARANTEE == "proven"
    states, q, _ = policy_q(
        artifact, [(x,) for x in TENTHS if dynamics != "0.9 * x"] or [(0.95,), (1 / 3,)], most_states=20_000
    )
    assert_bounds(artifact.bound, states, q, tight=False)
    # Only the loop that contracts onto its threshold brings every state within rounding of it.
    if condition != "x >= 1.0":
        states, q, _ = policy_q(artifact, [(0.456,)], most_states=20_000)
        assert artifact.bound.lower_bound(states) == pytest.approx(q, abs=1e-3)


def test_rounding_widens_the_slack_but_not_the_gap_between_thresholds(tmp_path):
    artifact = compile_small(
        tmp_path, real("x"), "x' = min[1.0, x + 0.1];", "-K * (x > 0.3)", within(0, 1, "x")
    )
    states, q, _ = policy_q(artifact, [(0.05,), (0.25,)])
    assert artifact.bound.SLACK > 1 and not artifact.manifest["tight"]
    assert artifact.bound.lower_bound(states) == pytest.approx(q, abs=1e-3)


def test_a_fluent_that_cancels_itself(tmp_path):
    cpfs, reward = f"x' = {STEP('x', '2 * go - 1')}; y' = x;", "-K * (x > y) - abs[y - 3]"
    artifact = compile_small(
        tmp_path, real("x") + real("y"), cpfs, reward, within(0, 4, "x", "y"), policy="go = y < 2;"
    )
    assert_bounds(
        artifact.bound, *policy_q(artifact, list(itertools.product(TENTHS, TENTHS)))[:2], tight=False
    )
    assert_bounds(artifact.bound, *policy_q(artifact, list(itertools.product(GRID, GRID)))[:2], tight=False)


def test_an_inexact_start_on_a_joint_threshold_is_within_the_slack_and_is_learned(tmp_path):
    task = ("x' = x; y' = y;", "K * go * (x >= y)", within(0, 1, "x", "y"))
    compile_small(tmp_path / "exact", real("x") + real("y"), *task)
    artifact = compile_small(tmp_path, real("x", 0.3) + real("y", 0.3), *task)
    assert_bounds(artifact.bound, *policy_q(artifact, [(0.3, 0.3)])[:2], tight=False)
    run = rddl_transfer.train(artifact, tmp_path / "run", seeds=2, episodes=30)
    assert run.curves[-1].value == pytest.approx(20 * (1 - 0.9**12))


def test_an_infinite_start_value(tmp_path):
    bound = compile_small(tmp_path, real("x", "pos-inf"), "x' = min[x, 3.0];", "K * (x > 1)").bound
    assert bound.GUARANTEE == "proven" and bound.lower_bound([[2.0]])[0] == pytest.approx([20, 20])


def test_cuts_that_double_with_each_backup_stop_at_the_budget(tmp_path):
    task = (real("x"), "x' = 0.8 * x + 4 * go;", "-K * (x < 8) - go", within(0, 20, "x"))
    bound = compile_small(tmp_path, *task, policy="go = x < 10;").bound
    starts = np.random.default_rng(0).uniform(0, 20, 500)
    x, truth = starts, np.zeros(len(starts))
    for step in range(300):
        go = x < 10
        x, truth = 0.8 * x + 4 * go, truth + 0.9**step * (-2.0 * (x < 8) - go)
    gaps = truth - bound.lower_bound(starts[:, None], (starts < 10).astype(int))
    assert bound.GUARANTEE == "proven" and 0 <= gaps.min() <= gaps.max() <= bound.SLACK
    assert np.median(gaps) < 1e-3


def test_a_reward_with_no_provable_tail_is_not_proven(tmp_path):
    artifact = compile_small(tmp_path, real("x"), "x' = x - 1;", "K * x")
    assert artifact.bound.GUARANTEE == "estimated"
    assert "do not bound" in artifact.manifest["terms"][0]["reason"]


def test_noise_in_the_reward_counts_by_its_mean(tmp_path):
    bound = compile_small(tmp_path, COUNTER, "n' = n;", "K * Normal(3, 9) + go * Uniform(0, 2)").bound
    assert bound.GUARANTEE == "proven" and bound.lower_bound([[0]])[0] == pytest.approx([69, 70])


def test_a_discount_of_one_becomes_one_minus_the_inverse_horizon(tmp_path):
    artifact = compile_small(tmp_path, COUNTER, "n' = n;", "K", task_options={"settings": "discount = 1.0;"})
    assert artifact.bound.lower_bound([[0]])[0] == pytest.approx([24, 24])
    assert "1 - 1/horizon" in artifact.manifest["notes"][0]


def test_a_limit_on_the_water_of_both_dams_is_proven(tmp_path):
    domain, source, _ = bundled("reservoir")
    flood = "reward = -3 * ((sum_{?d : dam} [water(?d)]) > 110.0) -(sum_"
    (tmp_path / "flood.rddl").write_text(domain.read_text().replace("reward = -(sum_", flood))
    options = {"target_domain": tmp_path / "flood.rddl", "policy": bundled_policy("reservoir")}
    bound = rddl_transfer.compile(domain, source, output=tmp_path / "out", **options).bound

    def outcomes(state, action):
        listed = Reservoir.outcomes(state, bound.ACTIONS[action], Reservoir.defaults)
        return [(chance, reward - 3 * (sum(state) > 110), after) for chance, reward, after in listed]

    solved = Solved([(45.0, 45.0), (50.5, 59.5), (30.25, 70.5), (30.75, 70.5)], 4, outcomes, 0.9)
    policy = [bound.ACTIONS.index(Reservoir.policy(state)) for state in solved.states]
    assert bound.GUARANTEE == "proven"
    assert_bounds(bound, solved.array, solved.q_policy(policy), tight=True)


def test_a_change_at_the_first_of_ten_dams_is_one_dimensional(tmp_path, compiled):
    dams = [f"t{number}" for number in range(1, 11)]
    feeds = " ".join(f"FEEDS({up}, {down});" for up, down in itertools.pairwise(dams))
    text = (DOMAINS / "reservoir/source.rddl").read_text()
    (tmp_path / "ten.rddl").write_text(
        text.replace("FEEDS(t1, t2);", feeds).replace("{t1, t2}", f"{{{', '.join(dams)}}}")
    )
    artifact = rddl_transfer.compile(
        DOMAINS / "reservoir/domain.rddl",
        tmp_path / "ten.rddl",
        set={"LOW-PENALTY(t1)": 0.5},
        policy=bundled_policy("reservoir"),
        output=tmp_path / "out",
    )
    assert artifact.manifest["terms"][-1] == compiled("reservoir").manifest["terms"][-1]
    assert artifact.bound.GUARANTEE == "sampled" and len(artifact.bound.ACTIONS) == 1024
    assert np.isfinite(artifact.bound.lower_bound(artifact.simulator.reset(), [5])).all()


@pytest.mark.parametrize("horizon", [None, 1, 3])
@pytest.mark.parametrize("steps_before", [0, 2])
def test_in_a_fringe_comparisons_can_disagree_as_in_no_cell(tmp_path, horizon, steps_before):
    reward = "-100 * K * ((x > 0.875) ^ (x + 4 <= 4.875))"
    artifact = compile_small(
        tmp_path, real("x"), "x' = min[1.0, x + 0.0625];", reward, within(0, 1, "x"), horizon=horizon
    )
    states, q, _ = policy_q(artifact, [(np.nextafter(0.875 - 0.0625 * steps_before, 1).item(),)])
    assert artifact.bound.GUARANTEE == "proven" and q.max() < -100
    assert (artifact.bound.lower_bound(states) <= q).all()


def test_the_tables_grow_linearly_with_independent_fluents(tmp_path):
    sizes = []
    for count in (40, 160):
        objects = f"m : {{ {', '.join(f'm{number}' for number in range(count))} }};"
        declared, cpfs = (
            "up(m) : { state-fluent, bool, default = true };",
            "up'(?m) = up(?m) ^ Bernoulli(0.5);",
        )
        options = {"task_options": {"types": "m : object;", "objects": objects}}
        artifact = compile_small(
            tmp_path / str(count), declared, cpfs, "K * (sum_{?m : m} [up(?m)])", **options
        )
        states = np.random.default_rng(0).integers(0, 2, (4, count))
        assert artifact.bound.lower_bound(states)[:, 0] == pytest.approx(states.sum(1) * 2 / 0.55, rel=1e-4)
        sizes.append(sum(table.increments.size for table in artifact.bound.parts()[0]))
    assert sizes[1] <= 5 * sizes[0]


def test_too_many_transitions_are_refused_before_any_is_built(tmp_path, monkeypatch):
    monkeypatch.delattr(Factors, "crossed")
    objects = f"m : {{ {', '.join(f'm{number}' for number in range(16))} }};"
    declared, cpfs = "up(m) : { state-fluent, bool, default = true };", "up'(?m) = Bernoulli(0.5);"
    options = {"task_options": {"types": "m : object;", "objects": objects}}
    artifact = compile_small(tmp_path, declared, cpfs, "K * (forall_{?m : m} [up(?m)])", **options)
    assert all("transitions" in term["reason"] for term in artifact.manifest["terms"])
