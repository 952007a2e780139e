"""Where jobs run: in this process, on local cores, or on a Ray cluster. Each hands back a future."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import NamedTuple

from rddl_transfer.errors import InputError
from rddl_transfer.runner.jobs import Bundle, Job, Progress, advance

RAY_RETRIES = 20


class Executor(NamedTuple):
    submit: Callable[[Job], Future[Progress]]
    workers: int


@contextmanager
def executor(bundle: Bundle, jobs: int | None, ray_address: str | None) -> Iterator[Executor]:
    if ray_address:
        yield from _on_ray(bundle, jobs, ray_address)
    elif jobs and jobs > 1:
        from joblib.externals.loky import ProcessPoolExecutor

        pool = ProcessPoolExecutor(jobs, timeout=30, env={"OMP_NUM_THREADS": "1"})
        try:
            yield Executor(lambda job: pool.submit(advance, bundle, job), jobs)
        finally:
            pool.shutdown(kill_workers=True)
    else:
        yield Executor(lambda job: _done(advance(bundle, job)), 1)


def _done(progress: Progress) -> Future[Progress]:
    future: Future[Progress] = Future()
    future.set_result(progress)
    return future


def _on_ray(bundle: Bundle, jobs: int | None, address: str) -> Iterator[Executor]:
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
        shared, remote = ray.put(bundle), ray.remote(num_cpus=1, max_retries=RAY_RETRIES)(advance)
        workers = jobs or max(1, int(ray.cluster_resources().get("CPU", 1)))
        yield Executor(lambda job: remote.remote(shared, job).future(), workers)
    finally:
        if is_ours:
            ray.shutdown()
