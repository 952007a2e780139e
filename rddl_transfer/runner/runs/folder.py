"""A run on disk: its plan, a copy of the artifact, checkpoints, weights and curves."""

from __future__ import annotations

import csv
import hashlib
import io
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from rddl_transfer.errors import InputError, check_number, unknown
from rddl_transfer.runner.runs.bundle import Bundle, FittedPrior
from rddl_transfer.runner.settings import METHODS, Settings
from rddl_transfer.store.artifact import MANIFEST, NETWORK, POLICY, SUMMARY, SURVEY, StoredArtifact
from rddl_transfer.store.folders import (
    Files,
    check_free,
    header,
    json_text,
    read_json,
    replace_folder,
    write_file,
)

FORMAT_VERSION = 2
SETTINGS, RESULTS, CURVES, ERRORS = "settings.json", "results.json", "curves.csv", "standard_errors.csv"
PRIOR = "prior/lower_bound.py"
COLUMNS = ("method", "seed", "episode", "env_steps", "return")
ERROR_COLUMNS = (*COLUMNS[:-1], "standard_error")
COPIED = (
    MANIFEST,
    SUMMARY,
    SURVEY,
    "lower_bound.py",
    "simulator.py",
    "target/domain.rddl",
    "target/instance.rddl",
)
COPIED_IF_THERE = (NETWORK, POLICY)
SIMULATORS = ("compiled", "pyrddlgym")
MOST_SEEDS = 10**5
SETTINGS_SHAPE = {
    "methods": [str],
    "seeds": int,
    "episodes": int,
    "simulator": str,
    "settings": {str: float},
    "group_size": int,
    "identity?": str,
    "begun_in_version?": int,
    "prior?": (None, {"lead": float, "model_steps": int, "seconds": float}),
}
RESULTS_SHAPE = {"methods": {str: {str: float}}}

# A method, and the seeds of it that train, and are checkpointed, together.
Cohort = tuple[str, range]


class Point(NamedTuple):
    """One row of curves.csv, or of standard_errors.csv."""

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
        if not self.methods:
            raise InputError("name at least one method")
        for method in self.methods:
            if method not in METHODS:
                raise unknown("method", str(method), METHODS)
        if self.simulator not in SIMULATORS:
            raise unknown("simulator", str(self.simulator), SIMULATORS)
        check_number("seeds", self.seeds, 1, MOST_SEEDS, whole=True)
        check_number("episodes", self.episodes, 0, 10**9, whole=True)

    def flat(self) -> dict[str, Any]:
        values = asdict(self)
        return values | values.pop("settings")


@dataclass(frozen=True)
class Run:
    """A folder that `train` wrote."""

    path: Path

    @staticmethod
    def create(
        path: Path, artifact: StoredArtifact, bundle: Bundle, plan: Plan, group_size: int, more: Files
    ) -> None:
        check_free(path, "an rddl-transfer run")
        names = [*COPIED, *(name for name in COPIED_IF_THERE if name in artifact.manifest["files"])]
        files: Files = {f"artifact/{name}": artifact.read(name) for name in names}
        record = {**header("run", FORMAT_VERSION), **asdict(plan), "group_size": group_size}
        record |= {"identity": _identity(bundle, plan), "begun_in_version": FORMAT_VERSION, "prior": None}
        if bundle.fitted:
            record["prior"] = asdict(bundle.fitted)
            files[PRIOR] = record["prior"].pop("module")
        replace_folder(path, files | more | {SETTINGS: json_text(record)})

    def extended(self, episodes: int) -> Run:
        record = self._record | header("run", FORMAT_VERSION) | {"identity": self.identity}
        write_file(self.path / SETTINGS, json_text(record | {"episodes": episodes}))
        return Run(self.path)

    @cached_property
    def plan(self) -> Plan:
        record = self._record
        try:
            settings = Settings().updated(record["settings"])
            check_number("group size", record["group_size"], 1, MOST_SEEDS, whole=True)
            return Plan(
                tuple(record["methods"]), record["seeds"], record["episodes"], record["simulator"], settings
            )
        except InputError as error:
            raise InputError(f"{self.path / SETTINGS}: this run is damaged: {error}") from error

    @cached_property
    def identity(self) -> str:
        """What its checkpoints carry, so that another run's are refused."""
        return self._record.get("identity") or _identity(self.bundle, self.plan)

    @property
    def begun_in_version(self) -> int:
        return self._record["begun_in_version"]

    @property
    def cohorts(self) -> list[Cohort]:
        size, seeds = self._record["group_size"], range(self.plan.seeds)
        return [
            (method, seeds[first : first + size]) for method in self.plan.methods for first in seeds[::size]
        ]

    @cached_property
    def artifact(self) -> StoredArtifact:
        return StoredArtifact(self.path / "artifact")

    @cached_property
    def bundle(self) -> Bundle:
        prior = self._record.get("prior")
        if not prior:
            return Bundle.of(self.artifact)
        fitted = FittedPrior(self.read(PRIOR), prior["lead"], prior["model_steps"], prior["seconds"])
        return Bundle.of(self.artifact, fitted)

    @property
    def curves(self) -> list[Point]:
        return self._points(CURVES, COLUMNS)

    @property
    def standard_errors(self) -> list[Point]:
        """Of each point of the curves. Version 1 did not record them."""
        return self._points(ERRORS, ERROR_COLUMNS) if (self.path / ERRORS).exists() else []

    @property
    def results(self) -> dict[str, dict[str, float]]:
        """For each method, the steps and the seconds that training, rollouts and its prior took."""
        return read_json(self.path / RESULTS, "run", FORMAT_VERSION, RESULTS_SHAPE)["methods"]

    def read(self, name: str) -> bytes:
        try:
            return (self.path / name).read_bytes()
        except OSError as error:
            raise InputError(f"{self.path / name}: cannot read this run: {error.strerror}") from error

    def weights_path(self, method: str, seed: int) -> Path:
        return self.path / "weights" / f"{method}-{seed}.npz"

    def write_results(
        self, points: Iterable[Point], errors: Iterable[Point], costs: dict[str, dict[str, float]]
    ) -> None:
        write_file(self.path / RESULTS, json_text({**header("run", FORMAT_VERSION), "methods": costs}))
        for name, columns, rows in ((ERRORS, ERROR_COLUMNS, errors), (CURVES, COLUMNS, points)):
            ordered = sorted(
                rows, key=lambda row: (self.plan.methods.index(row.method), row.seed, row.episode)
            )
            text = io.StringIO()
            csv.writer(text, lineterminator="\n").writerows([columns, *ordered])
            write_file(self.path / name, text.getvalue())

    def _points(self, name: str, columns: tuple[str, ...]) -> list[Point]:
        points, lines = [], self.read(name).decode("utf-8-sig", "replace").splitlines()
        for number, line in enumerate(lines, 1):
            try:
                row = next(csv.reader([line]))
                if row and tuple(row) != columns:
                    method, seed, episode, steps, value = row
                    points.append(Point(method, int(seed), int(episode), int(steps), float(value)))
            except (ValueError, csv.Error):
                cause = f"expected a row of {','.join(columns)}"
                raise InputError(f"{self.path / name}:{number}:1: {cause}") from None
        return points

    @cached_property
    def _record(self) -> dict[str, Any]:
        record = read_json(self.path / SETTINGS, "run", FORMAT_VERSION, SETTINGS_SHAPE)
        if record["format_version"] == 1:
            # Version 1 fitted no prior, and its networks correct the stand-in.
            record["settings"]["prior_effort"] = 0
        return {"begun_in_version": record["format_version"]} | record


def _identity(bundle: Bundle, plan: Plan) -> str:
    texts = (bundle.simulator, bundle.bound, json_text(plan.flat()).encode())
    return hashlib.sha256(b"\0".join(texts)).hexdigest()
