"""A policy is a deterministic function of the state and the steps left: rules, a table or a network."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from rddl_transfer.runtime.actions import ActionSpace
from rddl_transfer.runtime.states import Columns, Generated, as_rows


class Policy(ABC):
    """Each kind is a dataclass of arrays, numbers and generated code, which the emitter writes out."""

    @property
    def reads_steps_left(self) -> bool:
        """False promises that it acts alike at every step, which spares asking it for each."""
        return True

    @abstractmethod
    def act(self, space: ActionSpace, states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
        """A legal action in each state that has one."""

    def drive(self, space: ActionSpace, state: Columns, steps_left: np.ndarray) -> tuple[Columns, np.ndarray]:
        """`act` on columns, for rollouts, and a mask of the states that have a legal action."""
        states = as_rows(state, len(steps_left))
        return space.columns(self.act(space, states, steps_left)), space.can_act(states)


@dataclass(frozen=True, eq=False)
class Rules(Policy):
    # From the state to the value of each action fluent, and then whether that action is legal.
    choose: Generated

    @property
    def reads_steps_left(self) -> bool:
        return False

    def act(self, space: ActionSpace, states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
        *action, is_legal = self.choose(space.states.columns(states))
        if is_legal is np.True_ or is_legal.all():
            return space.from_legal_columns(action, len(states))
        return space.repaired(states, space.from_columns(action, len(states)))

    def drive(self, space: ActionSpace, state: Columns, steps_left: np.ndarray) -> tuple[Columns, np.ndarray]:
        *action, is_legal = self.choose(state)
        return (action, is_legal) if is_legal.all() else super().drive(space, state, steps_left)
