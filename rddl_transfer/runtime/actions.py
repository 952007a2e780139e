"""Action spaces. Code that passes `actions` along need not know whether they are indices or rows."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rddl_transfer.runtime.states import Columns, StateSpace


@dataclass(frozen=True, eq=False)
class ActionSpace(ABC):
    """`actions` is an (N,) array of indices where they are listed, and else an (N, K) array of values."""

    states: StateSpace
    # Each action fluent's default, as a bool, an int or a float. An enum value is its index.
    defaults: dict[str, Any]

    @property
    def is_listed(self) -> bool:
        """Each generated file has its own copy of these classes, so `isinstance` cannot tell."""
        return False

    @property
    def has_conditions(self) -> bool:
        """Whether any of the actions that `checked` lets through can be illegal."""
        return True

    def legal(self, states: np.ndarray) -> np.ndarray:
        """An (N, A) mask of the listed actions that the preconditions allow."""
        raise ValueError("this task's actions cannot be listed")

    @abstractmethod
    def checked(self, actions: ArrayLike, count: int) -> np.ndarray:
        """A caller's actions as an array of the right shape and type."""

    @abstractmethod
    def columns(self, actions: np.ndarray) -> Columns:
        """The value of each action fluent."""

    @abstractmethod
    def from_columns(self, columns: Columns, count: int) -> np.ndarray:
        """The reverse of `columns`. Values that are no action of the task give an illegal one."""

    @abstractmethod
    def as_dict(self, action: Any) -> dict[str, Any]:
        """One action as pyRDDLGym's `env.step` takes it."""

    @abstractmethod
    def is_legal(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """An (N,) mask."""

    @abstractmethod
    def repaired(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """A legal action in place of each illegal one, where there is any. It depends on its row alone."""

    @abstractmethod
    def can_act(self, states: np.ndarray) -> np.ndarray:
        """An (N,) mask of the states that have a legal action."""

    @abstractmethod
    def random(self, states: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """A random legal action in each state."""

    def from_legal_columns(self, columns: Columns, count: int) -> np.ndarray:
        """`from_columns` for values that are known to be legal, which may be quicker."""
        return self.from_columns(columns, count)

    def from_dicts(self, actions: list[Mapping[str, Any]]) -> np.ndarray:
        """The reverse of `as_dict`, for many actions."""
        columns = [
            np.array([self.states.number(name, action.get(name, default)) for action in actions], float)
            for name, default in self.defaults.items()
        ]
        return self.from_columns(columns, len(actions))

    def idle(self, states: np.ndarray) -> np.ndarray:
        """The no-op, repaired where it is illegal."""
        columns = [np.asarray(default) for default in self.defaults.values()]
        return self.repaired(states, self.from_columns(columns, len(states)))
