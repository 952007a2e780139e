"""`simulator.py` and `lower_bound.py`, rendered from the templates."""

from __future__ import annotations

import base64
import math
import zlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import jinja2
import numpy as np

from rddl_transfer.codegen.code import Body, fluent_variables, generate
from rddl_transfer.model import algebra as a
from rddl_transfer.model.dynamics import Dynamics, name_of, typed_constant
from rddl_transfer.model.expr import TRUE, Expr
from rddl_transfer.model.graph import dependency_graph, reach
from rddl_transfer.model.terms import combine
from rddl_transfer.policy.rules import FALLBACK, Policy
from rddl_transfer.resources import TEMPLATES
from rddl_transfer.sdp.bound import Bound
from rddl_transfer.xadd.linear import LATTICE_BITS

HELPER_NEEDS = {
    "gamma": ("normal",),
    "chi_square": ("gamma",),
    "beta": ("gamma",),
    "student": ("normal", "chi_square"),
    "negative_binomial": ("gamma", "poisson"),
    "poisson": ("search", "lngamma"),
    "binomial": ("search", "lngamma"),
}


def simulator_source(dynamics: Dynamics, reward: Expr, discount: float) -> str:
    step = _step_body(dynamics, dynamics.next_state, [reward])
    return _render("simulator.py.jinja", dynamics, {"step": step}, discount=discount)


def lower_bound_source(policy: Policy, bound: Bound, descriptions: Sequence[str]) -> str:
    dynamics = policy.dynamics
    bodies = {"policy": generate([*policy.choice.values(), policy.is_allowed], fluent_variables(dynamics))}
    rewards = [combine(bound.sampled_source), combine(bound.sampled_target)]
    if bound.sampled_source or bound.sampled_target:
        bodies["step"] = _step_body(dynamics, _rolled_out(policy, rewards), rewards)
    return _render(
        "lower_bound.py.jinja",
        dynamics,
        bodies,
        bound=bound,
        discount=bound.discount,
        descriptions=descriptions,
        fallback=FALLBACK,
        needs_fallback=policy.is_allowed is not TRUE,
        reward_ranges=[tuple(map(float, dynamics.range_of(a.number(reward)))) for reward in rewards],
        action_weights=_action_weights(dynamics.joint_actions),
        tables=list({id(table): table for table in (*bound.target_tables, *bound.source_tables)}.values()),
        lattice=2.0**LATTICE_BITS,
    )


def pack(array: np.ndarray) -> str:
    """Code for a float array. Grouping the bytes by significance lets zlib drop those that hardly vary."""
    planes = np.ascontiguousarray(array, "<f8").reshape(-1).view(np.uint8).reshape(-1, 8).T
    return f'_unpack({array.shape}, b"{base64.b64encode(zlib.compress(planes.tobytes(), 1)).decode()}")'


def _step_body(dynamics: Dynamics, next_state: Mapping[Expr, Expr], rewards: Sequence[Expr]) -> Body:
    ends = a.or_([dynamics.termination, a.not_(a.and_(dynamics.breakable_invariants))])
    values = [value if fluent.type == "bool" else a.number(value) for fluent, value in next_state.items()]
    roots = [*values, *map(a.number, rewards), *a.substitute([ends], next_state)]
    return generate(roots, fluent_variables(dynamics))


def _rolled_out(policy: Policy, rewards: Sequence[Expr]) -> dict[Expr, Expr]:
    """Fluents that cannot reach the sampled rewards stand still in rollouts."""
    dynamics = policy.dynamics
    roots = [*rewards, dynamics.termination, *dynamics.breakable_invariants]
    if policy.is_allowed is not TRUE:
        roots += [policy.is_allowed, *dynamics.requirements]
    needed = reach(dependency_graph(dynamics.next_state | policy.choice), roots)
    return {fluent: value if fluent in needed else fluent for fluent, value in dynamics.next_state.items()}


def _action_weights(actions: np.ndarray) -> list[int]:
    """Whole numbers under which each joint action has its own exact weighted sum."""
    limit = int(2**52 // max(1.0, np.abs(actions).sum(axis=1).max()))
    generator = np.random.default_rng(0)
    weights: Any = (
        2 ** np.arange(actions.shape[1]) if actions.shape[1] < 20 else np.zeros(actions.shape[1], int)
    )
    while len(np.unique(actions @ weights)) < len(actions):
        weights = generator.integers(limit, size=actions.shape[1])
    return weights.tolist()


def _action_dicts(dynamics: Dynamics) -> list[dict[str, Any]]:
    defaults = np.array([default.payload for default in dynamics.action_defaults], float)
    actions = []
    for row in dynamics.joint_actions:
        changed = [(dynamics.action_fluents[index], row[index]) for index in np.flatnonzero(row != defaults)]
        actions.append({name_of(f): typed_constant(value, f.type).payload for f, value in changed})
    return actions


def _with_needs(helpers: Iterable[str]) -> set[str]:
    return {name for helper in helpers for name in (helper, *_with_needs(HELPER_NEEDS.get(helper, ())))}


def _render(template: str, dynamics: Dynamics, bodies: dict[str, Body], **context: Any) -> str:
    variables = fluent_variables(dynamics)
    if dynamics.requirements:
        bodies["legal"] = generate(list(dynamics.requirements), variables)
    return (
        _environment()
        .get_template(template)
        .render(
            task=dynamics.task,
            dynamics=dynamics,
            state_names=[name_of(fluent) for fluent in dynamics.states],
            action_defaults={
                name_of(f): d.payload for f, d in zip(dynamics.action_fluents, dynamics.action_defaults)
            },
            enum_values={name_of(f): dynamics.members(f) for f in variables if f.is_enum},
            actions=_action_dicts(dynamics),
            state_variables=[variables[fluent] for fluent in dynamics.states],
            action_variables=[variables[fluent] for fluent in dynamics.action_fluents],
            bodies=bodies,
            needed_by=[np.flatnonzero(mask).tolist() for mask in dynamics.requirements.values()],
            helpers=_with_needs(helper for body in bodies.values() for helper in body.helpers),
            **context,
        )
    )


def _literal(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return repr(float(value)) if math.isfinite(value) else f'float("{value}")'
    if isinstance(value, tuple | list):
        return f"({', '.join(map(_literal, value))}{',' * (len(value) == 1)})"
    return ascii(value)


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
    environment.filters |= {"literal": _literal, "comment": _comment, "pack": pack}
    return environment
