"""A sweep on disk: its plan, an artifact for each finished row, and the table of them."""

from __future__ import annotations

import csv
import io
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rddl_transfer.errors import InputError
from rddl_transfer.store.artifact import MEMORY, POLICY, StoredArtifact
from rddl_transfer.store.folders import check_free, header, json_text, read_json, replace_folder, write_file
from rddl_transfer.sweeps.grid import Grid
from rddl_transfer.sweeps.rows import Found

FORMAT_VERSION = 1
PLAN, TABLE, PAGE = "sweep.json", "sweep.csv", "sweep.html"


@dataclass(frozen=True)
class SweepFolder:
    path: Path
    grid: Grid

    def check(self, plan: dict[str, Any]) -> None:
        """Refuse a folder that holds anything but a sweep which agrees with this much of a plan."""
        if not os.path.lexists(self.path / PLAN):
            check_free(self.path, "an rddl-transfer sweep")
            return
        stored = read_json(self.path / PLAN, "sweep", FORMAT_VERSION)
        for name, value in plan.items():
            if stored.get(name) != value:
                cause = f"a sweep with another {name} is here, and is left alone; choose another -o"
                raise InputError(f"{self.path}: {cause}")

    def open(self, plan: dict[str, Any]) -> None:
        self.check(plan)
        if not (self.path / PLAN).exists():
            replace_folder(self.path, {PLAN: json_text(header("sweep", FORMAT_VERSION) | plan)})

    def name_of(self, row: int) -> str:
        return f"rows/{row + 1:0{len(str(len(self.grid.rows)))}}"

    def artifact(self, row: int) -> StoredArtifact:
        return StoredArtifact(self.path / self.name_of(row))

    def found(self, row: int) -> Found:
        artifact = self.artifact(row)
        memory = artifact.arrays(MEMORY) if artifact.holds(MEMORY) else None
        return Found(artifact.read(POLICY).decode(), memory, artifact.manifest["policy"])

    def record(self, row: int) -> dict[str, Any]:
        """A row of the table. An exact return has no interval."""
        values = self.artifact(row).manifest["values"]
        # A spreadsheet would take an enum value's @ for the start of a formula.
        record: dict[str, Any] = {
            n: v.removeprefix("@") for n, v in zip(self.grid.names, self.grid.rows[row])
        }
        for column, name in (("source_return", "before"), ("solved_return", "target_task")):
            value = values.get(name) or {}
            record[column] = value.get("mean")
            for end in ("low", "high"):
                record[f"{column}_{end}"] = None if value.get("exact") else value.get(end)
        ceiling = values.get("ceiling")
        return record | {
            "upper_bound": ceiling["mean"] if ceiling else math.inf,
            "artifact": self.name_of(row),
        }

    def write_table(self, records: dict[int, dict[str, Any]]) -> list[dict[str, Any]]:
        rows, text = [records[row] for row in sorted(records)], io.StringIO()
        writer = csv.DictWriter(text, rows[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        write_file(self.path / TABLE, text.getvalue())
        return rows
