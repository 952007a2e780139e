"""Each draw is a function of uniform numbers, so that the same noise can drive different actions."""

import numpy as np

from rddl_transfer.runtime.functions import fn_lngamma


def draw_uniform(u, low, high):
    return low + (high - low) * u


def draw_normal(u, v, mean, variance):
    return mean + np.sqrt(variance) * (np.sqrt(-2 * np.log1p(-u)) * np.cos(2 * np.pi * v))


def draw_exponential(u, mean):
    return -mean * np.log1p(-u)


def draw_weibull(u, shape, scale):
    return scale * (-np.log1p(-u)) ** (1 / shape)


def draw_geometric(u, chance):
    return np.floor(np.log1p(-u) / np.log1p(-chance)) + 1


def draw_pareto(u, shape, scale):
    return scale * np.expm1(-np.log1p(-u) / shape)


def draw_gumbel(u, mean, scale):
    return mean - scale * np.log(-np.log1p(-u))


def draw_laplace(u, mean, scale):
    return mean - scale * np.sign(u - 0.5) * np.log1p(-2 * np.abs(u - 0.5))


def draw_cauchy(u, mean, scale):
    return mean + scale * np.tan(np.pi * (u - 0.5))


def draw_gompertz(u, shape, scale):
    return np.log(1 - np.log1p(-u) / shape) / scale


def draw_kumaraswamy(u, a, b):
    return (1 - u ** (1 / b)) ** (1 / a)


def draw_chi_square(u, v, freedom):
    return draw_gamma(u, v, freedom / 2, 2.0)


def draw_beta(u, v, w, z, a, b):
    return 1 / (1 + draw_gamma(w, z, b, 1.0) / draw_gamma(u, v, a, 1.0))


def draw_student(u, v, w, z, freedom):
    return draw_normal(u, v, 0.0, 1.0) / np.sqrt(draw_chi_square(w, z, freedom) / freedom)


def draw_negative_binomial(u, v, w, count, chance):
    return draw_poisson(w, draw_gamma(u, v, count, (1 - chance) / chance))


def draw_discrete(u, *chances):
    """As in pyRDDLGym, the first value also takes whatever the chances leave short of 1."""
    index = cumulative = 0.0
    for chance in chances[:-1]:
        cumulative = cumulative + chance
        index = index + (u >= cumulative)
    return index * (u < cumulative + chances[-1])


def draw_search(u, count, chance, ratio):
    """Invert a distribution on the whole numbers, from `count` with its `chance` upwards."""
    left = u - chance
    result = count + np.zeros(np.shape(left))
    while (short := (left > 0) & (chance > 1e-30)).any():
        result += short
        chance, count = chance * ratio(count), count + 1
        left = left - chance
    return result


def draw_lowest_likely(mean, variance):
    return np.maximum(0.0, np.floor(mean - 8 * np.sqrt(variance) - 8))


def draw_log_factorial(count):
    distinct, which = np.unique(count, return_inverse=True)
    return fn_lngamma(distinct + 1)[which].reshape(np.shape(count))


def draw_poisson(u, rate):
    count = draw_lowest_likely(rate, rate)
    log_chance = (
        np.where(count > 0, count * np.log(rate) - draw_log_factorial(count), 0.0) if np.any(count) else 0.0
    )
    return draw_search(u, count, np.exp(log_chance - rate), lambda k: rate / (k + 1))


def draw_binomial(u, trials, chance):
    rare = np.minimum(chance, 1 - chance)
    count = draw_lowest_likely(trials * rare, trials * rare * (1 - rare))
    log_chance = (trials - count) * np.log1p(-rare)
    if np.any(count):
        ways = draw_log_factorial(trials) - draw_log_factorial(count) - draw_log_factorial(trials - count)
        log_chance = log_chance + np.where(count > 0, ways + count * np.log(rare), 0.0)
    drawn = draw_search(u, count, np.exp(log_chance), lambda k: (trials - k) / (k + 1) * rare / (1 - rare))
    return np.where(chance > 0.5, trials - np.minimum(drawn, trials), np.minimum(drawn, trials))


def draw_gamma(u, v, shape, scale):
    """Marsaglia and Tsang (2000). Rejection needs more uniforms, which a SplitMix64 stream makes from two."""
    seed = np.atleast_1d(u * 2.0**53).astype(np.uint64) * np.uint64(2049) + np.atleast_1d(v * 2.0**53).astype(
        np.uint64
    )

    def uniform():
        seed[...] += np.uint64(0x9E3779B97F4A7C15)
        bits = (seed ^ (seed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        return ((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53

    boost = np.where(shape < 1, uniform() ** (1 / np.asarray(shape, float)), 1.0)
    d = shape + (np.asarray(shape) < 1) - 1 / 3
    result = np.full(boost.shape, np.nan)
    for _ in range(64):
        x = draw_normal(uniform(), uniform(), 0.0, 1.0)
        cube = (1 + x / np.sqrt(9 * d)) ** 3
        accepted = np.log(uniform()) < x * x / 2 + d - d * cube + d * np.log(cube)
        result = np.where(np.isnan(result) & accepted, d * cube, result)
        if not np.isnan(result).any():
            break
    return scale * boost * result
