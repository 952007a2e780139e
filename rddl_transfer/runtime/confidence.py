"""A lower confidence limit for the mean of any distribution that has a floor.

It is found by betting (Waudby-Smith and Ramdas, 2023). To test a mean m, stake a share of one's capital on
each sample at odds that are fair if the mean is m. By Markov's inequality, a true m lets the capital grow 1
/ rate times with a chance of at most `rate`. The capital falls as m rises, so the limit is where it crosses
that mark.
"""

import numpy as np

# The capital is split between stakes: the whole suits returns that vary little, and a tenth heavy tails.
STAKES, STAKE_SHARES = (1.0, 0.6, 0.3, 0.1), (0.4, 0.2, 0.2, 0.2)
# This finds the limit to a ten-millionth of the mean.
BISECTIONS = 24
# So many factors can be multiplied without overflow, which saves most of the logarithms.
FACTORS_AT_ONCE = 16


def lower_limit(samples: np.ndarray, rate: float) -> np.ndarray:
    """For each row of samples that cannot be negative. Its length is a multiple of FACTORS_AT_ONCE."""
    low, high = np.zeros(len(samples)), samples.mean(axis=1)
    blocks = samples.reshape(len(samples), FACTORS_AT_ONCE, -1)
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        odds, capital = blocks / middle[:, None, None], np.zeros(len(samples))
        for stake, share in zip(STAKES, STAKE_SHARES):
            capital += share * np.exp(np.log((1 - stake + stake * odds).prod(axis=1)).sum(axis=1))
        is_refuted = capital >= 1 / rate
        low, high = np.where(is_refuted, middle, low), np.where(is_refuted, high, middle)
    return low
