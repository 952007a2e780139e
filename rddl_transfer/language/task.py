"""A task: a domain with its objects, non-fluent values, start state and settings filled in."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from rddl_transfer import limits
from rddl_transfer.errors import InputError, LimitError, Place, unknown
from rddl_transfer.language import syntax as s
from rddl_transfer.language.printer import print_blocks, print_expression

NUMERIC = ("bool", "int", "real")
Key = tuple[str, tuple[str, ...]]
Value = s.Scalar | str


def ground_name(name: str, args: Sequence[str]) -> str:
    """pyRDDLGym's name for a ground fluent."""
    return f"{name}___{'__'.join(args)}" if args else name


def written(name: str, args: Sequence[str]) -> str:
    return f"{name}({', '.join(args)})" if args else name


def scalar_type(value: s.Scalar) -> str:
    return "bool" if isinstance(value, bool) else "int" if isinstance(value, int) else "real"


def widens(found: str, wanted: str) -> bool:
    if found in NUMERIC and wanted in NUMERIC:
        return NUMERIC.index(found) <= NUMERIC.index(wanted)
    return found == wanted


@dataclass(frozen=True, eq=False)
class Task:
    domain: s.Domain
    name: str
    objects: dict[str, tuple[str, ...]]
    assigned: dict[Key, s.Assignment]
    horizon: int
    discount: float
    max_nondef_actions: float
    at: Place | None

    @cached_property
    def pvariables(self) -> dict[str, s.PVariable]:
        return {declared.name: declared for declared in self.domain.pvariables}

    @cached_property
    def cpfs(self) -> dict[str, s.Cpf]:
        return {cpf.name: cpf for cpf in self.domain.cpfs}

    @cached_property
    def type_of(self) -> dict[str, str]:
        return {member: type_ for type_, members in self.objects.items() for member in members}

    def of_kind(self, kind: str) -> list[s.PVariable]:
        return [declared for declared in self.domain.pvariables if declared.kind == kind]

    def conditions(self, kind: str) -> tuple[s.Node, ...]:
        return self.domain.conditions.get(kind, ())

    def groundings(self, types: Iterable[str]) -> Iterator[tuple[str, ...]]:
        return itertools.product(*(self.objects[type_] for type_ in types))

    def count(self, types: Iterable[str]) -> int:
        return math.prod(len(self.objects[type_]) for type_ in types)

    def value(self, name: str, args: tuple[str, ...]) -> Value:
        """A non-fluent's value, a state fluent's start value or an action fluent's default."""
        declared = self.pvariables[name]
        assignment = self.assigned.get((name, args))
        given = assignment.value if assignment else declared.default
        if given is None:
            raise InputError(
                f"{written(name, args)} has no default, and the instance gives no value", declared.at
            )
        return _cast(given, declared.type)

    def check_value(self, declared: s.PVariable, value: s.Constant | s.Literal) -> None:
        if isinstance(value, s.Literal) and declared.type not in NUMERIC:
            self.check_member(value, declared.type)
        elif isinstance(value, s.Literal) or not widens(scalar_type(value.value), declared.type):
            found = value.name if isinstance(value, s.Literal) else print_expression(value)
            raise InputError(f"'{declared.name}' is of type {declared.type}, found '{found}'", value.at)

    def check_member(self, literal: s.Literal, type_: str) -> None:
        if self.type_of.get(literal.name) != type_:
            raise unknown(f"object of type {type_}:", literal.name, self.objects[type_], literal.at)

    def settable(self, given: s.Assignment | s.Override, kinds: Sequence[str]) -> s.PVariable:
        """The fluent that is given a value. It must be of one of these kinds."""
        name, args, _, at = given
        declared = self.pvariables.get(name)
        if declared is None:
            raise unknown(kinds[0], name, (p.name for p in self.domain.pvariables if p.kind in kinds), at)
        if declared.kind not in kinds:
            raise InputError(f"'{name}' is a {declared.kind}, not a {kinds[0]}", at)
        if len(args) != len(declared.parameters):
            raise InputError(f"{written(name, declared.parameters)} is given {len(args)} argument(s)", at)
        return declared

    def assigning(self, assignments: Iterable[s.Assignment], *kinds: str) -> Task:
        """This task with further values, which replace those that it has."""
        added: dict[Key, s.Assignment] = {}
        for assignment in assignments:
            name, args, value, at = assignment
            declared = self.settable(assignment, kinds)
            for arg, type_ in zip(args, declared.parameters):
                self.check_member(arg, type_)
            self.check_value(declared, value)
            key = (name, tuple(arg.name for arg in args))
            if _cast(added.setdefault(key, assignment).value, declared.type) != _cast(value, declared.type):
                raise InputError(f"{written(*key)} is given two different values", at)
        return replace(self, assigned=self.assigned | added)

    def domain_text(self) -> str:
        enums = self._enums
        types = tuple(self._members(t.name) if t.name in enums else t for t in self.domain.types)
        return print_blocks([self.domain._replace(types=types)])

    def instance_text(self) -> str:
        domain, values_name = s.Literal(self.domain.name), f"{self.name}_nf"
        objects = tuple(self._members(t.name) for t in self.domain.types if t.name not in self._enums)
        values, start = (
            tuple(a for a in self.assigned.values() if self.pvariables[a.name].kind == kind)
            for kind in ("non-fluent", "state-fluent")
        )
        numbers = {
            "max-nondef-actions": self.max_nondef_actions,
            "horizon": self.horizon,
            "discount": self.discount,
        }
        settings: dict[str, s.Constant | s.Literal] = {key: s.Constant(n) for key, n in numbers.items()}
        instance = s.Instance(self.name, domain, s.Literal(values_name), (), (), start, settings)
        return print_blocks([s.NonFluents(values_name, domain, objects, values), instance])

    def _members(self, type_: str) -> s.TypeDef:
        return s.TypeDef(type_, tuple(map(s.Literal, self.objects[type_])))

    @cached_property
    def _enums(self) -> set[str]:
        """pyRDDLGym lets a domain name only enum values, so a type whose objects it names becomes one."""
        domain = self.domain
        enums = {definition.name for definition in domain.types if definition.members is not None}
        enums |= {declared.type for declared in domain.pvariables if isinstance(declared.default, s.Literal)}
        roots = itertools.chain(
            [domain.reward], (cpf.body for cpf in domain.cpfs), *domain.conditions.values()
        )
        for node in itertools.chain.from_iterable(map(s.walk, roots)):
            if isinstance(node, s.Switch | s.DiscreteDraw):
                enums |= {self.type_of[label.name] for label in node.labels if label}
            elif isinstance(node, s.Literal) or (
                isinstance(node, s.Reference) and node.name.rstrip("'") not in self.pvariables
            ):
                enums.add(self.type_of[node.name])
        return enums


def assemble(domain: s.Domain, instance: s.Instance, non_fluents: s.NonFluents | None) -> Task:
    listed = (*(non_fluents.objects if non_fluents else ()), *instance.objects)
    task = Task(domain, instance.name, list_objects(domain, listed), {}, *_settings(instance), instance.at)
    check_declarations(task, domain.pvariables)
    task = task.assigning(non_fluents.values if non_fluents else (), "non-fluent")
    return task.assigning(instance.values, "non-fluent").assigning(instance.start, "state-fluent")


def check_declarations(task: Task, pvariables: Iterable[s.PVariable]) -> None:
    seen = set()
    for declared in pvariables:
        if declared.name in seen:
            raise InputError(f"'{declared.name}' is declared twice", declared.at)
        seen.add(declared.name)
        if "__" in declared.name or declared.name.endswith("'"):
            raise InputError("a declared name can hold neither '__' nor a prime", declared.at)
        for type_ in (*declared.parameters, *([] if declared.type in NUMERIC else [declared.type])):
            if type_ not in task.objects:
                raise unknown("object or enum type", type_, task.objects, declared.at)
        if declared.default:
            task.check_value(declared, declared.default)


def _cast(given: s.Constant | s.Literal, type_: str) -> Value:
    if isinstance(given, s.Literal):
        return given.name
    return float(given.value) if type_ == "real" else int(given.value) if type_ == "int" else given.value


def list_objects(domain: s.Domain, listed: Sequence[s.TypeDef]) -> dict[str, tuple[str, ...]]:
    open_types = [definition.name for definition in domain.types if definition.members is None]
    filled: dict[str, s.TypeDef] = {}
    for definition in listed:
        if definition.name not in open_types:
            raise unknown("object type", definition.name, open_types, definition.at)
        if filled.setdefault(definition.name, definition) is not definition:
            raise InputError(f"the objects of type '{definition.name}' are listed twice", definition.at)
    objects, seen = {}, set()
    for definition in domain.types:
        members = filled.get(definition.name, definition).members
        if definition.name in objects:
            raise InputError(f"type '{definition.name}' is declared twice", definition.at)
        if not members:
            raise InputError(f"type '{definition.name}' has no objects in this instance", definition.at)
        for member in members:
            if member.name in seen:
                raise InputError(f"the object '{member.name}' is declared twice", member.at)
            if "__" in member.name or member.name.endswith("'"):
                raise InputError("an object's name can hold neither '__' nor a prime", member.at)
            seen.add(member.name)
        objects[definition.name] = tuple(member.name for member in members)
    return objects


def _settings(instance: s.Instance) -> tuple[int, float, float]:
    def number(key: str, wanted: str, low: float, high: float, whole: bool) -> float:
        given = instance.settings.get(key)
        if given is None:
            raise InputError(f"instance '{instance.name}' has no {key}", instance.at)
        if (
            isinstance(given, s.Literal)
            or isinstance(given.value, bool)
            or not low <= given.value <= high
            or (whole and isinstance(given.value, float) and given.value != math.inf)
        ):
            raise InputError(f"{key} must be {wanted}", given.at)
        return given.value

    horizon = number("horizon", "a whole number, 1 or more", 1, math.inf, whole=True)
    if horizon > limits.HORIZON:
        raise LimitError(
            f"the horizon is over the limit of {limits.HORIZON:,}", instance.settings["horizon"].at
        )
    discount = number("discount", "a number from 0 to 1", 0, 1, whole=False)
    limited = "max-nondef-actions" in instance.settings
    most = (
        number("max-nondef-actions", "a whole number or pos-inf", 0, math.inf, whole=True)
        if limited
        else math.inf
    )
    return int(horizon), float(discount), most
