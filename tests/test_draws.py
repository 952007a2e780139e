"""Every distribution's record against SciPy, from the least parameters to the greatest."""

import itertools
import math
import re

import numpy as np
import pytest
from scipy import special, stats

from helpers import ROOT
from laws import LAWS
from rddl_transfer.meaning.distributions import DISTRIBUTIONS
from rddl_transfer.meaning.operators import Op
from rddl_transfer.meaning.outcomes import MASS_ERROR
from rddl_transfer.meaning.ranges import Range
from rddl_transfer.runtime.functions import lngamma
from rddl_transfer.runtime.masses import MASSES

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:scipy")

SAMPLES = 10_000
# By the DKW inequality, a right sampler strays further once in a million times.
FURTHEST = math.sqrt(math.log(2e6) / (2 * SAMPLES))
SHAPES = [1e-6, 0.002, 0.4, 1, 2.5, 300, 1e9]
CHANCES = [1e-9, 0.01, 0.3, 0.5, 0.93, 1 - 1e-9, 1]
SCALES = [1e-8, 3, 1e12]


# The values to try for each parameter.
CASES = {
    "Bernoulli": [[0, *CHANCES]],
    "Discrete": [[0.25], [0], [0.7], [0.05], [0]],
    "Poisson": [[0, 1e-9, 0.02, 1, 9.5, 39.9, 40.1, 69, 75, 95, 700, 1e4, 1e6, 2e6, 1e9, 1e12]],
    "Binomial": [[0, 1, 12, 81, 135, 700, 5000, 10**7, 10**12], [0, 0.1, *CHANCES]],
    "Geometric": [CHANCES],
    "NegativeBinomial": [[0.002, 0.4, 3, 75, 1e5], [1e-6, *CHANCES[1:]]],
    "Uniform": [[-1e12, -1, 0], [1e-8, 3]],
    "Exponential": [SCALES],
    "Gamma": [SHAPES, [0.5, 1e6]],
    "Beta": [SHAPES[:-1], SHAPES[:-1]],
    "ChiSquare": [SHAPES],
    "Student": [[0.05, *SHAPES[2:]]],
    "Weibull": [SHAPES[1:], [3]],
    "Pareto": [SHAPES[1:], [3]],
    "Gompertz": [SHAPES, SCALES],
    "Kumaraswamy": [SHAPES[1:-1], SHAPES[1:]],
    **{name: [[-5, 0], SCALES] for name in ("Normal", "Gumbel", "Laplace", "Cauchy")},
}
COUNTING = [name for name, record in DISTRIBUTIONS.items() if record.type == "int"]


def settings(name):
    return [tuple(map(float, values)) for values in itertools.product(*CASES[name])]


def sample(record, uniforms, parameters):
    with np.errstate(all="ignore"):
        return np.asarray(record.sampler(*uniforms, *parameters), float)


def test_the_records_are_the_grammar_s_words_and_all_are_tested():
    grammar = (ROOT / "rddl_transfer/language/grammar.lark").read_text()
    words = re.findall(r'"(\w+)"', grammar.split("!?distribution:")[1].split("\n\n")[0])
    assert {*words, "Discrete"} - {"KronDelta", "DiracDelta"} == DISTRIBUTIONS.keys() == CASES.keys()
    assert {name: record.outcomes.mass for name, record in DISTRIBUTIONS.items() if record.outcomes} == MASSES


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_draws_follow_scipy_and_keep_to_their_support(name):
    record, generator = DISTRIBUTIONS[name], np.random.default_rng(0)
    for parameters in settings(name):
        exact = LAWS[name](*parameters)
        low, high = record.support(*(Range(value, value) for value in parameters))
        # Constant parameters may take another path than those that vary with the state.
        for given in (parameters, [np.full(SAMPLES, value) for value in parameters]):
            drawn = np.sort(sample(record, generator.random((record.uniforms, SAMPLES)), given))
            assert low <= drawn[0] <= drawn[-1] <= high, parameters
            # Floats cannot follow these distributions all the way to 0, 1 and infinity.
            points = drawn[:: SAMPLES // 25].clip(-1e150, 1e150)
            if record.type == "real":
                points = np.where(np.abs(points) < 1e-290, 1e-290, points)
                points = np.minimum(points, 1 - 1e-13) if high == 1 else points
            seen = drawn.searchsorted(points, "right") / SAMPLES
            assert np.abs(seen - exact.cdf(points)).max() < FURTHEST, parameters


@pytest.mark.parametrize(
    ("name", "parameters"),
    [("Poisson", (39.0,)), ("Poisson", (41.0,)), ("Binomial", (82.0, 0.5)), ("Binomial", (900.0, 0.95))],
)
def test_counts_have_the_right_masses_on_each_side_of_a_change_of_method(name, parameters):
    size, record = 200_000, DISTRIBUTIONS[name]
    drawn = sample(record, np.random.default_rng(0).random((1, size)), [np.full(size, p) for p in parameters])
    expected = size * LAWS[name](*parameters).pmf(np.arange(1000))
    seen, is_common = np.bincount(drawn.astype(int), minlength=1000), expected > 10
    pooled = ([*counts[is_common], counts[~is_common].sum()] for counts in (seen, expected))
    assert stats.chisquare(*pooled).pvalue > 1e-4


@pytest.mark.parametrize(
    ("name", "grids"),
    [
        ("Poisson", [np.arange(0.25, 300, 0.25)]),
        ("Binomial", [np.arange(1.0, 260), [0.1, 0.3, 0.45, 0.5, 0.6]]),
        ("NegativeBinomial", [np.arange(1.0, 260), [0.3, 0.5, 0.8]]),
    ],
)
def test_no_band_of_ordinary_parameters_goes_wrong(name, grids):
    size, record = 60, DISTRIBUTIONS[name]
    parameters = [grid.ravel() for grid in np.meshgrid(*grids)]
    uniforms = np.random.default_rng(0).random((record.uniforms, size, len(parameters[0])))
    mean, variance = LAWS[name](*parameters).stats()
    errors = (sample(record, uniforms, parameters).mean(axis=0) - mean) / np.sqrt(variance / size)
    assert np.abs(errors).max() < 5 and abs(errors.mean()) < 0.15


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_the_mean_is_scipy_s(name):
    record = DISTRIBUTIONS[name]
    for parameters in settings(name) if record.mean else ():
        mean = record.mean(lambda op, *operands: op.record.function(*operands), *parameters)
        assert mean == pytest.approx(LAWS[name](*parameters).mean(), rel=1e-9, abs=1e-15)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_a_draw_depends_on_its_own_row_alone_even_at_the_ends_of_the_noise(name):
    record = DISTRIBUTIONS[name]
    ends = np.array(list(itertools.product([0.0, 0.37, 1 - 2.0**-53], repeat=record.uniforms)))[::2]
    rows = np.array(
        [(*u, *parameters) for parameters in settings(name)[1::5] or settings(name) for u in ends]
    )
    together = sample(record, rows.T[: record.uniforms], rows.T[record.uniforms :])
    assert not np.isnan(together).any()
    assert np.isfinite(together).all() or name in ("Pareto", "Weibull")
    for index in range(0, len(rows), 1 + len(rows) // 20):
        alone = rows[index, :, np.newaxis]
        assert sample(record, alone[: record.uniforms], alone[record.uniforms :]) == together[index]


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_invalid_parameters_neither_raise_nor_hang(name):
    record, odd = (
        DISTRIBUTIONS[name],
        [-3.0, 0.0, 1e-320, 0.5, 2.5, 1e18, 1e300, math.inf, -math.inf, math.nan],
    )
    rows = np.array(list(itertools.product(odd, repeat=len(record.parameters))))
    uniforms = np.random.default_rng(0).random((record.uniforms, len(rows)))
    assert sample(record, uniforms, rows.T).shape == (len(rows),)
    for row in rows[:: len(record.parameters) + 1].tolist():
        assert sample(record, uniforms, row).shape == (len(rows),)
    if record.outcomes:
        masses = record.outcomes.mass(np.arange(2.0 if name == "Bernoulli" else 200.0)[:, None], *rows.T)
        is_modest = ~((rows > 1e17) & (rows < math.inf) | (rows == 1e-320)).any(axis=1)
        assert ((masses >= 0) & (masses <= 1)).all()
        assert masses.sum(axis=0)[is_modest] == pytest.approx(1)


@pytest.mark.parametrize("name", COUNTING)
def test_masses_and_windows_are_scipy_s(name):
    outcomes = DISTRIBUTIONS[name].outcomes
    for parameters in settings(name):
        exact = LAWS[name](*parameters)
        if exact.mean() > 2e6:
            continue
        for tail in (1e-6, 1e-90):
            first, last = outcomes.window(tail, *((value, value) for value in parameters))
            assert exact.cdf(first - 1) + exact.sf(last) <= tail, parameters
            assert last - first <= 50 + 10 * -math.log(tail) * exact.std() or name == "NegativeBinomial"
        # SciPy's Poisson mass cancels large terms. The other masses here are made from our Poisson one.
        error = MASS_ERROR + (1e-14 * exact.mean() if name == "Poisson" else 0)
        values = np.unique(np.linspace(first, last, 40).round())
        assert outcomes.mass(values, *parameters) == pytest.approx(exact.pmf(values), rel=error, abs=1e-100)


@pytest.mark.parametrize(
    ("name", "ranges"),
    [
        ("Poisson", [(60.0, 200.0)]),
        ("Binomial", [(300.0, 700.0), (0.2, 0.6)]),
        ("Geometric", [(0.05, 1.0)]),
        ("NegativeBinomial", [(40.0, 75.0), (0.2, 0.4)]),
    ],
)
def test_a_window_holds_for_every_parameter_in_its_ranges(name, ranges):
    outcomes = DISTRIBUTIONS[name].outcomes
    first, last = outcomes.window(1e-9, *ranges)
    exact = LAWS[name](*np.meshgrid(*(np.linspace(*ends, 5) for ends in ranges)))
    assert 1e-13 < (exact.cdf(first - 1) + exact.sf(last)).max() <= 1e-9
    assert outcomes.window(1e-9, *[(-math.inf, math.inf)] * len(ranges))[1] == math.inf


def test_lngamma_is_scipy_s():
    x = np.geomspace(1e-300, 1e300, 2001).tolist() + np.linspace(0.1, 20, 200).tolist()
    with np.errstate(all="ignore"):
        assert Op.LNGAMMA.record.function(np.array(x)) == pytest.approx(
            special.gammaln(x), rel=1e-12, abs=2e-12
        )
        assert np.isnan(lngamma(np.array([0.0, -1.5, math.nan]))).all()
