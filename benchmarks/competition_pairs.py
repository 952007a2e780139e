"""The pairs of competition.csv. The target is a public instance, and the source adds a term to its reward."""

import csv
import re
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

ARCHIVE = Path(find_spec("rddlrepository").origin).parent / "archive" / "competitions"


class Pair(NamedTuple):
    problem: str
    instance: int
    is_discrete: bool
    floor: float
    best: float
    source_adds: str

    @property
    def name(self):
        return f"{self.problem.partition('_')[0]}-{self.instance}"

    @property
    def files(self):
        """The target's domain and instance."""
        name, *kind, year = self.problem.split("_")
        folder = ARCHIVE.joinpath(year.upper(), name, *kind)
        return folder / "domain.rddl", folder / f"instance{self.instance}.rddl"

    def source_domain(self):
        text = re.sub("//.*", "", self.files[0].read_text(encoding="utf-8", errors="replace"))
        return re.sub(r"\breward\s*=([^;]*);", lambda old: f"reward = ({old[1]}) {self.source_adds};", text)

    def score(self, mean_return):
        return (mean_return - self.floor) / (self.best - self.floor)


def _pair(row):
    numbers = float(row["floor"]), float(row["best"])
    return Pair(
        row["problem"], int(row["instance"]), row["actions"] == "discrete", *numbers, row["source_adds"]
    )


def read_pairs(name):
    with Path(__file__).with_name(name).open() as listing:
        return [_pair(row) for row in csv.DictReader(listing)]


PAIRS = read_pairs("competition.csv")
