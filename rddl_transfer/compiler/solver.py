"""The best policy for a reward: exact on the reachable states, else on cells, else learned with the model."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rddl_transfer import improve
from rddl_transfer.compiler.options import Work
from rddl_transfer.emit.modules import load_simulator
from rddl_transfer.errors import NotSymbolic
from rddl_transfer.improve.task import Progress
from rddl_transfer.model.dynamics import Dynamics
from rddl_transfer.model.expr import Expr
from rddl_transfer.model.terms import Terms
from rddl_transfer.reachable.solving import Explored, explore
from rddl_transfer.runtime.bound import Sum
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.runtime.parts import Part
from rddl_transfer.runtime.policies import Policy
from rddl_transfer.sdp.budget import Budget
from rddl_transfer.sdp.optimum import maximise
from rddl_transfer.simulation.protocols import Simulator
from rddl_transfer.store.folders import Arrays

# A policy on cells that is proven to be within this share of the optimum needs no learning.
CLOSE_ENOUGH = 0.01
SOURCE = 0


@dataclass(frozen=True)
class Solution:
    """`method` is "reachable", "cells" or "learned". The first two prove the policy's value and a ceiling."""

    policy: Policy
    method: str
    lower: Sequence[Part] | None = None
    upper: Sequence[Part] | None = None
    slack: float = np.inf
    cells: int = 0
    # The table's states and actions, if they do not depend on the steps left.
    stationary: tuple[np.ndarray, np.ndarray] | None = None
    memory: Arrays | None = None
    model_steps: int = 0
    interrupted: bool = False


@dataclass(frozen=True, eq=False)
class Solver:
    """For several rewards over one dynamics, which then share the reachable states. The source's is first."""

    dynamics: Dynamics
    objective: Objective
    rewards: Sequence[Expr]
    # More effort lets the exact solvers take larger tasks. Less does not take any from them.
    effort: float = 1.0

    @property
    def explored(self) -> Explored | None:
        return None if isinstance(self._exploration, str) else self._exploration

    @property
    def obstacle(self) -> str:
        """Why the reachable states give no proof."""
        return self._exploration if isinstance(self._exploration, str) else "its exact value does not fit"

    @cached_property
    def _exploration(self) -> Explored | str:
        try:
            return explore(self.dynamics, self.rewards, self.objective, max(self.effort, 1.0))
        except NotSymbolic as error:
            return error.cause

    def solve(
        self,
        reward: int,
        terms: Terms,
        start: Policy | None,
        memory: Arrays | None,
        work: Work,
        on_progress: Progress | None = None,
    ) -> Solution:
        with suppress(NotSymbolic):
            if self.explored:
                best, size = self.explored.optimise(reward, start), self.explored.state_count
                return Solution(
                    best.policy, "reachable", best.parts, best.upper_parts, best.slack, size, best.stationary
                )
        simulator = load_simulator(self.dynamics, self.rewards[reward], self.objective)
        upper = None
        with suppress(NotSymbolic):
            found = maximise(self.dynamics, terms, self.objective, self.budget)
            low, high = (start_value(Sum(parts), simulator) for parts in (found.lower, found.upper))
            if high - low <= CLOSE_ENOUGH * max(abs(low), abs(high)):
                return Solution(found.policy, "cells", found.lower, found.upper, found.slack, found.cells)
            start, upper = start or found.policy, found.upper
        if start and not work.effort:
            return Solution(start, "learned", upper=upper, memory=memory)
        task = improve.Task(self.dynamics, self.rewards[reward], simulator)
        learned = improve.improve(task, start, memory, work.effort, work.seed, work.device, on_progress)
        return Solution(
            learned.policy,
            "learned",
            upper=upper,
            memory=learned.memory,
            model_steps=learned.model_steps,
            interrupted=learned.interrupted,
        )

    @property
    def budget(self) -> Budget:
        return Budget(effort=max(self.effort, 1.0))


def start_value(values: Sum, simulator: Simulator) -> float:
    """Of the best action in the start state. It is infinite or undefined if the actions cannot be listed."""
    space, clock = simulator.ACTION_SPACE, np.array([simulator.HORIZON])
    if not space.is_listed:
        return np.inf
    return float(values.with_cost(space, simulator.reset(), None, clock)[0].max())
