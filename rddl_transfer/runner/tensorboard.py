"""A run's curves in TensorBoard, as they grow."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rddl_transfer.errors import InputError
from rddl_transfer.runner.runs.folder import Point, Run


@contextmanager
def tensorboard_log(run: Run, enabled: bool) -> Iterator[Callable[[list[Point]], None]]:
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
