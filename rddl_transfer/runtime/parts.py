"""A Q-function is a sum of parts, each for some terms of the reward."""

from abc import ABC, abstractmethod

import numpy as np

from rddl_transfer.runtime.actions import ActionSpace


class Part(ABC):
    """Each kind is a dataclass of arrays, numbers and generated code, which the emitter writes out."""

    @abstractmethod
    def values(
        self, space: ActionSpace, states: np.ndarray, actions: np.ndarray | None, steps_left: np.ndarray
    ) -> np.ndarray:
        """A new (N,) array for `actions`, or (N, A) for all listed ones. Illegal ones may get anything."""

    def in_fringe(self, states: np.ndarray) -> np.ndarray:
        """A mask of the states whose value is a safe floor, which may lie more than SLACK below the truth."""
        return np.zeros(len(states), bool)


class Sampler(ABC):
    """A part whose values are dear, so it is asked only for legal pairs."""

    @property
    @abstractmethod
    def most_steps(self) -> int:
        """What one value can cost."""

    @abstractmethod
    def values(
        self, space: ActionSpace, states: np.ndarray, actions: np.ndarray, steps_left: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each state and action, the value and the steps that it took."""


def of_actions(values: np.ndarray, actions: np.ndarray | None) -> np.ndarray:
    """From the values of all listed actions, those that were asked for."""
    return values if actions is None else values[np.arange(len(values)), actions]
