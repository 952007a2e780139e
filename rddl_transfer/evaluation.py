"""`evaluate`: the policies of artifacts and runs, beside no-op and random, on the same episodes."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rddl_transfer.artifact import load_artifact
from rddl_transfer.errors import InputError, check_number, unknown
from rddl_transfer.runner.runs.folder import SETTINGS, SIMULATORS, Run
from rddl_transfer.simulation.actors import GreedyActor, PolicyActor, SourceActor, given_actor, step_cost
from rddl_transfer.simulation.comparison import Estimate, default_episodes, paired_returns
from rddl_transfer.simulation.episodes import Actor
from rddl_transfer.simulation.protocols import Simulator
from rddl_transfer.simulation.reference import stored_reference
from rddl_transfer.store.artifact import StoredArtifact

# The first entry keeps these episodes apart from all that chose a policy.
EPISODE_STREAM, RANDOM_POLICY_STREAM = ((2**31 + 1, purpose) for purpose in range(2))
# By default a policy gets about so many of pyRDDLGym's steps, in a number of episodes within these limits.
REFERENCE_STEPS, FEWEST_EPISODES, MOST_EPISODES = 4000, 16, 256
# The rollout steps that a policy that is greedy on a sampled bound may take: some seconds.
GREEDY_STEPS = 50_000_000
# Episodes are played in batches of about so many numbers, so that memory does not grow with them.
MOST_NUMBERS_AT_ONCE = 10**7
# The squares of larger ones would overflow.
LARGEST_RETURN = 1e150

Folder = str | os.PathLike[str] | StoredArtifact | Run


class Entrant(NamedTuple):
    name: str
    folder: Path | None
    # The policy, or why it is left out.
    actor: Actor | str


def evaluate(
    *folders: Folder, episodes: int | None = None, simulator: str = "compiled", seed: int = 0
) -> list[dict[str, Any]]:
    """A row for each policy, with its return in the target task and its difference from the source policy's.

    Folders for one target task share their rows for no-op, random and the source. This runs their Python.
    """
    if not folders:
        raise InputError("give at least one artifact or run to evaluate")
    if simulator not in SIMULATORS:
        raise unknown("simulator", str(simulator), SIMULATORS)
    if episodes is not None:
        check_number("episodes", episodes, 1, 10**7, whole=True)
    check_number("seed", seed, 0, 2**63, whole=True)
    tasks: dict[tuple[Any, ...], list[StoredArtifact | Run]] = {}
    for opened in {one.path.resolve(): one for one in map(_open, folders)}.values():
        tasks.setdefault(_task_key(_artifact_of(opened)), []).append(opened)
    return [row for group in tasks.values() for row in _Table(group, episodes, simulator, seed).rows()]


def _open(folder: Folder) -> StoredArtifact | Run:
    if isinstance(folder, StoredArtifact | Run):
        return folder
    return Run(Path(folder)) if os.path.exists(Path(folder, SETTINGS)) else load_artifact(folder)


def _artifact_of(opened: StoredArtifact | Run) -> StoredArtifact:
    return opened.artifact if isinstance(opened, Run) else opened


def _task_key(artifact: StoredArtifact) -> tuple[Any, ...]:
    artifact.manifest  # noqa: B018  It refuses a folder that holds only a diff.
    texts = (artifact.read(f"target/{name}.rddl") for name in ("domain", "instance"))
    return (*texts, artifact.simulator.STATE_FLUENTS, repr(artifact.simulator.ACTIONS))


class _Table:
    """The rows for one task."""

    def __init__(self, group: list[StoredArtifact | Run], episodes: int | None, kind: str, seed: int) -> None:
        self._group, self._kind, self._seed = group, kind, seed
        newest = max(map(_artifact_of, group), key=lambda artifact: artifact.manifest["format_version"])
        compiled = newest.simulator
        self._simulator: Any = compiled if kind == "compiled" else stored_reference(newest)
        self._is_random = bool(compiled.NOISE)
        self._episodes = int(episodes or _default_episodes(compiled, kind))

    def rows(self) -> list[dict[str, Any]]:
        space = self._simulator.ACTION_SPACE
        generator = np.random.default_rng([*RANDOM_POLICY_STREAM, self._seed])
        entrants = [
            Entrant("no-op", None, lambda states, _: space.idle(states)),
            Entrant("random", None, lambda states, _: space.random(states, generator)),
            *(entrant for opened in self._group for entrant in self._entrants(opened)),
        ]
        played: list[tuple[Entrant, np.ndarray | str]] = []
        for entrant in entrants:
            known = [totals for other, totals in played if other.actor is entrant.actor]
            totals = known[0] if known else self._returns(entrant)
            # Folders often share their source policy or their bound.
            repeats = (other.name == entrant.name and np.array_equal(seen, totals) for other, seen in played)
            if entrant.name not in ("source", "greedy") or not any(repeats):
                played.append((entrant, totals))
        source = next((totals for entrant, totals in played if entrant.name == "source"), "there is none")
        return [self._row(entrant, totals, source) for entrant, totals in played]

    def _entrants(self, opened: StoredArtifact | Run) -> Iterator[Entrant]:
        artifact = _artifact_of(opened)
        greedy = self._greedy(artifact)
        if isinstance(opened, Run):
            from rddl_transfer.runner.agents import run_actors

            actors = {"source": SourceActor(artifact.bound), "greedy": greedy} | run_actors(opened)
        elif artifact.manifest["solved"]:
            source = given_actor(artifact) or "it was solved from scratch, with no source policy"
            actors = {"source": source, "greedy": greedy, "solved": PolicyActor(artifact.policy)}
        else:
            actors = {"source": SourceActor(artifact.bound), "greedy": greedy}
        return (Entrant(name, opened.path, actor) for name, actor in actors.items())

    def _greedy(self, artifact: StoredArtifact) -> Actor | str:
        bound = artifact.bound
        if bound.ACTIONS is None:
            return "the actions cannot be listed"
        decisions = self._simulator.HORIZON * (self._episodes if self._is_random else 1)
        steps = decisions * len(bound.ACTIONS) * bound.MOST_ROLLOUT_STEPS
        if steps * step_cost(artifact) > GREEDY_STEPS:
            return f"its bound comes from rollouts, and would take up to {steps:.1e} steps of them"
        return GreedyActor(bound)

    def _returns(self, entrant: Entrant) -> np.ndarray | str:
        if isinstance(entrant.actor, str):
            return entrant.actor
        count = self._episodes if self._is_random or entrant.name == "random" else 1
        size = max(1, MOST_NUMBERS_AT_ONCE // (len(self._simulator.START) + self._simulator.NOISE))
        batches = [
            ([*EPISODE_STREAM, self._seed, first], min(size, count - first))
            for first in range(0, count, size)
        ]
        try:
            totals = np.hstack([paired_returns(self._simulator, [entrant.actor], *one)[0] for one in batches])
        except InputError as error:
            # Wild actions can lead pyRDDLGym to parameters that it refuses.
            return str(error).splitlines()[0]
        return (
            totals if (np.abs(totals) < LARGEST_RETURN).all() else "some of its returns overflow or are NaN"
        )

    def _row(self, entrant: Entrant, totals: np.ndarray | str, source: np.ndarray | str) -> dict[str, Any]:
        is_exact = not self._is_random and entrant.name != "random"
        row: dict[str, Any] = {
            "task": f"the target task of {self._group[0].path}",
            "simulator": self._kind,
            "policy": entrant.name,
            "folder": entrant.folder and str(entrant.folder),
            "episodes": 0 if isinstance(totals, str) else len(totals),
            "exact": is_exact,
            **dict.fromkeys(("return", "return_interval", "difference", "difference_interval")),
            "left_out": totals if isinstance(totals, str) else None,
        }
        if not isinstance(totals, str):
            row |= _estimated("return", totals, is_exact)
            if not isinstance(source, str):
                row |= _estimated("difference", totals - source, is_exact)
        return row


def _estimated(name: str, samples: np.ndarray, is_exact: bool) -> dict[str, Any]:
    mean, low, high = Estimate.of(samples)
    return {name: mean, f"{name}_interval": [low, high] if is_exact or len(samples) > 1 else None}


def _default_episodes(compiled: Simulator, kind: str) -> int:
    """Where the task is deterministic, only the random policy plays so many."""
    if kind == "compiled" and compiled.NOISE:
        return default_episodes(compiled)
    if kind == "compiled":
        return MOST_EPISODES
    return min(max(REFERENCE_STEPS // compiled.HORIZON, FEWEST_EPISODES), MOST_EPISODES)
