"""States as rows of an (N, D) float array, as pyRDDLGym's dicts, and as columns for generated code."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

# One array for each fluent: bool for a bool, and float otherwise. Their shapes broadcast.
Columns = Sequence[np.ndarray]
# A function that `codegen` wrote. It takes some lists of columns, and gives columns.
Generated = Callable[..., Columns]


@dataclass(frozen=True, eq=False)
class StateSpace:
    names: tuple[str, ...]
    types: tuple[str, ...]
    # The values of each enum or object fluent, action fluents included.
    enum_values: dict[str, tuple[str, ...]]

    @cached_property
    def _is_bool(self) -> list[bool]:
        return [type_ == "bool" for type_ in self.types]

    @cached_property
    def _kinds(self) -> set[bool]:
        return set(self._is_bool)

    def checked(self, states: ArrayLike) -> np.ndarray:
        states = np.asarray(states, float)
        if states.shape[1:] != (len(self.names),):
            raise ValueError(f"expected states of shape (N, {len(self.names)}), found {states.shape}")
        return states

    def columns(self, states: np.ndarray) -> Columns:
        if self._kinds == {True}:
            return list(np.ascontiguousarray(states.T != 0))
        numbers = states.T.copy()
        if self._kinds == {False}:
            return [numbers[index] for index in range(len(numbers))]
        flags = numbers != 0
        return [flags[index] if is_bool else numbers[index] for index, is_bool in enumerate(self._is_bool)]

    def encode(self, observations: Sequence[Mapping[str, Any]]) -> np.ndarray:
        """A list of pyRDDLGym observation dicts as an (N, D) array."""
        if self.enum_values:
            rows = [[self.number(name, seen[name]) for name in self.names] for seen in observations]
        else:
            rows = [[seen[name] for name in self.names] for seen in observations]
        return np.array(rows, float).reshape(len(rows), len(self.names))

    def decode(self, state: np.ndarray) -> dict[str, Any]:
        """One row of a state array as a pyRDDLGym observation dict."""
        casts = {"bool": bool, "int": int, "real": float}
        return {
            name: self.enum_values[name][int(value)] if name in self.enum_values else casts[type_](value)
            for name, type_, value in zip(self.names, self.types, state)
        }

    def number(self, name: str, value: Any) -> Any:
        """An enum value's index. Any other value is a number already."""
        return self.enum_values[name].index(value.lstrip("@")) if isinstance(value, str) else value


def as_rows(columns: Columns, count: int) -> np.ndarray:
    """The (N, len(columns)) array whose columns these are."""
    stacked = np.empty((len(columns), count))
    for index, values in enumerate(columns):
        stacked[index] = values
    return stacked.T
