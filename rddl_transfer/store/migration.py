"""Generated modules of format version 1, given the names that version 2 added. Their values do not change."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from rddl_transfer.runtime.action_list import ActionList
from rddl_transfer.runtime.cells import CellIndex, TableAxis
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.runtime.parts import of_actions
from rddl_transfer.runtime.states import StateSpace
from rddl_transfer.runtime.tables import Table


def migrate(names: dict[str, Any]) -> None:
    """`names` are the globals of a simulator.py or a lower_bound.py."""
    if "_IS_WHOLE" not in names:
        return
    types = names.get("STATE_TYPES") or tuple("bool" if flag else "real" for flag in names["_IS_BOOL"])
    space = ActionList(
        StateSpace(names["STATE_FLUENTS"], types, names["ENUM_VALUES"]),
        names["ACTION_DEFAULTS"],
        names["ACTIONS"],
        names.get("_requirements"),
        [np.flatnonzero(row) for row in names.get("_NEEDS", ())],
    )
    # A bound did not record the horizon, which its objective does not use.
    objective, legal = (
        Objective("discounted", names["DISCOUNT"], names.get("HORIZON", 1)),
        names["legal_actions"],
    )
    names |= {
        "IS_WHOLE": True,
        "STATE_TYPES": types,
        "ACTION_SPACE": space,
        "ACTION_FLUENTS": tuple(space.defaults),
        "OBJECTIVE": objective,
        "HORIZON": objective.horizon,
        "decode": space.states.decode,
        "legal_actions": lambda states, actions=None: of_actions(legal(states), actions),
    }
    if "lower_bound" in names:
        _migrate_bound(names)


def _migrate_bound(names: dict[str, Any]) -> None:
    lower_bound, source_action = names["lower_bound"], names["source_action"]

    def at_no_cost(states: Any, actions: Any = None) -> tuple[np.ndarray, np.ndarray]:
        values = lower_bound(states, actions)
        return values, np.zeros(values.shape, np.int64)

    names["MOST_ROLLOUT_STEPS"] = names["MOST_ROLLOUT_STEPS"] if "lower_bound_with_cost" in names else 0
    names.setdefault("lower_bound_with_cost", at_no_cost)
    for name in ("lower_bound", "lower_bound_with_cost", "source_q"):
        names[name] = _ignoring_the_clock(names[name])
    names["source_action"] = lambda states, steps_left=None: source_action(states)
    names["given_action"] = lambda index, states, steps_left=None: source_action(states)
    names["parts"] = lambda: [[_table(old) for old in names["_target_tables"]() if _holds_everywhere(old)]]


def _ignoring_the_clock(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda states, actions=None, steps_left=None: function(states, actions)


def _table(old: Any) -> Table:
    axes = tuple(TableAxis(*lookup) for lookup in old.lookups)
    return Table(
        cells=CellIndex(axes, None if old.keys is None else old.keys[:-1]),
        columns=np.arange(len(old.columns)) if old.is_wide else old.columns,
        increments=old.values[None, :-1],
        unit=1.0,
        slopes={column: slope[None, :-1] for column, slope in old.slopes},
        fringe_values=old.values[-1:, 0],
        slack=np.inf,
        largest=np.inf,
    )


def _holds_everywhere(old: Any) -> bool:
    """Version 1 could add a second, tighter table for the states on the lattice."""
    return not (old.gate and old.gate[1])
