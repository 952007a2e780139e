"""A policy's value in both tasks: proven where that fits, and from rollouts where it does not."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from rddl_transfer.compiler.sampling import sampled_values
from rddl_transfer.compiler.transfer import Transfer
from rddl_transfer.language.task import written
from rddl_transfer.model.terms import Terms, add
from rddl_transfer.policy.rules import RulePolicy
from rddl_transfer.runtime.bound import Greatest, Sum
from rddl_transfer.runtime.parts import Part
from rddl_transfer.runtime.policies import Policy
from rddl_transfer.sdp.bound import RewardValue, TermGroup, summed
from rddl_transfer.xadd.axes import is_bounded

# From the weakest to the strongest.
GUARANTEES = ("estimated", "sampled", "proven")
ERROR_RATE = 0.01
LONGEST_DESCRIPTION = 160
# A group is described by so many of its terms at most, since the text is cut anyway.
DESCRIBED_TERMS = 200


@dataclass(frozen=True)
class Valued:
    policy: Policy
    source: Greatest
    target: Greatest
    guarantee: str
    slack: float = math.inf
    # Whether the slack is within the default share of the largest value, at every state.
    is_tight: bool = False
    # For the manifest: how each group of terms was handled.
    terms: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Where the bound is the greatest of several, the policy of each.
    given: Sequence[Policy] = ()


def from_terms(
    transfer: Transfer,
    policy: Policy,
    rules: RulePolicy | None,
    q_source: RewardValue,
    q_diff: RewardValue,
    *,
    estimate: Part | None = None,
    error_rate: float = ERROR_RATE,
) -> Valued:
    """Q_t = Q_s + Q_d. With `estimate`, that stands for Q_s."""
    q_target, allowance = summed(q_source, q_diff), transfer.allowance
    left_over = [q_source.sampled, add(q_source.sampled, q_diff.sampled)]
    sampled = sampled_values(left_over, policy, rules, transfer.dynamics, transfer.objective, error_rate)
    source, target = (
        Greatest([Sum([*value.parts, *([estimate] if estimate else [])], rest.rollouts, -allowance)])
        for value, rest in zip((q_source, q_target), sampled)
    )
    rollouts, doubt = sampled[1]
    unproven = "estimated" if doubt else "sampled"
    terms = [
        _record(transfer, part, group, unproven)
        for part, value in (("source", q_source), ("diff", q_diff))
        for group in value.groups
    ]
    if estimate or rollouts:
        notes = [doubt] if doubt else []
        return Valued(policy, source, target, "estimated" if estimate else unproven, terms=terms, notes=notes)
    notes = [] if q_target.is_tight or not any(term["rounds"] for term in terms) else [_on_rounding(transfer)]
    slack = q_target.slack + 2 * allowance
    return Valued(policy, source, target, "proven", slack, q_target.is_tight, terms, notes)


def by_rollouts(transfer: Transfer, policy: Policy, reason: str, error_rate: float = ERROR_RATE) -> Valued:
    q_source, q_diff = (unproven(terms, reason) for terms in (transfer.terms.source, transfer.terms.diff))
    return from_terms(transfer, policy, None, q_source, q_diff, error_rate=error_rate)


def as_a_whole(
    transfer: Transfer,
    policy: Policy,
    source: Greatest,
    target: Sum,
    slack: float,
    cells: int,
    *,
    everywhere: bool,
) -> Valued:
    """A solver proved the whole target reward at once."""
    terms = [_record(transfer, "target", TermGroup(transfer.target_terms, cells=cells), "")]
    notes = (
        [] if everywhere else ["SLACK holds at the states that the start can reach; others get a safe floor"]
    )
    return Valued(policy, source, Greatest([target]), "proven", slack, False, terms, notes)


def greatest_of(valued: Sequence[Valued], best: Valued) -> Valued:
    """The greatest of several bounds, with the policy of the `best` one."""
    source = Greatest([one for each in valued for one in each.source.sums])
    target = Greatest([one for each in valued for one in each.target.sums])
    return replace(
        best,
        source=source,
        target=target,
        guarantee=min((each.guarantee for each in valued), key=GUARANTEES.index),
        slack=max(each.slack for each in valued),
        is_tight=False,
        given=[each.policy for each in valued],
        terms=[term | {"policy": number} for number, each in enumerate(valued, 1) for term in each.terms],
        notes=list(dict.fromkeys(note for each in valued for note in each.notes)),
    )


def unproven(terms: Terms, reason: str) -> RewardValue:
    return RewardValue([TermGroup(terms, reason)] if terms else [], [])


def _record(transfer: Transfer, part: str, group: TermGroup, unproven: str) -> dict[str, Any]:
    text = transfer.pair.describe(dict(list(group.terms.items())[:DESCRIBED_TERMS]))
    if len(text) > LONGEST_DESCRIPTION:
        text = f"{text[:LONGEST_DESCRIPTION]} ..."
    return {
        "part": part,
        "reward": text,
        "count": len(group.terms),
        "guarantee": unproven if group.reason else "proven",
        "reason": group.reason or None,
        "cells": group.cells,
        "backups": group.backups,
        "rounds": group.rounds,
    }


def _on_rounding(transfer: Transfer) -> str:
    note = (
        "rounding can carry a state across a threshold, so near one the bound takes the worse side, "
        "and SLACK is wide"
    )
    for fluent in transfer.dynamics.states:
        if fluent.type == "real" and not is_bounded(transfer.dynamics.ranges[fluent]):
            return f"{note}; bounding {written(*fluent.payload)} in state-invariants may narrow it"
    return note
