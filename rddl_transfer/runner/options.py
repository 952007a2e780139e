"""From the options of `train` to a plan, and whether a run can go on under it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from rddl_transfer.errors import InputError
from rddl_transfer.runner.runs.bundle import Bundle
from rddl_transfer.runner.runs.folder import Plan, Run
from rddl_transfer.runner.settings import DEFAULT_METHOD, Settings, canonical, read_config

DEFAULT_PLAN = Plan((DEFAULT_METHOD,), seeds=5, episodes=300, simulator="compiled", settings=Settings())


def planned(base: Plan, config: Path | None, options: Mapping[str, Any]) -> Plan:
    """`options` that are not None win over the file, and the file over `base`."""
    given = canonical({name: value for name, value in options.items() if value is not None})
    if config:
        written = {name: value for name, value in read_config(config).items() if name not in given}
        try:
            base = _updated(base, written)
        except InputError as error:
            raise InputError(f"{config}: {error}") from error
    return _updated(base, given)


def _updated(plan: Plan, options: Mapping[str, Any]) -> Plan:
    settings = dict(options)
    own = {name: settings.pop(name) for name in ("seeds", "episodes", "simulator") if name in settings}
    methods = settings.pop("methods", plan.methods)
    names = tuple(dict.fromkeys(map(str, methods if isinstance(methods, list | tuple) else [methods])))
    return replace(plan, methods=names, settings=plan.settings.updated(settings), **own)


def check_resumable(run: Run, plan: Plan, bundle: Bundle) -> None:
    """Only the episodes may differ from the run's own, and only by being more."""
    own = run.plan.flat()
    for name, value in plan.flat().items():
        if value != own[name] and not (name == "episodes" and value > own[name]):
            raise InputError(f"{run.path}: cannot resume with {name} = {value}; the run has {own[name]}")
    if (bundle.simulator, bundle.bound) != (run.bundle.simulator, run.bundle.bound):
        raise InputError(
            f"{run.path}: cannot resume on {bundle.name}; the run's own artifact is {run.artifact.path}"
        )
