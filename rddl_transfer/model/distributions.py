"""The records of the distributions, applied to ground draws."""

from __future__ import annotations

from collections.abc import Sequence

from rddl_transfer.errors import InputError, Place
from rddl_transfer.meaning.distributions import DISTRIBUTIONS, Distribution, Parameter
from rddl_transfer.meaning.operators import Op
from rddl_transfer.model import algebra as a
from rddl_transfer.model.expr import FALSE, TRUE, Expr, constant


def distribution_of(draw: Expr) -> Distribution:
    return DISTRIBUTIONS[draw.payload.distribution]


def mean(draw: Expr) -> Expr | None:
    """The expected value given the parameters, where it is a plain expression of them."""
    formula = distribution_of(draw).mean
    return formula(_build, *draw.args) if formula else None


def violations(record: Distribution, parameters: Sequence[Expr]) -> list[tuple[str, Expr]]:
    """Each way for these parameters to make pyRDDLGym fail: a complaint, and the condition for it."""
    found = [
        (f"the {declared.name} of {record.name} must be {declared.demand}", _is_outside(value, declared))
        for declared, value in zip(record.parameters * len(parameters), parameters)
    ]
    if record.joint:
        found.append((record.joint.complaint, record.joint.is_broken(_build, *parameters)))
    return [(complaint, condition) for complaint, condition in found if condition is not FALSE]


def check_constants(record: Distribution, parameters: Sequence[Expr], at: Place | None) -> None:
    known = [parameter.payload for parameter in parameters if parameter.is_constant]
    for complaint, condition in violations(record, parameters) if known else ():
        if condition is TRUE:
            raise InputError(f"{complaint}, found {', '.join(f'{value:g}' for value in known)}", at)


def _is_outside(value: Expr, declared: Parameter) -> Expr:
    demands = []
    if declared.low is not None:
        demands.append(_build(Op.LESS if declared.excludes_low else Op.AT_MOST, declared.low, value))
    if declared.high is not None:
        demands.append(_build(Op.AT_MOST, value, declared.high))
    return a.not_(a.and_(demands))


def _build(op: Op, *operands: Expr | float) -> Expr:
    return a.apply(op, *(x if isinstance(x, Expr) else constant(x) for x in operands))
