"""The Q-function that one seed of a run ended with."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np

from rddl_transfer.errors import InputError, unknown
from rddl_transfer.policy.stored_network import FORMAT_VERSION, outputs, rescaled
from rddl_transfer.runner.jobs.slices import Bundle
from rddl_transfer.runner.learning.method import Method
from rddl_transfer.runner.methods.registry import METHOD_CLASSES
from rddl_transfer.runner.runs.folder import Run
from rddl_transfer.runtime.policies import Policy
from rddl_transfer.simulation.protocols import Simulator
from rddl_transfer.store.folders import Arrays, read_npz


class Trained(NamedTuple):
    name: str
    seed: int
    method: Method
    network: Arrays

    @property
    def simulator(self) -> Simulator:
        return self.method.problem.simulator

    @property
    def policy(self) -> Policy | None:
        return None

    def q_values(self, states: np.ndarray, steps_left: np.ndarray | None = None) -> np.ndarray:
        problem = self.method.problem
        scaled = self.method.q_values(outputs(self.network, states), self.method.see(states).prior)
        return scaled * problem.scale + problem.offset

    def plain_network(self) -> Arrays | None:
        """The network in the units of the reward, if its outputs are the Q-values themselves."""
        problem = self.method.problem
        return (
            rescaled(self.network, problem.scale, problem.offset)
            if self.method.outputs == problem.actions
            else None
        )


def load_trained(run: Run, method: str, seed: int) -> Trained:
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
    network = read_npz(path)
    if network.get("format_version") != FORMAT_VERSION:
        raise InputError(f"{path}: these are not weights in format version {FORMAT_VERSION}")
    return Trained(method, seed, METHOD_CLASSES[method](Bundle.of(run.artifact).problem()), network)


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
