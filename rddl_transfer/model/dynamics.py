"""The ground MDP without its reward: what the source task and the target task share."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rddl_transfer.errors import InputError, NotSymbolic, Place
from rddl_transfer.language import syntax as s
from rddl_transfer.language.task import Task, ground_name
from rddl_transfer.meaning.operators import Op
from rddl_transfer.model import algebra as a
from rddl_transfer.model.actions import check_supported, joint_actions
from rddl_transfer.model.expr import FALSE, TRUE, Expr, constant, find
from rddl_transfer.model.ground import Grounder
from rddl_transfer.model.intervals import ANYTHING, Interval, Intervals, narrowed, state_ranges


@dataclass(frozen=True)
class Overflows:
    """Whether each part of a step computes an int past 2^53."""

    by_fluent: Mapping[Expr, Expr] = field(default_factory=dict)
    by_reward: Mapping[Expr, Expr] = field(default_factory=dict)
    in_constraints: Expr = FALSE

    def among(self, fluents: Iterable[Expr], reward: Expr | None = None) -> Expr:
        """In the constraints, the next values of these fluents, and this reward or else any."""
        rewards = self.by_reward.values() if reward is None else [self.by_reward.get(reward, FALSE)]
        return a.or_([self.in_constraints, *rewards, *(self.by_fluent.get(f, FALSE) for f in fluents)])


@dataclass(frozen=True, eq=False)
class Dynamics:
    task: Task
    next_state: dict[Expr, Expr]
    start: tuple[float, ...]
    action_fluents: tuple[Expr, ...]
    action_defaults: tuple[Expr, ...]
    # A row for each joint action, or None where they are real, unbounded or too many.
    joint_actions: np.ndarray | None
    preconditions: tuple[Expr, ...]
    invariants: tuple[Expr, ...]
    termination: Expr
    ranges: dict[Expr, Interval]
    places: dict[Expr, Place | None]
    # `watching_ints` sets these, since that takes the rewards.
    overflows: Overflows = field(default_factory=Overflows)

    @property
    def states(self) -> list[Expr]:
        return list(self.next_state)

    @property
    def listed_actions(self) -> np.ndarray:
        if self.joint_actions is None:
            raise NotSymbolic("the actions cannot be listed")
        return self.joint_actions

    @cached_property
    def range_of(self) -> Intervals:
        return Intervals(self.ranges)

    @cached_property
    def breakable_invariants(self) -> list[Expr]:
        """The invariants that a step from a valid state is not known to keep."""
        after = a.substitute(self.invariants, self.next_state)
        return [before for before, held in zip(self.invariants, after) if self.range_of(held)[0] < 1]

    @cached_property
    def requirements(self) -> dict[Expr, np.ndarray]:
        """The preconditions as conditions on the state alone, each with the actions that need it."""
        needed: dict[Expr, np.ndarray] = {}
        table = self.listed_actions
        listed = dict(zip(self.action_fluents, table.T))
        for precondition in self.preconditions:
            read = find([precondition], Op.ACTION)
            ranges = {f: self.ranges[f] for f in find([precondition], Op.STATE)}
            range_of = Intervals(ranges | {f: (listed[f], listed[f]) for f in read})
            in_doubt = np.flatnonzero(np.broadcast_to(range_of(precondition)[0] < 1, len(table)))
            rows = np.array([listed[f][in_doubt] for f in read]).reshape(len(read), len(in_doubt)).T
            distinct, which = np.unique(rows, axis=0, return_inverse=True)
            for index, values in enumerate(distinct):
                (condition,) = a.substitute(
                    [precondition], {f: typed_constant(v, f.type) for f, v in zip(read, values)}
                )
                for part in a.conjuncts(condition):
                    mask = needed.setdefault(part, np.zeros(len(table), bool))
                    mask[in_doubt[which.ravel() == index]] = True
        return needed

    def computed(self, others: Sequence[Expr]) -> tuple[list[Expr], list[Expr]]:
        """What a step computes of its state and action, with `others`, and what of the next state."""
        return [*self.next_state.values(), *self.preconditions, *others], [*self.invariants, self.termination]

    def action(self, index: int) -> dict[Expr, Expr]:
        values = self.listed_actions[index]
        return {f: typed_constant(value, f.type) for f, value in zip(self.action_fluents, values)}

    def legal(self, index: int) -> Expr:
        """The states that allow one joint action."""
        return a.and_(condition for condition, mask in self.requirements.items() if mask[index])

    def allows(self, choice: dict[Expr, Expr]) -> Expr:
        """The states in which these values of the action fluents are legal."""
        changed = [
            a.not_(a.equal(choice[f], default))
            for f, default in zip(self.action_fluents, self.action_defaults)
        ]
        most = constant(min(self.task.max_nondef_actions, len(changed)))
        conditions = [*a.substitute(self.preconditions, choice), a.apply(Op.AT_MOST, a.count(changed), most)]
        return a.and_(c for c in conditions if self.range_of(c)[0] < 1)

    def members(self, fluent: Expr) -> Sequence[str]:
        return self.task.objects.get(fluent.type, ())


def name_of(fluent: Expr) -> str:
    return ground_name(*fluent.payload)


def typed_constant(value: float, type_: str) -> Expr:
    return constant(
        bool(value) if type_ == "bool" else float(value) if type_ == "real" else int(value), type_
    )


def type_ranges(task: Task, fluents: Iterable[Expr]) -> dict[Expr, Interval]:
    sizes = {"bool": 2} | {type_: len(members) for type_, members in task.objects.items()}
    return {f: (0.0, sizes[f.type] - 1.0) if f.type in sizes else ANYTHING for f in fluents}


def ground_conditions(grounder: Grounder, kind: str) -> list[Expr]:
    return [grounder.expression(condition, kind) for condition in grounder.task.conditions(kind)]


def _check_start(task: Task, conditions: dict[str, list[Expr]], start: dict[Expr, Expr]) -> None:
    for kind, refused, cause in (
        (s.INVARIANTS, FALSE, "the start state breaks this invariant"),
        (s.TERMINATION, TRUE, "the start state meets this termination condition, so no step can be taken"),
    ):
        for written, held in zip(task.conditions(kind), a.substitute(conditions[kind], start)):
            if held is refused:
                raise InputError(cause, written.at)


def ground_dynamics(grounder: Grounder) -> Dynamics:
    task = grounder.task
    check_supported(task)
    states, actions = grounder.fluents("state-fluent"), grounder.fluents("action-fluent")
    start, defaults = (
        [grounder.constant(task.value(*f.payload)) for f in group] for group in (states, actions)
    )
    conditions = {
        kind: ground_conditions(grounder, kind) for kind in (s.PRECONDITIONS, s.INVARIANTS, s.TERMINATION)
    }
    for kind, group in conditions.items():
        for draw in find(group, Op.DRAW):
            raise InputError(f"an entry of {kind} cannot be random", grounder.places[draw])
    _check_start(task, conditions, dict(zip(states, start)))
    preconditions, invariants = (
        a.conjuncts(a.and_(conditions[kind])) for kind in (s.PRECONDITIONS, s.INVARIANTS)
    )
    primed = [
        e
        for declared in task.of_kind("state-fluent")
        for e in grounder.definition(declared.name + "'").values()
    ]
    next_state, action_types = dict(zip(states, primed)), type_ranges(task, actions)
    ranges = state_ranges(type_ranges(task, states), invariants, next_state, action_types)
    action_ranges = narrowed(ranges | action_types, preconditions)
    ranges |= {f: action_ranges[f] for f in actions}
    table = joint_actions(task, actions, [default.payload for default in defaults], ranges, preconditions)
    return Dynamics(
        task=task,
        next_state=next_state,
        start=tuple(float(value.payload) for value in start),
        action_fluents=tuple(actions),
        action_defaults=tuple(defaults),
        joint_actions=table,
        preconditions=tuple(preconditions),
        invariants=tuple(invariants),
        termination=a.or_(conditions[s.TERMINATION]),
        ranges=ranges,
        places=grounder.places,
    )
