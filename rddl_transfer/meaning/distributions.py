"""RDDL's distributions. Checks, intervals, means, the solvers and generated code read these records."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rddl_transfer.meaning.operators import Op
from rddl_transfer.meaning.outcomes import LARGEST_COUNT, Categories, Coin, Counts, Outcomes
from rddl_transfer.meaning.ranges import greater, lesser, where
from rddl_transfer.runtime import counts, draws, masses

# How far from 1 pyRDDLGym lets the probabilities of a Discrete sum.
SUM_TOLERANCE = 1.001e-5
# The least chance of success, and the least count of them, whose masses are computed without underflow.
TINY = 1e-150
INF = math.inf


class Parameter(NamedTuple):
    name: str
    low: float | None = None
    high: float | None = None
    excludes_low: bool = False
    type: str = "real"

    @property
    def demand(self) -> str:
        if self.high is not None:
            return "above 0 and at most 1" if self.excludes_low else "from 0 to 1"
        return "positive" if self.excludes_low else "at least 0"


class Joint(NamedTuple):
    """A demand on the parameters together."""

    complaint: str
    is_broken: Callable[..., Any]


@dataclass(frozen=True)
class Distribution:
    """Formulas take `f(op, *operands)`, which builds an expression, and then the parameters."""

    name: str
    type: str
    # Discrete repeats its one parameter for each value.
    parameters: tuple[Parameter, ...]
    # A function of `uniforms` numbers from [0, 1) and the parameters. Generated code calls it by name.
    sampler: Callable[..., np.ndarray]
    uniforms: int = 1
    # The least and greatest value, from the ranges of the parameters.
    support: Callable[..., tuple[Any, Any]] = lambda *_: (-INF, INF)
    # The mean, where it always exists and is a plain formula.
    mean: Callable[..., Any] | None = None
    outcomes: Outcomes | None = None
    joint: Joint | None = None

    @property
    def is_finite(self) -> bool:
        return self.outcomes is not None and self.type != "int"


def _positive(name: str) -> Parameter:
    return Parameter(name, 0.0, excludes_low=True)


def _first(_: Callable, mean: Any, *others: Any) -> Any:
    return mean


def _from_zero(*_: Any) -> tuple[float, float]:
    return 0.0, INF


def _unit(*_: Any) -> tuple[float, float]:
    return 0.0, 1.0


def _misses_one(f: Callable, *chances: Any) -> Any:
    whole = chances[0]
    for chance in chances[1:]:
        whole = f(Op.ADD, whole, chance)
    return f(Op.LESS, SUM_TOLERANCE, f(Op.ABS, f(Op.SUB, whole, 1)))


CHANCE, SUCCESS = Parameter("probability", 0.0, 1.0), Parameter("probability", 0.0, 1.0, excludes_low=True)
MEAN, SHAPE, SCALE = Parameter("mean"), _positive("shape"), _positive("scale")
FREEDOM, SHAPES = _positive("degrees of freedom"), (_positive("first shape"), _positive("second shape"))

_RECORDS = (
    Distribution(
        "Bernoulli", "bool", (CHANCE,), np.less, mean=_first, outcomes=Coin(masses.bernoulli_mass),
        support=lambda p: (where(p.undefined, 0.0, 1.0 * (p.low >= 1)), 1.0 * (p.high > 0)),
    ),
    Distribution(
        "Discrete", "enum", (CHANCE,), draws.draw_discrete, outcomes=Categories(masses.discrete_mass),
        support=lambda *chances: (0.0, len(chances) - 1.0),
        joint=Joint("the probabilities of Discrete must sum to 1", _misses_one),
    ),
    Distribution(
        "Poisson", "int", (Parameter("rate", 0.0),), counts.draw_poisson, mean=_first,
        support=lambda rate: (0.0, where(rate.high > 0, INF, 0.0)),
        outcomes=Counts(masses.poisson_mass, ((0.0, 2 * LARGEST_COUNT),), lambda k, rate: rate / (k + 1)),
    ),
    Distribution(
        "Binomial", "int", (Parameter("count", 0.0, type="int"), CHANCE), counts.draw_binomial,
        support=lambda n, p: (0.0, greater(n.high, 0.0)),
        mean=lambda f, n, p: f(Op.MUL, n, p),
        outcomes=Counts(
            masses.binomial_mass, ((0.0, 2 * LARGEST_COUNT), (0.0, 1.0)),
            lambda k, n, p: (n - k) / (k + 1) * p / (1 - p) if k < n else 0.0,
        ),
    ),
    Distribution(
        "Geometric", "int", (SUCCESS,), counts.draw_geometric,
        support=lambda p: (1.0, where(p.low < 1, INF, 1.0)),
        mean=lambda f, p: f(Op.DIV, 1, p),
        outcomes=Counts(masses.geometric_mass, ((1.0, TINY),), lambda k, p: 1 - p),
    ),
    Distribution(
        "NegativeBinomial", "int", (_positive("count"), SUCCESS), counts.draw_negative_binomial, 3,
        support=_from_zero,
        mean=lambda f, r, p: f(Op.DIV, f(Op.MUL, r, f(Op.SUB, 1, p)), p),
        outcomes=Counts(
            masses.negative_binomial_mass, ((TINY, 2 * LARGEST_COUNT), (1.0, TINY)),
            lambda k, r, p: max((k + r) / (k + 1), 1.0) * (1 - p),
        ),
    ),
    Distribution(
        "Uniform", "real", (Parameter("lower end"), Parameter("upper end")), draws.draw_uniform,
        support=lambda low, high: (lesser(low.low, high.high), greater(low.low, high.high)),
        mean=lambda f, low, high: f(Op.DIV, f(Op.ADD, low, high), 2),
        joint=Joint("Uniform's lower end is above its upper end", lambda f, low, high: f(Op.LESS, high, low)),
    ),
    Distribution(
        "Normal", "real", (MEAN, Parameter("variance", 0.0)), draws.draw_normal, 2, mean=_first,
        support=lambda mean, v: (where(v.high > 0, -INF, mean.low), where(v.high > 0, INF, mean.high)),
    ),
    Distribution("Exponential", "real", (_positive("mean"),), draws.draw_exponential, 1, _from_zero, _first),
    Distribution(
        "Gamma", "real", (SHAPE, SCALE), draws.draw_gamma, 2, _from_zero,
        mean=lambda f, shape, scale: f(Op.MUL, shape, scale),
    ),
    Distribution(
        "Beta", "real", SHAPES, draws.draw_beta, 4, _unit, mean=lambda f, a, b: f(Op.DIV, a, f(Op.ADD, a, b))
    ),
    Distribution("ChiSquare", "real", (FREEDOM,), draws.draw_chi_square, 2, _from_zero, _first),
    Distribution("Student", "real", (FREEDOM,), draws.draw_student, 4),
    Distribution("Weibull", "real", (SHAPE, SCALE), draws.draw_weibull, 1, _from_zero),
    Distribution("Pareto", "real", (SHAPE, SCALE), draws.draw_pareto, 1, _from_zero),
    Distribution("Gompertz", "real", (SHAPE, SCALE), draws.draw_gompertz, 1, _from_zero),
    Distribution("Kumaraswamy", "real", SHAPES, draws.draw_kumaraswamy, 1, _unit),
    Distribution(
        "Gumbel", "real", (MEAN, SCALE), draws.draw_gumbel,
        mean=lambda f, mean, scale: f(Op.ADD, mean, f(Op.MUL, np.euler_gamma, scale)),
    ),
    Distribution("Laplace", "real", (MEAN, SCALE), draws.draw_laplace, mean=_first),
    Distribution("Cauchy", "real", (MEAN, SCALE), draws.draw_cauchy),
)  # fmt: skip
DISTRIBUTIONS = {record.name: record for record in _RECORDS}
