"""The problems of `rddlrepository`, by name and instance, as `pyRDDLGym.make` takes them."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from numbers import Integral
from pathlib import Path

from rddl_transfer.arguments import PathOrName
from rddl_transfer.errors import InputError, unknown


def located(names: Sequence[PathOrName]) -> list[Path]:
    """The files of DOMAIN SOURCE [TARGET]. A file that exists wins over a problem of the same name."""
    for name in names:
        if not isinstance(name, str | os.PathLike | Integral):
            raise InputError(f"expected a file, a problem's name or an instance's number, found {name!r}")
    problem, *instances = paths = [Path(n if isinstance(n, os.PathLike) else str(n)) for n in names]
    if _is_file(problem) or not re.fullmatch(r"[\w-]+", str(problem)):
        return paths
    if find_spec("rddlrepository") is None:
        cause = "there is no such file; problems by name need the extra 'rddl-transfer[repository]'"
        raise InputError(f"{problem}: {cause}")
    if str(problem) not in _problems():
        raise unknown("file, or problem of rddlrepository,", str(problem), _problems())
    folder = _problems()[str(problem)]
    numbered = {path.stem.removeprefix("instance"): path for path in folder.glob("instance*.rddl")}
    listed = ", ".join(sorted(numbered, key=lambda number: (len(number), number)))
    if not instances:
        raise InputError(f"{problem}: name an instance after it: {listed}")
    for instance in instances:
        if str(instance).isdecimal() and str(instance) not in numbered and not _is_file(instance):
            raise InputError(f"{problem} has no instance {instance}; it has {listed}")
    return [folder / "domain.rddl", *(p if _is_file(p) else numbered.get(str(p), p) for p in instances)]


def _is_file(path: Path) -> bool:
    """A pipe counts. A folder does not, since outputs are often named after their problem."""
    return os.path.lexists(path) and not os.path.isdir(path)


@cache
def _problems() -> dict[str, Path]:
    """Read from the archive, because the package's own manager writes an index into its installation."""
    spec = find_spec("rddlrepository")
    assert spec and spec.origin
    problems = {}
    for domain in Path(spec.origin).with_name("archive").rglob("domain.rddl"):
        with suppress(OSError, SyntaxError, ValueError, KeyError):
            info = ast.literal_eval(domain.with_name("__init__.py").read_bytes().partition(b"=")[2].decode())
            problems["_".join(filter(None, (info["name"], info["context"])))] = domain.parent
    return problems
