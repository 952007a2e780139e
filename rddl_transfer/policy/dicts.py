"""States as pyRDDLGym shows them to an agent, and the agent's answers as `env.step` reads them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rddl_transfer.errors import InputError, unknown
from rddl_transfer.language.task import ground_name
from rddl_transfer.policy.teachers import SourceTask
from rddl_transfer.runtime.action_list import UNLISTED

DTYPES = {"bool": np.bool_, "int": np.int64, "real": np.float64}


class Dicts:
    """A key is a ground fluent, or a whole pvariable with an array over its objects."""

    def __init__(self, task: SourceTask) -> None:
        self._task, self._space = task.dynamics.task, task.space
        self._states = self._columns("state-fluent", self._space.states.names)
        self._actions = self._columns("action-fluent", list(self._space.defaults))
        self._action_names = list(self._space.defaults)
        self._action_places = {name: np.array(i) for i, name in enumerate(self._action_names)} | self._actions
        self._action_types = [fluent.type for fluent in task.dynamics.action_fluents]
        self._defaults = np.array(list(self._space.defaults.values()), float)

    def tensors(self, states: np.ndarray, *, named_values: bool = True) -> dict[str, np.ndarray]:
        """What a `vectorized` environment shows, with the batch as the first axis."""
        tensors = {}
        for name, columns in self._states.items():
            type_ = self._task.pvariables[name].type
            values: np.ndarray = states[:, np.atleast_1d(columns)].astype(DTYPES.get(type_, np.int64))
            is_named = named_values and type_ not in DTYPES
            tensors[name] = np.array(self._task.objects[type_])[values] if is_named else values
        return tensors

    def observations(self, states: np.ndarray, *, as_tensors: bool) -> list[dict[str, Any]]:
        tensors = self.tensors(states)
        if as_tensors:
            return [dict(zip(tensors, row)) for row in zip(*tensors.values())]
        names = [self._space.states.names[i] for columns in self._states.values() for i in columns.flat]
        columns = [column for values in tensors.values() for column in values.reshape(len(states), -1).T]
        return [dict(zip(names, row)) for row in zip(*columns)]

    def actions(self, answers: Sequence[Mapping[str, Any]], *, is_strict: bool) -> np.ndarray:
        rows = np.tile(self._defaults, (len(answers), 1))
        for row, answer in zip(rows, answers):
            for name, value in answer.items():
                self._assign(row, name, value)
        return self.from_rows(rows, is_strict=is_strict)

    def from_tensors(self, tensors: Mapping[str, Any], count: int) -> np.ndarray:
        """Numeric actions with the batch as the first axis."""
        rows = np.tile(self._defaults, (count, 1))
        for name, values in tensors.items():
            rows[:, self._actions[name].ravel()] = np.reshape(values, (count, -1))
        return self.from_rows(rows, is_strict=False)

    def from_rows(self, rows: np.ndarray, *, is_strict: bool) -> np.ndarray:
        """Unless `is_strict`, an action that no state allows is left to the fallback, as any illegal one."""
        for column, (name, type_) in enumerate(zip(self._action_names, self._action_types)):
            values = rows[:, column]
            is_wrong = ~np.isfinite(values)
            if type_ not in ("bool", "real"):
                is_wrong |= np.floor(values) != values
            if type_ not in DTYPES:
                is_wrong |= (values < 0) | (values >= len(self._task.objects[type_]))
            if is_wrong.any():
                raise InputError(f"the policy sets '{name}' to {values[is_wrong][0]:g}, which is no {type_}")
            if type_ == "bool":
                rows[:, column] = values != 0
        actions = self._space.from_columns(list(rows.T), len(rows))
        if is_strict:
            self._check_in_task(rows, actions)
        return actions

    def check_model(self, model: Any, name: str) -> None:
        """Refuse a pyRDDLGym model whose arrays have other fluents or objects than ours."""
        for fluents, places, names in (
            (model.state_fluents, self._states, self._space.states.names),
            (model.action_fluents, self._actions, self._action_names),
        ):
            theirs = {fluent: list(model.variable_groundings[fluent]) for fluent in fluents}
            ours = {fluent: [names[index] for index in columns.flat] for fluent, columns in places.items()}
            for fluent in ours | theirs:
                if ours.get(fluent) != theirs.get(fluent):
                    raise InputError(f"{name} is for another task: the fluent '{fluent}' differs")

    def _check_in_task(self, rows: np.ndarray, actions: np.ndarray) -> None:
        changed, most = rows != self._defaults, self._task.max_nondef_actions
        too_many = changed.sum(axis=1) > most
        for index in np.flatnonzero(actions == UNLISTED if self._space.is_listed else too_many)[:1]:
            columns = np.flatnonzero(changed[index])
            action = ", ".join(f"{self._action_names[i]} = {rows[index, i]:g}" for i in columns) or "no-op"
            cause = f"max-nondef-actions is {most:g}" if too_many[index] else "no state allows it"
            raise InputError(f"the policy's action ({action}) is not one of this task: {cause}")

    def _assign(self, row: np.ndarray, name: str, value: Any) -> None:
        columns = self._action_places.get(name)
        if columns is None:
            raise unknown("action fluent from the policy:", str(name), self._action_names)
        values = np.asarray(value)
        if values.dtype.kind == "U":
            members = self._task.objects.get(self._action_types[columns.flat[0]], ())
            named = [text.lstrip("@") for text in values.flat]
            if set(named) <= set(members):
                values = np.reshape([members.index(text) for text in named], values.shape)
        is_single = values.size == columns.size == 1
        if values.dtype.kind not in "biuf" or not (is_single or values.shape == columns.shape):
            wanted = self._action_types[columns.flat[0]] + (
                f" of shape {columns.shape}" if columns.ndim else ""
            )
            raise InputError(f"the policy sets '{name}' to {value!r:.80}, which is no {wanted}")
        row[columns] = values.reshape(columns.shape)

    def _columns(self, kind: str, names: Sequence[str]) -> dict[str, np.ndarray]:
        """For each pvariable, the columns of its ground fluents, with an axis for each parameter."""
        place, task = {name: index for index, name in enumerate(names)}, self._task
        return {
            declared.name: np.reshape(
                [place[ground_name(declared.name, args)] for args in task.groundings(declared.parameters)],
                [len(task.objects[type_]) for type_ in declared.parameters],
            )
            for declared in task.of_kind(kind)
        }
