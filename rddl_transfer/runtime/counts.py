"""Draws from the counting distributions, as functions of uniform numbers like those in `draws.py`."""

import math
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from rddl_transfer.runtime.draws import (
    by_rejection,
    draw_gamma,
    standard_exponential,
    stream_seeds,
    stream_uniform,
)
from rddl_transfer.runtime.masses import binomial_log_mass, poisson_log_mass

# A search takes a step for each value, so past this mean rejection is quicker.
LARGEST_SEARCHED_MEAN = 40.0
# With constant parameters a table of the distribution serves, up to some 20,000 entries.
LARGEST_TABULATED_MEAN = 1e6
# Rounding can leave the sum of all masses short of a uniform number. A search ends at a mass this small,
# which must be below that of 0 at the largest searched mean: 2^-80 for a binomial.
NEGLIGIBLE_MASS = 1e-30


def search_from_zero(u: np.ndarray, mass: np.ndarray, ratio: Callable[[int], np.ndarray]) -> np.ndarray:
    """The quantile at `u`, from the mass of 0 and the ratio of each further mass to the one before it."""
    left = u - mass
    result, count = np.zeros(np.shape(left), np.uint8), 0
    while (is_short := (left >= 0) & (mass > NEGLIGIBLE_MASS)).any():
        result += is_short
        count += 1
        mass = mass * ratio(count)
        left -= mass
    return result.astype(float)


def propose_count(
    log_mass: Callable[..., np.ndarray],
    seeds: np.ndarray,
    attempt: int,
    centre: np.ndarray,
    width: np.ndarray,
    log_peak: np.ndarray,
    *parameters: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    u, v = stream_uniform(seeds, 2 * attempt), stream_uniform(seeds, 2 * attempt + 1)
    count = np.floor(centre + width * (v - 0.5) / u)
    # Leaving out the impossible counts spares the slow form of their masses.
    log_ratio = log_mass(np.where(count < 0, np.nan, count), *parameters) - log_peak
    return count, 2 * np.log(u) <= log_ratio


def draw_large_count(
    u: np.ndarray,
    log_mass: Callable[..., np.ndarray],
    moments: tuple[np.ndarray, np.ndarray, np.ndarray],
    *parameters: np.ndarray,
) -> np.ndarray:
    """By a ratio of uniforms (Stadlober, 1990), where the mean is too large for a search."""
    mean, variance, mode = moments
    width = math.sqrt(8 / math.e) * np.sqrt(variance + 0.5) + 3 - math.sqrt(12 / math.e)
    # Far past 2^53 floats cannot resolve the spread, and no such int is accepted.
    is_large = (mean > LARGEST_SEARCHED_MEAN) & (mean < 2.0**63)
    hat = [mean + 0.5, width, log_mass(np.where(is_large, mode, np.nan), *parameters)]
    drawn = by_rejection(partial(propose_count, log_mass), stream_seeds(u), [*hat, *parameters], is_large)
    return np.where(is_large, drawn, np.floor(mean))


@lru_cache(maxsize=1024)
def quantile_table(log_mass: Callable[..., np.ndarray], mean: float, *parameters: float) -> tuple:
    """The first likely count, and the chance of at most each count from there on."""
    # Less than 1e-17 lies further out.
    reach = 9 * math.sqrt(mean) + 30
    counts = np.arange(max(0, math.floor(mean - reach)), mean + reach, dtype=float)
    cumulative = np.cumsum(np.exp(log_mass(counts, *map(np.float64, parameters))))
    return counts[0], cumulative / cumulative[-1]


def draw_tabulated(
    u: np.ndarray, log_mass: Callable[..., np.ndarray], *mean_and_parameters: object
) -> np.ndarray:
    first, cumulative = quantile_table(log_mass, *(float(x) for x in np.asarray(mean_and_parameters)))
    return first + cumulative.searchsorted(u, "right")


def draw_poisson(u: np.ndarray, rate: np.ndarray) -> np.ndarray:
    if np.ndim(rate) == 0 and 0 <= rate <= LARGEST_TABULATED_MEAN:
        return draw_tabulated(u, poisson_log_mass, rate, rate)
    is_large = np.greater(rate, LARGEST_SEARCHED_MEAN)
    searched = np.where(is_large, np.nan, np.maximum(rate, 0.0))
    drawn = search_from_zero(u, np.exp(-searched), lambda count: searched / count)
    if is_large.any():
        return np.where(
            is_large, draw_large_count(u, poisson_log_mass, (rate, rate, np.floor(rate)), rate), drawn
        )
    return drawn


def draw_binomial(u: np.ndarray, trials: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """The rarer outcome is counted. Mirroring `u` with it keeps the result growing with `u` and `chance`."""
    trials, is_mirrored = np.maximum(trials, 0.0), np.greater(chance, 0.5)
    rare = np.maximum(np.minimum(chance, 1 - chance), 0.0)
    mean = trials * rare
    u = np.where(is_mirrored, (1 - 2.0**-53) - u, u) if is_mirrored.any() else u
    if np.ndim(mean) == 0 and mean <= LARGEST_TABULATED_MEAN:
        drawn = draw_tabulated(u, binomial_log_mass, mean, trials, rare)
    else:
        is_large, odds = mean > LARGEST_SEARCHED_MEAN, rare / (1 - rare)
        none = np.where(is_large, np.nan, np.exp(trials * np.log1p(-rare)))
        drawn = search_from_zero(u, none, lambda count: (trials - (count - 1)) * (odds / count))
        if is_large.any():
            moments = (mean, mean * (1 - rare), np.floor((trials + 1) * rare))
            drawn = np.where(is_large, draw_large_count(u, binomial_log_mass, moments, trials, rare), drawn)
    drawn = np.minimum(drawn, trials)
    return np.where(is_mirrored, trials - drawn, drawn)


def draw_negative_binomial(
    u: np.ndarray, v: np.ndarray, w: np.ndarray, successes: np.ndarray, chance: np.ndarray
) -> np.ndarray:
    return draw_poisson(w, draw_gamma(u, v, successes, np.divide(1 - chance, chance)))


def draw_geometric(u: np.ndarray, chance: np.ndarray) -> np.ndarray:
    return np.floor(standard_exponential(u) / -np.log1p(-chance)) + 1
