"""A task's states and actions as the run-time objects that generated files carry."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import Any

import numpy as np

from rddl_transfer.codegen.functions import function
from rddl_transfer.meaning.operators import Op
from rddl_transfer.model import algebra as a
from rddl_transfer.model.dynamics import Dynamics, name_of, typed_constant
from rddl_transfer.model.expr import TRUE, Expr, constant, find
from rddl_transfer.model.preconditions import clusters, excesses, separate
from rddl_transfer.runtime.action_box import ActionBox
from rddl_transfer.runtime.action_list import ActionList
from rddl_transfer.runtime.actions import ActionSpace
from rddl_transfer.runtime.constraints import Constraints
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
    if dynamics.joint_actions is None:
        return _action_box(dynamics, defaults)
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
    for row in dynamics.listed_actions:
        changed = [(dynamics.action_fluents[index], row[index]) for index in np.flatnonzero(row != defaults)]
        actions.append({name_of(f): typed_constant(value, f.type).payload for f, value in changed})
    return tuple(actions)


def _action_box(dynamics: Dynamics, defaults: dict[str, Any]) -> ActionBox:
    fluents = dynamics.action_fluents
    limits, constraints = separate(dynamics)
    lowest: dict[Expr, list[Expr]] = defaultdict(list)
    highest: dict[Expr, list[Expr]] = defaultdict(list)
    for limit in limits:
        (highest if limit.is_upper else lowest)[limit.fluent].append(limit.value)
    limited = [column for column, fluent in enumerate(fluents) if fluent in lowest or fluent in highest]
    ends = [a.reduce(Op.MAX, lowest[fluents[column]] or [constant(-math.inf)]) for column in limited]
    ends += [a.reduce(Op.MIN, highest[fluents[column]] or [constant(math.inf)]) for column in limited]
    return ActionBox(
        state_space(dynamics),
        defaults,
        low=np.array([dynamics.ranges[fluent][0] for fluent in fluents], float),
        high=np.array([dynamics.ranges[fluent][1] for fluent in fluents], float),
        is_whole=np.array([fluent.type != "real" for fluent in fluents]),
        most_changed=int(min(dynamics.task.max_nondef_actions, len(fluents))),
        allows_idle=dynamics.allows(dict(zip(fluents, dynamics.action_defaults))) is TRUE,
        limits=function("limits", ends, {"state": dynamics.states}, dynamics) if limited else None,
        limited=limited,
        constraints=_constraints(dynamics, constraints) if constraints else None,
    )


def _constraints(dynamics: Dynamics, constraints: list[Expr]) -> Constraints:
    fluents, groups = dynamics.action_fluents, clusters(constraints)
    cluster_of = {fluent: index for index, group in enumerate(groups) for fluent in find(group, Op.ACTION)}
    roots = excesses([constraint for group in groups for constraint in group])
    return Constraints(
        function("excess", roots, {"state": dynamics.states, "action": fluents}, dynamics),
        cluster_starts=np.cumsum([0, *map(len, groups[:-1])]).tolist(),
        cluster_of=np.array([cluster_of.get(fluent, len(groups)) for fluent in fluents]),
        is_bool=np.array([fluent.type == "bool" for fluent in fluents]),
        is_whole=np.array([fluent.type != "real" for fluent in fluents]),
        is_choice=np.array([fluent.type not in ("int", "real") for fluent in fluents]),
    )
