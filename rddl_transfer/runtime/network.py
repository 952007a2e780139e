"""A plain Q-network: features of the state, then ReLU layers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from rddl_transfer.runtime.actions import ActionSpace
from rddl_transfer.runtime.parts import Part, of_actions


@dataclass(frozen=True, eq=False)
class Features:
    """Input i is `(state[columns[i]] - centre[i]) * gain[i]` within `limit`, or with `one_hot` a test."""

    columns: np.ndarray
    centre: np.ndarray
    gain: np.ndarray
    one_hot: np.ndarray
    limit: float

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        columns, one_hot = arrays["columns"].astype(np.intp), arrays["one_hot"] > 0
        return cls(columns, arrays["centre"], arrays["gain"], one_hot, float(arrays["limit"]))

    @property
    def size(self) -> int:
        return len(self.columns)

    @cached_property
    def _has_tests(self) -> bool:
        return bool(self.one_hot.any())

    def __call__(self, states: np.ndarray) -> np.ndarray:
        read = states.take(self.columns, axis=1)
        scaled = np.fmax(np.fmin((read - self.centre) * self.gain, self.limit), -self.limit)
        return np.where(self.one_hot, read == self.centre, scaled) if self._has_tests else scaled


@dataclass(frozen=True, eq=False)
class QNetwork(Part):
    features: Features
    layers: Sequence[tuple[np.ndarray, np.ndarray]]

    def __call__(self, states: np.ndarray) -> np.ndarray:
        values = self.features(states)
        for index, (weight, bias) in enumerate(self.layers):
            values = (np.maximum(values, 0) if index else values) @ weight + bias
        return values

    def values(
        self, space: ActionSpace, states: np.ndarray, actions: np.ndarray | None, steps_left: np.ndarray
    ) -> np.ndarray:
        return of_actions(self(states), actions)
