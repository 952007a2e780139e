"""Writing an artifact or a diff, in place of nothing but our own earlier and unedited files."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from rddl_transfer.errors import InputError
from rddl_transfer.store import journal
from rddl_transfer.store.artifact import DIFF_FILES, FORMAT_VERSION, MANIFEST, SUMMARY, StoredArtifact
from rddl_transfer.store.folders import Files, check_free, header, json_text, replace_folder, writing
from rddl_transfer.store.journal import sha256

# The hash of a record's other fields, which tells whether the record itself was edited.
OWN_HASH = "sha256"
EDITED = ""


def check_output(folder: Path, *, compiled: bool = True) -> None:
    """Refuse, before the work starts, a folder that `write_artifact` would refuse."""
    with writing(folder):
        for name in _earlier_files(folder, compiled):
            journal.check_replaceable(folder, name)


def write_artifact(
    folder: Path, files: Files, manifest: Mapping[str, Any] | None, inputs: Iterable[Path] = ()
) -> None:
    """With no `manifest` it is a diff. Edited files and `inputs` that are in the way get a new name."""
    if manifest is not None:
        files = with_record(files, MANIFEST, "artifact", manifest)
    with writing(folder):
        earlier = _earlier_files(folder, manifest is not None)
        read = set(map(os.path.realpath, inputs))
        earlier |= {name: EDITED for name in earlier if os.path.realpath(folder / name) in read}
    replace_folder(folder, files, earlier)


def with_record(files: Files, name: str, kind: str, fields: Mapping[str, Any]) -> Files:
    """`files`, and then a JSON file that lists their hashes."""
    hashes = {listed: sha256(content) for listed, content in files.items()}
    record = {**fields, "files": hashes}
    return files | {name: _sealed(header(kind, FORMAT_VERSION) | record)}


def _sealed(record: Mapping[str, Any]) -> str:
    fields = {name: value for name, value in record.items() if name != OWN_HASH}
    return json_text(fields | {OWN_HASH: sha256(json_text(fields))})


def _earlier_files(folder: Path, compiled: bool) -> dict[str, str]:
    """The hash of each file as we wrote it. A folder that is not ours is refused."""
    stored = StoredArtifact(folder)
    if not any(os.path.lexists(folder / name) for name in (MANIFEST, SUMMARY)):
        check_free(folder, "an rddl-transfer artifact")
        return {}
    try:
        name, record = (MANIFEST, stored.manifest) if stored.is_compiled else (SUMMARY, stored.summary)
    except InputError as error:
        raise InputError(f"{error}; so {folder} is left alone; choose another -o") from error
    if stored.is_compiled and not compiled:
        raise InputError(
            f"{folder}: this holds a compiled artifact, which a diff would replace; choose another -o"
        )
    # A diff of version 1 has no hashes, so none of its files is known to be unedited.
    listed = record.get("files", dict.fromkeys(DIFF_FILES, EDITED))
    return listed | {name: _hash_as_written(stored.read(name))}


def _hash_as_written(content: bytes) -> str:
    record = json.loads(content)
    try:
        is_unedited = record["format_version"] == 1 or _sealed(record).encode() == content
    except ValueError:
        is_unedited = False  # It holds a NaN, which we never write.
    return sha256(content) if is_unedited else EDITED
