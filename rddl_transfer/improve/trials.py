"""Whole episodes side by side for the population search, charged to its budget."""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

import numpy as np

from rddl_transfer.codegen.functions import Function, step_function
from rddl_transfer.codegen.spaces import action_space
from rddl_transfer.improve.task import Task
from rddl_transfer.improve.work import Work, call_cost
from rddl_transfer.runtime.action_box import ActionBox
from rddl_transfer.simulation.episodes import Actor, Moment, play

# Of a longer episode the search sees so many steps, or it would have too few generations.
LONGEST_TRIAL = 1000
# Around the generated code: for each step, and then for each fluent and each random number of each episode.
MICROSECONDS_PER_STEP, MICROSECONDS_PER_FLUENT, MICROSECONDS_PER_DRAW = 130.0, 0.016, 0.015
# A repair works out the constraints about so many times, and a slide multiplies the rows.
CHECKS_PER_REPAIR, ROWS_PER_CHECK = 4, 8


class Trials:
    def __init__(self, task: Task, work: Work) -> None:
        self.simulator, self.work, self.steps = task.simulator, work, 0
        self.space = cast(ActionBox, action_space(task.dynamics))
        self.length = min(task.simulator.HORIZON, LONGEST_TRIAL)
        self.is_random = task.simulator.NOISE > 0
        self._costs = _affine(self._step_cost(task))

    def step_cost(self, rows: int) -> float:
        return self._costs[0] + self._costs[1] * rows

    def returns(
        self,
        actor: Actor,
        actor_cost: float,
        generator: np.random.Generator,
        episodes: int,
        copies: int = 1,
        watch: Callable[[Moment], None] | None = None,
    ) -> np.ndarray:
        """A (copies, episodes) array. The copies of an episode share its noise. NaN counts as -inf."""
        simulator, rows = self.simulator, copies * episodes
        total = np.zeros(rows)

        def noise() -> np.ndarray:
            return np.tile(generator.random((simulator.NOISE, episodes)), copies).T

        with np.errstate(all="ignore"):
            for step, moment in enumerate(play(simulator, simulator.reset(rows), actor, noise, self.length)):
                total += simulator.OBJECTIVE.discount**step * moment.rewards
                self.steps += rows
                self.work.spend(self.step_cost(rows) + actor_cost)
                if watch:
                    watch(moment)
        return np.where(np.isnan(total), -np.inf, total).reshape(copies, episodes)

    def _step_cost(self, task: Task) -> Callable[[int], float]:
        step, space = step_function(task.dynamics, [task.reward]), self.space
        fluents = len(task.dynamics.states) + len(task.dynamics.action_fluents)
        per_row = MICROSECONDS_PER_FLUENT * fluents + MICROSECONDS_PER_DRAW * step.noise

        def cost(rows: int) -> float:
            repair = call_cost(cast(Function, space.limits), rows) if space.limits else 0.0
            if space.constraints:
                excess = cast(Function, space.constraints.excess)
                repair += CHECKS_PER_REPAIR * call_cost(excess, ROWS_PER_CHECK * rows)
            # Where the no-op may be illegal, each step repairs it too, to see whether the episode goes on.
            repairs = 1 if space.allows_idle else 3
            return MICROSECONDS_PER_STEP + per_row * rows + call_cost(step, rows) + repairs * repair

        return cost


def _affine(cost: Callable[[int], float]) -> tuple[float, float]:
    return cost(0), cost(1) - cost(0)
