"""`train`: from an artifact and some options to a finished run."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import torch

from rddl_transfer.errors import InputError
from rddl_transfer.executors import executor
from rddl_transfer.runner.jobs.driver import drive
from rddl_transfer.runner.jobs.slices import Bundle, advance
from rddl_transfer.runner.runs.folder import SETTINGS, Plan, Point, Run
from rddl_transfer.runner.settings import DEFAULT_METHOD, Settings, read_config
from rddl_transfer.store.artifact import StoredArtifact
from rddl_transfer.store.folders import write_file, writing
from rddl_transfer.views.curves import curves_png

DEFAULTS: dict[str, Any] = {
    "methods": (DEFAULT_METHOD,),
    "seeds": 5,
    "episodes": 300,
    "simulator": "compiled",
}
# More seeds than this no longer fit in the processor's cache together.
LARGEST_GROUP = 16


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
    """
    stored = artifact if isinstance(artifact, StoredArtifact) else StoredArtifact(Path(artifact))
    bundle = Bundle.of(stored)
    bundle.problem()
    given = {"methods": methods, "seeds": seeds, "episodes": episodes, "simulator": simulator, **settings}
    given = (read_config(Path(config)) if config else {}) | {k: v for k, v in given.items() if v is not None}
    _check_device(device, is_remote=bool(ray))
    run = Run(Path(output))
    exists = (run.path / SETTINGS).exists()
    plan = _plan((run.plan.flat() if exists else DEFAULTS) | given)
    if exists:
        _check_resumable(run, plan, bundle, resume)
    with _tensorboard(run, tensorboard) as log, executor(advance, bundle, jobs, ray) as workers:
        if not exists:
            groups = math.ceil(workers.workers / len(plan.methods))
            run = Run.create(
                run.path,
                stored,
                plan,
                math.ceil(plan.seeds / max(groups, math.ceil(plan.seeds / LARGEST_GROUP))),
            )

        def on_points(points: list[Point]) -> None:
            log(points)
            reached = {(point.method, point.seed): point.episode + 1 for point in points}
            if on_progress:
                on_progress(sum(reached.values()) / (len(plan.methods) * plan.seeds * (plan.episodes + 1)))

        with _locked(run):
            drive(run, workers, device, on_points)
            write_file(run.path / "curves.png", curves_png([run]))
    return run


def _plan(options: dict[str, Any]) -> Plan:
    options = dict(options)
    methods = options.pop("method", options.pop("methods"))
    names = tuple(dict.fromkeys(map(str, methods if isinstance(methods, list | tuple) else [methods])))
    if not names:
        raise InputError("name at least one method")
    seeds, episodes, simulator = (options.pop(name) for name in ("seeds", "episodes", "simulator"))
    return Plan(names, seeds, episodes, simulator, Settings().updated(options))


def _check_device(device: str, *, is_remote: bool) -> None:
    kind, _, index = device.partition(":")
    if kind not in ("cpu", "cuda") or (index and not index.isdecimal()):
        raise InputError(f"the device must be cpu, cuda or cuda:N, found '{device}'")
    if kind == "cuda" and not is_remote and torch.cuda.device_count() <= int(index or 0):
        raise InputError(f"--device {device}: this build of torch finds no such GPU")


def _check_resumable(run: Run, plan: Plan, bundle: Bundle, resume: bool) -> None:
    if not resume:
        raise InputError(
            f"{run.path}: a run is already here, and is left alone; use --resume or choose another -o"
        )
    for name, value in plan.flat().items():
        if value != run.plan.flat()[name]:
            raise InputError(
                f"{run.path}: cannot resume with {name} = {value}; the run has {run.plan.flat()[name]}"
            )
    if (bundle.simulator, bundle.bound) != (
        run.artifact.read("simulator.py"),
        run.artifact.read("lower_bound.py"),
    ):
        raise InputError(
            f"{run.path}: cannot resume on {bundle.name}; the run's own artifact is {run.artifact.path}"
        )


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


@contextmanager
def _tensorboard(run: Run, enabled: bool) -> Iterator[Callable[[list[Point]], None]]:
    if not enabled:
        yield lambda _: None
        return
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError:
        raise InputError(
            "--tensorboard needs TensorBoard: install the extra 'rddl-transfer[tensorboard]'"
        ) from None
    writers: list[SummaryWriter] = []
    logged: set[Point] = set()

    def log(points: list[Point]) -> None:
        if not writers:
            # A resumed run logs its curves afresh.
            writers.append(SummaryWriter(str(run.path / "tensorboard"), purge_step=0))
        for point in points:
            if point not in logged:
                writers[0].add_scalar(f"{point.method}/seed {point.seed}", point.value, point.episode)
        logged.update(points)
        writers[0].flush()

    try:
        yield log
    finally:
        for writer in writers:
            writer.close()
