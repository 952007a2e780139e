"""Functions that generated code calls."""

import math

import numpy as np


def fn_count(first, *others):
    total = first.view(np.uint8) if len(others) < 255 else first.astype(float)
    for flags in others:
        total = total + flags.view(np.uint8)
    return total.astype(float)


def fn_pick(test, then, otherwise):
    """`np.where` for bytes, without branches. The difference wraps around, and the sum wraps back."""
    return otherwise + test.view(np.uint8) * np.subtract(then, otherwise, dtype=np.uint8)


fn_lngamma = np.vectorize(lambda x: math.lgamma(x) if 0 < x < 1e300 else math.nan, otypes=[float])
