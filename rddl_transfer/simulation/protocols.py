"""What the generated modules offer. docs/formats.md says what each name means."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from rddl_transfer.runtime.actions import ActionSpace
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.runtime.parts import Part


class TaskModule(Protocol):
    STATE_FLUENTS: tuple[str, ...]
    STATE_TYPES: tuple[str, ...]
    ENUM_VALUES: dict[str, tuple[str, ...]]
    ACTION_FLUENTS: tuple[str, ...]
    ACTION_DEFAULTS: dict[str, Any]
    # A tuple of dicts, or None where the actions cannot be listed.
    ACTIONS: Any
    ACTION_SPACE: ActionSpace
    OBJECTIVE: Objective
    DISCOUNT: float
    HORIZON: int

    def encode(self, observations: Sequence[Mapping[str, Any]]) -> np.ndarray: ...

    def legal_actions(self, states: ArrayLike, actions: ArrayLike | None = None) -> np.ndarray: ...


class Simulator(TaskModule, Protocol):
    EPISODE_DISCOUNT: float
    START: tuple[float, ...]
    NOISE: int

    def reset(self, count: int = 1) -> np.ndarray: ...

    def step(
        self, states: np.ndarray, actions: np.ndarray, noise: np.ndarray | np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...

    def decode(self, state: np.ndarray) -> dict[str, Any]: ...


class PolicyModule(TaskModule, Protocol):
    def act(self, states: ArrayLike, steps_left: ArrayLike | None = None) -> np.ndarray: ...


class Bound(TaskModule, Protocol):
    GUARANTEE: str
    SLACK: float
    # The most rollout steps that one value of `lower_bound` can take. 0 if it is looked up.
    MOST_ROLLOUT_STEPS: int
    SOURCE_IS_SAMPLED: bool

    def lower_bound(
        self, states: ArrayLike, actions: ArrayLike | None = None, steps_left: ArrayLike | None = None
    ) -> np.ndarray: ...

    def lower_bound_with_cost(
        self, states: ArrayLike, actions: ArrayLike | None = None, steps_left: ArrayLike | None = None
    ) -> tuple[np.ndarray, np.ndarray]: ...

    def source_q(
        self, states: ArrayLike, actions: ArrayLike | None = None, steps_left: ArrayLike | None = None
    ) -> np.ndarray: ...

    def source_action(self, states: ArrayLike, steps_left: ArrayLike | None = None) -> np.ndarray: ...

    def given_action(
        self, index: int, states: ArrayLike, steps_left: ArrayLike | None = None
    ) -> np.ndarray: ...

    def parts(self) -> Sequence[Sequence[Part]]: ...
