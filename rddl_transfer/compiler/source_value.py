"""Q_s and Q_d. Q_s is cached by content, so that each further target costs only its diff."""

from __future__ import annotations

import dataclasses
import json
from typing import Any

import numpy as np

from rddl_transfer.model.dynamics import Dynamics
from rddl_transfer.model.fingerprint import digest
from rddl_transfer.model.overflow import modest_test
from rddl_transfer.model.terms import Terms
from rddl_transfer.policy.rules import RulePolicy
from rddl_transfer.runtime.cells import CellIndex, TableAxis
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.runtime.tables import Table
from rddl_transfer.sdp.bound import RewardValue, TermGroup, evaluate_rewards
from rddl_transfer.sdp.budget import Budget
from rddl_transfer.sdp.rounding import inexact_start
from rddl_transfer.store.cache import cached
from rddl_transfer.store.folders import Arrays


def source_and_diff(
    source_terms: Terms,
    diff_terms: Terms,
    rules: RulePolicy,
    objective: Objective,
    budget: Budget,
    *,
    use_cache: bool,
) -> tuple[RewardValue, RewardValue, bool]:
    """The two values, and whether Q_s came from the cache."""
    computed: list[RewardValue] = []

    def compute() -> Arrays:
        computed.extend(evaluate_rewards([source_terms, diff_terms], rules, objective, budget))
        return _to_arrays(computed[0], source_terms)

    # A part for actions that are not listed may hold generated code, and the cache holds only arrays.
    if not (use_cache and source_terms) or rules.dynamics.joint_actions is None:
        source, diff = evaluate_rewards([source_terms, diff_terms], rules, objective, budget)
        return source, diff, False
    arrays, found = cached(_key(source_terms, rules, objective, budget), compute, enabled=True)
    if found:
        (diff,) = evaluate_rewards([diff_terms], rules, objective, budget, after=[source_terms])
        return _from_arrays(arrays, source_terms), diff, True
    source, diff = computed
    return source, diff, False


def _key(terms: Terms, rules: RulePolicy, objective: Objective, budget: Budget) -> str:
    # A discounted value does not depend on the instance's horizon.
    asked = objective if objective.is_episode else objective.discount
    roots = [*terms, *rules.choice.values()]
    return digest(roots, "Q_s", _dynamics_digest(rules.dynamics), list(terms.values()), asked, budget)


def _dynamics_digest(dynamics: Dynamics) -> str:
    parts = [
        dynamics.states, dynamics.next_state.values(), dynamics.action_fluents, dynamics.action_defaults,
        dynamics.preconditions, dynamics.invariants, [dynamics.termination],
    ]  # fmt: skip
    ranges = [tuple(map(float, bounds)) for bounds in dynamics.ranges.values()]
    start = list(map(inexact_start(dynamics).get, dynamics.states))
    # The target's reward can be what rules a proof out.
    may_overflow = modest_test(dynamics).allows(dynamics.overflows.among([]))
    digests = [digest(part) for part in parts]
    return digest([], digests, ranges, dynamics.task.max_nondef_actions, start, may_overflow)


def _to_arrays(value: RewardValue, terms: Terms) -> Arrays:
    """The structure as JSON. Its arrays are laid end to end, since a file for each would be slow."""
    buffer = bytearray()

    def plain(item: Any) -> dict[str, Any]:
        if isinstance(item, np.ndarray):
            place = {"dtype": item.dtype.str, "shape": item.shape, "offset": len(buffer)}
            buffer.extend(item.tobytes())
            return place
        fields = {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
        return fields | {"slopes": list(item.slopes.items())} if isinstance(item, Table) else fields

    number = {term: index for index, term in enumerate(terms)}
    groups = [group._replace(terms=[number[term] for term in group.terms]) for group in value.groups]  # type: ignore[arg-type]
    structure = json.dumps([groups, value.parts], default=plain)
    return {
        "structure": np.frombuffer(structure.encode(), np.uint8),
        "buffer": np.frombuffer(buffer, np.uint8),
    }


def _from_arrays(arrays: Arrays, terms: Terms) -> RewardValue:
    def rebuilt(fields: dict[str, Any]) -> Any:
        if "dtype" in fields:
            return np.ndarray(fields["shape"], fields["dtype"], arrays["buffer"], fields["offset"]).copy()
        if "axes" in fields:
            axes = tuple(TableAxis(tuple(map(tuple, form)), *rest) for form, *rest in fields["axes"])
            return CellIndex(axes, fields["keys"])
        fields["slopes"] = dict(fields["slopes"])
        return Table(**fields)

    groups, tables = json.loads(arrays["structure"].tobytes(), object_hook=rebuilt)
    listed = list(terms.items())
    return RewardValue(
        [TermGroup(dict(listed[index] for index in indices), *rest) for indices, *rest in groups], tables
    )
