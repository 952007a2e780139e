"""The target task as a Gymnasium environment, on the compiled simulator."""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np

from rddl_transfer.simulation.protocols import Simulator


class TargetEnv(gymnasium.Env[np.ndarray, Any]):
    """An observation is a state as `encode` gives it. An action is an index into ACTIONS or, where they
    cannot be listed, a row of ACTION_FLUENTS.

    An illegal action is replaced by a legal one, which `info["action"]` gives. With a list of actions,
    `info["action_mask"]` says which are legal.
    """

    def __init__(self, simulator: Simulator) -> None:
        self.simulator = simulator
        largest = np.finfo(np.float64).max / 2
        sizes = [
            2 if type_ == "bool" else len(simulator.ENUM_VALUES.get(name, ()))
            for name, type_ in zip(simulator.STATE_FLUENTS, simulator.STATE_TYPES)
        ]
        # Numbers get no bounds: the last state of an episode may break the invariants.
        low, high = np.array([(0, size - 1) if size else (-largest, largest) for size in sizes], float).T
        self.observation_space = gymnasium.spaces.Box(low, high, dtype=np.float64)
        space: Any = simulator.ACTION_SPACE
        if space.is_listed:
            self.action_space = gymnasium.spaces.Discrete(len(simulator.ACTIONS))
        else:
            self.action_space = gymnasium.spaces.Box(space.low, space.high, dtype=np.float64)
        self._state, self._clock = simulator.reset(), 0

    def action_masks(self) -> np.ndarray:
        return self.simulator.legal_actions(self._state)[0]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._state, self._clock = self.simulator.reset(), 0
        return self._state[0].copy(), self._mask_info()

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        space = self.simulator.ACTION_SPACE
        if space.is_listed and not 0 <= int(action) < len(self.simulator.ACTIONS):
            raise ValueError(
                f"expected an action from 0 to {len(self.simulator.ACTIONS) - 1}, found {action}"
            )
        wanted = np.array([int(action)]) if space.is_listed else space.checked([action], 1)
        taken = space.repaired(self._state, wanted)
        self._state, rewards, ended = self.simulator.step(self._state, taken, self.np_random)
        self._clock += 1
        terminated = bool(ended[0] or not space.can_act(self._state)[0])
        info = self._mask_info() | {"action": int(taken[0]) if space.is_listed else taken[0]}
        return (
            self._state[0].copy(),
            float(rewards[0]),
            terminated,
            self._clock >= self.simulator.HORIZON,
            info,
        )

    def _mask_info(self) -> dict[str, Any]:
        return {"action_mask": self.action_masks()} if self.simulator.ACTION_SPACE.is_listed else {}
