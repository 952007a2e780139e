"""The lower and the upper bound against rollouts of the policy.

Most rollouts run on the compiled simulator, whose steps have been checked. Some pick the pairs that look
worst, and fresh ones decide: a few from each of a pool of pairs, and many from each suspect. The pool is also
played in pyRDDLGym, where rounding or a rare fault of the simulator could lead elsewhere.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from rddl_transfer.audit.claims import NOTHING_KNOWN, values_at
from rddl_transfer.audit.findings import CHECK_ERROR_RATE, Check, where
from rddl_transfer.audit.rollouts import LAST_WEIGHT, Returns, Roller
from rddl_transfer.audit.statistics import margin_of_mean
from rddl_transfer.audit.walks import Pairs
from rddl_transfer.simulation.actors import step_cost
from rddl_transfer.simulation.protocols import Simulator
from rddl_transfer.store.artifact import StoredArtifact

# Steps of the compiled simulator: for screening, for each test, and for the values of a sampled bound.
SCREENING_STEPS, TESTING_STEPS, CLAIM_STEPS = 1_500_000, 500_000, 6_000_000
# With this many fluents, steps cost enough to halve their number.
WIDTH_FOR_HALF = 100
SCREENING_ROLLOUTS, LEAST_ROLLOUTS, MOST_ROLLOUTS = 64, 256, 2**15
# Fewer rollouts of a random task than this could show nothing.
LEAST_REFERENCE_ROLLOUTS = 32
SUSPECTS = 2
# A sampled bound may be above the truth at 1% of pairs, by a small part of the return's deviation.
SAMPLED_EXCESS = 0.1
# An excess of so many standard errors beyond the margin is found 99 times in 100.
POWER_ERRORS = 2.33


class _Side(NamedTuple):
    """One of the two bounds. Times `sign`, its claims must not exceed the returns."""

    name: str
    sign: int
    claims: np.ndarray

    def excess(self, rows: np.ndarray, returns: Returns) -> np.ndarray:
        return self.sign * (self.claims[rows, None] - (returns.high if self.sign > 0 else returns.low))

    @property
    def known_rows(self) -> np.ndarray:
        return np.flatnonzero(self.sign * self.claims > NOTHING_KNOWN)


class _Test(NamedTuple):
    rows: np.ndarray
    returns: Returns


class BoundAudit:
    """The first `pooled` pairs are all tested. The others are screened as far as the budget goes."""

    def __init__(
        self, artifact: StoredArtifact, pairs: Pairs, pooled: int, generator: np.random.Generator
    ) -> None:
        bound, compiled = artifact.bound, artifact.simulator
        self._bound, self._compiled, self._pooled = bound, compiled, pooled
        self._roller = roller = Roller(bound, generator)
        width = pairs.states.shape[1] + len(bound.ACTION_FLUENTS)
        self._share = WIDTH_FOR_HALF / (WIDTH_FOR_HALF + width) / step_cost(artifact)
        repeats = SCREENING_ROLLOUTS if compiled.NOISE else 1
        affordable = min(
            self._rollouts_for(self._share * SCREENING_STEPS) // repeats,
            int(self._share * CLAIM_STEPS / max(bound.MOST_ROLLOUT_STEPS, 1)),
        )
        pairs = pairs.at(slice(max(pooled, affordable)))
        self._pairs = pairs._replace(steps_left=np.minimum(pairs.steps_left, roller.length))
        self._rough = roller.returns(compiled, self._pairs, repeats)
        self._lower = _Side("bound", 1, values_at(bound, bound.lower_bound, self._pairs))

    def check_lower(self, reference: Any, reference_steps: int) -> Check:
        return self._check(self._lower, reference, self._rollouts_for(reference_steps))

    def check_upper(self, upper_bound: Any) -> Check:
        """Q* is at least the policy's value, and at least a proven lower bound."""
        upper = _Side("upper bound", -1, values_at(self._bound, upper_bound, self._pairs))
        check, lower = self._check(upper, None, 0), self._lower.claims
        if self._bound.GUARANTEE == "proven" and not check.violation and (upper.claims < lower).any():
            row = int(np.nanargmax(lower - upper.claims))
            found = f"the upper bound is {upper.claims[row]:.6g}, but the lower one is {lower[row]:.6g}"
            return check._replace(violation=f"{found}, {self._where(row)}", visible_excess=None)
        return check

    def _check(self, side: _Side, reference: Any, reference_rollouts: int) -> Check:
        check = Check(side.name, f"{self._pairs.size:,} state-action pairs screened")
        for row in np.flatnonzero(~(side.sign * side.claims < np.inf))[:1]:
            return check._replace(violation=f"the {side.name} is {side.claims[row]} {self._where(row)}")
        if not len(side.known_rows):
            return check._replace(extent=f"{check.extent}; it claims nothing at any of them")
        pool = side.known_rows[: self._pooled]
        rollouts = min(max(self._rollouts_for(self._share * TESTING_STEPS), LEAST_ROLLOUTS), MOST_ROLLOUTS)
        groups = [pool, *(np.full(len(pool), suspect) for suspect in self._suspects(side))]
        tests, in_reference = self._played(self._compiled, groups, rollouts), 0
        if reference_rollouts >= (LEAST_REFERENCE_ROLLOUTS if self._compiled.NOISE else 1):
            few = pool[: reference_rollouts // 2 if self._compiled.NOISE else reference_rollouts]
            tests += self._played(reference, [few], reference_rollouts)
            in_reference = tests[-1].returns.high.size
        visible = []
        for group, returns in tests:
            excess = side.excess(group, returns)
            margin, resolution = self._margin(side, group, returns, CHECK_ERROR_RATE / len(tests))
            if excess.mean() > margin:
                row = group[excess.mean(axis=1).argmax()]
                played = side.claims[row] - side.sign * excess[group == row].mean()
                found = f"the {side.name} is {side.claims[row]:.6g}, but rollouts give {played:.6g}"
                return check._replace(violation=f"{found}, {self._where(row)}")
            visible.append(resolution)
        return self._passed(check, sum(test.returns.high.size for test in tests), in_reference, visible[0])

    def _played(self, simulator: Simulator, groups: list[np.ndarray], rollouts: int) -> list[_Test]:
        """About so many rollouts for each group. The groups have one size, and share a batch."""
        repeats = max(2, rollouts // len(groups[0])) if self._compiled.NOISE else 1
        low, high = self._roller.returns(simulator, self._pairs.at(np.concatenate(groups)), repeats)
        returns = map(Returns, np.split(low, len(groups)), np.split(high, len(groups)))
        return list(map(_Test, groups, returns))

    def _passed(self, check: Check, rollouts: int, in_reference: int, visible: float) -> Check:
        extent = f"{check.extent}, and {rollouts:,} rollouts"
        if in_reference:
            extent += f" ({in_reference:,} in pyRDDLGym)"
        if self._bound.OBJECTIVE.is_episode and self._roller.length < self._bound.HORIZON:
            extent += f", with at most {self._roller.length:,} steps left"
        if not math.isfinite(visible):
            return check._replace(extent=f"{extent}; some returns are not finite, so an excess may not show")
        extent += f"; they would show a mean excess of {float(f'{visible:.2g}'):,g} beyond the policy's value"
        return check._replace(extent=extent, visible_excess=float(visible))

    def _suspects(self, side: _Side) -> np.ndarray:
        rows = side.known_rows
        excess = side.excess(rows, Returns(self._rough.low[rows], self._rough.high[rows]))
        # The second term keeps pairs whose few rollouts happened to agree from coming first.
        scale = excess.std(axis=1) + 0.01 * np.abs(side.claims[rows]).max() + 1e-12
        return rows[np.argsort(-excess.mean(axis=1) / scale)[:SUSPECTS]]

    def _margin(self, side: _Side, group: np.ndarray, returns: Returns, rate: float) -> tuple[float, float]:
        """The mean excess that a right bound may show, and the true excess that is sure to pass that."""
        roller, excess, largest = self._roller, side.excess(group, returns), side.claims[side.known_rows]
        # Rewards may also begin too late, or be too rare, for any rollout to have seen them.
        is_exact = not self._compiled.NOISE and not roller.tail_weight
        margin, error = (1e-9 if is_exact else LAST_WEIGHT) * float(np.abs(largest).max()) + 1e-7, 0.0
        if self._compiled.NOISE:
            spreads = np.ptp(np.hstack([self._rough.high[group], returns.high]), axis=1)
            margin += margin_of_mean(excess, max(spreads.max(), roller.greatest - roller.least), rate)
            deviation = math.sqrt(excess.var(axis=1, ddof=1).mean())
            error = deviation / math.sqrt(excess.size)
            if side.sign > 0 and self._bound.GUARANTEE == "sampled":
                margin += SAMPLED_EXCESS * deviation
        visible = margin + POWER_ERRORS * error
        if side.sign > 0 and roller.leans_on_bound:
            return margin, (visible + self._bound.SLACK) / (1 - roller.tail_weight)
        return margin, visible + roller.tail_doubt

    def _rollouts_for(self, steps: float) -> int:
        return int(steps / (self._roller.length * len(self._roller.policies)))

    def _where(self, row: int) -> str:
        return where(self._compiled, self._pairs, row)
