"""A task's states and actions as the run-time objects that generated files carry."""

from __future__ import annotations

from typing import Any

import numpy as np

from rddl_transfer.codegen.functions import function
from rddl_transfer.model.dynamics import Dynamics, name_of, typed_constant
from rddl_transfer.runtime.action_list import ActionList
from rddl_transfer.runtime.actions import ActionSpace
from rddl_transfer.runtime.states import StateSpace


def state_space(dynamics: Dynamics) -> StateSpace:
    fluents = (*dynamics.states, *dynamics.action_fluents)
    return StateSpace(
        tuple(map(name_of, dynamics.states)),
        tuple(fluent.type for fluent in dynamics.states),
        {name_of(fluent): tuple(dynamics.members(fluent)) for fluent in fluents if fluent.is_enum},
    )


def action_space(dynamics: Dynamics) -> ActionSpace:
    defaults = {name_of(f): d.payload for f, d in zip(dynamics.action_fluents, dynamics.action_defaults)}
    conditions = dynamics.requirements
    return ActionList(
        state_space(dynamics),
        defaults,
        _action_dicts(dynamics),
        function("requirements", list(conditions), {"state": dynamics.states}, dynamics)
        if conditions
        else None,
        [np.flatnonzero(mask) for mask in conditions.values()],
    )


def _action_dicts(dynamics: Dynamics) -> tuple[dict[str, Any], ...]:
    defaults = np.array([default.payload for default in dynamics.action_defaults], float)
    actions = []
    for row in dynamics.joint_actions:
        changed = [(dynamics.action_fluents[index], row[index]) for index in np.flatnonzero(row != defaults)]
        actions.append({name_of(f): typed_constant(value, f.type).payload for f, value in changed})
    return tuple(actions)
