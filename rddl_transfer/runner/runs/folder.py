"""A run on disk: its plan, a copy of the artifact, checkpoints, weights and curves."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from rddl_transfer.errors import InputError, check_number, unknown
from rddl_transfer.runner.settings import METHODS, Settings
from rddl_transfer.store.artifact import MANIFEST, NETWORK, SUMMARY, SURVEY, StoredArtifact
from rddl_transfer.store.folders import (
    Files,
    check_free,
    header,
    json_text,
    read_json,
    replace_folder,
    write_file,
)

FORMAT_VERSION = 1
SETTINGS, CURVES, RESULTS = "settings.json", "curves.csv", "results.json"
COLUMNS = ("method", "seed", "episode", "env_steps", "return")
COPIED = (
    MANIFEST,
    SUMMARY,
    SURVEY,
    "lower_bound.py",
    "simulator.py",
    "target/domain.rddl",
    "target/instance.rddl",
)
SIMULATORS = ("compiled", "pyrddlgym")


class Point(NamedTuple):
    """One row of curves.csv."""

    method: str
    seed: int
    episode: int
    env_steps: int
    value: float


@dataclass(frozen=True)
class Plan:
    """All that decides a run's results."""

    methods: tuple[str, ...]
    seeds: int
    episodes: int
    simulator: str
    settings: Settings

    def __post_init__(self) -> None:
        for method in self.methods:
            if method not in METHODS:
                raise unknown("method", str(method), METHODS)
        if self.simulator not in SIMULATORS:
            raise unknown("simulator", str(self.simulator), SIMULATORS)
        check_number("seeds", self.seeds, 1, 10**5, whole=True)
        check_number("episodes", self.episodes, 0, 10**9, whole=True)

    def flat(self) -> dict[str, Any]:
        values = asdict(self)
        return values | values.pop("settings")


@dataclass(frozen=True)
class Run:
    """A folder that `train` wrote."""

    path: Path

    @classmethod
    def create(cls, path: Path, artifact: StoredArtifact, plan: Plan, group_size: int) -> Run:
        check_free(path, "an rddl-transfer run")
        names = [*COPIED, *([NETWORK] if NETWORK in artifact.manifest["files"] else [])]
        files: Files = {f"artifact/{name}": artifact.read(name) for name in names}
        record = {**header("run", FORMAT_VERSION), **asdict(plan), "group_size": group_size}
        replace_folder(path, files | {SETTINGS: json_text(record)})
        return cls(path)

    @cached_property
    def plan(self) -> Plan:
        record = self._record
        try:
            settings = Settings(**record["settings"])
            return Plan(
                tuple(record["methods"]), record["seeds"], record["episodes"], record["simulator"], settings
            )
        except (KeyError, TypeError) as error:
            raise InputError(f"{self.path / SETTINGS}: this run is damaged: {error}") from error

    @property
    def groups(self) -> list[tuple[str, range]]:
        """The seeds that train, and are checkpointed, together."""
        size, seeds = self._record.get("group_size", 0), range(self.plan.seeds)
        check_number(f"{self.path / SETTINGS}: group size", size, 1, 10**5, whole=True)
        return [
            (method, seeds[first : first + size]) for method in self.plan.methods for first in seeds[::size]
        ]

    @cached_property
    def artifact(self) -> StoredArtifact:
        return StoredArtifact(self.path / "artifact")

    @property
    def curves(self) -> list[Point]:
        path = self.path / CURVES
        try:
            lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
        except OSError as error:
            raise InputError(f"{path}: cannot read this run's curves: {error.strerror}") from error
        points = []
        for number, row in enumerate(csv.reader(lines), 1):
            try:
                if row and tuple(row) != COLUMNS:
                    method, seed, episode, steps, value = row
                    points.append(Point(method, int(seed), int(episode), int(steps), float(value)))
            except ValueError:
                raise InputError(f"{path}:{number}:1: expected a row of {','.join(COLUMNS)}") from None
        return points

    @property
    def results(self) -> dict[str, dict[str, float]]:
        """For each method, the steps and the seconds that training and rollouts took."""
        return read_json(self.path / RESULTS, "run", FORMAT_VERSION).get("methods", {})

    def checkpoint_path(self, method: str, seeds: range) -> Path:
        return self.path / "checkpoints" / f"{method}-{seeds.start}.npz"

    def weights_path(self, method: str, seed: int) -> Path:
        return self.path / "weights" / f"{method}-{seed}.npz"

    def write_results(self, points: Iterable[Point], costs: dict[str, dict[str, float]]) -> None:
        text = io.StringIO()
        ordered = sorted(points, key=lambda point: (self.plan.methods.index(point.method), *point[1:3]))
        csv.writer(text, lineterminator="\n").writerows([COLUMNS, *ordered])
        write_file(self.path / RESULTS, json_text({**header("run", FORMAT_VERSION), "methods": costs}))
        write_file(self.path / CURVES, text.getvalue())

    @cached_property
    def _record(self) -> dict[str, Any]:
        return read_json(self.path / SETTINGS, "run", FORMAT_VERSION)
