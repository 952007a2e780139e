"""Drives every cohort of a run to its end. Only this process writes, and each write is atomic."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait

from rddl_transfer.executors import Executor
from rddl_transfer.runner.jobs import checkpoints
from rddl_transfer.runner.jobs.checkpoints import EPISODE, RETURN, SEED, STANDARD_ERROR, STEPS
from rddl_transfer.runner.jobs.slices import Job, Progress
from rddl_transfer.runner.runs.folder import Cohort, Point, Run
from rddl_transfer.runner.settings import PLUS
from rddl_transfer.store.folders import Arrays, npz_bytes, write_file

Summaries = dict[Cohort, Arrays]
SUMMED_COSTS = ("seconds", "rollout_steps", "rollout_seconds")


def read_summaries(run: Run, episodes: int) -> Summaries:
    """How far each cohort is on its way to `episodes`. It refuses a checkpoint that it cannot go on from."""
    return {
        cohort: _summary(saved)
        for cohort in run.cohorts
        if (saved := checkpoints.load(run, cohort, episodes))
    }


def unfinished(run: Run, summaries: Summaries) -> list[Cohort]:
    return [cohort for cohort in run.cohorts if not summaries.get(cohort, {}).get("finished")]


def drive(
    run: Run,
    summaries: Summaries,
    executor: Executor[Job, Progress],
    device: str,
    on_points: Callable[[list[Point]], None],
) -> None:
    for leftover in run.path.rglob(".*.tmp"):
        leftover.unlink()
    waiting = unfinished(run, summaries)
    running: dict[Future[Progress], Cohort] = {}

    def start(cohort: Cohort) -> None:
        checkpoint = checkpoints.load(run, cohort, run.plan.episodes)
        job = Job(run.plan, *cohort, device, checkpoint, str(checkpoints.checkpoint_path(run, cohort)))
        running[executor.submit(job)] = cohort

    def publish() -> None:
        points = _points(summaries, RETURN)
        run.write_results(points, _points(summaries, STANDARD_ERROR), _costs(run, summaries, points))
        on_points(points)

    publish()
    while waiting or running:
        while waiting and len(running) < executor.workers:
            start(waiting.pop(0))
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            cohort, progress = running.pop(future), future.result()
            _store(run, cohort, progress)
            summaries[cohort] = _summary(progress.checkpoint)
            publish()
            if not progress.checkpoint["finished"]:
                waiting.insert(0, cohort)


def _store(run: Run, cohort: Cohort, progress: Progress) -> None:
    """The checkpoint goes last: one that says "finished" no longer holds the rest."""
    method, seeds = cohort
    if progress.extendable:
        checkpoints.save(run, cohort, progress.extendable, extendable=True)
    for seed, weights in zip(seeds, progress.weights):
        write_file(run.weights_path(method, seed), npz_bytes(weights))
    checkpoints.save(run, cohort, progress.checkpoint)


def _summary(checkpoint: Arrays) -> Arrays:
    return {name: checkpoint[name] for name in checkpoints.SUMMARY_NAMES if name in checkpoint}


def _points(summaries: Summaries, column: int) -> list[Point]:
    return [
        Point(method, int(row[SEED]), int(row[EPISODE]), int(row[STEPS]), row[column])
        for (method, _), arrays in summaries.items()
        for row in arrays["curve"].tolist()
    ]


def _costs(run: Run, summaries: Summaries, points: list[Point]) -> dict[str, dict[str, float]]:
    names = ("training_steps", *SUMMED_COSTS, "model_steps", "model_seconds")
    costs: dict[str, dict[str, float]] = {method: dict.fromkeys(names, 0) for method, _ in summaries}
    for (method, _), arrays in summaries.items():
        for name in arrays.keys() & SUMMED_COSTS:
            costs[method][name] += arrays[name].sum().item()
    for (method, _), steps in {(point.method, point.seed): point.env_steps for point in points}.items():
        costs[method]["training_steps"] += steps
    if PLUS in costs and (fitted := run.bundle.fitted):
        costs[PLUS] |= {"model_steps": fitted.model_steps, "model_seconds": fitted.seconds}
    return costs
