"""The public problems of rddlrepository, each with a reward change made for it."""

import csv
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from rddl_transfer.errors import InputError
from rddl_transfer.language import syntax as s
from rddl_transfer.language.checks import names_read
from rddl_transfer.language.files import read_pair
from rddl_transfer.language.printer import print_blocks
from rddl_transfer.language.task import written
from rddl_transfer.model.diff import pair_tasks

ROOT = Path(find_spec("rddlrepository").origin).parent


class Problem(NamedTuple):
    name: str
    kind: str
    instance: Path

    @property
    def files(self):
        return self.instance.with_name("domain.rddl"), self.instance

    def numbered(self, number):
        return self._replace(instance=self.instance.with_name(f"instance{number}.rddl"))

    def change(self, folder):
        """Options for `diff` or `compile`: a non-fluent that only the reward feels, or else an added term."""
        task = read_pair(self.files).source
        for name in names_read(task.domain.reward):
            declared = task.pvariables.get(name)
            if declared and declared.kind == "non-fluent" and declared.type in ("int", "real"):
                for args in list(task.groundings(declared.parameters))[:3]:
                    setting = f"{written(name, args)}={task.value(name, args) * 2 + 1}"
                    if self._changes_only_the_reward(setting):
                        return {"set": [setting]}
        fluent = min(task.of_kind("state-fluent"), key=lambda declared: declared.type != "bool")
        args = next(task.groundings(fluent.parameters))
        term, start = s.Reference(fluent.name, tuple(map(s.Literal, args))), task.value(fluent.name, args)
        if fluent.type != "bool":
            test = ("==", s.Literal(start)) if isinstance(start, str) else (">", s.Constant(start))
            term = s.Chain(test[:1], (term, test[1]))
        reward = s.Chain(("+",), (task.domain.reward, s.Chain(("*",), (s.Constant(0.5), term))))
        path = Path(folder, "target_domain.rddl")
        path.write_text(print_blocks([task.domain._replace(reward=reward)]))
        return {"target_domain": path}

    def _changes_only_the_reward(self, setting):
        try:
            inputs = read_pair(self.files, settings=[setting])
            return bool(pair_tasks(inputs.source, inputs.target).diff_terms)
        except InputError:
            return False


with Path(__file__).with_name("corpus.csv").open() as listing:
    PROBLEMS = {
        row["name"]: Problem(row["name"], row["class"], ROOT / row["instance"])
        for row in csv.DictReader(listing)
    }
