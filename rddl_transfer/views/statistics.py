"""Learning curves as arrays, and their intervals."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rddl_transfer.runner.runs.folder import Run
from rddl_transfer.runner.runs.verdicts import read_verdicts
from rddl_transfer.simulation.comparison import NORMAL_QUANTILE, Estimate


class Curve(NamedTuple):
    episodes: np.ndarray
    # Both are shaped (seeds, episodes).
    returns: np.ndarray
    standard_errors: np.ndarray

    def at(self, index: int) -> Estimate:
        return over_seeds(self.returns[:, index], self.standard_errors[:, index])

    def area(self) -> Estimate:
        """The mean return over all evaluations."""
        errors = np.linalg.norm(self.standard_errors, axis=1) / len(self.episodes)
        return over_seeds(self.returns.mean(axis=1), errors)


def curves_of(run: Run) -> dict[str, Curve]:
    """For each method, the evaluations that all of its seeds have reached."""
    errors = {(point.method, point.seed, point.episode): point.value for point in run.standard_errors}
    by_method: dict[str, dict[int, dict[int, float]]] = {}
    for point in run.curves:
        by_method.setdefault(point.method, {}).setdefault(point.seed, {})[point.episode] = point.value
    curves = {}
    for method, seeds in by_method.items():
        if episodes := sorted(set.intersection(*map(set, seeds.values()))):
            curves[method] = Curve(
                np.array(episodes),
                np.array([[own[episode] for episode in episodes] for own in seeds.values()]),
                np.array([[errors.get((method, seed, e), 0.0) for e in episodes] for seed in seeds]),
            )
    return curves


def references_of(run: Run) -> dict[str, Estimate]:
    """The returns of the source and the greedy policy, where the run has recorded them."""
    verdicts = read_verdicts(run)
    returns = verdicts["references"] if verdicts else {}
    return {name: estimate_in(record) for name, record in returns.items() if record}


def estimate_in(record: dict[str, float]) -> Estimate:
    return Estimate(record["mean"], record["low"], record["high"])


def over_seeds(means: np.ndarray, standard_errors: np.ndarray) -> Estimate:
    """Student's interval over the seeds, and no narrower than the noise of their evaluations alone.

    The seeds' spread includes that noise, but one seed has no spread, and a few may agree by chance.
    """
    mean, low, high = Estimate.of(means)
    noise = NORMAL_QUANTILE * float(np.linalg.norm(standard_errors)) / len(means)
    return Estimate(mean, min(low, mean - noise), max(high, mean + noise))
