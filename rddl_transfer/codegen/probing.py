"""Walks from the start state, to refuse a task that pyRDDLGym cannot run or that floats cannot follow."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from rddl_transfer.codegen.functions import step_function
from rddl_transfer.codegen.spaces import action_space
from rddl_transfer.errors import InputError
from rddl_transfer.model import algebra as a
from rddl_transfer.model.dynamics import Dynamics
from rddl_transfer.model.expr import Expr
from rddl_transfer.model.faults import Fault, Places, detector, invalid_draws, wide_ints
from rddl_transfer.runtime.actions import ActionSpace
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.runtime.states import as_rows

WALKS = 256
STEPS_FOR_DRAWS, STEPS_FOR_INTS = 100, 1000
# Ints are followed until the discount leaves a step this much weight.
FADED = 1e-6
# Statements of generated code times steps: about half a second.
MOST_WORK = 300_000


def check_running(
    dynamics: Dynamics, objective: Objective, others: Sequence[Expr], places: Places | None = None
) -> None:
    """`others` are rewards, or a policy's choices. `places` comes from their grounder."""
    places = {**dynamics.places, **(places or {})}
    during, after = dynamics.computed(others)
    ints = wide_ints(during + after, places, dynamics.ranges)
    faults = ints + invalid_draws(during, places, dynamics.range_of)
    if not faults and not dynamics.preconditions:
        return
    space = action_space(dynamics)
    if not space.can_act(np.array([dynamics.start])).all():
        raise InputError("the action-preconditions allow no action in the start state", dynamics.task.at)
    if faults:
        detectors = [detector(faults, during), *a.substitute([detector(faults, after)], dynamics.next_state)]
        steps = _steps_that_count(objective) if ints else min(objective.horizon, STEPS_FOR_DRAWS)
        _walk(dynamics, space, detectors, faults, steps)


def _steps_that_count(objective: Objective) -> int:
    fades = 0 if objective.is_episode or not objective.discount else math.log(FADED, objective.discount)
    return min(max(objective.horizon, math.ceil(fades)), STEPS_FOR_INTS)


def _walk(
    dynamics: Dynamics, space: ActionSpace, detectors: list[Expr], faults: list[Fault], steps: int
) -> None:
    """Half of the walks act at random. The others repeat one action, which is what makes an int grow."""
    step, generator = step_function(dynamics, detectors), np.random.default_rng(0)
    states = np.tile(dynamics.start, (WALKS, 1))
    habits, has_habit = space.random(states, generator), np.arange(WALKS) % 2 == 0
    work = len(step.body.statements) + len(step.body.results)
    for _ in range(min(steps, max(STEPS_FOR_DRAWS, MOST_WORK // work))):
        actions = space.random(states, generator)
        actions[has_habit] = habits[has_habit]
        columns = space.columns(space.repaired(states, actions))
        noise = generator.random((step.noise, len(states)))
        results = as_rows(step(space.states.columns(states), columns, noise), len(states))
        if found := int(results[:, -3:-1].max()):
            raise faults[found - 1].error
        goes_on = (results[:, -1] == 0) & space.can_act(results[:, :-3])
        states, habits, has_habit = results[goes_on, :-3], habits[goes_on], has_habit[goes_on]
        if not len(states):
            return
