"""Small inputs that once got a value above the truth, and others of their kinds."""

import itertools
import math
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import rddl_transfer
import reference
from helpers import compile_small, real, within, write_task
from rddl_transfer.errors import InputError, LimitError

FAULTS = Path(__file__).parent / "faults"
DISCOUNT = 0.9
STEPS = np.arange(2000)
FLAG = "hit : { state-fluent, bool, default = false };"


def counter(start=0, name="n"):
    return f"{name} : {{ state-fluent, int, default = {start} }};"


def compile_fault(folder, case, weight=1.0):
    files = FAULTS / f"{case}.rddl", FAULTS / "instance.rddl"
    return rddl_transfer.compile(
        *files, set={"W": weight}, policy=FAULTS / "policy.rddl", output=folder / "out"
    )


def start_value(artifact):
    return artifact.bound.lower_bound(artifact.simulator.reset()).max()


def assert_exact_at_start(artifact):
    states, q, _ = reference.policy_q(artifact, [artifact.simulator.START])
    assert artifact.bound.GUARANTEE == "proven"
    reference.assert_bounds(artifact.bound, states, q)


@pytest.mark.parametrize(
    ("case", "truth"),
    [("twin-draws", 5), ("undefined-precondition", 0), ("mod-zero", -10), ("cancelling", 0)],
)
def test_faults_that_are_now_proven(tmp_path, case, truth):
    artifact = compile_fault(tmp_path, case)
    assert artifact.bound.GUARANTEE == "proven"
    assert truth - 0.01 <= start_value(artifact) <= truth
    assert rddl_transfer.verify(artifact.path).passed


@pytest.mark.parametrize(
    ("case", "truth", "least"),
    [
        ("undefined-invariant", 1 + 0.9 + 0.81 + 0.729, 3.0),
        ("poisson", -750, -765),
        ("binomial", -700, -900),
        ("rare-loss", 10 - DISCOUNT * 10_000 * stats.norm.sf(3.2905), -math.inf),
    ],
)
def test_faults_whose_bound_is_now_a_bound(tmp_path, case, truth, least):
    artifact = compile_fault(tmp_path, case)
    if artifact.bound.GUARANTEE == "estimated":
        # A Poisson cost has no floor, so rollouts can only estimate it.
        assert case == "poisson" and start_value(artifact) == pytest.approx(truth, rel=0.02)
    else:
        assert least < start_value(artifact) <= truth + 1e-12


@pytest.mark.parametrize(
    ("case", "rewards"),
    [("debt", -(1.1**STEPS)), ("late-cost", np.cos(STEPS / 1000) - 100 * np.maximum(0, STEPS - 60) ** 2)],
)
def test_costs_that_keep_growing_get_no_bound_above_the_truth(tmp_path, case, rewards):
    artifact = compile_fault(tmp_path, case)
    assert (
        artifact.bound.GUARANTEE == "estimated" or start_value(artifact) <= rewards @ DISCOUNT**STEPS + 1e-6
    )


def test_a_wide_int_is_refused_with_its_place(tmp_path):
    with pytest.raises(LimitError, match=r"wide-int.rddl:7:21: .* 2\^53"):
        compile_fault(tmp_path, "wide-int")


@pytest.mark.parametrize(
    ("cpf", "reward"),
    [
        ("Bernoulli(0.5 * go) ^ ~Bernoulli(0.5)", "hit'"),
        ("Bernoulli(if (hit) then 0.3 else 0.5) <=> Bernoulli(0.3)", "hit'"),
        ("Bernoulli(0.5 * go) - Bernoulli(0.5) == 0", "hit'"),
        ("hit", "Bernoulli(0.5 * go) * Bernoulli(0.5)"),
        ("hit", "Discrete(side, @l : 0.5 * go, @r : 1 - 0.5 * go) == Discrete(side, @l : 0.5, @r : 0.5)"),
    ],
)
def test_draws_stay_apart_where_their_parameters_coincide(tmp_path, cpf, reward):
    options = {"types": "side : {@l, @r};"}
    assert_exact_at_start(
        compile_small(tmp_path, FLAG, f"hit' = {cpf};", f"K * ({reward})", task_options=options)
    )


def test_equal_draws_in_the_two_rewards_cancel(tmp_path):
    reward = "(K - 1) * Normal(3, 1) + (Normal(0, 1) > Normal(0, 1))"
    artifact = rddl_transfer.diff(
        *write_task(tmp_path, FLAG, "hit' = hit;", reward), set={"K": 2}, output=tmp_path / "out"
    )
    assert artifact.read("diff/domain.rddl").count(b"Normal") == 1


UNDEFINED = [
    "sqrt[n] <= 10", "~(sqrt[n] > 10)", "sqrt[n] == sqrt[n]", "ln[n] ~= ln[n]", "asin[n] < 2", "n / n == 1",
    "pow[n, 0.5] >= 0", "max[sqrt[n], 5] >= 0", "min[1 / n, 3] <= 3", "fmod[3.0, n] < 5", "fmod[3, n] == 0",
    "fmod[3, n + 0.0] == 0", "div[6, n] == 0", "mod[n, 0] == 0", "floor[sqrt[n]] < 0", "sgn[0 / n] == 0",
    "1 / (-n) > 0", "1 / (0 - 1.0 * n) > 0", "sqrt[n] * (K - K) == 0", "sqrt[n] * 0 == 0", "0 * sqrt[n] == 0",
    "(n > 0) * sqrt[n] >= 0", "sqrt[n] * (n > 0) >= 0", "cos[1 / n] <= 1", "exp[800 * n] - exp[800 * n] == 0",
    "floor[gamma[n + 4]] == 6", "pow[n + 0.0, -1] == 0.5", "fmod[pow[2, abs[n]], n] == 0",
    "pow[-n, -3.0] > 0", "1 / (n * (n - 1)) > 0", "1 / mod[n, -2] > 0", "1 / ceil[n / 4] > 0",
    "1 / (n * (-1.5)) > 0", "pow[(n - 1.5) * n, n - 1.0] > 0", "1 / (-(n / 2) + 0.0) > 0",
    "1 / ((n - 3.0) * (n + 0.0)) > 0", "1 / (-(n + 0.0)) > 0", "1.0 * floor[sqrt[n]] - 1 < 0",
]  # fmt: skip
CYCLE = "n' = if (n == 2) then -2 else n + 1;"


def test_undefined_values_in_a_reward_compare_as_in_pyrddlgym(tmp_path):
    reward = " + ".join(f"K * {1 + index / 7:.3f} * ({test})" for index, test in enumerate(UNDEFINED))
    with np.errstate(all="ignore"):
        assert_exact_at_start(compile_small(tmp_path, counter(), CYCLE, reward, within(-2, 2, "n")))


@pytest.mark.parametrize("test", [UNDEFINED[index] for index in (0, 2, 4, 7, 9, 14, 22)])
@pytest.mark.parametrize("section", ["state-invariants", "action-preconditions"])
def test_undefined_values_in_constraints(tmp_path, section, test):
    if section == "state-invariants":
        more = f"state-invariants {{ n >= -2; n <= 2; ({test}) | n == 1; }};"
    else:
        more = f"{within(-2, 2, 'n')} action-preconditions {{ go => ({test}); }};"
    with np.errstate(all="ignore"):
        assert_exact_at_start(compile_small(tmp_path, counter(1), CYCLE, "K * go + 1", more))


@pytest.mark.parametrize(
    ("reward", "more"),
    [("K", "state-invariants { abs[x] >= 0; };"), ("K * (x == x)", ""), ("K * (max[x, 0] >= 0)", "")],
)
def test_a_state_that_becomes_nan(tmp_path, reward, more):
    # x is 1, 0 and then NaN for ever.
    artifact = compile_small(tmp_path, real("x", 1.0), "x' = sqrt[x - 1];", reward, more)
    assert artifact.bound.GUARANTEE != "estimated"
    assert 3 < start_value(artifact) <= 2 * (1 + DISCOUNT) + 1e-12


def test_a_solved_policy_takes_nan_of_either_sign_for_one_state(tmp_path):
    compiled = compile_small(tmp_path, real("x"), "x' = x / x;", "K * go * (x ~= x)", policy="go = false;")
    bound = rddl_transfer.solve(compiled.path, output=tmp_path / "solved").bound
    assert [bound.ACTIONS[i] for i in bound.source_action([[math.nan], [-math.nan]])] == [{"go": True}] * 2


@pytest.mark.parametrize("zero", ["fmod[n + 0.0, n] <= 0", "2.0 * floor[1 / n] + 1 - 2.0 * floor[1 / n]"])
def test_the_written_diff_keeps_what_an_undefined_value_does(tmp_path, zero):
    artifact = compile_small(tmp_path, counter(), "n' = n;", f"K * ({zero})")
    diff = reference.simulator(*(artifact.path / "diff" / f"{name}.rddl" for name in ("domain", "instance")))
    with np.errstate(all="ignore"):
        assert diff.step(diff.prepare_actions_for_sim({}))[1] == 0


def test_a_random_factor_in_a_divisor_is_drawn_once_in_each_term_of_the_diff(tmp_path):
    reward = "K / (1 + (n' + Bernoulli(0.5)) * (n + 0.5))"
    artifact = compile_small(tmp_path, counter(1), "n' = 2 - n;", reward, within(0, 2, "n"))
    # One term is the target's, and one the source's.
    assert artifact.read("diff/domain.rddl").count(b"Bernoulli") == 2
    assert_exact_at_start(artifact)


@pytest.mark.parametrize("test", ["sqrt[x] == sqrt[x]", "sqrt[x] <= 1 / 0"])
def test_a_function_of_a_real_fluent_may_be_nan(tmp_path, test):
    artifact = compile_small(tmp_path, real("x", -1.0), "x' = x;", f"K * ({test})", within(-2, 2, "x"))
    assert start_value(artifact) <= 0 and not any(
        "failed its check" in note for note in artifact.manifest["notes"]
    )


@pytest.mark.parametrize(
    ("start", "cpf", "reward", "more", "policy"),
    [
        (1, "mod[n * 1103515245 + 12345, 2147483648]", "n", within(0, 2147483647, "n"), "true"),
        (1, "if (go) then 3 * n else 1", "mod[n, 2]", "", "true"),
        (1, "n + n", "n > 0", "", "true"),
        (0, "n + 1", "mod[pow[3, n], 41]", "", "true"),
        (2**53 - 2, "n + 1", "mod[n, 2]", "", "true"),
        (2**53 + 1, "n", "mod[n, 2]", "", "true"),
        (0, "n", "mod[9007199254740993, n + 2]", "", "true"),
        (0, "n", "mod[pow[3, 36], 41]", "", "true"),
        (0, "n + 1", "1", "termination { mod[pow[7, n], 1000] == 2; };", "true"),
        (36, "n", "go", within(0, 39, "n"), "mod[pow[3, n], 41] == 36"),
    ],
)
def test_ints_past_what_floats_hold_are_refused(tmp_path, start, cpf, reward, more, policy):
    with pytest.raises(LimitError, match=r"\.rddl:\d+:\d+: .* 2\^53"):
        compile_small(
            tmp_path, counter(start), f"n' = {cpf};", f"K * ({reward})", more, policy=f"go = {policy};"
        )


GUARDED_CAST = "if (abs[ceil[1 / n]] < 9) then ceil[1 / n] else 1"
LOCK = (
    "k' = if (k >= 14) then k else if (go == (mod[k, 3] == 0)) then k + 1 else 0;"
    "n' = if (k >= 14) then (n + 1) * 4294967296 * (n + 1) - 1 else n;"
)
# Tasks that pass the walks from the start, each with a valid state from which an int wraps around.
WRAPPING = {
    "cast": (counter(), "n' = n;", "K * abs[ceil[fmod[1.0, 2.0 - n]]]", within(0, 2, "n"), [2]),
    "real cast": (real("x", 1.0), "x' = x;", "K * (floor[sqrt[x]] - 1 < 0)", within(-1, 2, "x"), [-1]),
    "clamped": (counter(1), "n' = n;", "K * min[1, max[0, floor[1 / n] - 1] + 1]", within(0, 2, "n"), [0]),
    "tested": (counter(1), "n' = n;", f"K * ({GUARDED_CAST})", within(0, 2, "n"), [0]),
    "branch": (
        counter(1),
        "n' = n;",
        "K * abs[if (n > 1) then 0.5 else ceil[1 / n]]",
        within(0, 2, "n"),
        [0],
    ),
    "kept cast": (FLAG + counter(), "hit' = hit; n' = floor[1 / ~hit];", "K * (n - 1 < 5)", "", [1, 0]),
    "doubling": (counter(), "n' = if (go) then 2 * n else n + n;", "K * (n > 0)", "", [2**55]),
    "huge": (counter(), "n' = n;", "K * (1000000 * n > 0)", "", [10**13]),
    "steep": (
        counter() + counter(name="m"),
        "n' = n + 2000000 * m; m' = m;",
        "K * (1000 * n >= 0)",
        "",
        [0, 10**9],
    ),
    "two": (counter() + counter(name="m"), "n' = 99 * m; m' = 99 * n;", "K * (n > 0)", "", [1, 1]),
    "lock": (counter(name="k") + counter(), LOCK, "K * (n >= 0)", within(0, 14, "k"), [12, 0]),
}


@pytest.mark.parametrize("name", WRAPPING)
def test_no_bound_rests_on_an_int_that_wraps_around(tmp_path, name):
    *task, state = WRAPPING[name]
    rule = "go = mod[k, 3] == 0;" if name == "lock" else "go = true;"
    compiled = compile_small(tmp_path, *task, policy=rule, objective="episode")
    solved = rddl_transfer.solve(compiled.path, output=tmp_path / "solved", effort=0.01)
    for artifact in (compiled, solved):
        bound, oracle = artifact.bound, reference.branching(artifact)
        oracle.enter(state)
        truth = 0.0
        for step in range(bound.HORIZON):
            (action,) = bound.source_action([oracle.row(oracle.subs)], steps_left=bound.HORIZON - step)
            with np.errstate(all="ignore"):
                truth += (
                    DISCOUNT**step * oracle.step(oracle.prepare_actions_for_sim(bound.ACTIONS[action]))[1]
                )
        assert bound.lower_bound([state], bound.source_action([state]))[0] <= truth + 1e-9 * abs(truth)


@pytest.mark.parametrize("cpf", ["max[0, min[9, n - round[Normal(1, 1)]]]", "mod[n * n, 7] + Poisson(1.0)"])
def test_an_int_that_the_reward_cannot_feel_costs_no_proof(tmp_path, cpf):
    artifact = compile_small(tmp_path, FLAG + counter(), f"hit' = Bernoulli(0.5); n' = {cpf};", "K * hit")
    assert artifact.bound.GUARANTEE == "proven" and start_value(artifact) == pytest.approx(9)


def test_an_int_that_the_reward_cannot_feel_adds_no_noise(tmp_path):
    task = real("x", 1.0) + counter(), "x' = x + sin[x]; n' = n + Poisson(1.0);", "K * x"
    path = list(itertools.accumulate(range(11), lambda x, _: x + math.sin(x), initial=1.0))
    truth = 2 * DISCOUNT ** STEPS[:12] @ path
    assert start_value(compile_small(tmp_path, *task, objective="episode")) == pytest.approx(truth)


def test_an_unbounded_int_that_no_step_multiplies_is_still_proven(tmp_path):
    cpf = "n' = n - min[n, 2] + 3 * go - 3 * (n > 4);"
    assert_exact_at_start(compile_small(tmp_path, counter(1), cpf, "K * (n > 2)"))


@pytest.mark.parametrize(
    ("cpf", "reward", "more", "after_three_steps"),
    [
        ("n + 1", "n > 3", "", 4),
        ("n + 1", "n * n > 3", within(0, 10**18, "n"), 4),
        ("if (mod[n, 2] == 0) then div[n, 2] else 3 * n + 1", "n > 3", "", 1),
        ("min[n + 1, 99]", "if (n < 10) then pow[3, n] else 0", within(0, 99, "n"), 4),
        ("min[n + 1, 99]", "pow[1.0 * n, 20] > 5", within(0, 99, "n"), 4),
    ],
)
def test_ints_that_stay_small_are_accepted(tmp_path, cpf, reward, more, after_three_steps):
    simulator = compile_small(tmp_path, counter(1), f"n' = {cpf};", f"K * ({reward})", more).simulator
    states = simulator.reset()
    for _ in range(3):
        states = simulator.step(states, np.zeros(1, int), np.random.default_rng(0))[0]
    assert states[0, 0] == after_three_steps


@pytest.mark.parametrize(
    "reward",
    [
        "K * (1e17 * n + 3.0 - 1e17 * n)",
        "1e18 * n + K - 1e18 * n",
        "K * go * (1e18 * n + Bernoulli(0.5) - 1e18 * n)",
        "K * (if (go) then 1e18 + n - 1e18 else 1)",
        "K * (1e5 * n + 0.3 - 1e5 * n)",
    ],
)
def test_a_reward_keeps_the_rounding_that_it_has_as_written(tmp_path, reward):
    assert_exact_at_start(compile_small(tmp_path, counter(1), CYCLE, reward, within(-2, 2, "n")))


def test_an_unbounded_fluent_does_not_cancel_unless_it_is_an_int(tmp_path):
    stuck = compile_small(tmp_path / "real", real("x", "1e18"), "x' = x + 1;", "K * (x' - x)")
    assert stuck.bound.GUARANTEE == "estimated" or start_value(stuck) <= 0
    exact = compile_small(tmp_path / "int", counter(), "n' = n + 1;", "K * (n' - n)")
    assert exact.bound.GUARANTEE == "proven" and start_value(exact) == pytest.approx(20, rel=1e-6)


@pytest.mark.parametrize(("start", "scale"), [("1.0", "1e17"), ("1e17", "1.0")])
def test_unbounded_fluents_that_drown_a_term_are_sampled_as_written(tmp_path, start, scale):
    reward = f"{scale} * x + K - {scale} * y"
    artifact = compile_small(tmp_path, real("x", start) + real("y", start), "x' = x; y' = y;", reward)
    assert artifact.bound.GUARANTEE == "estimated" or start_value(artifact) <= 0


@pytest.mark.parametrize("weight", [1e308, -1e308, 1e200])
@pytest.mark.parametrize("case", ["twin-draws", "mod-zero", "debt"])
def test_a_weight_that_overflows_is_refused(tmp_path, case, weight):
    with pytest.raises(LimitError, match=r"\.rddl:8:\d+: .*overflow"):
        compile_fault(tmp_path, case, weight)


@pytest.mark.parametrize(
    "reward", ["exp[354.5 * K * hit]", "pow[1e154, K * hit]", "-exp[400 * K * hit]", "K / hit"]
)
def test_a_value_that_overflows_is_never_proven(tmp_path, reward):
    try:
        bound = compile_small(tmp_path, FLAG, "hit' = Bernoulli(0.5);", reward).bound
    except LimitError as error:
        assert "overflow" in error.cause
    else:
        assert bound.GUARANTEE != "proven"


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        ("Normal(0, 1 - x)", "the variance of Normal must be at least 0, but a reachable state"),
        ("Poisson(sqrt[1 - x])", "the rate of Poisson must be at least 0, but a reachable state"),
        ("Uniform(x, 1)", "lower end is above its upper end, but a reachable state"),
        ("Geometric(0)", "the probability of Geometric must be above 0 and at most 1, found 0"),
        ("Binomial(x, 0.5)", "the count of Binomial must be of type int"),
    ],
)
def test_a_draw_that_pyrddlgym_cannot_make_is_refused(tmp_path, draw, message):
    with pytest.raises(InputError, match=message):
        compile_small(tmp_path, real("x"), "x' = x + 1;", f"K * ({draw} > 0)")
