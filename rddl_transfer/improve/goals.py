"""Where only goals pay, a search that has met none is led by how near it comes to one."""

from __future__ import annotations

import numpy as np

from rddl_transfer.codegen.functions import Function, step_function
from rddl_transfer.improve.task import Task
from rddl_transfer.improve.trials import Trials
from rddl_transfer.improve.work import call_cost
from rddl_transfer.meaning.operators import Op
from rddl_transfer.model import algebra as a
from rddl_transfer.model.dynamics import typed_constant
from rddl_transfer.model.expr import TRUE, find
from rddl_transfer.model.preconditions import excesses
from rddl_transfer.model.terms import split
from rddl_transfer.simulation.episodes import Moment


def goal_distance(task: Task) -> Function | None:
    """A step whose reward is the distance to the nearest goal, or None if the reward has more to go by.

    A goal is a condition that the reward pays for, and that does not hold at the start.
    """
    dynamics, terms = task.dynamics, split(task.reward, expected=True)
    weights = {term: weight for term, weight in terms.items() if find([term], Op.STATE)}
    if any(term.type != "bool" for term in weights):
        return None
    wanted = [term if weight > 0 else a.not_(term) for term, weight in weights.items()]
    start = {f: typed_constant(value, f.type) for f, value in zip(dynamics.states, dynamics.start)}
    at_start = a.substitute(wanted, start | dict(zip(dynamics.action_fluents, dynamics.action_defaults)))
    goals = [goal for goal, held in zip(wanted, at_start) if held is not TRUE]
    if not goals:
        return None
    step = step_function(dynamics, [a.reduce(Op.MIN, excesses(goals, (Op.STATE, Op.ACTION, Op.DRAW)))])
    return step if step.noise <= task.simulator.NOISE else None


class Approach:
    """Watches episodes, and keeps the least distance of each."""

    def __init__(self, distance: Function, trials: Trials, episodes: int) -> None:
        self._distance, self._trials, self._cost = distance, trials, call_cost(distance, episodes)
        self.nearest = np.full(episodes, np.inf)

    def __call__(self, moment: Moment) -> None:
        space = self._trials.space
        columns = space.states.columns(moment.states), space.columns(moment.actions)
        *_, distances, _ = self._distance(*columns, moment.noise.T)
        self.nearest = np.minimum(self.nearest, np.where(moment.alive, distances, np.inf))
        self._trials.work.spend(self._cost)
