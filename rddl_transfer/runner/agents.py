"""The policies of an artifact or a run, as actors and as pyRDDLGym agents. None needs torch."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from rddl_transfer.errors import InputError
from rddl_transfer.runner.runs.folder import SETTINGS, Run
from rddl_transfer.runner.runs.judging import Judge
from rddl_transfer.runner.runs.trained import Candidate, load_trained, references
from rddl_transfer.runner.runs.verdicts import read_verdicts
from rddl_transfer.runner.runs.weights import TRAINED_KINDS
from rddl_transfer.runner.settings import PLUS
from rddl_transfer.simulation.actors import PolicyActor
from rddl_transfer.simulation.episodes import Actor
from rddl_transfer.simulation.protocols import PolicyModule
from rddl_transfer.store.artifact import POLICY, StoredArtifact
from rddl_transfer.store.modules import load_module

if TYPE_CHECKING:
    from rddl_transfer.simulation.agents import Agent


def load_agent(
    run: str | os.PathLike[str] | Run | StoredArtifact, method: str | None = None, seed: int | None = None
) -> Agent:
    """The policy.py of an artifact or a run or, with a `method` or a `seed`, one agent of a run.

    Each defaults to the run's first. md-dqn-plus gives its kept policy, and the others their final network.
    """
    from rddl_transfer.simulation.agents import Agent, policy_agent, source_agent

    path = run.path if isinstance(run, Run | StoredArtifact) else Path(run)
    wants_a_seed = method is not None or seed is not None
    if not isinstance(run, Run) and not (path / SETTINGS).exists():
        artifact = StoredArtifact(path)
        has_policy = POLICY in artifact.manifest["files"]
        if wants_a_seed:
            raise InputError(f"{path}: this is an artifact, and only a run has methods and seeds")
        return policy_agent(_policy_module(artifact)) if has_policy else source_agent(artifact.bound)
    opened = Run(path)
    if not wants_a_seed and read_verdicts(opened):
        return policy_agent(_policy_module(opened))
    actor = seed_actor(opened, method or opened.plan.methods[0], seed or 0)
    return Agent(actor.simulator, actor)


def seed_actor(run: Run, method: str, seed: int, known: Mapping[str, Candidate] | None = None) -> Candidate:
    """`known` are the run's references, if the caller holds them."""
    final = load_trained(run, method, seed)
    verdicts = read_verdicts(run)
    if method != PLUS or verdicts is None:
        return final
    if verdicts["episodes"] != run.plan.episodes or seed >= len(verdicts["kept"]):
        # This seed is finished, but the run is not.
        judge = Judge(run.bundle, run.plan.settings.evaluation_episodes)
        return judge.winner([judge.contender(final)])
    kind = verdicts["kept"][seed]["kind"]
    return replace(final, kind=kind) if kind in TRAINED_KINDS else (known or references(run.bundle))[kind]


def run_actors(run: Run) -> dict[str, Actor]:
    """Its references, its policy.py as "best", and each finished seed as "METHOD seed N".

    A seed that kept a reference gets that very object, which then need not play again.
    """
    known = references(run.bundle)
    actors: dict[str, Actor] = dict(known)
    if read_verdicts(run):
        actors["best"] = PolicyActor(_policy_module(run))
    return actors | {
        f"{method} seed {seed}": seed_actor(run, method, seed, known)
        for method in run.plan.methods
        for seed in range(run.plan.seeds)
        if run.weights_path(method, seed).exists()
    }


def _policy_module(folder: Run | StoredArtifact) -> PolicyModule:
    return load_module(folder.read(POLICY), str(folder.path / POLICY))
