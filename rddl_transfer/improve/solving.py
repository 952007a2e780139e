"""The entry points. They import torch only when they are called."""

from __future__ import annotations

from collections.abc import Iterator

from rddl_transfer.improve.checkpoints import keep_best
from rddl_transfer.improve.copying import copying
from rddl_transfer.improve.population import searching
from rddl_transfer.improve.task import Fitted, Improved, Progress, Snapshot, Task
from rddl_transfer.improve.work import Work
from rddl_transfer.runtime.policies import Policy
from rddl_transfer.simulation.episodes import Actor
from rddl_transfer.store.folders import Arrays


def improve(
    task: Task,
    start: Policy | None = None,
    memory: Arrays | None = None,
    effort: float = 1.0,
    seed: int = 0,
    device: str = "cpu",
    on_progress: Progress | None = None,
) -> Improved:
    """Learn a policy, from `memory` if it fits, or else from `start`. The result may be `start` itself."""
    snapshots = _snapshots(task, start, memory, Work(effort), seed, device)
    return keep_best(task, snapshots, start, effort, seed, on_progress)


def imitate(task: Task, teacher: Actor, effort: float = 0.2, seed: int = 0, device: str = "cpu") -> Improved:
    """Copy a teacher, whose actions must be legal, into a network."""
    if task.dynamics.joint_actions is None:
        return copying(task, teacher, Work(effort), seed)
    from rddl_transfer.improve.runs import imitating

    return imitating(task, teacher, Work(effort), seed, device)


def fit_values(
    task: Task,
    policy: Policy,
    memory: Arrays | None = None,
    effort: float = 0.2,
    seed: int = 0,
    device: str = "cpu",
) -> Fitted:
    """Estimate the Q of a fixed policy, for all listed actions."""
    from rddl_transfer.improve.runs import valuing

    return valuing(task, policy, memory, Work(effort), seed, device)


def _snapshots(
    task: Task, start: Policy | None, memory: Arrays | None, work: Work, seed: int, device: str
) -> Iterator[Snapshot]:
    if task.dynamics.joint_actions is None:
        yield from searching(task, start, memory, work, seed)
        return
    from rddl_transfer.improve.runs import improving

    yield from improving(task, start, memory, work, seed, device)
