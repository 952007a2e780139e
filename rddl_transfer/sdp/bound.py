"""A rule's Q for a reward, term by term: symbolic where a term fits, and else left to rollouts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.model.terms import Terms, add
from rddl_transfer.policy.rules import RulePolicy
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.runtime.one_step import OneStep
from rddl_transfer.runtime.tables import Table
from rddl_transfer.sdp.budget import LIMITS, Budget, Meter
from rddl_transfer.sdp.cell_model import layer_count
from rddl_transfer.sdp.evaluation import Evaluation, evaluate
from rddl_transfer.sdp.grouping import Grouping
from rddl_transfer.sdp.one_step import one_step
from rddl_transfer.sdp.subtasks import Subtask
from rddl_transfer.sdp.tabulation import DEFAULT_SLACK
from rddl_transfer.xadd.grid import MOST_CELLS
from rddl_transfer.xadd.table import merge

# Rollouts that must run anyway carry further terms almost for free, so large tables then gain little.
SHARE_BESIDE_ROLLOUTS = 1 / 64


class TermGroup(NamedTuple):
    """Terms that were handled together. `reason` says why they are sampled; it is empty if proven."""

    terms: Terms
    reason: str = ""
    cells: int = 0
    backups: int = 0
    rounds: bool = False


class RewardValue(NamedTuple):
    """The policy's Q-function for one reward. The parts sum to a lower bound for the proven terms."""

    groups: list[TermGroup]
    parts: list[Table | OneStep]

    @property
    def sampled(self) -> Terms:
        terms: Terms = {}
        for group in self.groups:
            for term, weight in group.terms.items() if group.reason else ():
                terms[term] = terms.get(term, 0) + weight
        return add(terms, {})

    @property
    def slack(self) -> float:
        return sum((part.slack for part in self.parts), 0.0)

    @property
    def largest(self) -> float:
        return max((part.largest for part in self.parts), default=0.0)

    @property
    def is_tight(self) -> bool:
        return self.slack <= DEFAULT_SLACK * self.largest


def evaluate_reward(terms: Terms, rules: RulePolicy, objective: Objective, budget: Budget) -> RewardValue:
    (value,) = evaluate_rewards([terms], rules, objective, budget)
    return value


def evaluate_rewards(
    rewards: Sequence[Terms],
    rules: RulePolicy,
    objective: Objective,
    budget: Budget,
    *,
    after: Sequence[Terms] = (),
) -> list[RewardValue]:
    """Each reward has a budget of its own, which shrinks if it or an earlier one is plainly too large.

    Otherwise it gets the value that it would get alone. `after` are earlier rewards whose values are known.
    """
    if not any(rewards):
        return [RewardValue([], []) for _ in rewards]
    try:
        grouping = Grouping(rules)
    except NotSymbolic as error:
        return [RewardValue([TermGroup(terms, error.cause)] if terms else [], []) for terms in rewards]
    plans, alike = [], defaultdict(list)
    must_sample = not all(_may_fit(*grouping.split(terms), objective) for terms in after)
    for terms in rewards:
        subtasks, too_wide = grouping.split(terms)
        must_sample = must_sample or not _may_fit(subtasks, too_wide, objective)
        meter = Meter(budget.effort * (SHARE_BESIDE_ROLLOUTS if must_sample else 1))
        jobs = [Evaluation(subtask, meter) for subtask in sorted(subtasks, key=_order)]
        plans.append((jobs, [TermGroup(too_wide, grouping.why_too_wide(too_wide))] if too_wide else []))
        for job in jobs:
            alike[_order(job.subtask)].append(job)
    for key in sorted(alike):
        evaluate(alike[key], objective, budget.backups)
    return [_collected(jobs, refused, objective) for jobs, refused in plans]


def summed(first: RewardValue, second: RewardValue) -> RewardValue:
    """The value for the sum of two rewards. A part that is not merged stays the same object."""
    return RewardValue(first.groups + second.groups, _merged([*first.parts, *second.parts]))


def _order(subtask: Subtask) -> tuple:
    """Small subtasks come first, so that they get the budget. Equal only over the same fluents."""
    actions = [fluent.payload for fluent in (*subtask.choices.fluents, *subtask.closed_over)]
    return len(subtask.places), tuple(subtask.places.values()), tuple(actions)


def _may_fit(subtasks: list[Subtask], too_wide: Terms, objective: Objective) -> bool:
    if too_wide or any(subtask.least_cells > MOST_CELLS for subtask in subtasks):
        return False
    values = sum(subtask.least_cells * len(subtask.choices.rows) for subtask in subtasks)
    return values * layer_count(objective) <= LIMITS["table values"]


def _collected(jobs: list[Evaluation], refused: list[TermGroup], objective: Objective) -> RewardValue:
    groups, parts = [], []
    for job in jobs:
        try:
            if job.table is None:
                raise NotSymbolic(job.reason)
            parts.append(
                one_step(job.subtask, job.table, objective) if job.subtask.closed_over else job.table
            )
        except NotSymbolic as error:
            groups.append(TermGroup(job.subtask.terms, error.cause))
        else:
            groups.append(TermGroup(job.subtask.terms, "", job.cells, job.backups, job.rounds))
    return RewardValue(groups + refused, _merged(parts))


def _merged(parts: Sequence[Table | OneStep]) -> list[Table | OneStep]:
    tables = merge([part for part in parts if isinstance(part, Table)])
    return [*tables, *(part for part in parts if not isinstance(part, Table))]
