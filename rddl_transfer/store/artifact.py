"""An artifact on disk: its manifest, and its generated modules. Loading a module runs its Python."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rddl_transfer.errors import InputError
from rddl_transfer.store import journal
from rddl_transfer.store.folders import Arrays, check_shape, read_json, read_npz, writing
from rddl_transfer.store.journal import sha256
from rddl_transfer.store.modules import load_module
from rddl_transfer.store.shapes import MANIFEST_SHAPE, SUMMARY_SHAPE

if TYPE_CHECKING:
    from rddl_transfer.simulation.protocols import Bound, PolicyModule, Simulator

FORMAT_VERSION = 2
MANIFEST, SUMMARY, SURVEY, NETWORK = "manifest.json", "diff/summary.json", "survey.npz", "source_network.npz"
POLICY, RULES, MEMORY = "policy.py", "policy.rddl", "solver.npz"
DIFF_FILES = (SUMMARY, "diff/domain.rddl", "diff/instance.rddl", "diff/reward.xadd")
# Version 1 named only the kind of a policy.
VERSION_1_ORIGINS = {
    "rddl": "RDDL rules",
    "xadd": "XADD files",
    "trained": "a DQN trained for {episodes} episodes",
    "run": "{method}, seed {seed}, of a run",
    "sb3": "a Stable-Baselines3 DQN",
    "callable": "a Python callable",
}


@dataclass(frozen=True)
class StoredArtifact:
    path: Path

    def __post_init__(self) -> None:
        with writing(self.path):
            journal.finish(self.path)

    @cached_property
    def manifest(self) -> dict[str, Any]:
        """With the fields of the present format version, whichever it was stored in."""
        if not self.is_compiled and os.path.isfile(self.path / SUMMARY):
            raise InputError(f"{self.path}: this holds only a diff, with no {MANIFEST}; run `compile` first")
        record = read_json(self.path / MANIFEST, "artifact", FORMAT_VERSION, {"policy": {"kind": str}})
        if record["format_version"] == 1:
            record = _from_version_1(record)
        check_shape(self.path / MANIFEST, "artifact", record, MANIFEST_SHAPE)
        for name in record["files"]:
            journal.check_inside(self.path, name)
        return record

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What `diff` found."""
        return read_json(self.path / SUMMARY, "diff", FORMAT_VERSION, SUMMARY_SHAPE)

    @property
    def is_compiled(self) -> bool:
        return os.path.lexists(self.path / MANIFEST)

    @cached_property
    def bound(self) -> Bound:
        """`lower_bound.py`."""
        return load_module(self.read("lower_bound.py"), str(self.path / "lower_bound.py"))

    @cached_property
    def simulator(self) -> Simulator:
        """`simulator.py`."""
        return load_module(self.read("simulator.py"), str(self.path / "simulator.py"))

    @cached_property
    def policy(self) -> PolicyModule:
        """`policy.py`, which version 1 lacks."""
        return load_module(self.read(POLICY), str(self.path / POLICY))

    def holds(self, name: str) -> bool:
        """Whether we wrote this file, as some are optional."""
        return name in self.manifest["files"]

    def is_edited(self, name: str) -> bool:
        return sha256(self.read(name)) != self.manifest["files"][name]

    def read(self, name: str) -> bytes:
        try:
            return (self.path / name).read_bytes()
        except OSError as error:
            raise InputError(f"{self.path / name}: the artifact is damaged: {error.strerror}") from error

    def arrays(self, name: str) -> Arrays:
        return read_npz(self.path / name)

    def notes_on_changes(self) -> list[str]:
        """A missing file is damage. A changed one is not, but the manifest no longer speaks for it."""
        changed = filter(self.is_edited, self.manifest["files"])
        return [f"{name} has changed since it was compiled" for name in changed]


def _from_version_1(record: dict[str, Any]) -> dict[str, Any]:
    policy = record["policy"]
    origin = VERSION_1_ORIGINS.get(policy["kind"])
    added = {
        "form": "tree" if "leaves" in policy else "rules",
        "origin": origin
        and origin.format(**{key: policy.get(key) for key in ("episodes", "method", "seed")}),
    }
    return record | {"objective": "discounted", "solved": None, "values": {}, "policy": policy | added}
