"""`train`: from an artifact and some options to a finished run."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import filelock

from rddl_transfer import improve
from rddl_transfer.compiler.stored import stored_model
from rddl_transfer.devices import check_device
from rddl_transfer.errors import InputError
from rddl_transfer.executors import check_jobs, executor
from rddl_transfer.runner.jobs.driver import drive, read_summaries, unfinished
from rddl_transfer.runner.jobs.slices import advance
from rddl_transfer.runner.options import DEFAULT_PLAN, check_resumable, planned
from rddl_transfer.runner.runs.bundle import Bundle
from rddl_transfer.runner.runs.emitting import agent_files, fitted_prior, write_agent_files
from rddl_transfer.runner.runs.folder import SETTINGS, Plan, Point, Run
from rddl_transfer.runner.runs.judging import Judge
from rddl_transfer.runner.runs.verdicts import read_verdicts
from rddl_transfer.runner.settings import PLUS
from rddl_transfer.runner.tensorboard import tensorboard_log
from rddl_transfer.runtime.trained import Remembering
from rddl_transfer.store.artifact import MEMORY, POLICY, StoredArtifact
from rddl_transfer.store.folders import check_free, write_file, writing
from rddl_transfer.store.signatures import signed
from rddl_transfer.views.curves import curves_png

# More seeds than this no longer fit in the processor's cache together.
LARGEST_COHORT = 16


def train(
    artifact: str | os.PathLike[str] | StoredArtifact,
    output: str | os.PathLike[str],
    *,
    methods: Sequence[str] | str | None = None,
    seeds: int | None = None,
    episodes: int | None = None,
    simulator: str | None = None,
    resume: bool = False,
    jobs: int | None = None,
    ray: str | None = None,
    device: str = "cpu",
    config: str | os.PathLike[str] | None = None,
    tensorboard: bool = False,
    on_progress: Callable[[float], None] | None = None,
    **settings: float | None,
) -> Run:
    """Train on an artifact. An option that is left out comes from `config`, the resumed run or the defaults.

    `settings` are the fields of `Settings`. `on_progress` is called with the share that is done.
    With `resume`, more `episodes` than the run has extend it.
    """
    stored = artifact if isinstance(artifact, StoredArtifact) else StoredArtifact(Path(artifact))
    bundle, run = Bundle.of(stored), Run(Path(output))
    bundle.problem()
    exists = os.path.exists(run.path / SETTINGS)
    if exists and not resume:
        raise InputError(
            f"{run.path}: a run is already here, and is left alone; use --resume or choose another -o"
        )
    options = {"methods": methods, "seeds": seeds, "episodes": episodes, "simulator": simulator, **settings}
    plan = planned(run.plan if exists else DEFAULT_PLAN, Path(config) if config else None, options)
    check_jobs(jobs)
    check_device(device, is_remote=bool(ray))
    if exists:
        check_resumable(run, plan, bundle)
    else:
        check_free(run.path, "an rddl-transfer run")
    pair, dynamics = stored_model(stored)

    with tensorboard_log(run, tensorboard) as log:
        if exists:
            bundle = run.bundle
        elif _needs_a_prior(plan, stored):
            task = improve.Task(dynamics, pair.target_reward, stored.simulator)
            bundle = _with_prior(bundle, stored, task, plan, "cpu" if ray else device)
        judge = Judge(bundle, plan.settings.evaluation_episodes)

        def on_points(points: list[Point]) -> None:
            log(points)
            reached = {(point.method, point.seed): point.episode + 1 for point in points}
            if on_progress:
                on_progress(sum(reached.values()) / (len(plan.methods) * plan.seeds * (plan.episodes + 1)))

        with executor(advance, bundle, jobs, ray) as workers:
            if not exists:
                size = _cohort_size(plan, workers.workers)
                Run.create(run.path, stored, bundle, plan, size, agent_files(judge, dynamics))
            with _locked(run):
                run = Run(run.path)
                summaries = read_summaries(run, plan.episodes)
                # A run of version 1 gets agents only if there is training left to do.
                if unfinished(run, summaries) and not read_verdicts(run):
                    write_agent_files(run, agent_files(judge, dynamics))
                if plan.episodes > run.plan.episodes:
                    run = run.extended(plan.episodes)
                drive(run, summaries, workers, device, on_points)
                if _awaits_judging(run):
                    write_agent_files(run, agent_files(judge, dynamics, finished=run))
                write_file(run.path / "curves.png", signed(curves_png([run])))
    return run


def _needs_a_prior(plan: Plan, artifact: StoredArtifact) -> bool:
    return PLUS in plan.methods and plan.settings.prior_effort > 0 and artifact.bound.GUARANTEE != "proven"


def _with_prior(
    bundle: Bundle, artifact: StoredArtifact, task: improve.Task, plan: Plan, device: str
) -> Bundle:
    started = time.perf_counter()
    memory = artifact.arrays(MEMORY) if MEMORY in artifact.manifest["files"] else None
    source = Remembering(bundle.source_policy)
    fit = improve.fit_values(task, source, memory, plan.settings.prior_effort, device=device)
    return bundle._replace(
        fitted=fitted_prior(bundle, task.dynamics, source, fit.values, fit.model_steps, started)
    )


def _cohort_size(plan: Plan, workers: int) -> int:
    """As large as leaves every worker a cohort."""
    cohorts = max(math.ceil(workers / len(plan.methods)), math.ceil(plan.seeds / LARGEST_COHORT))
    return math.ceil(plan.seeds / cohorts)


def _awaits_judging(run: Run) -> bool:
    verdicts = read_verdicts(run)
    if verdicts is None:
        return False
    return verdicts["episodes"] != run.plan.episodes or not (run.path / POLICY).exists()


@contextmanager
def _locked(run: Run) -> Iterator[None]:
    lock = filelock.FileLock(run.path / ".lock", blocking=False)
    with writing(run.path):
        try:
            lock.acquire()
        except filelock.Timeout:
            raise InputError(f"{run.path}: another process is training this run") from None
    try:
        yield
    finally:
        lock.release()
