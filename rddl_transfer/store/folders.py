"""Writes that happen whole or not at all, and never cost a file that is not ours."""

from __future__ import annotations

import io
import json
import os
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from rddl_transfer.errors import InputError

Arrays = dict[str, np.ndarray]
Files = dict[str, str | bytes]


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot write here: {error.strerror}") from error


def write_file(path: Path, content: str | bytes) -> None:
    draft = _hidden_beside(path)
    with writing(path):
        try:
            _write(draft, content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def replace_folder(folder: Path, files: Mapping[str, str | bytes], owned: Collection[str] = ()) -> None:
    """Put `files` in place of the `owned` ones. Any other file in the folder is kept."""
    with writing(folder):
        folder = folder.resolve()
        draft, old = _hidden_beside(folder), _hidden_beside(folder)
        try:
            for name, content in files.items():
                _write(draft / name, content)
            if folder.exists():
                folder.rename(old)
            try:
                draft.rename(folder)
            except BaseException:
                if old.exists() and not folder.exists():
                    old.rename(folder)
                raise
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        if old.exists():
            _hand_over(old, folder, "", owned)


def check_free(folder: Path, kind: str) -> None:
    """Refuse a destination that holds anything, or that cannot be swapped for a new folder."""
    with writing(folder):
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(
                f"{folder}: this exists and is not {kind}, so it is left alone; choose another -o"
            )
    check_swappable(folder)


def check_swappable(folder: Path) -> None:
    if Path.cwd().is_relative_to(folder.resolve()):
        raise InputError(
            f"{folder}: the output cannot be the working directory or hold it; choose another -o"
        )


def json_text(content: Any) -> str:
    return json.dumps(content, indent=2, allow_nan=False, default=np.generic.item) + "\n"


def read_json(path: Path, kind: str, version: int) -> dict[str, Any]:
    """One of our own files, which names its format and version."""
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        hint = f"; is {path.parent} an rddl-transfer {kind}?" * isinstance(error, FileNotFoundError)
        raise InputError(f"{path}: cannot read this {kind}: {error.strerror}{hint}") from error
    except (ValueError, RecursionError) as error:
        place = f":{error.lineno}:{error.colno}" if isinstance(error, json.JSONDecodeError) else ""
        raise InputError(f"{path}{place}: this {kind} is damaged: it is not valid JSON") from error
    if not isinstance(content, dict) or content.get("format") != f"rddl-transfer {kind}":
        raise InputError(f"{path}: this is not an rddl-transfer {kind}, or it is damaged")
    if content.get("format_version") != version:
        found = content.get("format_version")
        raise InputError(f"{path}: this {kind} has format version {found}, and this release reads {version}")
    return content


def header(kind: str, version: int) -> dict[str, Any]:
    return {"format": f"rddl-transfer {kind}", "format_version": version}


def npz_bytes(arrays: Mapping[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def read_npz(path: Path) -> Arrays:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            return dict(archive)
    except (OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: this file is missing or damaged: {error}") from error


def _hidden_beside(path: Path) -> Path:
    return path.parent / f".{path.name[:100]}.{uuid.uuid4().hex[:8]}.tmp"


def _write(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
        file.flush()
        os.fsync(file.fileno())


def _hand_over(old: Path, new: Path, prefix: str, owned: Collection[str]) -> None:
    for entry in old.iterdir():
        name, twin = prefix + entry.name, new / entry.name
        if entry.name == "__pycache__":
            shutil.rmtree(entry, ignore_errors=True)
        elif name in owned:
            entry.unlink()
        elif entry.is_dir() and not entry.is_symlink() and twin.is_dir():
            _hand_over(entry, twin, f"{name}/", owned)
        else:
            entry.rename(
                twin.with_name(f"{entry.name}.{uuid.uuid4().hex[:4]}.old") if twin.exists() else twin
            )
    with suppress(OSError):
        old.rmdir()
