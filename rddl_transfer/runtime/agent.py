"""A policy on pyRDDLGym's dicts."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rddl_transfer.runtime.actions import ActionSpace


class CountingAgent:
    """It counts its own steps, so call `reset` before each episode. Past the horizon it starts again."""

    def __init__(
        self, space: ActionSpace, horizon: int, act: Callable[[np.ndarray, np.ndarray], np.ndarray]
    ) -> None:
        self._space, self._horizon, self._act = space, horizon, act
        self._steps = 0

    def reset(self) -> None:
        self._steps = 0

    def sample_action(self, observation: Mapping[str, Any]) -> dict[str, Any]:
        steps_left = np.array([self._horizon - self._steps % self._horizon])
        self._steps += 1
        return self._space.as_dict(self._act(self._space.states.encode([observation]), steps_left)[0])
