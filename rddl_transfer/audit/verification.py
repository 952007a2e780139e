"""`verify`: the files of an artifact, as they are on disk, against pyRDDLGym."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rddl_transfer.audit.bounds import BoundAudit
from rddl_transfer.audit.findings import Check
from rddl_transfer.audit.policy import check_policy
from rddl_transfer.audit.steps import check_diff_reward, check_simulator
from rddl_transfer.audit.walks import OBEDIENCE, Pairs, distinct_pairs, walk
from rddl_transfer.errors import InputError, RddlTransferError, check_number
from rddl_transfer.simulation.protocols import Bound, Simulator, TaskModule
from rddl_transfer.simulation.reference import ReferenceSimulator, stored_reference
from rddl_transfer.store.artifact import POLICY, StoredArtifact

WALKS, SHORT_WALK, LONG_WALK = 128, 60, 1000
# Wide tasks get fewer walks, so that memory grows no faster than the task.
FLUENTS_AT_ONCE = 2**15
TRANSITIONS, DIFF_PAIRS = 3000, 600
# pyRDDLGym's steps for whole rollouts. It interprets the domain at each one, so a long domain gets fewer.
REFERENCE_STEPS, CHARACTERS_FOR_HALF = 6000, 2500


class Verdict(NamedTuple):
    checks: list[Check]
    notes: list[str]

    @property
    def passed(self) -> bool:
        return not any(check.violation for check in self.checks)


def verify(
    artifact: str | os.PathLike[str] | StoredArtifact,
    *,
    states: int = 24,
    seed: int = 0,
    on_stage: Callable[[str], None] | None = None,
) -> Verdict:
    """Audit the diff reward, the simulator, the policy and the bounds. This runs the artifact's Python."""
    check_number("states", states, 1, 10**5, whole=True)
    check_number("seed", seed, 0, 2**63, whole=True)
    stored = StoredArtifact(artifact.path if isinstance(artifact, StoredArtifact) else Path(artifact))
    notes = stored.notes_on_changes()
    try:
        checks = _audit(stored, states, np.random.default_rng(seed), on_stage or (lambda _: None), notes)
    except RddlTransferError:
        raise
    except Exception as error:
        if not notes:
            raise
        raise InputError(
            f"{stored.path}: the artifact is damaged: {notes[0]}, and running it gives {error!r}"
        ) from error
    if stored.bound.GUARANTEE == "estimated" and checks[-1].violation:
        notes.append(f"an estimated bound promises nothing, and is too high here: {checks[-1].violation}")
        checks[-1] = checks[-1]._replace(violation=None)
    return Verdict(checks, notes)


@np.errstate(all="ignore")
def _audit(
    stored: StoredArtifact,
    pooled: int,
    generator: np.random.Generator,
    announce: Callable[[str], None],
    notes: list[str],
) -> list[Check]:
    compiled, bound = stored.simulator, stored.bound
    tasks = {role: stored_reference(stored, role) for role in ("source", "target", "diff")}
    _check_fit(stored, bound)
    announce("walking")
    pairs = _visited(compiled, bound, generator)
    stepped = pairs.at(
        np.resize(np.arange(pairs.size), TRANSITIONS) if compiled.NOISE else slice(TRANSITIONS)
    )
    tried = stepped.size
    stepped, expected = _in_reference(tasks["target"], stepped, generator, notes)
    announce("diff reward")
    checks = [check_diff_reward(tasks, compiled, stepped.at(slice(DIFF_PAIRS)), generator)]
    announce("simulator")
    checks.append(check_simulator(compiled, tasks["target"], stepped, expected, generator))
    if stored.holds(POLICY):
        _check_fit(stored, stored.policy)
        checks.append(check_policy(stored.policy, bound, compiled, tasks["target"], pairs))
    announce("bound")
    audit = BoundAudit(stored, pairs, pooled, generator)
    if hasattr(bound, "upper_bound"):
        checks.append(audit.check_upper(bound.upper_bound))
    share = CHARACTERS_FOR_HALF / (CHARACTERS_FOR_HALF + len(stored.read("target/domain.rddl")))
    # Where pyRDDLGym fails on some steps, it would fail on whole rollouts too.
    steps = int(share * REFERENCE_STEPS) if stepped.size == tried else 0
    return [*checks, audit.check_lower(tasks["target"], steps)]


def _check_fit(stored: StoredArtifact, module: TaskModule) -> None:
    def task(one: TaskModule) -> tuple[Any, ...]:
        return tuple(one.STATE_FLUENTS), one.ACTION_FLUENTS, one.ACTIONS, one.OBJECTIVE.name, one.DISCOUNT

    is_summable = 0 <= module.DISCOUNT < 1 or (module.DISCOUNT == 1 and module.OBJECTIVE.is_episode)
    if task(module) != task(stored.simulator) or not is_summable:
        raise InputError(f"{stored.path}: the artifact is damaged: its modules are for different tasks")


def _visited(compiled: Simulator, bound: Bound, generator: np.random.Generator) -> Pairs:
    """Many short walks and, where an episode goes on for longer, a few long ones."""
    count = max(len(OBEDIENCE), min(WALKS, FLUENTS_AT_ONCE // len(compiled.STATE_FLUENTS)))
    moments = list(walk(compiled, bound, generator, count, SHORT_WALK))
    if compiled.HORIZON > SHORT_WALK:
        moments += walk(compiled, bound, generator, len(OBEDIENCE), min(compiled.HORIZON, LONG_WALK))
    return distinct_pairs(moments, generator)


def _in_reference(
    reference: ReferenceSimulator, pairs: Pairs, generator: np.random.Generator, notes: list[str]
) -> tuple[Pairs, np.ndarray]:
    """The pairs from which pyRDDLGym can step, and its steps. Elsewhere the task has no meaning to check."""
    rows, steps, failures = [], [], []
    for row in range(pairs.size):
        states, actions, _ = pairs.at(slice(row, row + 1))
        try:
            steps.append(np.column_stack(reference.step(states, actions, generator.random((1, 1)))))
            rows.append(row)
        except InputError as error:
            failures.append(error)
    if len(failures) > len(rows):
        raise failures[0]
    if failures:
        cause = str(failures[0]).splitlines()[0]
        notes.append(f"{len(failures):,} of {pairs.size:,} steps are left out: {cause}")
    return pairs.at(np.array(rows)), np.vstack(steps)
