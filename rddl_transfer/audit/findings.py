"""What a check of the audit reports."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

# The chance that a sound artifact fails, over all the comparisons of one audit. Each check gets a third.
ERROR_RATE = 1e-3
CHECK_ERROR_RATE = ERROR_RATE / 3


class Check(NamedTuple):
    name: str
    extent: str
    violation: str | None = None


def where(simulator: Any, state: np.ndarray, action: int) -> str:
    shown = ", ".join(f"{name}={value}" for name, value in simulator.decode(state).items())
    return f"in state {{{shown}}} with action {simulator.ACTIONS[action]}"


def differ(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return ~np.isclose(left, right, rtol=1e-9, atol=1e-9, equal_nan=True)
