"""The policies in generated modules as actors. They pickle, which the modules' own functions do not."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rddl_transfer.simulation.protocols import Bound, PolicyModule


@dataclass(frozen=True)
class PolicyActor:
    module: PolicyModule

    def __call__(self, states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
        return self.module.act(states, steps_left)


@dataclass(frozen=True)
class SourceActor:
    """The policy whose value the bound is."""

    bound: Bound

    def __call__(self, states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
        return self.bound.source_action(states, steps_left)


@dataclass(frozen=True)
class GreedyActor:
    """Greedy on the bound, which needs a list of actions."""

    bound: Bound

    def __call__(self, states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
        return self.bound.lower_bound(states, None, steps_left).argmax(axis=1)
