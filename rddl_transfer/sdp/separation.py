"""Splitting a task for maximisation: exactly, into independent subtasks, or loosely, for a ceiling."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace

import networkx as nx
import numpy as np

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.meaning.operators import Op
from rddl_transfer.model import algebra as a
from rddl_transfer.model.dynamics import Dynamics
from rddl_transfer.model.expr import TRUE, Expr, find
from rddl_transfer.model.graph import NarrowReach
from rddl_transfer.model.terms import Terms
from rddl_transfer.sdp.invariants import breakable_invariants
from rddl_transfer.sdp.subtasks import MOST_STATES, Subtask, Subtasks
from rddl_transfer.xadd.axes import finite_axes

# A term of a ceiling follows what ends episodes only while that keeps it to so many finite states.
MOST_CELLS_WITH_ENDINGS = 2**14
Groups = dict[frozenset[Expr], Terms]


class Separation:
    def __init__(self, dynamics: Dynamics) -> None:
        self._dynamics, self._subtasks = dynamics, Subtasks(dynamics)
        self._breakable = breakable_invariants(dynamics)
        self._endings = [dynamics.termination, *self._breakable]
        idle = a.substitute(
            dynamics.preconditions, dict(zip(dynamics.action_fluents, dynamics.action_defaults))
        )
        self._idle_is_legal = all(dynamics.range_of(condition)[0] >= 1 for condition in idle)

    def independent(self, terms: Terms) -> list[Subtask]:
        """Subtasks whose best policies together are the best policy of the task."""
        dynamics, limiting = self._dynamics, defaultdict(list)
        for condition in dynamics.preconditions:
            for fluent in find([condition], Op.ACTION):
                limiting[fluent].append(condition)
        # Choosing an action fluent means heeding all that its preconditions read.
        definitions = dynamics.next_state | {fluent: a.and_(own) for fluent, own in limiting.items()}
        reach = NarrowReach(definitions, MOST_STATES)
        # Unless doing nothing is always legal, the preconditions can end an episode too.
        always = _narrow(reach([*self._endings, *(() if self._idle_is_legal else dynamics.preconditions)]))
        groups = _grouped(terms, (always | _narrow(reach([term])) for term in terms))
        actions = {fluents: self._subtasks.in_order(fluents, Op.ACTION) for fluents in groups}
        chosen = {fluent for own in actions.values() for fluent in own}
        # Repairing one action that rounding made illegal could change all the others.
        may_round = any(f.type == "real" for f in find(dynamics.preconditions, Op.STATE))
        coupled = nx.utils.UnionFind()
        if may_round or len(chosen) > dynamics.task.max_nondef_actions:
            coupled.union(*chosen)
        for fluents, own in actions.items():
            coupled.union(fluents, *own)
        parts = defaultdict(list)
        for fluents in groups:
            parts[coupled[fluents]].append(fluents)
        return [
            self._with_endings(
                frozenset().union(*part), {t: w for own in part for t, w in groups[own].items()}
            )
            for part in parts.values()
        ]

    def relaxed(self, terms: Terms) -> list[tuple[Subtask, bool]]:
        """Subtasks that each choose for themselves, and for each whether it must be free to stop.

        One that leaves out a way for episodes to end must be, since an early end can be worth more.
        """
        reach, relaxed = self._subtasks.reach, []
        endings = reach(self._endings)
        for fluents, own in _nested(_grouped(terms, (_narrow(reach([term])) for term in terms))).items():
            if endings is not None and (endings <= fluents or self._is_small(fluents | endings)):
                subtask = self._with_endings(fluents | endings, own)
                kept = self._subtasks.preconditions_within(fluents | endings)
                sees_dead_ends = len(kept) == len(self._dynamics.preconditions)
                relaxed.append((subtask, not (sees_dead_ends or self._can_always_act())))
            else:
                subtask = self._subtasks.over(fluents, own, [], TRUE)
                relaxed.append((replace(subtask, legal=self._legal(fluents)), True))
        return relaxed

    def _with_endings(self, fluents: Collection[Expr], terms: Terms) -> Subtask:
        subtask = self._subtasks.over(fluents, terms, self._breakable, a.not_(self._dynamics.termination))
        return replace(subtask, legal=self._legal(fluents))

    def _legal(self, fluents: Collection[Expr]) -> Expr:
        return a.and_(self._subtasks.preconditions_within(fluents))

    def _is_small(self, fluents: Collection[Expr]) -> bool:
        states = self._subtasks.in_order(fluents, Op.STATE)
        sizes = [axis.size for axis in finite_axes(self._dynamics.ranges, states)]
        return math.prod(sizes) <= MOST_CELLS_WITH_ENDINGS

    def _can_always_act(self) -> bool:
        if self._idle_is_legal or self._dynamics.joint_actions is None:
            return self._idle_is_legal
        return not np.any(list(self._dynamics.requirements.values()), axis=0).all()


def _narrow(fluents: frozenset[Expr] | None) -> frozenset[Expr]:
    if fluents is None:
        raise NotSymbolic(f"it depends on more than {MOST_STATES} state fluents")
    return fluents


def _grouped(terms: Terms, reached: Iterable[frozenset[Expr]]) -> Groups:
    groups: Groups = defaultdict(dict)
    for (term, weight), fluents in zip(terms.items(), reached):
        groups[fluents][term] = weight
    return groups


def _nested(groups: Groups) -> Groups:
    """A term joins a group that has all its fluents. Alone, the cost of an action would never be paid."""
    kept: Groups = {}
    holders: dict[Expr, list[frozenset[Expr]]] = defaultdict(list)
    for fluents in sorted(groups, key=len, reverse=True):
        candidates = min((holders[fluent] for fluent in fluents), key=len, default=kept)
        host = next((other for other in candidates if fluents <= other), fluents)
        if host not in kept:
            for fluent in fluents:
                holders[fluent].append(fluents)
        kept.setdefault(host, {}).update(groups[fluents])
    return kept
