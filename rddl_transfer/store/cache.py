"""Results kept by content, so that a second target costs only its diff. Deleting the cache is always safe."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from rddl_transfer.errors import InputError
from rddl_transfer.resources import TEMPLATES
from rddl_transfer.store.folders import Arrays, npz_bytes, read_npz, write_file
from rddl_transfer.store.journal import sha256

MOST_BYTES = 2 * 2**30


def cache_folder() -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("RDDL_TRANSFER_CACHE") or base / "rddl-transfer")


def cached(key: str, compute: Callable[[], Arrays], *, enabled: bool) -> tuple[Arrays, bool]:
    """The result, and whether it was found. A cache that cannot be read or written only costs time."""
    if not enabled:
        return compute(), False
    path = cache_folder() / f"rddl-transfer-{sha256(_code_digest() + key)}.npz"
    with suppress(InputError, OSError):
        found = read_npz(path)
        path.touch()
        return found, True
    result = compute()
    with suppress(InputError, OSError):
        write_file(path, npz_bytes(result))
        _drop_oldest(path.parent)
    return result, False


@cache
def _code_digest() -> str:
    """Other code may compute other results, so no entry outlives the code that made it."""
    files = sorted([*Path(__file__).parents[1].rglob("*.py"), *TEMPLATES.glob("*.jinja")])
    return sha256(b"".join(path.read_bytes() for path in files)) + np.__version__


def _drop_oldest(folder: Path) -> None:
    kept = 0
    for path in sorted(folder.glob("rddl-transfer-*.npz"), key=lambda path: -path.stat().st_mtime):
        kept += path.stat().st_size
        if kept > MOST_BYTES:
            path.unlink()
