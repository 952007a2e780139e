"""A small network for actions that cannot be listed. Arrays here have one column for each state."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rddl_transfer.runtime.actions import ActionSpace
from rddl_transfer.runtime.constraints import unboxed
from rddl_transfer.runtime.learned import Encoder
from rddl_transfer.runtime.policies import Policy
from rddl_transfer.runtime.states import Generated, as_rows

# With a tent around so many moments, a controller can hold a plan as well as react.
KNOTS = 12
# An unbounded action reaches about 10^8 times its scale here.
LARGEST_OUTPUT = 20.0


@dataclass(frozen=True, eq=False)
class Sensors:
    """A controller's inputs: the encoder's, a tent around each of some moments of the episode, and a 1."""

    encoder: Encoder

    @property
    def size(self) -> int:
        return self.encoder.size + KNOTS + 1

    def inputs(self, states: np.ndarray, steps_left: np.ndarray, dtype: type) -> np.ndarray:
        clock: np.ndarray = np.ones((KNOTS + 1, len(states)), dtype)
        if self.encoder.is_stationary:
            clock[:-1] = 0
        else:
            moment = ((steps_left - 1) * ((KNOTS - 1) / max(self.encoder.horizon - 1, 1))).astype(dtype)
            np.maximum(1 - abs(moment - np.arange(KNOTS, dtype=dtype)[:, None]), 0, out=clock[:-1])
        return np.concatenate([self.encoder.inputs(states.T, steps_left, dtype), clock])


@dataclass(frozen=True, eq=False)
class Levers:
    """How outputs become wishes, which the action space then makes legal. An output of 0 is the no-op."""

    centres: np.ndarray
    scales: np.ndarray
    # The fluents without useful bounds. They grow exponentially with their outputs.
    unbounded: np.ndarray
    # From the state to the reward that each `urged` bool would add at once, if it alone were switched on.
    gains: Generated | None
    urged: np.ndarray

    def actions(self, space: ActionSpace, states: np.ndarray, outputs: np.ndarray, urge: float) -> np.ndarray:
        """`urge` pushes each bool towards the value that pays at once. `outputs` is overwritten."""
        if len(self.unbounded):
            outputs[self.unbounded] = np.sinh(outputs[self.unbounded].clip(-LARGEST_OUTPUT, LARGEST_OUTPUT))
        if urge and self.gains:
            gains = as_rows(self.gains(unboxed(space.states.columns(states))), len(states))
            outputs[self.urged] += urge * np.sign(gains.T)
        return space.repaired(states, outputs.T * self.scales + self.centres)

    def outputs_for(self, actions: np.ndarray) -> np.ndarray:
        outputs = ((actions - self.centres) / np.where(self.scales > 0, self.scales, 1)).T
        outputs[self.unbounded] = np.arcsinh(outputs[self.unbounded])
        return outputs


@dataclass(frozen=True, eq=False)
class Controller(Policy):
    """The outputs read the hidden layer and, as far as `output` is wide enough, the last of the inputs."""

    sensors: Sensors
    levers: Levers
    hidden: np.ndarray
    output: np.ndarray
    urge: float

    def act(self, space: ActionSpace, states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
        hidden, output = self._double_weights
        inputs = self.sensors.inputs(states, steps_left, np.float64)
        features = np.concatenate([inputs, np.maximum(hidden @ inputs, 0)])[-output.shape[1] :]
        return self.levers.actions(space, states, output @ features, self.urge)

    @cached_property
    def _double_weights(self) -> tuple[np.ndarray, np.ndarray]:
        """In single precision an action would change with the size of its batch."""
        return self.hidden.astype(float), self.output.astype(float)
