"""A Python function as a teacher. Which of the documented signatures it has is found by calling it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rddl_transfer.errors import InputError
from rddl_transfer.policy.dicts import Dicts
from rddl_transfer.policy.teachers import SourceTask, Teacher, check_repeatable, scoring_teacher
from rddl_transfer.simulation.episodes import Actor

EXPECTED = (
    "a policy must map a pyRDDLGym observation dict to an action dict, or an (N, D) state array to "
    "(N,) action indices, (N, A) Q-values or, where actions are not listed, (N, K) values of ACTION_FLUENTS"
)
# What is kept of the answers of a policy that takes one state at a time.
REMEMBERED_BYTES = 2**26


def callable_teacher(function: Callable[[Any], Any], task: SourceTask) -> Teacher:
    report, dicts, space = {"kind": "callable", "origin": "a Python callable"}, Dicts(task), task.space

    def numbers(states: np.ndarray, _: np.ndarray | None = None) -> np.ndarray:
        answer = _numbers(function(states.copy()), len(states))
        if np.isnan(answer).any():
            raise InputError("the policy gave NaN")
        return answer

    def one_by_one(states: np.ndarray, _: np.ndarray) -> np.ndarray:
        answers = [copied(function(seen)) for seen in dicts.observations(states, as_tensors=False)]
        if all(isinstance(answer, Mapping) for answer in answers):
            return dicts.actions(answers, is_strict=True)
        for answer in answers:
            if isinstance(answer, Mapping) or answer is None or np.ndim(answer):
                raise InputError(f"{EXPECTED}; it gave {answer!r:.80}")
        return checked_actions(_numbers(answers, len(states)), task, dicts)

    if not _takes_arrays(function, task, dicts):
        check_repeatable(one_by_one, task)
        return Teacher(report, remembering(one_by_one))
    if space.is_listed and numbers(task.states).shape[1:] == (len(task.simulator.ACTIONS),):
        teacher = scoring_teacher(report, numbers, space)
    else:
        teacher = Teacher(report, lambda states, _: checked_actions(numbers(states), task, dicts))
    check_repeatable(teacher.wish, task)
    return teacher


def checked_actions(answer: np.ndarray, task: SourceTask, dicts: Dicts) -> np.ndarray:
    """Indices into ACTIONS, or rows of values where actions are not listed."""
    if not task.space.is_listed:
        rows = answer.reshape(len(answer), -1)
        if rows.shape[1] == len(task.space.defaults):
            return dicts.from_rows(rows, is_strict=True)
    elif answer.ndim == 1:
        count = len(task.simulator.ACTIONS)
        for wrong in answer[(answer < 0) | (answer >= count) | (np.floor(answer) != answer)][:1]:
            raise InputError(
                f"the policy gave the action {wrong:g}; ACTIONS has the indices 0 to {count - 1}"
            )
        return answer.astype(int)
    raise InputError(f"{EXPECTED}; for {len(answer)} states it gave shape {answer.shape}")


def remembering(wish: Actor, *, reads_the_clock: bool = False) -> Actor:
    """Ask once for each state, since one call in Python costs as much as a thousand simulated steps."""
    known: dict[bytes, np.ndarray] = {}

    def remembered(states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
        asked = np.column_stack([states, steps_left]) if reads_the_clock else states
        keys = [row.tobytes() for row in asked]
        if len(known) * asked[0].nbytes > REMEMBERED_BYTES:
            known.clear()
        new = {key: index for index, key in enumerate(keys) if key not in known}
        if rows := list(new.values()):
            known.update(zip(new, wish(states[rows], steps_left[rows])))
        return np.array([known[key] for key in keys])

    return remembered


class _Watched(dict[str, Any]):
    """An observation that tells whether it was read as one."""

    was_read = False

    def __getitem__(self, key: Any) -> Any:
        self.was_read |= isinstance(key, str)
        return super().__getitem__(key)

    def get(self, *args: Any) -> Any:
        self.was_read = True
        return super().get(*args)

    def items(self) -> Any:
        self.was_read = True
        return super().items()

    def values(self) -> Any:
        self.was_read = True
        return super().values()


def _takes_arrays(function: Callable[[Any], Any], task: SourceTask, dicts: Dicts) -> bool:
    """If neither signature works, the error is that of the one which it was written for."""
    states, _ = task.probes
    try:
        # Two sizes, since the number of fluents or of actions may happen to be one of them.
        for count in (2, 3):
            _numbers(function(states[:count].copy()), count)
    except Exception as error:
        with_arrays = error
    else:
        return True
    seen = _Watched(*dicts.observations(states[:1], as_tensors=False))
    try:
        answer = function(seen)
    except Exception:
        if seen.was_read:
            raise
        raise with_arrays from None
    if seen.was_read or isinstance(answer, Mapping):
        return False
    raise with_arrays


def _numbers(answer: Any, count: int) -> np.ndarray:
    values = np.asarray(answer.detach().cpu() if hasattr(answer, "detach") else answer)
    if values.dtype.kind not in "biuf":
        raise InputError(f"{EXPECTED}; it gave {answer!r:.80}")
    if values.shape[:1] != (count,):
        raise InputError(f"{EXPECTED}; for {count} states it gave shape {values.shape}")
    return values.astype(float)


def copied(answer: Any) -> Any:
    """A policy may fill the same dict, or the same arrays, at each call."""
    if not isinstance(answer, Mapping):
        return answer
    return {name: value.copy() if isinstance(value, np.ndarray) else value for name, value in answer.items()}
