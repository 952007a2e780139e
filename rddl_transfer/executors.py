"""Where jobs run: in this process, on local cores, or on a Ray cluster. Each hands back a future."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, TypeVar

from rddl_transfer.errors import InputError, check_number

Shared = TypeVar("Shared")
Job = TypeVar("Job")
Result = TypeVar("Result")

# A job is a pure function, so one whose worker was lost can simply run again.
RAY_RETRIES = 20
# Idle workers end themselves, so that a killed parent leaves none behind.
IDLE_SECONDS = 30
MOST_JOBS = 4096


@dataclass(frozen=True)
class Executor(Generic[Job, Result]):
    submit: Callable[[Job], Future[Result]]
    # How many jobs to keep in flight.
    workers: int


@contextmanager
def executor(
    function: Callable[[Shared, Job], Result], shared: Shared, jobs: int | None, ray: str | None
) -> Iterator[Executor[Job, Result]]:
    """`submit(job)` runs `function(shared, job)`. All three, and the result, must pickle.

    With neither `jobs` nor the address of a `ray` cluster, it runs at once, in this process.
    """
    check_jobs(jobs)
    if ray:
        yield from _on_ray(function, shared, jobs, ray)
    elif jobs and jobs > 1:
        from joblib.externals.loky import ProcessPoolExecutor

        one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
        pool = ProcessPoolExecutor(jobs, timeout=IDLE_SECONDS, env=one_thread)
        try:
            yield Executor(lambda job: pool.submit(function, shared, job), jobs)
        finally:
            pool.shutdown(kill_workers=True)
    else:
        yield Executor(lambda job: _done(function(shared, job)), 1)


def check_jobs(jobs: int | None) -> None:
    if jobs is not None:
        check_number("jobs", jobs, 1, MOST_JOBS, whole=True)


def _done(result: Result) -> Future[Result]:
    future: Future[Result] = Future()
    future.set_result(result)
    return future


def _on_ray(
    function: Callable[[Shared, Job], Result], shared: Shared, jobs: int | None, address: str
) -> Iterator[Executor[Job, Result]]:
    """Workers need the package but no shared disk: all that they read and write travels as arguments."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise InputError("--ray needs Ray: install the extra 'rddl-transfer[ray]'") from None
    is_ours = not ray.is_initialized()
    try:
        ray.init(address=address, ignore_reinit_error=True, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError) as error:
        raise InputError(f"cannot reach a Ray cluster at {address}: {error}") from error
    try:
        stored, remote = ray.put(shared), ray.remote(num_cpus=1, max_retries=RAY_RETRIES)(function)
        workers = jobs or max(1, int(ray.cluster_resources().get("CPU", 1)))
        yield Executor(lambda job: remote.remote(stored, job).future(), workers)
    finally:
        if is_ours:
            ray.shutdown()
