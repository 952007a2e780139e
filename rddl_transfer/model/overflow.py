"""The steps in which an int passes 2^53. Floats cannot follow pyRDDLGym there, so no bound rests on one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from rddl_transfer.model import algebra as a
from rddl_transfer.model.diff import Pair
from rddl_transfer.model.distributions import distribution_of
from rddl_transfer.model.dynamics import Dynamics
from rddl_transfer.model.expr import FALSE, ZERO, Expr
from rddl_transfer.model.faults import step_detectors, wide_ints
from rddl_transfer.model.graph import fluents_read
from rddl_transfer.model.intervals import Interval, Intervals, Range
from rddl_transfer.model.tails import LEAST_MASS, counting_draws

# A proof on cells covers unbounded ints up to this size. That leaves 21 bits for weights and for growth.
MODEST_INT = 2.0**32


def watching_ints(dynamics: Dynamics, pairs: Sequence[Pair]) -> Dynamics:
    """With the `overflow` of its own arithmetic and of these pairs' rewards."""
    places, rewards = dict(dynamics.places), []
    for pair in pairs:
        places |= pair.source.places | pair.target.places
        rewards += [pair.source_reward, pair.target_reward]
    during, after = dynamics.computed(rewards)
    faults = wide_ints(during + after, places, dynamics.ranges)
    if not faults:
        return dynamics
    detectors = step_detectors(faults, during, after, dynamics.next_state)
    return replace(dynamics, overflow=a.or_(a.not_(a.equal(found, ZERO)) for found in detectors))


class Overflow:
    """Whether intervals rule an overflow out, while counting draws keep off their far tails."""

    def __init__(self, dynamics: Dynamics) -> None:
        self._condition = dynamics.overflow
        self._ranges: dict[Expr, Interval] = {}
        for fluent in fluents_read([self._condition]):
            ends = dynamics.range_of(fluent)
            self._ranges[fluent] = _modest(*ends) if fluent.type == "int" and not ends.is_bounded else ends
        for draw in counting_draws([self._condition]):
            outcomes, range_of = distribution_of(draw).outcomes, Intervals(self._ranges)
            assert outcomes
            self._ranges[draw] = _modest(*outcomes.window(LEAST_MASS, *map(range_of, draw.args)))

    def is_possible(self, state: Mapping[Expr, np.ndarray] | None = None) -> bool:
        """In one of the states with these columns, or else in any valid state whose ints are modest."""
        if self._condition is FALSE:
            return False
        columns = {f: np.asarray(column, float) for f, column in (state or {}).items() if f in self._ranges}
        known = {fluent: Range(column, column, ~np.isfinite(column)) for fluent, column in columns.items()}
        return bool(np.any(Intervals(self._ranges | known)(self._condition).high))


def _modest(low: float, high: float) -> Range:
    return Range(*np.clip([low, high], -MODEST_INT, MODEST_INT).tolist())
