"""The policy of one of our own artifacts or runs."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from rddl_transfer.errors import InputError
from rddl_transfer.language.files import File, read_task
from rddl_transfer.language.task import Task
from rddl_transfer.policy.teachers import SourceTask, Teacher, log, network_teacher, scoring_teacher
from rddl_transfer.runtime.embedded import Embedded
from rddl_transfer.simulation.protocols import TaskModule
from rddl_transfer.store.artifact import MEMORY, NETWORK, POLICY, RULES, StoredArtifact
from rddl_transfer.store.folders import Arrays
from rddl_transfer.store.modules import load_module

# From a run or one of its weights files, to the Q-function that one seed ended with.
RunReader = Callable[[Path], Any]


def module_teacher(
    content: bytes,
    path: Path,
    task: SourceTask,
    report: dict[str, Any],
    memory: Arrays | None = None,
    network: Arrays | None = None,
) -> Teacher:
    """`content` is a policy.py, or the lower_bound.py of an artifact that has none."""
    is_bound = path.name == "lower_bound.py"
    module = load_module(content, str(path if is_bound else path.with_name(POLICY)))
    check_same_task(module, task.simulator, path)
    policy = Embedded(content.decode("utf-8-sig"), "source_action" if is_bound else "act")

    def wish(states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
        return policy.call(policy.entry, states, steps_left)

    states, steps_left = task.probes
    later = 1 + np.arange(len(states)) % task.simulator.HORIZON
    reads_the_clock = not np.array_equal(wish(states, steps_left), wish(states, later))
    return Teacher(report, wish, None, policy, memory, network, reads_the_clock)


def artifact_teacher(artifact: StoredArtifact, task: SourceTask) -> Teacher:
    name = POLICY if artifact.holds(POLICY) else "lower_bound.py"
    memory, network = (artifact.arrays(held) if artifact.holds(held) else None for held in (MEMORY, NETWORK))
    report = {"kind": "artifact", "origin": f"the policy of the artifact {artifact.path.absolute().name}"}
    return module_teacher(artifact.read(name), artifact.path / name, task, report, memory, network)


def artifact_rules(artifact: StoredArtifact) -> tuple[File, Task] | None:
    """Its policy.rddl, and the task whose non-fluents that reads, unless either has been edited."""
    names = (RULES, "source/domain.rddl", "source/instance.rddl")
    if not all(map(artifact.holds, names)):
        return None
    if artifact.is_edited(RULES):
        log.warning(
            "%s was edited, and the policy is taken as it was compiled; pass that file to use the edits",
            artifact.path / RULES,
        )
    if any(map(artifact.is_edited, [*names, POLICY] if artifact.holds(POLICY) else names)):
        return None
    rules, domain, instance = (File.read(artifact.path / name) for name in names)
    return rules, read_task(domain, instance)


def trained_teacher(path: Path, read_run: RunReader, task: SourceTask) -> Teacher:
    trained = read_run(path)
    check_same_task(trained.simulator, task.simulator, path)
    origin = f"{trained.name}, seed {trained.seed}, of a run"
    report = {"kind": "run", "origin": origin, "method": trained.name, "seed": trained.seed}
    if network := trained.plain_network():
        return network_teacher(report, network, task.space)

    def scores(states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
        return trained.q_values(states, np.minimum(steps_left, trained.simulator.HORIZON))

    return scoring_teacher(report, scores, task.space, policy=trained.policy)


def check_same_task(theirs: TaskModule, ours: TaskModule, name: Path | str) -> None:
    for what, field in (
        ("state fluents", "STATE_FLUENTS"),
        ("enum values", "ENUM_VALUES"),
        ("action fluents", "ACTION_FLUENTS"),
        ("actions' defaults", "ACTION_DEFAULTS"),
        ("joint actions", "ACTIONS"),
    ):
        old, new = getattr(theirs, field), getattr(ours, field)
        if old != new:
            unshared = sorted(set(old) ^ set(new)) if field.endswith("FLUENTS") else []
            detail = f", as in '{unshared[0]}'" if unshared else ""
            raise InputError(f"{name}: this policy is for another task: its {what} differ{detail}")
