"""Which values of a draw to list, and what leaving out the far tail of a counting draw can cost.

docs/guarantees.md derives the charge.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.meaning.operators import Op
from rddl_transfer.meaning.outcomes import MASS_ERROR
from rddl_transfer.model.distributions import distribution_of
from rddl_transfer.model.dynamics import Dynamics
from rddl_transfer.model.expr import Expr, find
from rddl_transfer.model.graph import fluents_read
from rddl_transfer.model.intervals import Intervals, Range
from rddl_transfer.runtime.objective import Objective

MOST_VALUES = 4096
# pyRDDLGym holds ints in 64 bits.
LARGEST_INT = 2.0**63
# What the tail of one draw may cost in one step, as a share of the reward's weights.
NEGLIGIBLE = 1e-13
# The distributions find no window for less.
LEAST_MASS = 1e-100


class Tail:
    """For the draws below `roots` and below the weighted `rewards`."""

    def __init__(
        self,
        dynamics: Dynamics,
        roots: Iterable[Expr],
        rewards: Sequence[tuple[Expr, float]],
        objective: Objective,
    ) -> None:
        self._ranges = dynamics.ranges
        self._values: dict[Expr, np.ndarray] = {}
        draws = counting_draws([*roots, *(term for term, _ in rewards)])
        # The chance that one draw falls outside its listed values is at most this.
        self.mass = 0.0
        # Take this off a lower value that was computed from the listed values, and add it to an upper one.
        self.charge = 0.0
        # The most that the joint chances of one step are off, as a share of themselves.
        self.relative_error = MASS_ERROR * len(draws)
        if not draws:
            return
        largest = sum(abs(weight) * self._largest_size(term) for term, weight in rewards)
        if not largest < math.inf:
            name = distribution_of(draws[0]).name
            raise NotSymbolic(f"its reward has no bound, so the far tail of a {name} draw cannot be left out")
        scale = sum(abs(weight) for _, weight in rewards)
        self.mass = max(LEAST_MASS, NEGLIGIBLE * (scale / largest if largest > scale else 1.0))
        steps = float(objective.total_weight(objective.horizon))
        self.charge = 2 * len(draws) * self.mass * largest * steps**2
        if self.mass * largest > 2 * NEGLIGIBLE * scale:
            raise NotSymbolic("its reward can be so large that the far tail of a draw cannot be left out")

    def values(self, draw: Expr) -> np.ndarray:
        """The values to list, whatever the state and the action. A bool is 0 or 1, and an enum its index."""
        if draw not in self._values:
            self._values[draw] = self._listed(draw)
        return self._values[draw]

    def range_of(self, root: Expr) -> Range:
        """While each counting draw takes a listed value."""
        ranges = {fluent: self._ranges[fluent] for fluent in fluents_read([root])}
        listed = {draw: self.values(draw) for draw in counting_draws([root])}
        return Intervals(ranges | {draw: Range(values[0], values[-1]) for draw, values in listed.items()})(
            root
        )

    def _listed(self, draw: Expr) -> np.ndarray:
        distribution = distribution_of(draw)
        if distribution.outcomes is None:
            raise NotSymbolic(f"it is driven by a {distribution.name} draw")
        if distribution.is_finite:
            return finite_values(draw)
        first, last = distribution.outcomes.window(self.mass, *map(self.range_of, draw.args))
        if not last - first < MOST_VALUES:
            raise NotSymbolic(f"a {distribution.name} draw may take more than {MOST_VALUES:,} values")
        return np.arange(first, last + 1, dtype=float)

    def _largest_size(self, term: Expr) -> float:
        ranges = {fluent: self._ranges[fluent] for fluent in fluents_read([term])}
        unclipped = Intervals(ranges)
        for whole in [*counting_draws([term]), *(fluent for fluent in ranges if fluent.type == "int")]:
            low, high = unclipped(whole)
            ranges[whole] = Range(max(low, -LARGEST_INT), min(high, LARGEST_INT))
        bounds = Intervals(ranges)(term)
        return math.inf if bounds.undefined else float(max(map(abs, bounds)))


def finite_values(draw: Expr) -> np.ndarray:
    """The values of a Bernoulli or a Discrete. The first gets whatever the chances leave short of 1."""
    if draw.type == "bool":
        return np.array([0.0, 1.0])
    possible = [i for i, chance in enumerate(draw.args) if i == 0 or not chance.is_constant or chance.payload]
    return np.array(possible, float)


def counting_draws(roots: Iterable[Expr]) -> list[Expr]:
    kinds = {draw: distribution_of(draw) for draw in find([root for root in roots if root.random], Op.DRAW)}
    return [draw for draw, kind in kinds.items() if kind.outcomes and not kind.is_finite]
