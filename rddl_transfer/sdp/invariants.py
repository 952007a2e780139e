"""Which invariants a step can break. Those end episodes, so every term depends on their fluents."""

from __future__ import annotations

import math

import numpy as np

from rddl_transfer.meaning.operators import Op
from rddl_transfer.model import algebra as a
from rddl_transfer.model.distributions import distribution_of
from rddl_transfer.model.dynamics import Dynamics
from rddl_transfer.model.expr import Expr, find
from rddl_transfer.model.graph import fluents_read
from rddl_transfer.model.tails import finite_values
from rddl_transfer.sdp.outcomes import MOST_OUTCOMES, Outcomes
from rddl_transfer.xadd.axes import finite_axes
from rddl_transfer.xadd.cases import Cases
from rddl_transfer.xadd.grid import Decisions, Grid
from rddl_transfer.xadd.linear import Linearizer

# Trying one invariant takes milliseconds at this size, and trying this many takes about a second.
MOST_CASES = 2**16
MOST_CHECKED = 500


def breakable_invariants(dynamics: Dynamics) -> list[Expr]:
    """Those that interval analysis cannot clear, less those that trying every case clears."""
    suspects = dynamics.breakable_invariants
    if len(suspects) > MOST_CHECKED:
        return suspects
    conditions = [(c, set(fluents_read([c]))) for c in (*dynamics.invariants, *dynamics.preconditions)]
    after = a.substitute(suspects, dynamics.next_state)
    return [before for before, held in zip(suspects, after) if not _always_holds(held, conditions, dynamics)]


def _always_holds(held: Expr, conditions: list[tuple[Expr, set[Expr]]], dynamics: Dynamics) -> bool:
    fluents = fluents_read([held])
    axes, draws = finite_axes(dynamics.ranges, fluents), find([held], Op.DRAW)
    if len(axes) < len(fluents) or not all(distribution_of(draw).is_finite for draw in draws):
        return False
    count = math.prod(len(finite_values(draw)) for draw in draws)
    if count > MOST_OUTCOMES or count * math.prod(axis.size for axis in axes) > MOST_CASES:
        return False
    outcomes = Outcomes(draws, finite_values)
    grid = Grid(axes, [], False, Linearizer())
    cases = Cases(grid, np.arange(grid.size), Decisions())
    drawn, chance = outcomes.weigh(cases)
    assumed = cases.holds(a.and_(condition for condition, read in conditions if read.issubset(fluents)))
    return not (assumed & (chance > 0) & ~cases.plain(held, "an invariant", drawn)).any()
