"""The diff task: the shared dynamics with the reward R_t - R_s."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from rddl_transfer.language import syntax as s
from rddl_transfer.language.printer import print_expression
from rddl_transfer.language.task import Key, Task
from rddl_transfer.meaning.operators import Op
from rddl_transfer.model import algebra as a
from rddl_transfer.model.expr import Expr, find
from rddl_transfer.model.families import in_instance_order
from rddl_transfer.model.fingerprint import Meanings
from rddl_transfer.model.ground import Grounder
from rddl_transfer.model.lift import Lifter
from rddl_transfer.model.pairing import Change, check_pair
from rddl_transfer.model.terms import Terms, split_reward, subtract


@dataclass(frozen=True, eq=False)
class Pair:
    """Two rewards over the target's dynamics."""

    source: Grounder
    target: Grounder
    changes: list[Change]
    source_reward: Expr
    target_reward: Expr
    names: dict[Expr, Key]

    @cached_property
    def diff_terms(self) -> Terms:
        """R_t - R_s as it is written out: fluents that the tasks share stay whole and keep their names."""
        terms = cancel(
            split_reward(self.target_reward, self.names), split_reward(self.source_reward, self.names)
        )
        return in_instance_order(terms, self.target.task, self.names)

    @cached_property
    def diff_task(self) -> Task:
        task = self.target.task
        lifter = Lifter(task, list(self.diff_terms), self.names, is_for_a_file=True)
        domain = task.domain._replace(
            pvariables=task.domain.pvariables + tuple(declared for declared, _ in lifter.helpers),
            cpfs=task.domain.cpfs + tuple(cpf for _, cpf in lifter.helpers),
            reward=lifter.weighted_sum(self.diff_terms),
        )
        return replace(task, domain=domain)

    @cached_property
    def expected_terms(self) -> tuple[Terms, Terms]:
        """The terms of the mean source reward and of the mean diff, split as finely as they go."""
        source = split_reward(self.source_reward, expected=True)
        return source, cancel(split_reward(self.target_reward, expected=True), source)

    def describe(self, terms: Terms) -> str:
        """RDDL text for people, on one line."""
        lifter = Lifter(self.target.task, list(terms), self.names)
        return _one_line(lifter.weighted_sum(terms))

    def written_out(self, reward: Expr) -> str:
        """A reward with its non-fluents filled in, as a sum of terms."""
        terms = split_reward(reward, self.names)
        return print_expression(Lifter(self.target.task, list(terms), self.names).weighted_sum(terms))

    def describe_term(self, term: Expr) -> str:
        return _one_line(Lifter(self.target.task, [term], self.names)(term))


def _one_line(root: s.Node) -> str:
    return " ".join(print_expression(root).split())


def pair_tasks(source_task: Task, target_task: Task) -> Pair:
    source, target = Grounder(source_task), Grounder(target_task)
    changes = check_pair(source, target)
    source_reward = source.expression(source_task.domain.reward, "reward")
    target_reward = target.expression(target_task.domain.reward, "reward")
    # The source reward may read next-state or interm fluents that the target's does not.
    for name in dict.fromkeys(name for name, _ in source.definitions):
        if name in target_task.cpfs:
            target.definition(name)
    meaning = Meanings()
    twins = {
        key: (old, new)
        for key, old in source.definitions.items()
        if (new := target.definitions.get(key)) and (old is new or meaning(old) == meaning(new))
    }
    (source_reward,) = a.substitute(
        [source_reward], {old: new for old, new in twins.values() if old is not new}
    )
    named = {
        key: new for key, new in target.definitions.items() if key in twins or key not in source.definitions
    }
    # An interm name is preferred to a primed one, because any expression may read it.
    ordered = sorted(named.items(), key=lambda item: not item[0][0].endswith("'"))
    names = {value: key for key, value in ordered if value.args}
    return Pair(source, target, changes, source_reward, target_reward, names)


def cancel(target: Terms, source: Terms) -> Terms:
    """Subtract, taking terms that differ only in the order of their operands as the same."""
    meaning = Meanings()
    left = subtract(target, source)
    first: dict[int, Expr] = {}
    merged: Terms = {}
    for term, weight in left.items():
        twin = first.setdefault(meaning(term), term) if term.type == "bool" and not _rounds(term) else term
        merged[twin] = merged.get(twin, 0) + weight
    return subtract(merged, {})


def _rounds(term: Expr) -> bool:
    """Regrouping real arithmetic can move a value across a threshold, so such terms are never merged."""
    return any(expr.type == "real" for expr in find([term], Op.ADD, Op.MUL))
