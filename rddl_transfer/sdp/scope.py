"""The part of the MDP that one group of reward terms can feel."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rddl_transfer.model import algebra as a
from rddl_transfer.model.dynamics import Dynamics, typed_constant
from rddl_transfer.model.expr import Expr
from rddl_transfer.model.graph import dependency_graph, fluents_read, reach
from rddl_transfer.model.terms import Terms
from rddl_transfer.policy.rules import Policy
from rddl_transfer.xadd.axes import Bounds, FiniteAxis

LARGEST_FINITE_AXIS = 1024


@dataclass(frozen=True)
class Step:
    """The reward terms and the next state under one action."""

    rewards: list[tuple[Expr, float]]
    next_state: dict[Expr, Expr]


@dataclass(frozen=True, eq=False)
class Scope:
    dynamics: Dynamics
    terms: Terms
    states: list[Expr]
    action_fluents: list[Expr]
    policy: list[Expr]
    valid: Expr
    continues: Expr

    @cached_property
    def finite_axes(self) -> list[FiniteAxis]:
        return finite_axes(self.dynamics, self.states)

    @cached_property
    def continuous(self) -> list[Expr]:
        finite = {axis.fluent for axis in self.finite_axes}
        return [fluent for fluent in self.states if fluent not in finite]

    @cached_property
    def actions(self) -> tuple[np.ndarray, np.ndarray]:
        """The joint actions that differ within the scope, and which of them each joint action is."""
        columns = [self.dynamics.action_fluents.index(fluent) for fluent in self.action_fluents]
        distinct, which = np.unique(self.dynamics.joint_actions[:, columns], axis=0, return_inverse=True)
        return distinct, which.ravel()

    @cached_property
    def steps(self) -> list[Step]:
        roots = [*self.terms, *(self.dynamics.next_state[fluent] for fluent in self.states)]
        steps = []
        for values in self.actions[0]:
            action = {f: typed_constant(value, f.type) for f, value in zip(self.action_fluents, values)}
            results = a.substitute(roots, action)
            rewards = [(term, float(weight)) for term, weight in zip(results, self.terms.values())]
            steps.append(Step(rewards, dict(zip(self.states, results[len(self.terms) :]))))
        return steps


def finite_axes(dynamics: Dynamics, fluents: Sequence[Expr]) -> list[FiniteAxis]:
    axes = []
    for fluent in fluents:
        low, high = (0, 1) if fluent.type == "bool" else dynamics.ranges[fluent]
        if fluent.is_enum or (fluent.type != "real" and high - low < LARGEST_FINITE_AXIS):
            axes.append(FiniteAxis(fluent, int(low), int(high - low) + 1))
    return axes


def group_terms(terms: Terms, policy: Policy, breakable: Sequence[Expr]) -> list[Scope]:
    """Value is linear in reward, so each term is regressed over only the fluents that can reach it.

    Those include whatever can end the episode or make the policy's action illegal.
    """
    dynamics = policy.dynamics
    taken, has_action = policy.with_fallback
    graph = dependency_graph(dynamics.next_state | taken)
    continues = a.and_([a.not_(dynamics.termination), has_action])
    always = reach(graph, [continues, *breakable])
    groups: dict[frozenset[Expr], Terms] = {}
    for term, weight in terms.items():
        groups.setdefault(always | reach(graph, [term]), {})[term] = weight

    def scope_of(fluents: frozenset[Expr], group: Terms) -> Scope:
        states = [fluent for fluent in dynamics.states if fluent in fluents]
        actions = [fluent for fluent in dynamics.action_fluents if fluent in fluents]
        finite = {axis.fluent for axis in finite_axes(dynamics, states)}
        # An invariant that no step can break is optional; it is kept where it spares cells at no risk.
        sparing = [held for held in dynamics.invariants if finite.issuperset(fluents_read([held]))]
        valid = a.and_([*breakable, *sparing])
        return Scope(dynamics, group, states, actions, [taken[f] for f in actions], valid, continues)

    # Groups over the same states share their backups, unless their actions would multiply.
    by_states: dict[tuple[Expr, ...], list[Scope]] = {}
    for scope in itertools.starmap(scope_of, groups.items()):
        alike = by_states.setdefault(tuple(scope.states), [])
        if alike:
            last = alike[-1]
            fluents = frozenset([*scope.states, *scope.action_fluents, *last.action_fluents])
            both = scope_of(fluents, last.terms | scope.terms)
            if len(both.actions[0]) < len(last.actions[0]) + len(scope.actions[0]):
                alike.pop()
                scope = both
        alike.append(scope)
    return [scope for alike in by_states.values() for scope in alike]


def is_bounded(bounds: Bounds) -> bool:
    return math.isfinite(bounds[0]) and math.isfinite(bounds[1])
