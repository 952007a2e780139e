"""How states become a network's inputs."""

from __future__ import annotations

import numpy as np

from rddl_transfer.improve.effects import Literals, conjunctions, literals, places_of_flags
from rddl_transfer.improve.sites import Port, Sites
from rddl_transfer.meaning.operators import Op
from rddl_transfer.model import algebra as a
from rddl_transfer.model.dynamics import Dynamics
from rddl_transfer.model.expr import find
from rddl_transfer.runtime.learned import CLOCK_INPUTS, Encoder
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.runtime.offers import Conjunctions

# An int with up to so many values gets an input for each, beside the one for its size.
MOST_INT_VALUES = 16
# More would cost more than the first layer of the network does.
MOST_CONJUNCTIONS = 160


def encoder_for(dynamics: Dynamics, objective: Objective, seen: np.ndarray) -> Encoder:
    """Numbers are standardised over the columns of `seen`."""
    flags, tests, numbers = [], [], []
    for row, fluent in enumerate(dynamics.states):
        low, high = dynamics.ranges[fluent]
        if fluent.type == "bool":
            flags.append(row)
        elif fluent.is_enum or (fluent.type == "int" and high - low < MOST_INT_VALUES):
            tests += [(row, value) for value in np.arange(low, high + 1)]
        if fluent.type in ("int", "real"):
            numbers.append(row)
    values = np.ma.masked_invalid(seen[numbers].astype(float)).clip(-1e100, 1e100)
    centres, spreads = np.ma.filled(values.mean(axis=1), 0.0), np.ma.filled(values.std(axis=1), 0.0)
    # A number that has not moved yet is taken to move by about its own size.
    spreads = np.where(spreads > 1e-9 * np.abs(centres), spreads, np.maximum(np.abs(centres), 1))
    return Encoder(
        flags=np.array(flags, int),
        tested=np.array([row for row, _ in tests], int),
        tested_values=np.array([value for _, value in tests], float),
        numbers=np.array(numbers, int),
        centres=centres,
        gains=1 / spreads,
        conjunctions=_conjunctions(dynamics),
        horizon=objective.horizon,
        is_stationary=not objective.is_episode,
    )


def input_ports(encoder: Encoder, dynamics: Dynamics, sites: Sites) -> list[Port]:
    fluents = dynamics.states
    return [
        *(sites.port(fluents[row], "flag") for row in encoder.flags),
        *(sites.port(fluents[row], value) for row, value in zip(encoder.tested, encoder.tested_values)),
        *(sites.port(fluents[row], "number") for row in encoder.numbers),
        *((None, None) for _ in encoder.conjunctions.signs),
        *((None, index) for index in range(CLOCK_INPUTS)),
    ]


def _conjunctions(dynamics: Dynamics) -> Conjunctions:
    """The bools that the dynamics test together. A disjunction is the conjunction of their negations."""
    places = places_of_flags(dynamics)
    found: dict[Literals, None] = {}
    for expr in find(dynamics.next_state.values(), Op.AND, Op.OR):
        tested = literals(a.conjuncts(expr), places) if expr.op is Op.AND else literals(expr.args, places, -1)
        if len(tested) > 1:
            found[tested] = None
    return conjunctions(list(found) if len(found) <= MOST_CONJUNCTIONS else [], len(places))
