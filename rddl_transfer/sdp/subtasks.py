"""A subtask is the part of the MDP that one group of reward terms can feel."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.meaning.operators import Op
from rddl_transfer.model import algebra as a
from rddl_transfer.model.actions import joint_actions
from rddl_transfer.model.dynamics import Dynamics, typed_constant
from rddl_transfer.model.expr import TRUE, Expr
from rddl_transfer.model.graph import NarrowReach
from rddl_transfer.model.terms import Terms
from rddl_transfer.runtime.cells import CellIndex
from rddl_transfer.xadd.axes import FiniteAxis, finite_axes
from rddl_transfer.xadd.grid import MOST_KEYS
from rddl_transfer.xadd.staircases import Staircases
from rddl_transfer.xadd.table import finite_axis

# Each state fluent at least doubles the keys of a grid, or else is a constant.
MOST_STATES = 64


@dataclass(frozen=True, eq=False)
class Choices:
    """The joint actions that differ in some action fluents: a sorted row of their values for each."""

    fluents: list[Expr]
    rows: np.ndarray
    # Which of them an action of the whole task is, as `Table.columns`.
    columns: np.ndarray | CellIndex


@dataclass(frozen=True)
class Effect:
    """The reward terms, the next state and the precondition under one choice."""

    rewards: list[tuple[Expr, float]]
    next_state: dict[Expr, Expr]
    legal: Expr


@dataclass(frozen=True, eq=False)
class Subtask:
    dynamics: Dynamics
    terms: Terms
    # What the engine evaluates for `terms`.
    rewards: list[tuple[Expr, float]]
    next_state: dict[Expr, Expr]
    # The column of each state fluent in a state array.
    places: Mapping[Expr, int]
    choices: Choices
    # The states that a table must cover, and those among them from which an episode goes on.
    valid: Expr
    continues: Expr
    # To evaluate a policy, its value for each action fluent. To maximise, what the actions must satisfy.
    policy: Sequence[Expr] = ()
    legal: Expr = TRUE
    # Action fluents that a rule has replaced in `rewards` and `next_state`.
    closed_over: tuple[Expr, ...] = ()

    @property
    def states(self) -> list[Expr]:
        return list(self.next_state)

    @property
    def fluents(self) -> list[Expr]:
        return [*self.next_state, *self.choices.fluents, *self.closed_over]

    @cached_property
    def finite_axes(self) -> list[FiniteAxis]:
        return finite_axes(self.dynamics.ranges, self.states)

    @cached_property
    def continuous(self) -> list[Expr]:
        finite = {axis.fluent for axis in self.finite_axes}
        return [fluent for fluent in self.states if fluent not in finite]

    @property
    def least_cells(self) -> int:
        return math.prod(axis.size for axis in self.finite_axes)

    @cached_property
    def effects(self) -> list[Effect]:
        terms, weights = [term for term, _ in self.rewards], [weight for _, weight in self.rewards]
        effects = []
        for values in self.choices.rows:
            action = {f: typed_constant(value, f.type) for f, value in zip(self.choices.fluents, values)}
            legal, *results = a.substitute([self.legal, *terms, *self.next_state.values()], action)
            next_state = dict(zip(self.next_state, results[len(terms) :]))
            effects.append(Effect(list(zip(results, weights)), next_state, legal))
        return effects

    def without_staircases(self) -> Subtask:
        if not self.continuous:
            return self
        rewrite = Staircases(self.continuous, self.dynamics.range_of)
        return replace(
            self,
            rewards=[(rewrite(term), weight) for term, weight in self.rewards],
            next_state={fluent: rewrite(value) for fluent, value in self.next_state.items()},
            valid=rewrite(self.valid),
            continues=rewrite(self.continues),
            policy=list(map(rewrite, self.policy)),
            legal=rewrite(self.legal),
        )


class Subtasks:
    """Cuts subtasks out of one task, each in a time that does not grow with the task."""

    def __init__(self, dynamics: Dynamics) -> None:
        self.dynamics = dynamics
        self.reach = NarrowReach(dynamics.next_state, MOST_STATES)
        self.places = {
            fluent: place
            for fluents in (dynamics.states, dynamics.action_fluents)
            for place, fluent in enumerate(fluents)
        }
        self._invariants = self._by_fluent(dynamics.invariants)
        self._preconditions = self._by_fluent(dynamics.preconditions)
        self._choices: dict[tuple[Expr, ...], Choices] = {}

    def over(
        self, fluents: Collection[Expr], terms: Terms, breakable: Sequence[Expr], continues: Expr
    ) -> Subtask:
        """`fluents` must hold all that can affect the other arguments."""
        states = self.in_order(fluents, Op.STATE)
        finite = [axis.fluent for axis in finite_axes(self.dynamics.ranges, states)]
        # An invariant that no step can break is optional; it is kept where it spares cells at no risk.
        sparing = self.invariants_within(finite)
        return Subtask(
            dynamics=self.dynamics,
            terms=terms,
            rewards=[(term, float(weight)) for term, weight in terms.items()],
            next_state={fluent: self.dynamics.next_state[fluent] for fluent in states},
            places={fluent: self.places[fluent] for fluent in states},
            choices=self.choices(fluents),
            valid=a.and_([*breakable, *sparing]),
            continues=continues,
        )

    def in_order(self, fluents: Collection[Expr], kind: Op) -> list[Expr]:
        return sorted((fluent for fluent in fluents if fluent.op is kind), key=self.places.__getitem__)

    def invariants_within(self, fluents: Collection[Expr]) -> list[Expr]:
        return self._within(self._invariants, self.in_order(fluents, Op.STATE))

    def preconditions_within(self, fluents: Collection[Expr]) -> list[Expr]:
        return self._within(
            self._preconditions, [*self.in_order(fluents, Op.STATE), *self.in_order(fluents, Op.ACTION)]
        )

    def choices(self, fluents: Collection[Expr]) -> Choices:
        actions = tuple(self.in_order(fluents, Op.ACTION))
        if actions not in self._choices:
            self._choices[actions] = self._list(list(actions))
        return self._choices[actions]

    def _list(self, actions: list[Expr]) -> Choices:
        dynamics, places = self.dynamics, [self.places[fluent] for fluent in actions]
        if dynamics.joint_actions is not None:
            rows, columns = np.unique(dynamics.joint_actions[:, places], axis=0, return_inverse=True)
            return Choices(actions, rows, columns.ravel())
        if not actions:
            return Choices([], np.zeros((1, 0)), CellIndex(()))
        defaults = [dynamics.action_defaults[place].payload for place in places]
        own = self._within(self._preconditions, actions)
        listed = joint_actions(dynamics.task, actions, defaults, dynamics.ranges, own)
        if listed is None:
            raise NotSymbolic("the actions that it depends on cannot be listed")
        rows = np.unique(listed, axis=0)
        lows, sizes = rows.min(axis=0).astype(int), np.ptp(rows, axis=0).astype(int) + 1
        index = CellIndex(tuple(map(finite_axis, places, lows.tolist(), sizes.tolist())))
        if index.key_count > MOST_KEYS:
            raise NotSymbolic("it depends on too many action fluents")
        return Choices(actions, rows, replace(index, keys=(rows - lows).astype(np.int64) @ index.strides))

    def _by_fluent(self, conditions: Sequence[Expr]) -> dict[Expr, list[Expr]]:
        """Each condition under one of its fluents, which a set that holds them all is sure to hold."""
        listed = defaultdict(list)
        for condition in conditions:
            if read := self.reach.reads(condition):
                listed[max(read, key=lambda fluent: (fluent.op, self.places[fluent]))].append(condition)
        return listed

    def _within(self, conditions: dict[Expr, list[Expr]], fluents: Sequence[Expr]) -> list[Expr]:
        held = set(fluents)
        nearby = [condition for fluent in fluents for condition in conditions.get(fluent, ())]
        return [condition for condition in nearby if held.issuperset(self.reach.reads(condition) or ())]
