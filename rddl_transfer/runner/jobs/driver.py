"""Drives every group of a run to its end. Only this process writes, and each write is atomic."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait

from rddl_transfer.errors import InputError
from rddl_transfer.executors import Executor
from rddl_transfer.runner.jobs.slices import KEPT_WHEN_FINISHED, Job, Progress
from rddl_transfer.runner.runs.folder import FORMAT_VERSION, Point, Run
from rddl_transfer.store.folders import Arrays, npz_bytes, read_npz, write_file

Group = tuple[str, range]
STATUS = (*KEPT_WHEN_FINISHED, "finished", "seconds")
COSTS = ("seconds", "rollout_steps", "rollout_seconds")


def drive(
    run: Run, executor: Executor[Job, Progress], device: str, on_points: Callable[[list[Point]], None]
) -> None:
    for leftover in run.path.rglob(".*.tmp"):
        leftover.unlink()
    status = {group: _status(saved) for group in run.groups if (saved := _load(run, group))}
    waiting = [group for group in run.groups if not status.get(group, {}).get("finished")]
    running: dict[Future[Progress], Group] = {}

    def start(group: Group, checkpoint: Arrays | None) -> None:
        running[executor.submit(Job(run.plan, *group, device, checkpoint))] = group

    def publish() -> None:
        points = [
            Point(method, int(seed), int(episode), int(steps), value)
            for (method, _), arrays in status.items()
            for seed, episode, steps, value in arrays["curve"].tolist()
        ]
        run.write_results(points, _costs(status, points))
        on_points(points)

    publish()
    while waiting or running:
        while waiting and len(running) < executor.workers:
            start(waiting[0], _load(run, waiting.pop(0)))
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            group, (checkpoint, networks) = running.pop(future), future.result()
            # Weights go first: a checkpoint that says "finished" no longer holds them.
            for seed, network in zip(group[1], networks):
                write_file(run.weights_path(group[0], seed), npz_bytes(network))
            write_file(run.checkpoint_path(*group), npz_bytes(checkpoint))
            status[group] = _status(checkpoint)
            publish()
            if not checkpoint["finished"]:
                start(group, checkpoint)


def _load(run: Run, group: Group) -> Arrays | None:
    path = run.checkpoint_path(*group)
    if not path.exists():
        return None
    arrays = read_npz(path)
    if arrays.get("format_version") != FORMAT_VERSION:
        raise InputError(f"{path}: this is not a checkpoint in format version {FORMAT_VERSION}")
    return arrays


def _status(checkpoint: Arrays) -> Arrays:
    return {name: checkpoint[name] for name in STATUS if name in checkpoint}


def _costs(status: dict[Group, Arrays], points: list[Point]) -> dict[str, dict[str, float]]:
    costs = {method: dict.fromkeys(("training_steps", *COSTS), 0) for method, _ in status}
    for (method, _), arrays in status.items():
        for name in arrays.keys() & COSTS:
            costs[method][name] += arrays[name].sum().item()
    for (method, _), steps in {(point.method, point.seed): point.env_steps for point in points}.items():
        costs[method]["training_steps"] += steps
    return {method: dict(total) for method, total in costs.items()}
