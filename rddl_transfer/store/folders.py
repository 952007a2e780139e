"""Writes that happen whole or not at all, and never cost a file that is not ours."""

from __future__ import annotations

import io
import json
import os
import shutil
import stat
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from rddl_transfer.errors import InputError
from rddl_transfer.store import journal
from rddl_transfer.store.shapes import misfit
from rddl_transfer.store.signatures import is_png, is_signed, signed

Arrays = dict[str, np.ndarray]
Files = dict[str, str | bytes]
# No page of ours comes near this, and a larger file is not worth reading to see so.
LARGEST_VIEW = 2**28


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot write here: {error.strerror}") from error


def write_file(path: Path, content: str | bytes) -> None:
    draft = _hidden_beside(path)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            journal.write_durably(draft, content)
            if os.path.isfile(path):
                shutil.copymode(path, draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def write_view(path: Path, content: str | bytes) -> None:
    """Write an HTML page or a PNG plot, over nothing but an unedited one of ours."""
    earlier = check_view(path)
    if earlier and is_png(earlier) != is_png(journal.as_bytes(content)):
        raise InputError(f"{path}: a page and a plot cannot replace each other; choose another file")
    write_file(Path(os.path.realpath(path)) if path.is_symlink() else path, signed(content))


def check_view(path: Path) -> bytes:
    """Refuse a file that `write_view` would not replace, and give what it holds."""
    with writing(path):
        if not _exists(path):
            return b""
        is_small_file = stat.S_ISREG(path.stat().st_mode) and path.stat().st_size <= LARGEST_VIEW
        earlier = path.read_bytes() if is_small_file else None
        if earlier is None or (earlier and not is_signed(earlier)):
            cause = "this exists and is not an unedited page or plot of rddl-transfer"
            raise InputError(f"{path}: {cause}, so it is left alone; choose another file")
        if journal.is_read_only(path):
            raise InputError(f"{path}: this is read-only, so it is left alone; choose another file")
        return earlier


def replace_folder(
    folder: Path, files: Mapping[str, str | bytes], earlier: Mapping[str, str] | None = None
) -> None:
    """Put `files` in place of the `earlier` ones, given by their hashes. All else in the folder is kept."""
    with writing(folder):
        if _exists(folder):
            journal.replace_files(folder, files, earlier or {})
            return
        real = Path(os.path.realpath(folder))
        draft = _hidden_beside(real)
        try:
            journal.write_draft(draft, files)
            draft.rename(real)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def check_free(folder: Path, kind: str) -> None:
    """Refuse a destination that holds anything, or that cannot be written."""
    with writing(folder):
        journal.finish(folder)
        if _exists(folder) and not (
            folder.is_dir() and all(entry.name.startswith(journal.DRAFT) for entry in folder.iterdir())
        ):
            raise InputError(
                f"{folder}: this exists and is not {kind}, so it is left alone; choose another -o"
            )
        nearest = next(place for place in (folder, *folder.absolute().parents) if _exists(place))
        if journal.is_read_only(nearest):
            raise InputError(f"{folder}: cannot write here: {nearest} is read-only")


def json_text(content: Any) -> str:
    return json.dumps(content, indent=2, allow_nan=False, default=np.generic.item) + "\n"


def read_json(path: Path, kind: str, version: int, shape: Any = object) -> dict[str, Any]:
    """One of our own files, in any format version up to `version`. `store.shapes` explains `shape`."""
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        hint = f"; is {path.parent} an rddl-transfer {kind}?" if isinstance(error, FileNotFoundError) else ""
        raise InputError(f"{path}: cannot read this {kind}: {error.strerror}{hint}") from error
    except (ValueError, RecursionError) as error:
        place = f":{error.lineno}:{error.colno}" if isinstance(error, json.JSONDecodeError) else ""
        raise InputError(f"{path}{place}: this {kind} is damaged: it is not valid JSON") from error
    if not isinstance(content, dict) or content.get("format") != f"rddl-transfer {kind}":
        raise InputError(f"{path}: this is not an rddl-transfer {kind}, or it is damaged")
    found = content.get("format_version")
    if type(found) is not int or not 1 <= found <= version:
        raise InputError(
            f"{path}: this {kind} has format version {found!r}, and this release reads up to {version}"
        )
    check_shape(path, kind, content, shape)
    return content


def check_shape(path: Path, kind: str, content: dict[str, Any], shape: Any) -> None:
    if place := misfit(content, shape):
        raise InputError(f"{path}: this {kind} is damaged: '{place}' is missing or wrong")


def header(kind: str, version: int) -> dict[str, Any]:
    return {"format": f"rddl-transfer {kind}", "format_version": version}


def npz_bytes(arrays: Mapping[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def read_npz(path: Path) -> Arrays:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            return dict(archive)
    except (OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: this file is missing or damaged: {error}") from error


def _hidden_beside(path: Path) -> Path:
    return path.parent / f".{path.name[:100]}.{uuid.uuid4().hex[:8]}.tmp"


def _exists(path: Path) -> bool:
    """Unlike `Path.exists`, it raises for a loop of links or a file in place of a folder."""
    try:
        path.stat()
    except FileNotFoundError:
        return False
    return True
