"""The target task as a Gymnasium environment, on the compiled simulator."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np


class TargetEnv(gymnasium.Env[np.ndarray, np.int64]):
    """An observation is a state as `encode` gives it, and an action is an index into ACTIONS.

    An illegal action is replaced by the first legal one. `info["action_mask"]` says which are legal.
    """

    def __init__(self, simulator: Any) -> None:
        self._simulator = simulator
        largest = np.finfo(np.float64).max / 2
        sizes = [
            2 if type_ == "bool" else len(simulator.ENUM_VALUES.get(name, ()))
            for name, type_ in zip(simulator.STATE_FLUENTS, simulator.STATE_TYPES)
        ]
        # Numbers get no bounds: the last state of an episode may break the invariants.
        low, high = np.array([(0, size - 1) if size else (-largest, largest) for size in sizes], float).T
        self.observation_space = gymnasium.spaces.Box(low, high, dtype=np.float64)
        self.action_space = gymnasium.spaces.Discrete(len(simulator.ACTIONS))
        self._state, self._clock = simulator.reset(), 0

    def __deepcopy__(self, _: dict) -> TargetEnv:
        """A module cannot be copied, and has no state, so copies share it."""
        twin = TargetEnv(self._simulator)
        twin._state, twin._clock, twin.np_random = self._state.copy(), self._clock, deepcopy(self.np_random)
        return twin

    def action_masks(self) -> np.ndarray:
        return self._simulator.legal_actions(self._state)[0]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._state, self._clock = self._simulator.reset(), 0
        return self._state[0].copy(), {"action_mask": self.action_masks()}

    def step(self, action: np.int64) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        legal = self.action_masks()
        taken = int(action) if legal[action] else int(legal.argmax())
        self._state, rewards, ended = self._simulator.step(self._state, np.array([taken]), self.np_random)
        self._clock += 1
        legal = self.action_masks()
        terminated, truncated = bool(ended[0] or not legal.any()), self._clock >= self._simulator.HORIZON
        return (
            self._state[0].copy(),
            float(rewards[0]),
            terminated,
            truncated,
            {"action_mask": legal, "action": taken},
        )
