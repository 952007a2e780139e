"""From the files that a user names to a checked source task and target task."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from rddl_transfer.arguments import PathOrName
from rddl_transfer.errors import InputError, Place, Source, unknown
from rddl_transfer.language import syntax as s
from rddl_transfer.language.checks import check_task
from rddl_transfer.language.overrides import with_settings, with_values
from rddl_transfer.language.parser import parse, parse_setting, read_source
from rddl_transfer.language.repository import located
from rddl_transfer.language.task import Task, assemble

B = TypeVar("B", s.Domain, s.Instance, s.Policy)

OPTIONS = {"domain": "A second domain goes after --target-domain.", "policy": "A policy goes after --policy."}


class File(NamedTuple):
    source: Source
    blocks: list[s.Block]

    @classmethod
    def read(cls, path: Path) -> File:
        source = read_source(path)
        return cls(source, parse(source))

    def holds(self, kind: type[B]) -> bool:
        return any(isinstance(block, kind) for block in self.blocks)

    def only(self, kind: type[B]) -> B:
        wanted = kind.__name__.lower()
        found = [block for block in self.blocks if isinstance(block, kind)]
        if len(found) > 1:
            raise InputError(f"a second {wanted} block; keep one to a file", found[1].at)
        if not self.blocks:
            raise InputError(f"expected a block '{wanted}', but the file is empty", Place(self.source, 1, 1))
        if not found:
            first = type(self.blocks[-1]).__name__.lower().replace("nonf", "non-f")
            cause = f"expected a block '{wanted}', found '{first}'; are the files swapped?"
            if kind is s.Instance and first in OPTIONS:
                cause += f" {OPTIONS[first]}"
            raise InputError(cause, self.blocks[-1].at)
        return found[0]


class Inputs(NamedTuple):
    source: Task
    target: Task
    sources: dict[str, Source]
    warnings: list[str]

    @property
    def paths(self) -> list[Path]:
        return [Path(source.name) for source in self.sources.values()]


def read_pair(
    names: Sequence[PathOrName],
    target_domain: str | os.PathLike[str] | None = None,
    settings: Sequence[str] = (),
) -> Inputs:
    """`names` is DOMAIN SOURCE [TARGET], or SOURCE [TARGET] where each holds its own domain block."""
    if not 1 <= len(names) <= 3:
        raise InputError(f"expected DOMAIN SOURCE [TARGET], found {len(names)} file(s)")
    paths, overrides = located(names), [parse_setting(text) for text in settings]
    files = [File.read(path) for path in paths]
    if len(files) < 3 and files[0].holds(s.Domain) and files[0].holds(s.Instance):
        files.insert(0, files[0])
    files[0].only(s.Domain)
    if len(files) == 1:
        raise InputError(f"{paths[0]}: this is a domain; name a source instance file after it")
    domain, source, target = files[0], files[1], files[-1]
    roles = {"domain": source if source.holds(s.Domain) else domain, "source": source, "target": target}
    if target_domain:
        roles["target_domain"] = File.read(Path(target_domain))
    else:
        roles["target_domain"] = target if target.holds(s.Domain) else roles["domain"]
    warnings: list[str] = []
    source_task = _task(roles["domain"], source, warnings)
    target_task = _task(roles["target_domain"], target, [] if target is source else warnings, overrides)
    target_task = with_values(target_task, overrides)
    check_task(source_task)
    check_task(target_task)
    return Inputs(source_task, target_task, {role: file.source for role, file in roles.items()}, warnings)


def read_task(domain: File, instance: File) -> Task:
    task = _task(domain, instance, [])
    check_task(task)
    return task


def _task(
    domain_file: File, instance_file: File, warnings: list[str], overrides: Sequence[s.Override] = ()
) -> Task:
    domain, instance = domain_file.only(s.Domain), instance_file.only(s.Instance)
    blocks = {b.name: b for b in (*domain_file.blocks, *instance_file.blocks) if isinstance(b, s.NonFluents)}
    named = instance.non_fluents
    if named and named.name in blocks:
        non_fluents = blocks[named.name]
    elif len(blocks) == 1 and not instance.values:
        (non_fluents,) = blocks.values()
        if named:
            warnings.append(f"{named.at}: no block is named '{named.name}'; using '{non_fluents.name}'")
    elif named and not instance.values:
        raise unknown("non-fluents block", named.name, blocks, named.at)
    else:
        non_fluents = None
    if instance.domain and instance.domain.name != domain.name:
        warnings.append(
            f"{instance.domain.at}: the instance names '{instance.domain.name}', not '{domain.name}'"
        )
    return assemble(domain, with_settings(instance, overrides), non_fluents)
