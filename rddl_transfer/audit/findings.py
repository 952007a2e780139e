"""What a check of the audit reports."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rddl_transfer.audit.walks import Pairs
from rddl_transfer.simulation.protocols import Simulator

# The chance that a sound artifact fails, over all the comparisons of one audit. Four checks share it.
ERROR_RATE = 1e-3
CHECK_ERROR_RATE = ERROR_RATE / 4
FLUENTS_SHOWN = 60


class Check(NamedTuple):
    name: str
    extent: str
    violation: str | None = None
    # For a bound: had it been wrong by this much at every pair, the check would almost surely have failed.
    visible_excess: float | None = None


def where(simulator: Simulator, pairs: Pairs, row: int) -> str:
    fluents = [f"{name}={value}" for name, value in simulator.decode(pairs.states[row]).items()]
    shown = ", ".join(fluents if len(fluents) <= FLUENTS_SHOWN else [*fluents[:FLUENTS_SHOWN], "..."])
    place = f"in state {{{shown}}} with action {simulator.ACTION_SPACE.as_dict(pairs.actions[row])}"
    return f"{place} and {pairs.steps_left[row]} steps left" if simulator.OBJECTIVE.is_episode else place


def differ(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return ~np.isclose(left, right, rtol=1e-9, atol=1e-9, equal_nan=True)
