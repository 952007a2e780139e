"""The solver for actions that cannot be listed: several lineages race, and the winner gets the rest."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from rddl_transfer.improve.controllers import first_controller, memory_of, recalled
from rddl_transfer.improve.copying import copied
from rddl_transfer.improve.evolution import Lineage, acting_cost
from rddl_transfer.improve.goals import Approach, goal_distance
from rddl_transfer.improve.task import Snapshot, Task
from rddl_transfer.improve.trials import Trials
from rddl_transfer.improve.work import Work
from rddl_transfer.runtime.controller import Controller
from rddl_transfer.runtime.policies import Policy
from rddl_transfer.simulation.episodes import actor_of
from rddl_transfer.store.folders import Arrays

# How far members stray, in units of each action's scale. Which suits a task is found by the race.
NEW_SPREADS, KNOWN_SPREADS = (2.0, 0.6, 0.2, 0.05), (0.6, 0.15, 0.04)
# Beside a known controller so many new ones race, in case it is in a rut.
RIVALS = 2
# With a policy but no memory, this share of the work goes to copying the policy.
COPYING_SHARE = 0.1
# After each of these shares of the work the worse half of the lineages drops out.
RACE_ENDS = (0.16, 0.3)
# A winner that meets no goal seeks one with up to this share of the work, as its spread falls between these.
SEEKING_SHARE, SEEKING_SPREADS = 0.5, (0.6, 0.03)
# Over the rest of the work the winner's spread shrinks by this factor, in so many legs.
NARROWING, LEGS = 20, 7
# How hard a bool is pushed towards the value that pays at once, in units of the spread.
URGE = 4.0
# The population is as large as leaves so many generations, within these limits.
GENERATIONS, FEWEST_PAIRS, MOST_PAIRS = 600, 64, 512
JUDGED_EPISODES = 128
# Only the last snapshot may say that the work is done, since that one is always judged.
ALMOST_DONE = 0.999


def searching(
    task: Task, start: Policy | None, memory: Arrays | None, work: Work, seed: int
) -> Iterator[Snapshot]:
    search = _Search(task, start, memory, work, seed)
    lineages = search.lineages
    yield search.snapshot()
    began = work.share
    for end in RACE_ENDS:
        slot = (began + (1 - began) * end - work.share) / len(lineages)
        for lineage in lineages:
            slot_end = min(work.share + slot, 1)
            while work.share < slot_end:
                search.advance(lineage, lineage.spread)
                yield search.snapshot()
        lineages = sorted(lineages, key=search.settle, reverse=True)[: (len(lineages) + 1) // 2]
    winner = lineages[0]
    yield from search.seek_goal(winner)
    began = work.share
    for leg_end in np.linspace(began, 1, LEGS + 1)[1:]:
        while work.share < leg_end:
            search.advance(winner, winner.spread / NARROWING ** ((work.share - began) / (1 - began)))
            yield search.snapshot()
        search.settle(winner)
    yield search.snapshot()._replace(share=1.0)


class _Search:
    def __init__(
        self, task: Task, start: Policy | None, memory: Arrays | None, work: Work, seed: int
    ) -> None:
        self._task, self._trials, self._seed = task, Trials(task, work), seed
        self._generator = np.random.default_rng(seed)
        new = first_controller(task, self._trials, self._generator)
        known = recalled(new, memory) if memory else None
        if known is None and start is not None:
            teacher = actor_of(start, task.simulator)
            known = copied(task, self._trials, teacher, COPYING_SHARE * work.total, self._generator)
        self._episodes = JUDGED_EPISODES if self._trials.is_random else 1
        self._scores: dict[Controller, float] = {}
        # A new controller does nothing, and under the new reward that may beat the known one.
        self._leader = max(known or new, new, key=self._score)
        self.lineages = [Lineage(replace(new, urge=URGE * spread), spread) for spread in NEW_SPREADS]
        if known and self._leader is known:
            self.lineages = [*(Lineage(known, spread) for spread in KNOWN_SPREADS), *self.lineages[:RIVALS]]
        elif known:
            self.lineages.append(Lineage(known, KNOWN_SPREADS[0]))
        self._pairs = self._affordable_pairs(known or self.lineages[0].controller)

    def advance(self, lineage: Lineage, spread: float) -> None:
        lineage.generation(self._trials, self._pairs, spread, self._generator)

    def seek_goal(self, lineage: Lineage) -> Iterator[Snapshot]:
        """If the lineage meets no goal, lead it towards one until most of its members do."""
        distance, work = goal_distance(self._task), self._trials.work
        if distance is None or work.share == 1:
            return
        approach = Approach(distance, self._trials, self._episodes)
        self._play(lineage.controller, approach)
        if not approach.nearest.all():
            return
        (widest, narrowest), began = SEEKING_SPREADS, work.share
        while np.median(approach.nearest) > 0 and work.share < min(began + SEEKING_SHARE, 1):
            lineage.spread = widest * (narrowest / widest) ** ((work.share - began) / SEEKING_SHARE)
            approach = Approach(distance, self._trials, 2 * self._pairs)
            lineage.generation(self._trials, self._pairs, lineage.spread, self._generator, approach)
            yield self.snapshot()

    def settle(self, lineage: Lineage) -> float:
        """Move the lineage to its best member if that is better, and give its score."""
        lineage.controller = max(lineage.controller, lineage.best_member, key=self._score)
        self._leader = max(lineage.controller, self._leader, key=self._score)
        return self._score(lineage.controller)

    def snapshot(self) -> Snapshot:
        leader, share = self._leader, min(self._trials.work.share, ALMOST_DONE)
        return Snapshot(share, self._trials.steps, lambda: leader, partial(memory_of, leader))

    def _score(self, controller: Controller) -> float:
        if controller not in self._scores:
            self._scores[controller] = self._play(controller)
        return self._scores[controller]

    def _play(self, controller: Controller, approach: Approach | None = None) -> float:
        """The mean return. Every controller plays the same episodes."""
        episodes = self._episodes
        actor, cost = actor_of(controller, self._task.simulator), acting_cost(controller, episodes)
        returns = self._trials.returns(
            actor, cost, np.random.default_rng([self._seed, 1]), episodes, 1, approach
        )
        return float((returns / episodes).sum())

    def _affordable_pairs(self, controller: Controller) -> int:
        """The rows get at least as much of a step's time as the calls of NumPy do."""
        trials = self._trials
        fixed = trials.step_cost(0) + acting_cost(controller, 0)
        per_pair = trials.step_cost(2) + acting_cost(controller, 2) - fixed
        allowed = trials.work.total / GENERATIONS / trials.length
        return int(np.clip(max(allowed - fixed, fixed) / per_pair, FEWEST_PAIRS, MOST_PAIRS))
