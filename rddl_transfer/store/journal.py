"""Replacing several files of a folder as one step, without ever moving the user's own.

The new files and a plan are written to a draft inside the folder. Renaming the draft commits them. After a
kill, whoever opens the folder next carries out the rest of the plan.
"""

from __future__ import annotations

import hashlib
import itertools
import json
import logging
import os
import shutil
import stat
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePath

from rddl_transfer.errors import InputError

DRAFT, COMMITTED, PLAN = ".rddl-transfer-draft-", ".rddl-transfer-committed", ".plan.json"


def sha256(content: str | bytes) -> str:
    return hashlib.sha256(as_bytes(content)).hexdigest()


def as_bytes(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content


def write_durably(path: Path, content: str | bytes) -> None:
    with path.open("wb") as file:
        file.write(as_bytes(content))
        file.flush()
        os.fsync(file.fileno())


def write_draft(draft: Path, files: Mapping[str, str | bytes]) -> None:
    # All folders come first, so that a draft which another writer clears away cannot come back in part.
    for name in files:
        (draft / name).parent.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        write_durably(draft / name, content)


def replace_files(folder: Path, files: Mapping[str, str | bytes], earlier: Mapping[str, str]) -> None:
    """`earlier` has the hash of each file that may be lost. Any other that is in the way gets a new name."""
    new = {name: sha256(content) for name, content in files.items()}
    plan = {name: [earlier.get(name), new.get(name)] for name in [*sorted(earlier.keys() - new), *new]}
    for name in plan:
        check_replaceable(folder, name)
    draft = folder / f"{DRAFT}{uuid.uuid4().hex[:8]}"
    try:
        for stale in folder.glob(f"{DRAFT}*"):
            _discard(stale)
        write_draft(draft, {**files, PLAN: json.dumps(plan)})
        draft.rename(folder / COMMITTED)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    finish(folder)


def finish(folder: Path) -> None:
    """Carry out a committed plan, if there is one. Each step may be repeated."""
    committed = folder / COMMITTED
    if os.path.islink(committed) or not os.path.isdir(committed):
        return
    try:
        plan = [(name, old, new) for name, (old, new) in json.loads((committed / PLAN).read_bytes()).items()]
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{committed}: this unfinished output is damaged; delete it") from error
    except FileNotFoundError:
        return  # Another process has just finished it.
    for name, old, new in plan:
        check_replaceable(folder, name)
        path = folder / name
        if new and not os.path.exists(committed / name):
            continue
        if os.path.lexists(path) and _hash_of(path) not in {old, new} - {None}:
            _keep(path)
        with suppress(FileNotFoundError):
            if new:
                path.parent.mkdir(parents=True, exist_ok=True)
                if path.exists():
                    shutil.copymode(path, committed / name)
                (committed / name).replace(path)
            else:
                path.unlink()
        # Python would trust a compiled module whose source has the same size and second.
        for compiled in path.parent.glob(f"__pycache__/{path.stem}.*.pyc"):
            with suppress(OSError):
                compiled.unlink()
    _discard(committed)


def check_replaceable(folder: Path, name: str) -> None:
    """Refuse a name that leads out of the folder, or to something that is read-only or no file."""
    check_inside(folder, name)
    path = folder / name
    for parent in (folder / part for part in PurePath(name).parents[:-1]):
        if os.path.islink(parent) or os.path.isfile(parent):
            raise InputError(f"{parent}: a folder of the output belongs here; move this or choose another -o")
    if os.path.lexists(path) and not (os.path.isfile(path) or os.path.islink(path)):
        raise InputError(f"{path}: a file of the output belongs here; move this or choose another -o")
    for place in (path, *(folder / part for part in PurePath(name).parents)):
        if is_read_only(place):
            raise InputError(f"{place}: this is read-only, so it is left alone; choose another -o")


def check_inside(folder: Path, name: str) -> None:
    path = PurePath(name)
    if not path.parts or path.anchor or ".." in path.parts or not name.isprintable():
        raise InputError(f"{folder}: this output is damaged: it lists {name!r}, which is no file inside it")


def is_read_only(path: Path) -> bool:
    """The mode counts as well, since root may write to anything."""
    return os.path.exists(path) and not (os.access(path, os.W_OK) and path.stat().st_mode & stat.S_IWUSR)


def _hash_of(path: Path) -> str | None:
    return sha256(path.read_bytes()) if os.path.isfile(path) else None


def _keep(path: Path) -> None:
    labels = itertools.chain(["kept"], (f"kept-{number}" for number in itertools.count(2)))
    names = (path.with_name(f"{path.stem}.{label}{path.suffix}") for label in labels)
    kept = path.rename(next(name for name in names if not os.path.lexists(name)))
    logging.getLogger("rddl_transfer").warning(
        "%s was edited or is an input, so it is kept as %s", path, kept.name
    )


def _discard(folder: Path) -> None:
    """It is renamed first, so that nobody commits or follows a folder that is half deleted."""
    with suppress(FileNotFoundError):
        shutil.rmtree(folder.rename(folder.with_name(f"{DRAFT}{uuid.uuid4().hex[:8]}")), ignore_errors=True)
