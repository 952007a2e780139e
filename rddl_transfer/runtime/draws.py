"""Continuous and finite draws, as functions of uniform numbers from [0, 1) and of their parameters.

NumPy's samplers read a varying amount of one stream, so with them two actions could not share their noise.
Parameters may be invalid in a branch that is not taken. The result then means nothing, but it comes at once.
"""

from collections.abc import Callable, Sequence

import numpy as np

# Half the spacing of NumPy's uniform numbers. It stands in for 0, where some quantiles are infinite.
LEAST_UNIFORM = 2.0**-54
# Every proposal here is accepted more than two times in five, so all of these fail once in 10^28.
MOST_PROPOSALS = 128
SPLITMIX_STEP = 0x9E3779B97F4A7C15


def stream_seeds(u: np.ndarray, v: np.ndarray | float = 0.0) -> np.ndarray:
    first, second = (np.atleast_1d(np.multiply(x, 2.0**53)).astype(np.uint64) for x in (u, v))
    return first * np.uint64(2049) + second


def stream_uniform(seeds: np.ndarray, position: int) -> np.ndarray:
    """One number, above 0 and below 1, from each seed's SplitMix64 stream (Steele, Lea and Flood, 2014)."""
    bits = seeds + np.uint64((position + 1) * SPLITMIX_STEP % 2**64)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (((bits ^ (bits >> np.uint64(31))) >> np.uint64(12)) + 0.5) * 2.0**-52


def by_rejection(
    propose: Callable[..., tuple[np.ndarray, np.ndarray]],
    seeds: np.ndarray,
    parameters: Sequence[np.ndarray],
    is_valid: np.ndarray,
) -> np.ndarray:
    """The first value that `propose(seeds, attempt, *parameters)` accepts. Each depends on its own seed."""
    shape = np.broadcast_shapes(seeds.shape, np.shape(is_valid), *map(np.shape, parameters))
    result = np.full(shape, np.nan).ravel()
    waiting = np.flatnonzero(np.broadcast_to(is_valid, shape))
    inputs = [np.broadcast_to(x, shape).ravel() if np.ndim(x) else x for x in (seeds, *parameters)]
    for attempt in range(MOST_PROPOSALS):
        if not len(waiting):
            break
        own_seeds, *own = (x[waiting] if np.ndim(x) and len(waiting) < len(x) else x for x in inputs)
        result[waiting], accepted = propose(own_seeds, attempt, *own)
        waiting = waiting[~accepted]
    return result.reshape(shape)


def standard_exponential(u: np.ndarray) -> np.ndarray:
    return -np.log1p(-u)


def standard_normal(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    """Box and Muller (1958)."""
    return np.sqrt(-2 * np.log1p(-u)) * np.cos(2 * np.pi * v)


def propose_gamma(seeds: np.ndarray, attempt: int, d: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Marsaglia and Tsang (2000), with the test rearranged so that a large shape does not cancel."""
    u, v, w = (stream_uniform(seeds, 3 * attempt + place) for place in (1, 2, 3))
    x = standard_normal(u, v)
    y = x / np.sqrt(9 * d)
    growth = y * (3 + y * (3 + y))
    return d * (1 + y) * (1 + y) * (1 + y), np.log(w) < x * x / 2 + d * (3 * np.log1p(y) - growth)


def gamma_factors(u: np.ndarray, v: np.ndarray, shape: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
    """A draw of scale 1 as `size * exp(exponent)`. For a small shape the product itself underflows."""
    seeds, is_small = stream_seeds(u, v), np.less(shape, 1)
    size = by_rejection(propose_gamma, seeds, [shape + is_small - 1 / 3], (shape > 0) & (shape < np.inf))
    return size, np.where(is_small, np.log(stream_uniform(seeds, 0)) / shape, 0.0) if is_small.any() else 0.0


def draw_gamma(u: np.ndarray, v: np.ndarray, shape: np.ndarray, scale: np.ndarray | float) -> np.ndarray:
    size, exponent = gamma_factors(u, v, shape)
    return scale * size * np.exp(exponent)


def draw_beta(
    u: np.ndarray, v: np.ndarray, w: np.ndarray, z: np.ndarray, a: np.ndarray, b: np.ndarray
) -> np.ndarray:
    (size, exponent), (other_size, other_exponent) = gamma_factors(u, v, a), gamma_factors(w, z, b)
    return 1 / (1 + other_size / size * np.exp(other_exponent - exponent))


def draw_chi_square(u: np.ndarray, v: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    return draw_gamma(u, v, freedom / 2, 2.0)


def draw_student(
    u: np.ndarray, v: np.ndarray, w: np.ndarray, z: np.ndarray, freedom: np.ndarray
) -> np.ndarray:
    size, exponent = gamma_factors(w, z, freedom / 2)
    normal = standard_normal(np.maximum(u, LEAST_UNIFORM), v)
    return normal * np.sqrt(freedom / 2 / size) * np.exp(-exponent / 2)


def draw_uniform(u: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return low + (high - low) * u


def draw_normal(u: np.ndarray, v: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return mean + np.sqrt(variance) * standard_normal(u, v)


def draw_exponential(u: np.ndarray, mean: np.ndarray) -> np.ndarray:
    return mean * standard_exponential(u)


def draw_weibull(u: np.ndarray, shape: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return scale * standard_exponential(u) ** np.divide(1, shape)


def draw_pareto(u: np.ndarray, shape: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """It starts at 0, as NumPy's does."""
    return scale * np.expm1(standard_exponential(u) / shape)


def draw_gumbel(u: np.ndarray, mean: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return mean - scale * np.log(standard_exponential(np.maximum(u, LEAST_UNIFORM)))


def draw_laplace(u: np.ndarray, mean: np.ndarray, scale: np.ndarray) -> np.ndarray:
    offset = np.maximum(u, LEAST_UNIFORM) - 0.5
    return mean + scale * np.sign(offset) * standard_exponential(2 * np.abs(offset))


def draw_cauchy(u: np.ndarray, mean: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return mean + scale * np.tan(np.pi * (u - 0.5))


def draw_gompertz(u: np.ndarray, shape: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return np.log1p(standard_exponential(u) / shape) / scale


def draw_kumaraswamy(u: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    exponent = np.log(u) / b
    # ln(1 - e^x), by the form that keeps its digits on each side of x = -1.
    logarithm = np.where(exponent > -1, np.log(-np.expm1(exponent)), np.log1p(-np.exp(exponent)))
    return np.exp(logarithm / a)


def draw_discrete(u: np.ndarray, *chances: np.ndarray) -> np.ndarray:
    """As in pyRDDLGym, the first value also takes whatever the chances leave short of 1."""
    index = cumulative = np.zeros(())
    for chance in chances[:-1]:
        cumulative = cumulative + chance
        index = index + (u >= cumulative)
    return index * (u < cumulative + chances[-1])
