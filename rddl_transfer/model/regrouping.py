"""The rewards as sums of terms, and how far regrouping can move them from the floats as they are written.

Each operation that is split rounds by at most half a unit in the last place of its result. That error
reaches the reward multiplied by the sizes of all the factors above it, whether or not they cancel.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from fractions import Fraction
from typing import NamedTuple

from rddl_transfer.errors import LimitError, Place
from rddl_transfer.meaning.operators import Op
from rddl_transfer.model import algebra as a
from rddl_transfer.model.diff import Pair, cancel
from rddl_transfer.model.dynamics import Dynamics
from rddl_transfer.model.expr import Expr
from rddl_transfer.model.intervals import Intervals, Range
from rddl_transfer.model.terms import Parts, Terms, decompose, parents_first, size_of, weigh

# One step of splitting stands for at most this many roundings, those of decimal constants included.
ROUNDING = 8 * 2.0**-53
# A reward stays whole if regrouping could move it by this share of its size. SLACK allows far more.
LARGEST_SHARE = 1e-7
# A term is drowned by an error of this share of its own size.
DROWNING_SHARE = 0.01
# The sum of a million such rewards is still finite.
LARGEST_REWARD = 1e290


class RewardTerms(NamedTuple):
    """In each step, the mean source reward is within `allowance` of `source`, and the target's of both."""

    source: Terms
    diff: Terms
    allowance: float


def reward_terms(pair: Pair, dynamics: Dynamics) -> RewardTerms:
    sizes = _Sizes(dynamics)
    source, source_error = _regrouped(pair.source_reward, sizes, pair.source.task.domain.reward.at)
    target, target_error = _regrouped(pair.target_reward, sizes, pair.target.task.domain.reward.at)
    return RewardTerms(source, cancel(target, source), max(source_error, target_error))


class _Sizes:
    """How large a term can be. A fluent that no invariant bounds counts by its values after a step.

    A term that is unbounded even then counts by its size at the start. No table holds such a term.
    """

    def __init__(self, dynamics: Dynamics) -> None:
        ranges = dict(dynamics.ranges)
        for fluent, start in zip(dynamics.states, dynamics.start):
            if not (valid := dynamics.range_of(fluent)).is_bounded:
                low, high = dynamics.range_of(dynamics.next_state[fluent])
                ranges[fluent] = Range(max(valid.low, min(low, start)), min(valid.high, max(high, start)))
        self.range_of = Intervals(ranges)
        at_start = {fluent: (start, start) for fluent, start in zip(dynamics.states, dynamics.start)}
        self._at_start = Intervals(ranges | at_start)

    def __call__(self, term: Expr) -> float:
        if self.range_of(term).is_bounded:
            return float(self.range_of(term).size)
        return max([1.0, *(abs(float(end)) for end in self._at_start(term) if math.isfinite(end))])

    def total(self, weights: Mapping[Expr, float]) -> float:
        return sum(weight * self(term) for term, weight in weights.items())


def _regrouped(reward: Expr, sizes: _Sizes, at: Place | None) -> tuple[Terms, float]:
    parts = decompose(reward, expected=True)
    terms = weigh(parts, at)
    weights = {term: size_of(weight) for term, weight in terms.items()}
    size = sizes.total(weights)
    if size > LARGEST_REWARD:
        raise LimitError(
            f"the reward can pass the limit of {LARGEST_REWARD:g}, so returns would overflow", at
        )
    shares, noise_error = _error_shares(parts, sizes)
    error = sizes.total(shares) + noise_error
    unbounded = [term for term in shares if not sizes.range_of(term).is_bounded]
    # The allowance cannot cover these in every state, so they must be far from cancelling or drowning a term.
    cancels = any(not shares[term] <= LARGEST_SHARE * weights.get(term, 0.0) for term in unbounded)
    drowns = unbounded and any(0 < w * sizes(term) < error / DROWNING_SHARE for term, w in weights.items())
    if cancels or drowns or not error <= LARGEST_SHARE * size:
        return {a.number(reward): Fraction(1)}, 0.0
    return terms, error


def _error_shares(parts: dict[Expr, Parts | None], sizes: _Sizes) -> tuple[dict[Expr, float], float]:
    """The error as a share of each term's size, and the part that comes from noise around a mean."""
    gross: dict[Expr, float] = defaultdict(float, {next(iter(parts)): 1.0})
    inherited: dict[Expr, float] = defaultdict(float)
    shares: dict[Expr, float] = defaultdict(float)
    noise_error = 0.0
    for expr, pieces in parts.items():
        if not gross[expr]:
            continue
        share = inherited[expr] + ROUNDING * gross[expr]
        if pieces is None:
            shares[expr] += inherited[expr]
        else:
            for part, factor in _net_parts(expr, parts) if _is_exact(expr) else pieces:
                scale = size_of(factor)
                gross[part] += scale * gross[expr]
                inherited[part] += scale * share
            if expr.op is Op.DRAW and sizes.range_of(expr).low < 0:
                # The last parameter of each such draw is a variance, a scale or an end.
                noise_error += 2 * (share + sizes.total({expr.args[-1]: share}))
    return shares, noise_error


def _is_exact(expr: Expr) -> bool:
    return expr.type == "int" and expr.op is not Op.DRAW


def _net_parts(root: Expr, parts: dict[Expr, Parts | None]) -> Parts:
    """Ints do not round, so what cancels among them is gone. This goes down to the terms and the draws."""
    below = parents_first(root, lambda expr: parts[expr] if _is_exact(expr) else None)
    return list(weigh(below).items())
