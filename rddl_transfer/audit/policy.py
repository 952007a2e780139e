"""`policy.py` against the policy that the bound is for, and its actions against pyRDDLGym's preconditions."""

from __future__ import annotations

from typing import Any

import numpy as np

from rddl_transfer.audit.findings import Check, differ, where
from rddl_transfer.audit.walks import Pairs
from rddl_transfer.simulation.protocols import Bound, Simulator
from rddl_transfer.simulation.reference import ReferenceSimulator

MOST_STATES, LEGAL_STATES = 3000, 500


def check_policy(
    policy: Any, bound: Bound, compiled: Simulator, reference: ReferenceSimulator, pairs: Pairs
) -> Check:
    states, _, steps_left = pairs.at(slice(MOST_STATES))
    own = Pairs(states, np.asarray(policy.act(states, steps_left)), steps_left)
    check = Check("policy", f"its actions in {own.size:,} states")
    expected, space = bound.source_action(states, steps_left), compiled.ACTION_SPACE
    for row in np.flatnonzero(differ(own.actions, expected).reshape(own.size, -1).any(axis=1))[:1]:
        found = f"policy.py differs from source_action, which gives {space.as_dict(expected[row])}"
        return check._replace(violation=f"{found}, {where(compiled, own, row)}")
    for row in range(min(own.size, LEGAL_STATES)):
        if not reference.is_legal(states[row], own.actions[row]):
            return check._replace(violation=f"its action is illegal in pyRDDLGym {where(compiled, own, row)}")
    start = compiled.reset(1)
    if policy.Agent().sample_action(compiled.decode(start[0])) != space.as_dict(policy.act(start)[0]):
        return check._replace(violation="its Agent and its `act` differ in the start state")
    return check
