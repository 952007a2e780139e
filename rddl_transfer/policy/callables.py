"""Any Python callable as a teacher for tree extraction."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rddl_transfer.errors import InputError

EXPECTED = (
    "a policy must map a pyRDDLGym observation dict to an action dict, "
    "or an (N, D) state array to (N,) action indices or (N, A) Q-values"
)


def scores_of_callable(policy: Any, simulator: Any) -> Callable[[np.ndarray], np.ndarray]:
    """Scores shaped (N, A). Which of the documented signatures `policy` has is found by calling it once."""
    function = getattr(policy, "sample_action", policy)
    if not callable(function):
        raise InputError(f"{EXPECTED}; found {type(policy).__name__}")
    count = len(simulator.ACTIONS)
    index_of = {frozenset(action.items()): index for index, action in enumerate(simulator.ACTIONS)}

    def one_at_a_time(state: np.ndarray) -> Any:
        answer = function(simulator.decode(state))
        if answer is None:
            raise InputError(f"{EXPECTED}; it gave None")
        if not isinstance(answer, Mapping):
            return answer
        for name in answer.keys() - simulator.ACTION_DEFAULTS.keys():
            raise InputError(f"the policy sets '{name}', which is not an action fluent")
        values = {
            name: simulator.ENUM_VALUES[name].index(v.lstrip("@")) if isinstance(v, str) else v
            for name, v in answer.items()
        }
        changed = frozenset((name, v) for name, v in values.items() if v != simulator.ACTION_DEFAULTS[name])
        return index_of.get(changed, -1)

    def by_rows(states: np.ndarray) -> np.ndarray:
        return np.array([one_at_a_time(state) for state in states])

    def scores(states: np.ndarray) -> np.ndarray:
        answer = np.asarray(ask(states), float)
        if answer.shape == (len(states), count):
            return answer
        if answer.shape != (len(states),):
            raise InputError(f"{EXPECTED}; for {len(states)} states it gave shape {answer.shape}")
        # All other actions tie, so an illegal choice falls to the first legal one.
        return (answer[:, None] == np.arange(count)).astype(float)

    try:
        ask = function if np.shape(function(simulator.reset(2)))[:1] == (2,) else by_rows
    except (TypeError, IndexError, KeyError, AttributeError, ValueError):
        ask = by_rows
    starts = simulator.reset(32)
    if len(np.unique(scores(starts).argmax(axis=1))) > 1:
        raise InputError("the policy is random or stateful: it gives several actions in one state")
    return scores
