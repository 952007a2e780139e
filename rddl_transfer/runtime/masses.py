"""The chance of each value of a draw that is a whole number, for arrays of values and of parameters.

A branch that is not taken may hold any parameters. Invalid ones are replaced, so that masses always sum to 1.
"""

from collections.abc import Callable

import numpy as np

from rddl_transfer.runtime.functions import lngamma, stirling_series

# From this count on, Stirling's series is exact in floats.
STIRLING_FROM = 16


def poisson_log_mass(count: np.ndarray, rate: np.ndarray) -> np.ndarray:
    """Large counts take the saddle-point form (Loader, 2000), in which no large terms cancel."""
    excess = count - rate
    # Far below the rate, 1 + excess / rate would lose the digits of the ratio.
    log_ratio = np.where(
        excess > -rate / 2, np.log1p(np.divide(excess, rate)), np.log(np.divide(count, rate))
    )
    deviance = count * log_ratio - excess
    result = -deviance - stirling_series(count) - 0.5 * np.log(2 * np.pi * count)
    if np.any(is_small := count < STIRLING_FROM):
        direct = count * np.log(rate) - rate - lngamma(count + 1, STIRLING_FROM)
        result = np.where(count == 0, -rate, np.where(is_small, direct, result))
    return np.where(count >= 0, result, -np.inf)


def split_log_mass(successes: np.ndarray, failures: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """A binomial is two Poisson counts, given their sum. The counts need not be whole."""
    trials = np.add(successes, failures)
    both = poisson_log_mass(successes, trials * chance) + poisson_log_mass(failures, trials * (1 - chance))
    return both - poisson_log_mass(trials, trials)


def binomial_log_mass(count: np.ndarray, trials: np.ndarray, chance: np.ndarray) -> np.ndarray:
    is_possible = (count >= 0) & (count <= trials)
    return np.where(is_possible, split_log_mass(count, trials - count, chance), -np.inf)


def valid_or_zero(value: np.ndarray, limit: float = np.inf) -> np.ndarray:
    return np.where((value >= 0) & (value <= limit) & (value < np.inf), value, 0.0)


def bernoulli_mass(values: np.ndarray, chance: np.ndarray) -> np.ndarray:
    chance = np.fmin(np.fmax(chance, 0.0), 1.0)
    return np.where(values > 0, chance, 1.0 - chance)


def discrete_mass(values: np.ndarray, *chances: np.ndarray) -> np.ndarray:
    result, cumulative, reached = np.zeros(()), np.zeros(()), np.zeros(())
    for index, chance in enumerate(chances):
        cumulative = cumulative + chance
        before, reached = reached, np.fmin(np.fmax(cumulative, reached), 1.0)
        if np.any(values == index):
            result = result + (values == index) * (reached - before)
    # pyRDDLGym gives the first value whatever the probabilities leave short of 1.
    return result + (values == 0) * (1.0 - reached)


@np.errstate(all="ignore")
def poisson_mass(values: np.ndarray, rate: np.ndarray) -> np.ndarray:
    return np.exp(poisson_log_mass(np.asarray(values, float), valid_or_zero(rate)))


@np.errstate(all="ignore")
def binomial_mass(values: np.ndarray, trials: np.ndarray, chance: np.ndarray) -> np.ndarray:
    trials, chance = np.floor(valid_or_zero(trials)), valid_or_zero(chance, 1)
    return np.exp(np.minimum(binomial_log_mass(np.asarray(values, float), trials, chance), 0.0))


@np.errstate(all="ignore")
def geometric_mass(values: np.ndarray, chance: np.ndarray) -> np.ndarray:
    chance = np.where((chance > 0) & (chance <= 1), chance, 1.0)
    failures = np.where(values > 1, (values - 1) * np.log1p(-chance), 0.0)
    return (values >= 1) * chance * np.exp(failures)


@np.errstate(all="ignore")
def negative_binomial_mass(values: np.ndarray, successes: np.ndarray, chance: np.ndarray) -> np.ndarray:
    is_valid = (successes > 0) & (successes < np.inf) & (chance > 0) & (chance <= 1)
    successes, chance = np.where(is_valid, successes, 1.0), np.where(is_valid, chance, 1.0)
    in_any_order = np.exp(np.minimum(split_log_mass(successes, np.asarray(values, float), chance), 0.0))
    return np.where(values >= 0, successes / (successes + values) * in_any_order, 0.0)


# For generated files, which cannot read the records of the distributions.
MASSES: dict[str, Callable[..., np.ndarray]] = {
    "Bernoulli": bernoulli_mass,
    "Discrete": discrete_mass,
    "Poisson": poisson_mass,
    "Binomial": binomial_mass,
    "Geometric": geometric_mass,
    "NegativeBinomial": negative_binomial_mass,
}
