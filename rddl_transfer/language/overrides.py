"""What `--set` changes in the target: non-fluents, the start state, the horizon and the discount."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rddl_transfer import limits
from rddl_transfer.errors import InputError, LimitError
from rddl_transfer.language import syntax as s
from rddl_transfer.language.task import Task

SETTINGS = ("horizon", "discount")
KINDS = ("non-fluent", "state-fluent")


def with_settings(instance: s.Instance, overrides: Sequence[s.Override]) -> s.Instance:
    given: dict[str, s.Constant | s.Literal] = {}
    for name, args, value, at in overrides:
        if name not in SETTINGS:
            continue
        if args:
            raise InputError(f"the {name} takes no arguments", at)
        if given.setdefault(name, value)._replace(at=None) != value._replace(at=None):
            raise InputError(f"the {name} is given two different values", at)
    return instance._replace(settings=instance.settings | given)


def with_values(task: Task, overrides: Sequence[s.Override]) -> Task:
    """Where two overrides meet, the one with fewer variables wins, in whichever order they are given."""
    by_breadth: dict[int, list[s.Assignment]] = {}
    for override in overrides:
        if override.name not in SETTINGS:
            variables = _variables(task, override)
            by_breadth.setdefault(len(variables), []).extend(_grounded(task, override, variables))
    for breadth in sorted(by_breadth, reverse=True):
        task = task.assigning(by_breadth[breadth], *KINDS)
    return task


def _variables(task: Task, override: s.Override) -> dict[str, str]:
    """The type of each variable."""
    types: dict[str, str] = {}
    for arg, type_ in zip(override.args, task.settable(override, KINDS).parameters):
        if isinstance(arg, s.Variable) and types.setdefault(arg.name, type_) != type_:
            raise InputError(
                f"{arg.name} cannot be both of type {types[arg.name]} and of type {type_}", arg.at
            )
    if task.count(types.values()) > limits.GROUND_FLUENTS:
        raise LimitError(f"this sets more values than the limit of {limits.GROUND_FLUENTS:,}", override.at)
    return types


def _grounded(task: Task, override: s.Override, variables: dict[str, str]) -> Iterator[s.Assignment]:
    for members in task.groundings(variables.values()):
        bound = dict(zip(variables, members))
        args = (s.Literal(bound[a.name], a.at) if isinstance(a, s.Variable) else a for a in override.args)
        yield s.Assignment(override.name, tuple(args), override.value, override.at)
