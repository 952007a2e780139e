"""The proof that two tasks differ in their rewards alone. Without it the bound is invalid."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from rddl_transfer.errors import InputError, Place
from rddl_transfer.language import syntax as s
from rddl_transfer.language.checks import cpf_name, evaluation_order, names_read
from rddl_transfer.language.printer import print_expression, print_scalar
from rddl_transfer.language.task import Task, Value, written
from rddl_transfer.model import algebra as a
from rddl_transfer.model.dynamics import ground_conditions
from rddl_transfer.model.fingerprint import Meanings
from rddl_transfer.model.ground import Grounder

INTERFACE = ("state-fluent", "action-fluent", "observ-fluent")
LISTED_CHANGES = 4
WHAT_WORKS = (
    "To carry a policy over to new dynamics, put the new dynamics in the source as well, "
    "and pass the old policy with --policy"
)


class Change(NamedTuple):
    """A non-fluent with another value in the target."""

    name: str
    fluent: str
    source: str
    target: str
    at: Place | None

    def __str__(self) -> str:
        return f"{self.fluent} is {self.source} in the source and {self.target} in the target"


def check_pair(source: Grounder, target: Grounder) -> list[Change]:
    """The non-fluents that differ, once it is shown that only the reward feels them."""
    _check_interface(source.task, target.task)
    changes = _changes(source.task, target.task)
    suspects = _suspects(source.task, target.task, changes)
    meaning = Meanings()
    for declared in (*target.task.of_kind("state-fluent"), *target.task.of_kind("observ-fluent")):
        name = cpf_name(declared)
        if name not in suspects:
            continue
        before, after = source.definition(name), target.definition(name)
        for key, value in after.items():
            if value is not before[key] and meaning(value) != meaning(before[key]):
                cpf = target.task.cpfs[name]
                raise _refusal(f"the CPF of {written(*key)}", [cpf.body], target.task, changes, cpf.at)
    for kind in (s.PRECONDITIONS, s.INVARIANTS, s.TERMINATION):
        old, new = source.task.conditions(kind), target.task.conditions(kind)
        if _texts(old) == _texts(new) and not any(suspects.intersection(names_read(c)) for c in new):
            continue
        connect = a.or_ if kind == s.TERMINATION else a.and_
        if len({meaning(connect(ground_conditions(grounder, kind))) for grounder in (source, target)}) > 1:
            raise _refusal(f"the {kind} section", new or old, target.task, changes, (new or old)[0].at)
    return changes


def _texts(roots: Sequence[s.Node]) -> list[str]:
    return [print_expression(root) for root in roots]


def _different(what: str, at: Place | None) -> InputError:
    return InputError(f"the dynamics differ, so the bound would be invalid: {what}. {WHAT_WORKS}", at)


def _check_interface(source: Task, target: Task) -> None:
    for one, other, missing_from in ((source, target, "target"), (target, source, "source")):
        for declared in (p for kind in INTERFACE for p in one.of_kind(kind)):
            twin = other.pvariables.get(declared.name)
            if twin is None or twin[:4] != declared[:4]:
                signature = f"{declared.type} {declared.kind} {written(declared.name, declared.parameters)}"
                raise _different(f"the {missing_from} has no {signature}", declared.at)
    for type_, members in target.objects.items():
        if source.objects.get(type_, members) != members:
            reordered = set(source.objects[type_]) == set(members)
            what = "are listed in another order" if reordered else "differ"
            raise _different(f"the objects of type '{type_}' {what}", target.at)
    for declared in target.of_kind("action-fluent"):
        args = next(target.groundings(declared.parameters))
        if source.value(declared.name, args) != target.value(declared.name, args):
            raise _different(f"the action '{declared.name}' has another default", declared.at)
    fluents = sum(target.count(declared.parameters) for declared in target.of_kind("action-fluent"))
    limits = [task.max_nondef_actions for task in (source, target)]
    if len({min(limit, fluents) for limit in limits}) > 1:
        old, new = map(print_scalar, limits)
        raise _different(f"max-nondef-actions is {old} in the source and {new} in the target", target.at)


def _changes(source: Task, target: Task) -> list[Change]:
    changes = []
    keys: dict[str, list[tuple[str, ...]]] = {}
    for name, args in source.assigned | target.assigned:
        keys.setdefault(name, []).append(args)
    for declared in target.of_kind("non-fluent"):
        name, twin = declared.name, source.pvariables.get(declared.name)
        if twin is None or twin[:3] != declared[:3]:
            continue
        defaults = {print_expression(p.default) if p.default else None for p in (twin, declared)}
        for args in keys.get(name, ()) if len(defaults) == 1 else target.groundings(declared.parameters):
            old, new = source.value(name, args), target.value(name, args)
            if old != new:
                given = target.assigned.get((name, args)) or source.assigned.get((name, args)) or declared
                changes.append(Change(name, written(name, args), _show(old), _show(new), given.at))
    return changes


def _show(value: Value) -> str:
    return value if isinstance(value, str) else print_scalar(value)


def _suspects(source: Task, target: Task, changes: Sequence[Change]) -> set[str]:
    """Names whose text or inputs differ. All others are equal without grounding, however large the task."""
    suspects = {change.name for change in changes}
    suspects |= {
        name
        for name, p in target.pvariables.items()
        if name not in source.pvariables or source.pvariables[name][:4] != p[:4]
    }
    for cpf in evaluation_order(target.domain.cpfs):
        twin = source.cpfs.get(cpf.name)
        same_text = twin and twin.parameters == cpf.parameters and _texts([twin.body]) == _texts([cpf.body])
        if not same_text or suspects.intersection(names_read(cpf.body)):
            suspects.add(cpf.name)
    return suspects


def _refusal(
    what: str, roots: Sequence[s.Node], task: Task, changes: Sequence[Change], at: Place | None
) -> InputError:
    read = {name for root in roots for name in names_read(root)}
    for cpf in reversed(evaluation_order(task.domain.cpfs)):
        if cpf.name in read:
            read.update(names_read(cpf.body))
    causes = [change for change in changes if change.name in read]
    if not causes:
        return _different(f"{what} is written differently in the two domains", at)
    more = f" (and {len(causes) - LISTED_CHANGES} more)" if len(causes) > LISTED_CHANGES else ""
    return _different(
        f"{what} changes, because {'; '.join(map(str, causes[:LISTED_CHANGES]))}{more}", causes[0].at
    )
