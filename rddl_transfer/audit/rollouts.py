"""The bound against rollouts of the source policy.

The fast compiled simulator only picks the pairs that look worst. The verdict rests on fresh rollouts in
pyRDDLGym: a few of every pair pooled, and many of each suspect.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import stats

from rddl_transfer.audit.findings import CHECK_ERROR_RATE, Check, where
from rddl_transfer.simulation.episodes import noise_from, play
from rddl_transfer.simulation.reference import ReferenceSimulator

LAST_WEIGHT = 2e-3
SCREENING_STEPS, SCREENING_ROLLOUTS = 1_500_000, 64
# With this many fluents and actions, steps cost enough to halve their number.
WIDTH_FOR_HALF = 100
SUSPECTS, LEAST_ROLLOUTS = 2, 30
# A sampled bound may be above the truth at 1% of pairs, by a small part of the return's deviation.
SAMPLED_EXCESS = 0.1


class BoundAudit:
    def __init__(
        self, bound: Any, compiled: Any, reference: ReferenceSimulator, generator: np.random.Generator
    ) -> None:
        self._bound, self._compiled, self._reference, self._generator = bound, compiled, reference, generator
        self._length = math.ceil(math.log(LAST_WEIGHT) / math.log(bound.DISCOUNT)) if bound.DISCOUNT else 1
        self._least = self._greatest = 0.0

    def check(self, states: np.ndarray, actions: np.ndarray, pooled: int, reference_steps: int) -> Check:
        """The first `pooled` pairs are all tested. The others are screened as far as the budget goes."""
        repeats = SCREENING_ROLLOUTS if self._compiled.NOISE else 1
        steps = (
            SCREENING_STEPS * WIDTH_FOR_HALF // (WIDTH_FOR_HALF + states.shape[1] + len(self._bound.ACTIONS))
        )
        screened = max(pooled, steps // (self._length * repeats))
        states, actions = states[:screened], actions[:screened]
        claims = np.asarray(self._bound.lower_bound(states), float)[np.arange(len(states)), actions]
        check = Check("bound", f"{len(states):,} state-action pairs screened")
        for row in np.flatnonzero(np.isnan(claims) | (claims == np.inf))[:1]:
            return check._replace(
                violation=f"the bound is {claims[row]} {where(self._compiled, states[row], actions[row])}"
            )
        states, actions, claims = (column[np.isfinite(claims)] for column in (states, actions, claims))
        if not len(claims):
            return check
        rough = self._returns(self._compiled, states, actions, repeats)
        scores = (claims - rough.mean(axis=1)) / (rough.std(axis=1) + 0.01 * np.abs(claims).max() + 1e-12)
        suspects = np.argsort(-scores)[:SUSPECTS]
        groups = [np.arange(min(pooled, len(states))), *suspects[:, None]]
        count = 0
        for group in groups:
            wanted = max(LEAST_ROLLOUTS, reference_steps // (len(groups) * self._length))
            returns = self._returns(
                self._reference,
                states[group],
                actions[group],
                max(2, wanted // len(group)) if self._compiled.NOISE else 1,
            )
            count += returns.size
            excess = claims[group, None] - returns
            if excess.mean() > self._margin(
                excess, np.ptp(rough[group], axis=1).max(), np.abs(claims).max(), len(groups)
            ):
                worst = int(excess.mean(axis=1).argmax())
                row = group[worst]
                found = f"the bound is {claims[row]:.6g}, but rollouts give {returns[worst].mean():.6g}"
                return check._replace(
                    violation=f"{found}, {where(self._compiled, states[row], actions[row])}"
                )
        return check._replace(extent=f"{check.extent}, and {count:,} rollouts in pyRDDLGym")

    def _margin(self, excess: np.ndarray, spread: float, largest: float, tests: int) -> float:
        # Rewards may also begin too late for any rollout to have seen them.
        unresolved = LAST_WEIGHT * largest + 1e-7
        if not self._compiled.NOISE:
            return unresolved
        rate, deviation = CHECK_ERROR_RATE / tests, math.sqrt(excess.var(axis=1, ddof=1).mean())
        # An outcome that never showed up has a chance of at most log(1 / rate) / n.
        unseen = (
            max(spread, np.ptp(excess, axis=1).max(), self._greatest - self._least)
            * math.log(1 / rate)
            / excess.size
        )
        sampling = stats.t.isf(rate, excess.size - len(excess)) * deviation / math.sqrt(excess.size)
        return (
            sampling + unseen + unresolved + SAMPLED_EXCESS * deviation * (self._bound.GUARANTEE == "sampled")
        )

    def _returns(self, simulator: Any, states: np.ndarray, actions: np.ndarray, repeats: int) -> np.ndarray:
        """Shaped (pairs, repeats). A rollout that is cut off gets a tail that errs on the high side."""
        starts, first = np.repeat(states, repeats, axis=0), [np.repeat(actions, repeats)]
        discount, noise = self._bound.DISCOUNT, noise_from(self._generator, simulator, len(starts))

        def actor(states: np.ndarray, _: np.ndarray) -> np.ndarray:
            return first.pop() if first else np.asarray(self._bound.source_action(states))

        total, is_cut = np.zeros(len(starts)), np.zeros(len(starts), bool)
        for step, moment in enumerate(play(simulator, starts, actor, noise, self._length)):
            total += discount**step * moment.rewards
            is_cut = moment.alive & (step + 1 == self._length)
            self._least, self._greatest = (
                min(self._least, moment.rewards.min()),
                max(self._greatest, moment.rewards.max()),
            )
        later = 2 * self._greatest / (1 - discount)
        return (total + is_cut * discount**self._length * later).reshape(-1, repeats)
