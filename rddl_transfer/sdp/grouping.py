"""Value is linear in reward, so a rule's value for each term is found over only the fluents that reach it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.meaning.operators import Op
from rddl_transfer.model import algebra as a
from rddl_transfer.model.expr import TRUE, Expr
from rddl_transfer.model.graph import NarrowReach, influences
from rddl_transfer.model.terms import Terms
from rddl_transfer.policy.rules import RulePolicy
from rddl_transfer.sdp.invariants import breakable_invariants
from rddl_transfer.sdp.legality import check_legal
from rddl_transfer.sdp.subtasks import MOST_STATES, Subtask, Subtasks

# A subtask costs milliseconds however small. Past this many, small ones are joined up to so many values.
MANY_SUBTASKS, SMALL_SUBTASK = 32, 128
# Where joint actions are not listed, a subtask with more choices than this looks ahead at run time instead.
MOST_OWN_CHOICES = 256
# Some terms, after the fluents that can reach them.
Group = tuple[frozenset[Expr], Terms]


class Grouping:
    """A subtask also holds whatever can end the episode or make the rule's action illegal."""

    def __init__(self, rules: RulePolicy) -> None:
        self._dynamics = dynamics = rules.dynamics
        self._subtasks = Subtasks(dynamics)
        if dynamics.joint_actions is None:
            check_legal(rules.is_allowed, self._subtasks)
            self._taken, has_action = rules.choice, TRUE
        else:
            self._taken, has_action = rules.with_fallback
        self._definitions = dynamics.next_state | self._taken
        self._reach = NarrowReach(self._definitions, MOST_STATES)
        self._breakable = breakable_invariants(dynamics)
        self._continues = a.and_([a.not_(dynamics.termination), has_action])
        self._always = self._reach([self._continues, *self._breakable])

    def split(self, terms: Terms) -> tuple[list[Subtask], Terms]:
        """The subtasks, and the terms that depend on too many fluents to have one."""
        groups: dict[frozenset[Expr], Terms] = defaultdict(dict)
        too_wide: Terms = {}
        for term, weight in terms.items():
            own = None if self._always is None else self._reach([term])
            if own is None or self._always is None:
                too_wide[term] = weight
            else:
                groups[self._always | own][term] = weight
        by_states: dict[tuple[Expr, ...], list[Group]] = defaultdict(list)
        for group in groups.items():
            by_states[tuple(self._subtasks.in_order(group[0], Op.STATE))].append(group)
        subtasks = [subtask for alike in by_states.values() for subtask in self._sharing_states(alike)]
        return list(self._packed(subtasks)) if len(subtasks) > MANY_SUBTASKS else subtasks, too_wide

    def why_too_wide(self, terms: Terms) -> str:
        fluents = influences(self._definitions, [*terms, self._continues, *self._breakable])
        count = sum(fluent.op is Op.STATE for fluent in fluents)
        return f"it depends on {count:,} state fluents, which need more cells than the size budget has"

    def _subtask(self, fluents: Collection[Expr], terms: Terms) -> Subtask:
        if self._dynamics.joint_actions is None and not self._has_few_choices(fluents):
            return self._closed_loop(fluents, terms)
        subtask = self._subtasks.over(fluents, terms, self._breakable, self._continues)
        return replace(subtask, policy=[self._taken[fluent] for fluent in subtask.choices.fluents])

    def _has_few_choices(self, fluents: Collection[Expr]) -> bool:
        try:
            return len(self._subtasks.choices(fluents).rows) <= MOST_OWN_CHOICES
        except NotSymbolic:
            return False

    def _closed_loop(self, fluents: Collection[Expr], terms: Terms) -> Subtask:
        """With the rule in place of the action fluents, the one column of its table is V."""
        states = self._subtasks.in_order(fluents, Op.STATE)
        subtask = self._subtasks.over(states, terms, self._breakable, self._continues)
        rule = {fluent: self._taken[fluent] for fluent in fluents if fluent.op is Op.ACTION}
        return replace(
            subtask,
            rewards=list(zip(a.substitute(terms, rule), map(float, terms.values()))),
            next_state=dict(zip(states, a.substitute(subtask.next_state.values(), rule))),
            closed_over=tuple(self._subtasks.in_order(fluents, Op.ACTION)),
        )

    def _joined(self, first: Subtask, second: Subtask) -> Subtask:
        return self._subtask({*first.fluents, *second.fluents}, first.terms | second.terms)

    def _sharing_states(self, groups: list[Group]) -> list[Subtask]:
        """Groups over the same states share their backups, unless their actions would multiply."""
        if len(groups) > MANY_SUBTASKS and self._dynamics.joint_actions is not None:
            # Joining so many one by one would take quadratic time. Apart, each has two choices or more.
            terms = {term: weight for _, own in groups for term, weight in own.items()}
            whole = self._subtask(frozenset().union(*(fluents for fluents, _ in groups)), terms)
            if len(whole.choices.rows) < len(self._subtask(*groups[0]).choices.rows) + 2 * len(groups):
                return [whole]
        subtasks: list[Subtask] = []
        for subtask in (self._subtask(*group) for group in groups):
            if subtasks:
                both = self._joined(subtasks[-1], subtask)
                if len(both.choices.rows) < len(subtasks[-1].choices.rows) + len(subtask.choices.rows):
                    subtasks.pop()
                    subtask = both
            subtasks.append(subtask)
        return subtasks

    def _packed(self, subtasks: list[Subtask]) -> Iterator[Subtask]:
        def is_small(subtask: Subtask) -> bool:
            size = subtask.least_cells * len(subtask.choices.rows)
            return not (subtask.continuous or subtask.closed_over) and size <= SMALL_SUBTASK

        last, *rest = subtasks
        for subtask in rest:
            if is_small(last) and is_small(subtask) and is_small(both := self._joined(last, subtask)):
                last = both
            else:
                yield last
                last = subtask
        yield last
