"""`simulator.py`, `policy.py` and `lower_bound.py`, rendered from the templates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import jinja2

from rddl_transfer.codegen.functions import step_function
from rddl_transfer.codegen.library import inlined
from rddl_transfer.codegen.spaces import action_space
from rddl_transfer.emit.literals import Literals
from rddl_transfer.model import algebra as a
from rddl_transfer.model.dynamics import Dynamics
from rddl_transfer.model.expr import UNDEFINED, Expr
from rddl_transfer.resources import TEMPLATES
from rddl_transfer.runtime.bound import Greatest, Sum
from rddl_transfer.runtime.embedded import Embedded
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.runtime.policies import Policy
from rddl_transfer.simulation.protocols import Simulator
from rddl_transfer.store.journal import sha256
from rddl_transfer.store.modules import load_module

# The three files of an artifact carry the same space.
_space_of = lru_cache(maxsize=1)(action_space)


@dataclass(frozen=True)
class Bounds:
    """What `lower_bound.py` holds. Only a solved artifact has `upper`."""

    policy: Policy
    target: Greatest
    source: Greatest
    guarantee: str
    slack: float
    upper: Sum | None = None
    # Where `target` has several sums, the policy of each.
    given: Sequence[Policy] = ()


def simulator_source(dynamics: Dynamics, reward: Expr, objective: Objective) -> str:
    overflow = dynamics.overflows.among(dynamics.states, reward)
    step = step_function(dynamics, [a.if_(overflow, UNDEFINED, reward)])
    return _render("simulator.py.jinja", dynamics, objective, ["take_step"], step=step)


def load_simulator(dynamics: Dynamics, reward: Expr, objective: Objective) -> Simulator:
    return load_module(simulator_source(dynamics, reward, objective), "simulator.py")


def policy_source(policy: Policy, dynamics: Dynamics, objective: Objective) -> str:
    """A policy.py for the same actions and objective is passed on as it is, since a wrapper costs time."""
    literal = Literals()
    signature = sha256(repr((literal(_space_of(dynamics)), literal(objective), literal.definitions)))
    if isinstance(policy, Embedded) and f'\nSIGNATURE = "{signature}"\n' in policy.source:
        return policy.source
    return _render(
        "policy.py.jinja", dynamics, objective, ["CountingAgent"], policy=policy, signature=signature
    )


def lower_bound_source(
    bounds: Bounds, dynamics: Dynamics, objective: Objective, descriptions: Sequence[str]
) -> str:
    return _render(
        "lower_bound.py.jinja",
        dynamics,
        objective,
        ["query"],
        bounds=bounds,
        descriptions=descriptions,
        rollout_steps=_most_rollout_steps(bounds.target),
        source_is_sampled=_most_rollout_steps(bounds.source) > 0,
    )


def _most_rollout_steps(values: Greatest) -> int:
    return sum(one.rollouts.most_steps for one in values.sums if one.rollouts)


def _render(
    template: str, dynamics: Dynamics, objective: Objective, called: Sequence[str], **context: Any
) -> str:
    """`called` are the names from `runtime/` that the template itself uses."""
    literal = Literals()
    context |= {"dynamics": dynamics, "space": _space_of(dynamics), "objective": objective}
    return (
        _environment()
        .get_template(template)
        .render(literal=literal, runtime=lambda: inlined({*literal.needed, *called}), **context)
    )


def _comment(text: str) -> str:
    return "".join(c if c.isascii() and c.isprintable() else "?" for c in text)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["comment"] = _comment
    return environment
