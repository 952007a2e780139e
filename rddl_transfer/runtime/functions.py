"""RDDL's functions where NumPy has none that gives pyRDDLGym's result on ints that are held as floats.

No int is -0.0, which a division would tell from 0. Adding 0.0 sees to that.
"""

import numpy as np
from numpy.typing import ArrayLike

# What a cast to int64 gives on x86 for NaN, and for any value that does not fit.
FAILED_CAST = -(2.0**63)
# Stirling's series, innermost first: each level is `sign + 1 / (scale * x^2 / divisor) * inner`.
STIRLING_LEVELS = ((1, 910, 3), (-1, 99, 140), (1, 4, 3), (-1, 7, 2), (1, 30, 1))


def cast_to_int(whole: np.ndarray) -> np.ndarray:
    return np.where(np.abs(whole) < -FAILED_CAST, whole + 0.0, FAILED_CAST)


def int_floor(x: ArrayLike) -> np.ndarray:
    return cast_to_int(np.floor(x))


def int_ceil(x: ArrayLike) -> np.ndarray:
    return cast_to_int(np.ceil(x))


def int_round(x: ArrayLike) -> np.ndarray:
    return cast_to_int(np.rint(x))


def int_sign(x: ArrayLike) -> np.ndarray:
    return cast_to_int(np.sign(x))


def int_div(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.where(y == 0, 0, np.floor_divide(x, y) + 0.0)


def int_mod(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.where(y == 0, 0, np.mod(x, y) + 0.0)


def int_multiply(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return x * y + 0.0


def int_negate(x: np.ndarray) -> np.ndarray:
    return 0.0 - x


def stirling_series(x: np.ndarray) -> np.ndarray:
    """What Stirling's formula leaves out of ln x!: right to 1e-12 from x = 7, and to 1e-16 from 16."""
    square, series = x * x, np.ones(())
    for sign, scale, divisor in STIRLING_LEVELS:
        series = sign + 1 / (scale * square / divisor) * series
    return 1 / (12 * x) * series


def lngamma(x: ArrayLike, series_from: float = 7.0) -> np.ndarray:
    """By default it rounds as pyRDDLGym's does, so that `floor[gamma[4]]` is the same number here."""
    steps = [np.where(np.greater(x, 0), x, np.nan)]
    while (is_low := steps[-1] < series_from).any():
        steps.append(steps[-1] + 2 * is_low)
    top = steps.pop()
    result = (top - 0.5) * np.log(top) - top + 0.5 * np.log(2 * np.pi) + stirling_series(top)
    for step in reversed(steps):
        result = np.where(step < series_from, result - np.log(step) - np.log(step + 1), result)
    return result


def count_bytes(first: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """How many of at most 255 flags are true."""
    total = first.view(np.uint8)
    for flags in others:
        total = total + flags.view(np.uint8)
    return total


def count_true(*flags: np.ndarray) -> np.ndarray:
    total = count_bytes(*flags[:255]).astype(float)
    for start in range(255, len(flags), 255):
        total = total + count_bytes(*flags[start : start + 255])
    return total


def pick_byte(test: np.ndarray, then: ArrayLike, otherwise: ArrayLike) -> np.ndarray:
    """`np.where` for bytes, without branches. The difference wraps around, and the sum wraps back."""
    return np.add(otherwise, test.view(np.uint8) * np.subtract(then, otherwise, dtype=np.uint8))
