"""Q_t = Q_s + Q_d, term by term: symbolic where a term fits, and left to rollouts where it does not."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.model.terms import Terms, add
from rddl_transfer.policy.rules import Policy
from rddl_transfer.sdp.budget import Budget
from rddl_transfer.sdp.evaluation import DEFAULT_SLACK, evaluate
from rddl_transfer.sdp.invariants import breakable_invariants
from rddl_transfer.sdp.scope import group_terms
from rddl_transfer.xadd.grid import MOST_CELLS
from rddl_transfer.xadd.table import Table, merge, rounded_down

BESIDE_ROLLOUTS_DIVISOR = 16


class Group(NamedTuple):
    """Terms that were handled together. `reason` says why they are sampled; it is empty if proven."""

    terms: Terms
    reason: str = ""
    cells: int = 0
    backups: int = 0
    rounds: bool = False


class Value(NamedTuple):
    """The policy's Q-function for one reward."""

    groups: list[Group]
    tables: list[Table]

    @property
    def sampled(self) -> Terms:
        return {term: weight for group in self.groups if group.reason for term, weight in group.terms.items()}


@dataclass(frozen=True)
class Bound:
    discount: float
    source_tables: list[Table]
    target_tables: list[Table]
    sampled_source: Terms
    sampled_target: Terms
    # With this, Q_s is the source network's estimate.
    network: dict[str, np.ndarray] | None = None

    @property
    def guarantee(self) -> str:
        return "estimated" if self.network else "sampled" if self.sampled_target else "proven"

    @property
    def slack(self) -> float:
        return (
            sum((table.slack for table in self.target_tables), 0.0)
            if self.guarantee == "proven"
            else math.inf
        )

    @property
    def is_tight(self) -> bool:
        """Whether the slack is within the default share of the largest value."""
        return self.slack <= DEFAULT_SLACK * max((table.largest for table in self.target_tables), default=0.0)


def evaluate_reward(terms: Terms, policy: Policy, discount: float, horizon: int | None) -> Value:
    if not terms:
        return Value([], [])
    try:
        scopes = group_terms(terms, policy, breakable_invariants(policy.dynamics))
    except NotSymbolic as error:
        return Value([Group(terms, error.cause)], [])
    # Rollouts that must run anyway carry further terms almost for free, so large tables then gain little.
    must_sample = any(math.prod(axis.size for axis in scope.finite_axes) > MOST_CELLS for scope in scopes)
    groups, tables, budget = [], [], Budget(BESIDE_ROLLOUTS_DIVISOR if must_sample else 1)
    for scope in sorted(scopes, key=lambda scope: len(scope.states)):
        try:
            result = evaluate(scope, discount, horizon, budget)
        except NotSymbolic as error:
            groups.append(Group(scope.terms, error.cause))
        else:
            groups.append(Group(scope.terms, "", result.cells, result.backups, result.rounds))
            tables += result.tables
    return Value(groups, merge(tables))


def assemble_bound(
    source: Value, diff: Value, discount: float, network: dict[str, np.ndarray] | None
) -> Bound:
    source_tables = _rounded(source.tables)
    unchanged = {id(old): new for old, new in zip(source.tables, source_tables)}
    target_tables = [
        unchanged.get(id(table)) or rounded_down(table) for table in merge(source.tables + diff.tables)
    ]
    return Bound(
        discount, source_tables, target_tables, source.sampled, add(source.sampled, diff.sampled), network
    )


def _rounded(tables: Sequence[Table]) -> list[Table]:
    return [rounded_down(table) for table in tables]
