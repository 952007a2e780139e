"""Tests that need no model of the distribution. Each has a `rate`, the chance of a false alarm."""

from __future__ import annotations

import math

import numpy as np

# Large stakes suit samples that keep far from their floor, and small ones noisy samples.
STAKES = (0.95, 0.5, 0.2, 0.06, 0.015)


def refutes_mean(samples: np.ndarray, depths: np.ndarray, rate: float) -> bool:
    """Whether to reject that each sample has a mean of at most 0. None can lie below minus its depth.

    Bet a share of the capital on each (Waudby-Smith and Ramdas, 2023). If the means are at most 0, then by
    Ville's inequality the capital hardly ever grows 1 / rate times, however long the betting goes on.
    """
    odds = np.maximum(samples / np.maximum(depths, np.finfo(float).tiny), -1.0)
    return any(np.log1p(stake * odds).sum() >= math.log(len(STAKES) / rate) for stake in STAKES)


def leans(differences: np.ndarray, rate: float) -> bool:
    """Whether to reject that each is as likely as its negative, by Hoeffding's inequality on their signs."""
    return bool(abs(differences.sum()) > math.sqrt(2 * math.log(2 / rate)) * np.linalg.norm(differences))


def is_not_uniform(samples: np.ndarray, rate: float) -> bool:
    """The Kolmogorov-Smirnov test, with the Dvoretzky-Kiefer-Wolfowitz inequality as its limit."""
    count = len(samples)
    distance = np.abs(np.sort(samples) - (np.arange(count) + 0.5) / count).max() + 0.5 / count
    return bool(2 * count * distance**2 > math.log(2 / rate))


def are_unlike(left: np.ndarray, right: np.ndarray, rate: float) -> bool:
    """The same for two samples of one size, where the inequality needs the factor e in place of 2."""
    points = np.append(left, right)
    below = [np.sort(sample).searchsorted(points, "right") for sample in (left, right)]
    return bool(np.abs(below[0] - below[1]).max() ** 2 / len(left) > math.log(math.e / rate))


def margin_of_mean(samples: np.ndarray, spread: float, rate: float) -> float:
    """How far the mean of all samples may lie above its expectation. Each row has a distribution of its own.

    This one is approximate: a t limit, widened for an outcome within `spread` that is too rare to show up.
    """
    from scipy.special import stdtrit

    deviation = math.sqrt(samples.var(axis=1, ddof=1).mean())
    sampling = -stdtrit(samples.size - len(samples), rate) * deviation / math.sqrt(samples.size)
    # An outcome that never showed up has a chance of at most log(1 / rate) / n.
    return float(sampling + spread * math.log(1 / rate) / samples.size)
