"""A few seconds of training as a function of plain data, so that it can run anywhere and be repeated."""

from __future__ import annotations

import time
from typing import NamedTuple

import numpy as np

from rddl_transfer.errors import InputError
from rddl_transfer.runner.jobs.checkpoints import SUMMARY_NAMES
from rddl_transfer.runner.jobs.migration import migrated
from rddl_transfer.runner.learning.learner import Learner, one_thread
from rddl_transfer.runner.methods.registry import METHOD_CLASSES
from rddl_transfer.runner.runs.bundle import Bundle
from rddl_transfer.runner.runs.folder import Plan
from rddl_transfer.store.folders import Arrays

# The most work that an interruption loses.
SLICE_SECONDS = 2.0
# Larger checkpoints take longer to write, so they are written less often.
CHECKPOINT_BYTES_A_SECOND = 50e6
STEPS_BETWEEN_CLOCK_READS = 10


class Job(NamedTuple):
    plan: Plan
    method: str
    seeds: range
    device: str
    checkpoint: Arrays | None
    # For errors to name.
    checkpoint_path: str


class Progress(NamedTuple):
    checkpoint: Arrays
    # The state just as the first seed finishes. Up to there a longer run would have gone the same way.
    extendable: Arrays | None
    # Each seed's weights, once the job is finished.
    weights: list[Arrays]


def advance(bundle: Bundle, job: Job) -> Progress:
    plan, earlier = job.plan, job.checkpoint or {}
    started = time.perf_counter()
    method = METHOD_CLASSES[job.method](bundle.problem(plan.simulator))
    learner = Learner(method, plan.settings, job.seeds, plan.episodes, job.device)
    if earlier:
        try:
            learner.restore(migrated(earlier, learner))
        except (KeyError, ValueError, IndexError, RuntimeError) as error:
            raise InputError(
                f"{job.checkpoint_path}: this checkpoint is damaged, or another run's"
            ) from error
    had_a_finished_seed = learner.has_a_finished_seed
    seconds = SLICE_SECONDS + sum(array.nbytes for array in earlier.values()) / CHECKPOINT_BYTES_A_SECOND
    deadline = time.perf_counter() + seconds
    with one_thread():
        while True:
            learner.advance(STEPS_BETWEEN_CLOCK_READS)
            is_extendable = learner.has_a_finished_seed and not had_a_finished_seed
            if is_extendable or learner.is_finished or time.perf_counter() > deadline:
                break
    spent = earlier.get("seconds", 0.0) + time.perf_counter() - started
    state = learner.snapshot() | {"finished": np.array(learner.is_finished), "seconds": np.array(spent)}
    extendable = state if is_extendable else None
    if not learner.is_finished:
        return Progress(state, extendable, [])
    summary = {name: state[name] for name in SUMMARY_NAMES if name in state}
    return Progress(summary, extendable, [learner.curves.weights(index) for index in range(len(job.seeds))])
