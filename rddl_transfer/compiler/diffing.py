"""The stages from RDDL files to the `diff/` folder."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rddl_transfer.arguments import PathOrName
from rddl_transfer.compiler.stages import Stages
from rddl_transfer.errors import NotSymbolic, Source
from rddl_transfer.language.files import File, Inputs, read_pair, read_task
from rddl_transfer.language.parser import parse
from rddl_transfer.language.printer import print_expression
from rddl_transfer.model.diff import Pair, pair_tasks
from rddl_transfer.model.terms import Terms, split
from rddl_transfer.store.artifact import SUMMARY, StoredArtifact
from rddl_transfer.store.folders import Files
from rddl_transfer.store.output import with_record
from rddl_transfer.xadd.diagram import reward_diagram
from rddl_transfer.xadd.text import LARGEST_TREE, xadd_text

# A task with more ground fluents than this is diffed from the reward's dependencies alone.
FULLY_GROUNDED_FLUENTS = 2000


class Paired(NamedTuple):
    inputs: Inputs
    pair: Pair


def read_and_pair(
    names: Sequence[PathOrName], target_domain: Path | None, settings: Sequence[str], stages: Stages
) -> Paired:
    with stages("parse") as record:
        inputs = read_pair(names, target_domain, settings)
        record["characters"] = sum(len(source.text) for source in set(inputs.sources.values()))
    with stages("pair") as record:
        pair = pair_tasks(inputs.source, inputs.target)
        record["changed non-fluents"] = len(pair.changes)
    return Paired(inputs, pair)


def check_cpfs(pair: Pair) -> None:
    """Grounding finds constant parameters that are out of range, also where the reward does not read them."""
    task = pair.target.task
    fluents = sum(task.count(p.parameters) for p in task.domain.pvariables if p.kind != "non-fluent")
    if fluents <= FULLY_GROUNDED_FLUENTS:
        for name in task.cpfs:
            pair.target.definition(name)


def diff_files(paired: Paired, stages: Stages) -> Files:
    inputs, pair = paired
    with stages("diff") as record:
        task = pair.diff_task
        files: Files = {"diff/domain.rddl": task.domain_text(), "diff/instance.rddl": task.instance_text()}
        record["terms"] = len(pair.diff_terms)
    with stages("diff XADD") as record:
        text, xadd = _export(pair.expected_terms[1])
        files |= {"diff/reward.xadd": text} if text else {}
        record["nodes"] = xadd["nodes"]
    summary = {
        "identical": not pair.diff_terms,
        "changes": [{"non_fluent": c.fluent, "source": c.source, "target": c.target} for c in pair.changes],
        "reward": print_expression(task.domain.reward),
        "xadd": xadd,
        "notes": inputs.warnings,
        "stages": list(stages.records),
        "tasks": {
            role: {"domain": task.domain_text(), "instance": task.instance_text()}
            for role, task in (("source", inputs.source), ("target", inputs.target))
        },
    }
    return with_record(files, SUMMARY, "diff", summary)


def _export(terms: Terms) -> tuple[str, dict[str, Any]]:
    nodes = None
    try:
        diagram = reward_diagram(terms, LARGEST_TREE)
        nodes = len(diagram.nodes)
        return xadd_text(diagram), {"nodes": nodes, "left_out": None}
    except NotSymbolic as error:
        return "", {"nodes": nodes, "left_out": error.cause}


def stored_pair(artifact: StoredArtifact) -> Pair:
    """The pair again, from the two tasks that the diff's summary holds."""
    tasks = []
    for role in ("source", "target"):
        texts = artifact.summary["tasks"][role]
        sources = [
            Source(f"{artifact.path / SUMMARY} ({role} {part})", texts[part])
            for part in ("domain", "instance")
        ]
        tasks.append(read_task(*(File(source, parse(source)) for source in sources)))
    return pair_tasks(*tasks)


def reward_terms(pair: Pair) -> dict[str, Terms]:
    """The expected source, target and diff rewards."""
    source, diff = pair.expected_terms
    return {"source": source, "target": split(pair.target_reward, expected=True), "diff": diff}
