"""What a learner is given: a simulator, the sizes to scale by, and optionally a bound."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rddl_transfer.runtime.network import Features
from rddl_transfer.simulation.protocols import Simulator
from rddl_transfer.store.folders import Arrays


@dataclass(frozen=True)
class Problem:
    simulator: Simulator
    survey: Arrays
    bound: Any = None
    # Whether the bound is proven with the default slack.
    is_tight: bool = False
    source_network: Arrays | None = None
    # If given, half of the training episodes start in one of these states.
    exploring_starts: np.ndarray | None = None

    @cached_property
    def features(self) -> Features:
        return Features.of(self.survey)

    @cached_property
    def scale(self) -> float:
        return float(self.survey["value_scale"])

    @cached_property
    def offset(self) -> float:
        return float(self.survey["value_offset"])

    @property
    def actions(self) -> int:
        return len(self.simulator.ACTIONS)

    @property
    def rolls_out(self) -> bool:
        return self.bound is not None and self.bound.MOST_ROLLOUT_STEPS > 0

    def scaled(self, values: np.ndarray) -> np.ndarray:
        """Q-values in the units that networks work in."""
        return (values - self.offset) / self.scale
