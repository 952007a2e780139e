"""The policies in a run, as plain data that acts. They pickle, and need no torch."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rddl_transfer.errors import InputError, unknown
from rddl_transfer.policy.stored_network import rescaled
from rddl_transfer.runner.runs.bundle import Bundle
from rddl_transfer.runner.runs.folder import Run
from rddl_transfer.runner.runs.problem import Problem
from rddl_transfer.runner.runs.weights import read_weights, trained_policy
from rddl_transfer.runner.settings import PLUS
from rddl_transfer.runtime.policies import Policy
from rddl_transfer.runtime.trained import TrainedPolicy
from rddl_transfer.simulation.episodes import actor_of
from rddl_transfer.simulation.protocols import Simulator
from rddl_transfer.store.folders import Arrays


@dataclass(frozen=True, eq=False)
class Candidate:
    """An `Actor`. Its `kind` is "source" or "greedy", or for a `Trained` one among TRAINED_KINDS."""

    bundle: Bundle
    kind: str

    @cached_property
    def problem(self) -> Problem:
        return self.bundle.problem()

    @property
    def simulator(self) -> Simulator:
        return self.problem.simulator

    @cached_property
    def policy(self) -> Policy:
        if self.kind == "source":
            return self.bundle.source_policy
        prior = self.problem.transfer.prior
        # A fitted prior's lead belongs to it. A bound's only makes md-dqn-plus start safely.
        return prior if self.bundle.fitted else replace(prior, lead=0.0)

    def __call__(self, states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
        return actor_of(self.policy, self.simulator)(states, steps_left)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))


@dataclass(frozen=True, eq=False)
class Trained(Candidate):
    # The method's.
    name: str
    seed: int
    weights: Arrays

    @cached_property
    def policy(self) -> TrainedPolicy:
        prior = self.problem.transfer.prior if self.name == PLUS else None
        return replace(
            trained_policy(self.weights, prior, self.kind), has_clock=self.problem.objective.is_episode
        )

    def q_values(self, states: np.ndarray, steps_left: np.ndarray | None = None) -> np.ndarray:
        steps_left = self.problem.objective.steps_left(steps_left, len(states))
        scaled, _ = self.policy.values(states, steps_left, self.simulator.legal_actions(states))
        return self.problem.units.unscaled(scaled, steps_left)

    def plain_network(self) -> Arrays | None:
        """The network in the units of the reward, if its outputs are Q-values of the state alone."""
        if self.name == PLUS or self.problem.objective.is_episode:
            return None
        return rescaled(self.weights, self.problem.units.scale, self.problem.units.offset)


def references(bundle: Bundle) -> dict[str, Candidate]:
    """The source policy and, unless it would need rollouts in every state, the greedy one."""
    source = Candidate(bundle, "source")
    if source.problem.transfer.prior.is_stand_in:
        return {"source": source}
    return {"source": source, "greedy": Candidate(bundle, "greedy")}


def load_trained(run: Run, method: str, seed: int) -> Trained:
    """The network that one seed ended with."""
    if method not in run.plan.methods:
        raise unknown(f"method in {run.path}:", method, run.plan.methods)
    path = run.weights_path(method, seed)
    if not path.exists():
        cause = (
            "it is not finished; use --resume"
            if seed in range(run.plan.seeds)
            else f"it has {run.plan.seeds} seed(s)"
        )
        raise InputError(f"{run.path}: this run has no weights for {method}, seed {seed}: {cause}")
    trained = Trained(run.bundle, "final", method, seed, read_weights(path))
    try:
        trained(trained.simulator.reset(), np.ones(1, int))
    except (KeyError, ValueError, IndexError) as error:
        raise InputError(f"{path}: these weights are damaged, or another run's") from error
    return trained


def read_run(path: Path) -> Trained:
    """From a run, the seed with the best final return. From one of its weights files, that one."""
    if path.is_dir():
        run = Run(path)
        finished = [point for point in run.curves if point.episode == run.plan.episodes]
        if not finished:
            raise InputError(f"{path}: this run is not finished; use --resume")
        best = max(finished, key=lambda point: point.value)
        return load_trained(run, best.method, best.seed)
    method, _, seed = path.stem.rpartition("-")
    if path.parent.name != "weights" or not seed.isdecimal():
        raise InputError(f"{path}: expected a run's folder, or a file RUN/weights/METHOD-SEED.npz")
    return load_trained(Run(path.parents[1]), method, int(seed))
