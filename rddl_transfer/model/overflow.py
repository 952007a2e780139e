"""The steps in which an int passes 2^53. Floats cannot follow pyRDDLGym there, so no bound rests on one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from rddl_transfer.model import algebra as a
from rddl_transfer.model.diff import Pair
from rddl_transfer.model.distributions import distribution_of
from rddl_transfer.model.dynamics import Dynamics, Overflows
from rddl_transfer.model.expr import ZERO, Expr
from rddl_transfer.model.faults import detectors, wide_ints
from rddl_transfer.model.graph import fluents_read
from rddl_transfer.model.intervals import Interval, Intervals, Range
from rddl_transfer.model.tails import LEAST_MASS, counting_draws

# A proof on cells covers unbounded ints up to this size at least. That leaves 21 bits for their weights.
MODEST_INT = 2.0**32
GREATER_INTS = (2.0**52, 2.0**48, 2.0**44, 2.0**40, 2.0**36)


def watching_ints(dynamics: Dynamics, pairs: Sequence[Pair]) -> Dynamics:
    """With the `overflows` of its own arithmetic and of these pairs' rewards."""
    places, rewards = dict(dynamics.places), []
    for pair in pairs:
        places |= pair.source.places | pair.target.places
        rewards += [pair.source_reward, pair.target_reward]
    during, after = dynamics.computed(rewards)
    faults = wide_ints(during + after, places, dynamics.ranges)
    if not faults:
        return dynamics
    roots = during + after
    found = {root: a.not_(a.equal(fault, ZERO)) for root, fault in zip(roots, detectors(faults, roots))}
    at_the_end = a.substitute(map(found.__getitem__, after), dynamics.next_state)
    overflows = Overflows(
        by_fluent={fluent: found[value] for fluent, value in dynamics.next_state.items()},
        by_reward={reward: found[reward] for reward in rewards},
        in_constraints=a.or_([*map(found.__getitem__, dynamics.preconditions), *at_the_end]),
    )
    return replace(dynamics, overflows=overflows)


class OverflowTest:
    """By intervals, while unbounded ints are within `size` and counting draws keep off their far tails."""

    def __init__(self, dynamics: Dynamics, size: float = MODEST_INT) -> None:
        self._anywhere = dynamics.overflows.among(dynamics.states)
        read = fluents_read([self._anywhere])
        self._ranges: dict[Expr, Interval] = {fluent: dynamics.range_of(fluent) for fluent in read}
        for fluent in unbounded_ints(dynamics, read):
            self._ranges[fluent] = _within(size, *self._ranges[fluent])
        self._range_of = Intervals(self._ranges)
        for draw in counting_draws([self._anywhere]):
            outcomes = distribution_of(draw).outcomes
            assert outcomes
            self._ranges[draw] = _within(size, *outcomes.window(LEAST_MASS, *map(self._range_of, draw.args)))

    def allows(self, overflow: Expr) -> bool:
        """In some valid state."""
        return bool(self._range_of(overflow).high)

    def allows_any_in(self, state: Mapping[Expr, np.ndarray]) -> bool:
        """In one of the states with these columns."""
        columns = {f: np.asarray(column, float) for f, column in state.items() if f in self._ranges}
        known = {fluent: Range(column, column, ~np.isfinite(column)) for fluent, column in columns.items()}
        return bool(np.any(Intervals(self._ranges | known)(self._anywhere).high))


# All subtasks of a task ask the same one.
modest_test = lru_cache(maxsize=1)(OverflowTest)


# Each sum of an artifact asks for it.
@lru_cache(maxsize=1)
def largest_covered_int(dynamics: Dynamics) -> float:
    """Up to this size, no step overflows that would not with modest ints."""
    overflows = dynamics.overflows
    each = [*overflows.by_fluent.values(), *overflows.by_reward.values(), overflows.in_constraints]
    ruled_out = a.or_(overflow for overflow in each if not modest_test(dynamics).allows(overflow))
    return next(
        (size for size in GREATER_INTS if not OverflowTest(dynamics, size).allows(ruled_out)), MODEST_INT
    )


def unbounded_ints(dynamics: Dynamics, fluents: Sequence[Expr]) -> list[Expr]:
    return [fluent for fluent in fluents if fluent.type == "int" and not dynamics.range_of(fluent).is_bounded]


def _within(size: float, low: float, high: float) -> Range:
    return Range(*np.clip([low, high], -size, size).tolist())
