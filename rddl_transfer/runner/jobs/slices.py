"""A few seconds of training as a function of plain data, so that it can run anywhere and be repeated."""

from __future__ import annotations

import time
from typing import NamedTuple

import numpy as np

from rddl_transfer.errors import InputError
from rddl_transfer.runner.learning.learner import Learner, one_thread
from rddl_transfer.runner.learning.problem import Problem
from rddl_transfer.runner.methods.registry import METHOD_CLASSES
from rddl_transfer.runner.runs.folder import FORMAT_VERSION, Plan
from rddl_transfer.simulation.reference import ReferenceSimulator
from rddl_transfer.store.artifact import NETWORK, SURVEY, StoredArtifact
from rddl_transfer.store.folders import Arrays
from rddl_transfer.store.modules import load_module

SLICE_SECONDS = 2.0
# Larger checkpoints take longer to write, so they are written less often.
CHECKPOINT_BYTES_A_SECOND = 50e6
STEPS_BETWEEN_CLOCK_READS = 10
KEPT_WHEN_FINISHED = ("curve", "rollout_steps", "rollout_seconds")


class Bundle(NamedTuple):
    """What training reads of an artifact."""

    name: str
    simulator: bytes
    bound: bytes
    survey: Arrays
    is_tight: bool
    source_network: Arrays | None
    domain: bytes
    instance: bytes

    @classmethod
    def of(cls, artifact: StoredArtifact) -> Bundle:
        manifest, read = artifact.manifest, artifact.read
        network = artifact.arrays(NETWORK) if NETWORK in manifest["files"] else None
        modules, task = (
            (read("simulator.py"), read("lower_bound.py")),
            (read("target/domain.rddl"), read("target/instance.rddl")),
        )
        return cls(str(artifact.path), *modules, artifact.arrays(SURVEY), manifest["tight"], network, *task)

    def problem(self, simulator_kind: str = "compiled") -> Problem:
        simulator = load_module(self.simulator, f"{self.name}/simulator.py")
        bound = load_module(self.bound, f"{self.name}/lower_bound.py")
        if (simulator.STATE_FLUENTS, simulator.ACTIONS) != (bound.STATE_FLUENTS, bound.ACTIONS):
            raise InputError(f"{self.name}: the artifact is damaged: its two modules are for different tasks")
        if simulator_kind == "pyrddlgym":
            reference = ReferenceSimulator(simulator, self.domain, self.instance, f"{self.name}/target")
            return Problem(reference, self.survey, bound, self.is_tight, self.source_network)
        return Problem(simulator, self.survey, bound, self.is_tight, self.source_network)


class Job(NamedTuple):
    plan: Plan
    method: str
    seeds: range
    device: str
    checkpoint: Arrays | None


class Progress(NamedTuple):
    checkpoint: Arrays
    # Each seed's weights, once the job is finished.
    networks: list[Arrays]


def advance(bundle: Bundle, job: Job) -> Progress:
    plan, earlier = job.plan, job.checkpoint or {}
    started = time.perf_counter()
    method = METHOD_CLASSES[job.method](bundle.problem(plan.simulator))
    learner = Learner(method, plan.settings, job.seeds, plan.episodes, job.device)
    if earlier:
        learner.restore(earlier)
    seconds = SLICE_SECONDS + sum(array.nbytes for array in earlier.values()) / CHECKPOINT_BYTES_A_SECOND
    deadline = time.perf_counter() + seconds
    with one_thread():
        while not learner.is_finished and time.perf_counter() < deadline:
            learner.advance(STEPS_BETWEEN_CLOCK_READS)
    arrays, networks = learner.snapshot(), []
    if learner.is_finished:
        arrays = {name: arrays[name] for name in KEPT_WHEN_FINISHED if name in arrays}
        networks = [learner.network(index) for index in range(len(job.seeds))]
    spent = earlier.get("seconds", 0.0) + time.perf_counter() - started
    status = {"format_version": FORMAT_VERSION, "finished": learner.is_finished, "seconds": spent}
    return Progress(arrays | {name: np.array(value) for name, value in status.items()}, networks)
