"""Policies side by side on the same noise, and what can be said of their returns."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rddl_transfer.simulation.episodes import Actor, noise_from, returns
from rddl_transfer.simulation.protocols import Simulator

NORMAL_QUANTILE = 1.959964
# The default number of episodes is what about a second buys, within these limits.
FLUENT_STEPS, FEWEST_EPISODES, MOST_EPISODES = 2**23, 64, 4096
# A step costs as much for its own sake as for so many more fluents.
STEP_OVERHEAD = 32


class Estimate(NamedTuple):
    """A mean with its 95% interval. An exact value is its own interval."""

    mean: float
    low: float
    high: float

    @classmethod
    def exact(cls, value: float) -> Estimate:
        return cls(value, value, value)

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, samples: np.ndarray) -> Estimate:
        """By Student's t. A single sample is taken as exact, as a deterministic task's is."""
        mean, freedom = float(samples.mean()), len(samples) - 1
        if not freedom or (samples == samples[0]).all():
            return cls.exact(float(samples[0]))
        margin = _t_quantile(freedom) * float(samples.std(ddof=1)) / math.sqrt(len(samples))
        return cls(mean, mean - margin, mean + margin)


def default_episodes(simulator: Simulator) -> int:
    if not simulator.NOISE:
        return 1
    affordable = FLUENT_STEPS // (simulator.HORIZON * (len(simulator.STATE_FLUENTS) + STEP_OVERHEAD))
    return min(max(affordable, FEWEST_EPISODES), MOST_EPISODES)


def paired_returns(
    simulator: Simulator, actors: Sequence[Actor], seed: Sequence[int], episodes: int | None = None
) -> np.ndarray:
    """Shaped (actors, episodes), from the start state. Give each purpose a `seed` that nothing else uses."""
    count = episodes or default_episodes(simulator)
    noises = [noise_from(np.random.default_rng(seed), simulator, count) for _ in actors]
    with np.errstate(all="ignore"):
        return np.array([returns(simulator, simulator.reset(count), *pair) for pair in zip(actors, noises)])


def leads(challenger: np.ndarray, incumbent: np.ndarray) -> bool:
    """Whether paired returns, from episodes that chose neither policy, put the challenger ahead at 95%."""
    if not np.isfinite(incumbent).all():
        return bool(np.isfinite(challenger).all() and not (incumbent == np.inf).any())
    return Estimate.of(challenger - incumbent).low > 0


def _t_quantile(freedom: int) -> float:
    """The 97.5% point, by Fisher's expansion, which is within 1% from 3 degrees of freedom on.

    SciPy has it, but short commands would then wait for its import.
    """
    if freedom < 3:
        return (12.706, 4.303)[freedom - 1]
    z = NORMAL_QUANTILE
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
    )
    return sum(term / freedom**power for power, term in enumerate(terms))
