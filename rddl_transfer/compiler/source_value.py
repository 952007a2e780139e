"""Q_s, which is cached by content so that each further target costs only its diff."""

from __future__ import annotations

import json

import numpy as np

from rddl_transfer.model.dynamics import Dynamics
from rddl_transfer.model.fingerprint import digest
from rddl_transfer.model.terms import Terms
from rddl_transfer.policy.rules import Policy
from rddl_transfer.sdp.bound import Group, Value, evaluate_reward
from rddl_transfer.sdp.rounding import inexact_start
from rddl_transfer.store.cache import cached
from rddl_transfer.store.folders import Arrays
from rddl_transfer.xadd.table import Lookup, Table


def source_value(
    terms: Terms, policy: Policy, discount: float, horizon: int | None, *, use_cache: bool
) -> tuple[Value, bool]:
    """The value, and whether it came from the cache."""
    roots = [*terms, *policy.choice.values()]
    key = digest(
        roots, "Q_s", _dynamics_digest(policy.dynamics), list(terms.values()), discount, str(horizon)
    )
    arrays, found = cached(
        key, lambda: _to_arrays(evaluate_reward(terms, policy, discount, horizon), terms), enabled=use_cache
    )
    return _from_arrays(arrays, terms), found


def _dynamics_digest(dynamics: Dynamics) -> str:
    parts = [
        dynamics.states, dynamics.next_state.values(), dynamics.action_fluents, dynamics.action_defaults,
        dynamics.preconditions, dynamics.invariants, [dynamics.termination],
    ]  # fmt: skip
    ranges = [tuple(map(float, bounds)) for bounds in dynamics.ranges.values()]
    start = list(map(inexact_start(dynamics).get, dynamics.states))
    return digest([], [digest(part) for part in parts], ranges, dynamics.task.max_nondef_actions, start)


def _to_arrays(value: Value, terms: Terms) -> Arrays:
    """The structure as JSON, with each array replaced by its name."""
    arrays: Arrays = {}

    def set_aside(array: np.ndarray) -> dict[str, str]:
        name = f"array{len(arrays)}"
        arrays[name] = array
        return {"array": name}

    number = {term: index for index, term in enumerate(terms)}
    groups = [([number[term] for term in group.terms], *group[1:]) for group in value.groups]
    tables = [vars(table) | {"slopes": list(table.slopes.items())} for table in value.tables]
    structure = json.dumps([groups, tables], default=set_aside)
    return arrays | {"structure": np.array(structure)}


def _from_arrays(arrays: Arrays, terms: Terms) -> Value:
    groups, tables = json.loads(
        str(arrays["structure"]), object_hook=lambda d: arrays[d["array"]] if "array" in d else d
    )
    listed = list(terms.items())
    for table in tables:
        table["lookups"] = tuple(Lookup(tuple(map(tuple, form)), *rest) for form, *rest in table["lookups"])
        table["slopes"] = dict(table["slopes"])
    return Value(
        [Group(dict(listed[index] for index in indices), *rest) for indices, *rest in groups],
        [Table(**table) for table in tables],
    )
