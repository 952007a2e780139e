"""What the compiler knows of each distribution: valid parameters, support and mean."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rddl_transfer.errors import InputError, Place
from rddl_transfer.model.algebra import apply
from rddl_transfer.model.expr import Expr, constant
from rddl_transfer.model.operators import Op

FINITE = ("Bernoulli", "Discrete")
# How far from 1 pyRDDLGym lets the probabilities of a Discrete sum.
SUM_TOLERANCE = 1.001e-5

PROBABILITY_AT = {"Bernoulli": 0, "Geometric": 0, "Binomial": 1, "NegativeBinomial": 1}
POSITIVE_AT = {
    **dict.fromkeys(("Exponential", "Student", "ChiSquare", "NegativeBinomial"), (0,)),
    **dict.fromkeys(("Weibull", "Gamma", "Beta", "Pareto", "Gompertz", "Kumaraswamy"), (0, 1)),
    **dict.fromkeys(("Gumbel", "Laplace", "Cauchy"), (1,)),
}
NOT_NEGATIVE_AT = {"Normal": 1, "Poisson": 0, "Binomial": 0}

SUPPORT = {
    **dict.fromkeys(("Bernoulli", "Beta", "Kumaraswamy"), (0.0, 1.0)),
    **dict.fromkeys(("Poisson", "Exponential", "Weibull", "Gamma", "NegativeBinomial"), (0.0, math.inf)),
    **dict.fromkeys(("Geometric", "Pareto", "Gompertz", "ChiSquare"), (0.0, math.inf)),
}


def check_parameters(name: str, parameters: Sequence[Expr], at: Place | None) -> None:
    """Refuse the parameters that are constants and out of range."""
    for index, parameter in enumerate(parameters):
        if not parameter.is_constant:
            continue
        value = parameter.payload
        if (name == "Discrete" and value < 0) or (PROBABILITY_AT.get(name) == index and not 0 <= value <= 1):
            raise InputError(f"the probability of {name} must be from 0 to 1, found {value:g}", at)
        if (index in POSITIVE_AT.get(name, ()) and value <= 0) or (
            NOT_NEGATIVE_AT.get(name) == index and value < 0
        ):
            raise InputError(f"parameter {index + 1} of {name} must be positive, found {value:g}", at)
    if all(parameter.is_constant for parameter in parameters):
        values = [parameter.payload for parameter in parameters]
        if name == "Discrete" and not abs(sum(values) - 1) <= SUM_TOLERANCE:
            raise InputError(f"the probabilities of Discrete must sum to 1, found {sum(values):g}", at)
        if name == "Uniform" and values[0] > values[1]:
            raise InputError(f"Uniform's lower end {values[0]:g} is above its upper end {values[1]:g}", at)


def mean(draw: Expr) -> Expr | None:
    """The expected value given the parameters, where it is a plain expression of them."""
    match draw.payload[0]:
        case "Bernoulli" | "Normal" | "Poisson" | "Exponential" | "Laplace" | "ChiSquare":
            return draw.args[0]
        case "Uniform":
            return apply(Op.DIV, apply(Op.ADD, *draw.args), constant(2))
        case "Gamma" | "Binomial":
            return apply(Op.MUL, *draw.args)
    return None
