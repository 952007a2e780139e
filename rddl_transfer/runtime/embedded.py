"""Another generated file, carried whole, so that its policy stays exactly what it was."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rddl_transfer.runtime.actions import ActionSpace
from rddl_transfer.runtime.policies import Policy


@dataclass(frozen=True, eq=False)
class Embedded(Policy):
    # The text of a policy.py or, with the entry `source_action`, of a lower_bound.py.
    source: str
    entry: str = "act"

    @cached_property
    def _names(self) -> dict[str, Any]:
        names: dict[str, Any] = {"__name__": "embedded"}
        exec(self.source, names)
        return names

    @property
    def reads_steps_left(self) -> bool:
        return self._names.get("READS_STEPS_LEFT", False)

    def call(self, name: str, states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
        """One of the file's functions. A longer episode looks to it like the start of its own."""
        objective = self._names.get("OBJECTIVE")
        if objective and objective.is_episode:
            return self._names[name](states, steps_left=np.minimum(steps_left, objective.horizon))
        return self._names[name](states)

    def act(self, space: ActionSpace, states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
        return space.repaired(states, self.call(self.entry, states, steps_left))
