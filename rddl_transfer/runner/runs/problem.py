"""What a learner is given: a simulator, the sizes to scale by, and optionally a bound and a prior."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rddl_transfer.runtime.network import Features
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.runtime.trained import Prior, ValueUnits, with_clock
from rddl_transfer.simulation.protocols import Bound, Simulator
from rddl_transfer.store.folders import Arrays


@dataclass(frozen=True)
class Transfer:
    """What the source gives the methods that use it."""

    bound: Bound
    prior: Prior
    # Whether the bound is the source policy's own value, proven with the default slack.
    is_tight: bool
    is_fitted: bool
    source_network: Arrays | None


@dataclass(frozen=True)
class Problem:
    simulator: Simulator
    scales: Arrays
    units: ValueUnits
    given: Transfer | None = None
    # If given, half of the training episodes start in one of these states.
    exploring_starts: np.ndarray | None = None

    @property
    def transfer(self) -> Transfer:
        assert self.given, "only dqn can train without a source"
        return self.given

    @property
    def objective(self) -> Objective:
        return self.units.objective

    @property
    def actions(self) -> int:
        return len(self.simulator.ACTIONS)

    @cached_property
    def inputs(self) -> Arrays:
        """How a network reads a state. Under `episode` its last input is the steps left, from -1 to 1."""
        if not self.objective.is_episode:
            return self.scales
        half = self.objective.horizon / 2
        clock = {"columns": len(self.simulator.STATE_FLUENTS), "centre": half, "gain": 1 / half, "one_hot": 0}
        return self.scales | {name: np.append(self.scales[name], value) for name, value in clock.items()}

    @cached_property
    def _features(self) -> Features:
        return Features.of(self.inputs)

    @property
    def feature_count(self) -> int:
        return self._features.size

    def features(self, states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
        return self._features(with_clock(states, steps_left) if self.objective.is_episode else states)


def value_units(scales: Arrays, objective: Objective) -> ValueUnits:
    return ValueUnits(objective, float(scales["value_scale"]), float(scales["value_offset"]))
