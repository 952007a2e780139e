"""An artifact on disk: its manifest, and its generated modules. Loading a module runs its Python."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rddl_transfer.errors import InputError
from rddl_transfer.store.folders import Arrays, check_free, check_swappable, read_json, read_npz
from rddl_transfer.store.modules import load_module

if TYPE_CHECKING:
    from rddl_transfer.simulation.protocols import Bound, Simulator

FORMAT_VERSION = 1
MANIFEST, SUMMARY, SURVEY, NETWORK = "manifest.json", "diff/summary.json", "survey.npz", "source_network.npz"
DIFF_FILES = (SUMMARY, "diff/domain.rddl", "diff/instance.rddl", "diff/reward.xadd")
MANIFEST_FIELDS = {
    "files": dict, "options": dict, "guarantee": str, "discount": float, "tight": bool, "terms": list,
    "stages": list, "policy": dict, "notes": list, "inputs": dict, "slack": object,
}  # fmt: skip
SUMMARY_FIELDS = {
    "tasks": dict,
    "changes": list,
    "reward": str,
    "xadd": dict,
    "stages": list,
    "notes": list,
    "identical": bool,
}


def sha256(content: str | bytes) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()


@dataclass(frozen=True)
class StoredArtifact:
    path: Path

    @cached_property
    def manifest(self) -> dict[str, Any]:
        if not self.is_compiled and (self.path / SUMMARY).is_file():
            raise InputError(f"{self.path}: this holds only a diff, with no {MANIFEST}; run `compile` first")
        return self._record(MANIFEST, "artifact", MANIFEST_FIELDS)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What `diff` found."""
        return self._record(SUMMARY, "diff", SUMMARY_FIELDS)

    @property
    def is_compiled(self) -> bool:
        return (self.path / MANIFEST).exists()

    @cached_property
    def bound(self) -> Bound:
        """`lower_bound.py`."""
        return load_module(self.read("lower_bound.py"), str(self.path / "lower_bound.py"))

    @cached_property
    def simulator(self) -> Simulator:
        """`simulator.py`."""
        return load_module(self.read("simulator.py"), str(self.path / "simulator.py"))

    def read(self, name: str) -> bytes:
        try:
            return (self.path / name).read_bytes()
        except OSError as error:
            raise InputError(f"{self.path / name}: the artifact is damaged: {error.strerror}") from error

    def arrays(self, name: str) -> Arrays:
        return read_npz(self.path / name)

    def notes_on_changes(self) -> list[str]:
        """A missing file is damage. A changed one is not, but the manifest no longer speaks for it."""
        changed = [
            name for name, digest in self.manifest["files"].items() if sha256(self.read(name)) != digest
        ]
        return [f"{name} has changed since it was compiled" for name in changed]

    def _record(self, name: str, kind: str, fields: Mapping[str, type]) -> dict[str, Any]:
        record = read_json(self.path / name, kind, FORMAT_VERSION)
        for field, type_ in fields.items():
            if field not in record or not isinstance(record[field], type_):
                raise InputError(f"{self.path / name}: this {kind} is damaged: '{field}' is missing or wrong")
        return record


def replaceable_files(folder: Path, *, compiled: bool) -> set[str]:
    """The files in `folder` that an earlier run of ours wrote. A folder that is not ours is refused."""
    stored = StoredArtifact(folder)
    try:
        stored.manifest if stored.is_compiled else stored.summary  # noqa: B018
    except InputError:
        check_free(folder, "an rddl-transfer artifact")
        return set()
    check_swappable(folder)
    if stored.is_compiled and not compiled:
        raise InputError(
            f"{folder}: this holds a compiled artifact, which a diff would replace; choose another -o"
        )
    return {*DIFF_FILES, MANIFEST, *(stored.manifest["files"] if stored.is_compiled else ())}
