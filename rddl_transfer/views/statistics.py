"""Learning curves as arrays, and their bootstrap intervals."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rddl_transfer.runner.runs.folder import Run

RESAMPLES = 2000


class Curve(NamedTuple):
    episodes: np.ndarray
    # Shaped (seeds, episodes).
    returns: np.ndarray


def curves_of(run: Run) -> dict[str, Curve]:
    """For each method, the evaluations that all of its seeds have reached."""
    by_method: dict[str, dict[int, dict[int, float]]] = {}
    for point in run.curves:
        by_method.setdefault(point.method, {}).setdefault(point.seed, {})[point.episode] = point.value
    curves = {}
    for method, seeds in by_method.items():
        episodes = sorted(set.intersection(*map(set, seeds.values())))
        if episodes:
            curves[method] = Curve(
                np.array(episodes), np.array([[own[e] for e in episodes] for own in seeds.values()])
            )
    return curves


def interval(samples: np.ndarray) -> np.ndarray:
    """The 95% percentile bootstrap interval of the mean over the first axis."""
    count = len(samples)
    weights = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES) / count
    return np.quantile(weights @ samples, [0.025, 0.975], axis=0)
