"""Expressions mean what they mean in pyRDDLGym, before and after printing."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ks_2samp

import rddl_transfer
import reference
from helpers import bundled, bundled_policy, compile_small, real, write_task
from rddl_transfer.language.files import read_pair
from rddl_transfer.model.ground import Grounder

WEIGHTED = {"types": "o : object;", "objects": "o : {a, b, c};", "values": "W(a) = 1; W(b) = 2; W(c) = 3;"}
WEIGHTS = "W(o) : { non-fluent, int, default = 0 };" + real("x")


def values_of(folder, expression):
    """Ours, pyRDDLGym's, and pyRDDLGym's of what we print."""
    files = write_task(folder, WEIGHTS, "x' = x;", expression, **WEIGHTED)
    task = read_pair(files).source
    printed = folder / "printed.rddl"
    printed.write_text(task.domain_text())
    with np.errstate(all="ignore"):
        theirs = [reference.simulator(domain, files[1]).sample_reward() for domain in (files[0], printed)]
    return [float(Grounder(task).expression(task.domain.reward, "reward").payload), *theirs]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("sum_{?i:o}[W(?i)] + 1", 9),
        ("sum_{?i:o}[W(?i)] - sum_{?j:o}[W(?j)]", -12),
        ("(sum_{?i:o}[W(?i)]) - sum_{?j:o}[W(?j)]", 0),
        ("~exists_{?i:o}[W(?i) > 5] ^ false", 1),
        ("2 * if (false) then 1 else 2 + 10", 24),
        ("~false * 3 + (true + true)", 5),
        ("false => false => false", 0),
        ("3 > 2 > 1", 0),
        ("7 / 2 + 0 * (1 / 0)", 3.5),
        ("div[-7, 2] * 1000 + mod[-7, 2] * 100 + fmod[-7.5, 2] + round[2.5] * 10", -3879.5),
        ("K -1 + .5", 0.5),
        ("W(argmax_{?i:o}[-abs[W(?i) - 2]]) + (avg_{?i:o} W(?i)) * prod_{?i:o} W(?i)", 14),
        ("det_{?i:o, ?j:o}[(?i == ?j) * W(?i)]", 6),
        ("log[8, 2] + gamma[4] + hypot[3, 4] + sgn[-2] + ceil[0.1] + floor[-0.1]", 13),
    ],
)
def test_traps(tmp_path, expression, expected):
    assert values_of(tmp_path, expression) == pytest.approx([expected] * 3)


def numbers(inner):
    joined = st.tuples(inner, st.sampled_from(["+", "-", "*", "<", ">=", "=="]), inner).map(" ".join)
    return st.one_of(
        joined,
        joined.map("({})".format),
        inner.map("- {}".format),
        st.tuples(inner, inner).map(lambda parts: "min[{}, {}]".format(*parts)),
        st.tuples(inner, inner, inner, inner).map(
            lambda parts: "if (({}) < ({})) then {} else {}".format(*parts)
        ),
    )


@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(st.recursive(st.sampled_from(["1", "2", "0.1", "0.3", "true", "K"]), numbers, max_leaves=10))
def test_random_expressions_agree_to_the_last_bit(tmp_path_factory, expression):
    ours, theirs, reprinted = values_of(tmp_path_factory.mktemp("expression"), expression)
    assert ours == theirs == reprinted


@pytest.mark.parametrize("count", [7, 8, 19, 150])
def test_sums_round_as_in_pyrddlgym(tmp_path, count):
    names = [f"n{index}" for index in range(count)]
    values = " ".join(
        f"V({name}) = {value:.6f};" for name, value in zip(names, np.random.default_rng(0).random(count))
    )
    options = {"types": "o : object;", "objects": f"o : {{{', '.join(names)}}};", "values": values}
    files = write_task(
        tmp_path,
        "V(o) : { non-fluent, real, default = 0.0 };" + real("x"),
        "x' = x;",
        "sum_{?i:o} V(?i)",
        **options,
    )
    task = read_pair(files).source
    assert (
        Grounder(task).expression(task.domain.reward, "reward").payload
        == reference.simulator(*files).sample_reward()
    )


def test_numbers_that_pyrddlgym_rejects_are_read_but_never_written(tmp_path):
    files = write_task(tmp_path, real("x", "1."), "x' = x;", "K * 1e-7 * x", settings="discount = 1;")
    folder = rddl_transfer.diff(*files, set={"K": 3}, output=tmp_path / "out").path / "diff"
    assert reference.simulator(
        folder / "domain.rddl", folder / "instance.rddl"
    ).sample_reward() == pytest.approx(2e-7)


DRAWS = [
    "Uniform(-1, 3)", "Normal(1, 4)", "Poisson(3.5)", "Poisson(900)", "Exponential(2)", "Weibull(1.5, 2)",
    "Gamma(0.4, 2)", "Gamma(5, 0.5)", "Binomial(12, 0.8)", "Binomial(5000, 0.3)", "NegativeBinomial(3, 0.4)",
    "Beta(2, 5)", "Geometric(0.2)", "Pareto(3, 2)", "Student(4)", "Gumbel(1, 2)", "Laplace(1, 2)",
    "Cauchy(1, 2)", "Gompertz(2, 3)", "ChiSquare(3)", "Kumaraswamy(2, 5)", "Bernoulli(0.3) + Bernoulli(0.3)",
    "W(UnnormDiscrete_{?i:o}[W(?i)])", "sum_{?i:o}[Bernoulli(0.5)]", "sum_{?i:o}[W(?i) * normal(?i)]",
    "sum_{?i:o}[W(?i) * student(?i)]", "sum_{?i:o}[W(?i) * shares(?i)]",
    "sum_{?i:o}[W(?i) * counts(?i)]",
    "sum_{?i:o, ?j:o}[W(?i) * inverted(?i, ?j)]", "sum_{?i:o, ?j:o}[W(?i) * factor(?i, ?j)]",
    "det_{?i:o, ?j:o}[skewed(?i, ?j)]",
]  # fmt: skip
VECTORS = {
    "cov(?i, ?j)": "1 + (?i == ?j) * (W(?i) + jitter)",
    "skewed(?i, ?j)": "cov(?i, ?j) + 0.1 * W(?j)",
    "chance(?i)": "W(?i) / 6",
    "jitter": "Uniform(0, 1)",
    "normal(?i)": "MultivariateNormal[?i](W(_), cov(_, _))",
    "student(?i)": "MultivariateStudent[?i](W(_), cov(_, _), TRIALS)",
    "shares(?i)": "Dirichlet[?i](W(_))",
    "counts(?i)": "Multinomial[?i](TRIALS, chance(_))",
    "inverted(?i, ?j)": "inverse[row=?i, col=?j][skewed(?i, ?j)]",
    "factor(?i, ?j)": "cholesky[row=?j, col=?i][cov(?i, ?j)]",
}


def test_every_distribution_and_matrix_operator_agrees_with_pyrddlgym(tmp_path):
    interms = (
        f"{head.replace('?i', 'o').replace('?j', 'o')} : {{ interm-fluent, real }};" for head in VECTORS
    )
    pvariables = WEIGHTS + "TRIALS : { non-fluent, int, default = 7 };" + "".join(interms)
    pvariables += "".join(real(f"d{index}") for index in range(len(DRAWS)))
    cpfs = "x' = x;" + "".join(f"d{index}' = {draw};" for index, draw in enumerate(DRAWS))
    cpfs += "".join(f"{head} = {body};" for head, body in VECTORS.items())
    simulator = compile_small(tmp_path, pvariables, cpfs, "K", task_options=WEIGHTED).simulator
    ours = simulator.step(simulator.reset(20_000), np.zeros(20_000, int), np.random.default_rng(0))[0]
    sampler = reference.simulator(tmp_path / "domain.rddl", tmp_path / "instance.rddl")
    sampler.seed(0)
    theirs = np.array([list(sampler.step({})[0].values()) for _ in range(2500)], float)
    chances = {
        draw: ks_2samp(ours[:, column], theirs[:, column]).pvalue for column, draw in enumerate(DRAWS, 1)
    }
    assert {draw for draw, chance in chances.items() if not chance > 1e-4} == set()


@pytest.mark.parametrize(
    "save",
    [
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: (
            b"// caf\xe9 \xff \xc3\xa9\x0c\n" + data.replace(b"    ", b"\t").rstrip() + b" // no newline"
        ),
        lambda data: data.replace(b" = ", b"\xc2\xa0=\xc2\xa0"),
    ],
)
def test_files_as_people_save_them(tmp_path, compiled, save):
    folder = tmp_path / "my files (é)"
    folder.mkdir()
    originals = [*bundled("powergen"), bundled_policy("powergen")]
    for path in originals:
        (folder / path.name).write_bytes(save(path.read_bytes()))
    *pair, policy = (folder / path.name for path in originals)
    artifact = rddl_transfer.compile(*pair, policy=policy, output=folder / "out dir")
    for name in ("lower_bound.py", "simulator.py", "diff/domain.rddl"):
        assert artifact.read(name) == compiled("powergen").read(name)
