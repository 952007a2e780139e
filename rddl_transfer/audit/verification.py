"""`verify`: the files of an artifact, as they are on disk, against pyRDDLGym."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rddl_transfer.audit.findings import Check
from rddl_transfer.audit.rollouts import BoundAudit
from rddl_transfer.audit.steps import check_diff_reward, check_simulator
from rddl_transfer.errors import InputError, RddlTransferError, check_number
from rddl_transfer.runtime.action_list import random_legal
from rddl_transfer.simulation.episodes import noise_from, play, wanderer
from rddl_transfer.simulation.reference import ReferenceSimulator
from rddl_transfer.store.artifact import StoredArtifact

WALKS, LONGEST_WALK = 48, 60
DIFF_PAIRS = 600
# pyRDDLGym steps for the bound's check. It interprets the domain at each one, so a long domain gets fewer.
REFERENCE_STEPS, CHARACTERS_FOR_HALF = 100_000, 2500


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
    """Audit the diff reward, the compiled simulator and the bound. This runs the artifact's Python."""
    check_number("states", states, 1, 10**5, whole=True)
    check_number("seed", seed, 0, 2**63, whole=True)
    stored = StoredArtifact(artifact.path if isinstance(artifact, StoredArtifact) else Path(artifact))
    notes = stored.notes_on_changes()
    try:
        checks = _audit(stored, states, np.random.default_rng(seed), on_stage or (lambda _: None))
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


def _audit(
    stored: StoredArtifact, pooled: int, generator: np.random.Generator, announce: Callable[[str], None]
) -> list[Check]:
    compiled, bound = stored.simulator, stored.bound
    tasks = {
        name: ReferenceSimulator(
            compiled,
            stored.read(f"{name}/domain.rddl"),
            stored.read(f"{name}/instance.rddl"),
            str(stored.path / name),
        )
        for name in ("source", "target", "diff")
    }
    if (tuple(bound.STATE_FLUENTS), tuple(bound.ACTIONS)) != (
        compiled.STATE_FLUENTS,
        compiled.ACTIONS,
    ) or not 0 <= bound.DISCOUNT < 1:
        raise InputError(f"{stored.path}: the artifact is damaged: its two modules are for different tasks")
    announce("walking")
    states = _visited(tasks["target"], bound, generator)
    actions = random_legal(compiled.legal_actions(states), generator.random(len(states)))
    announce("diff reward")
    checks = [check_diff_reward(tasks, states[:DIFF_PAIRS], actions[:DIFF_PAIRS], generator)]
    announce("simulator")
    checks.append(check_simulator(compiled, tasks["target"], states, actions, generator))
    announce("bound")
    distinct = np.sort(np.unique(np.column_stack([states, actions]), axis=0, return_index=True)[1])
    steps = (
        REFERENCE_STEPS
        * CHARACTERS_FOR_HALF
        // (CHARACTERS_FOR_HALF + len(stored.read("target/domain.rddl")))
    )
    audit = BoundAudit(bound, compiled, tasks["target"], generator)
    return [*checks, audit.check(states[distinct], actions[distinct], pooled, steps)]


def _visited(reference: ReferenceSimulator, bound: Any, generator: np.random.Generator) -> np.ndarray:
    """States that pyRDDLGym reaches by chance, by the source policy or by a mix. The start state is first."""
    wander, obedience = (
        wanderer(reference.ACTION_SPACE, generator, WALKS),
        np.resize([0.0, 0.0, 0.0, 0.0, 0.5, 0.9], WALKS),
    )

    def actor(states: np.ndarray, left: np.ndarray) -> np.ndarray:
        return np.where(
            generator.random(WALKS) < obedience, bound.source_action(states), wander(states, left)
        )

    starts = np.tile(reference.start(), (WALKS, 1))
    moments = play(reference, starts, actor, noise_from(generator, reference, WALKS), LONGEST_WALK)
    return np.concatenate(
        [starts[:1], generator.permutation(np.concatenate([m.states[m.alive] for m in moments]))]
    )
