"""How near a copy comes to its teacher, under the old reward, on episodes that chose nothing."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rddl_transfer.policy.teachers import SourceTask, Teacher, log, same_actions
from rddl_transfer.simulation.comparison import Estimate, default_episodes, paired_returns
from rddl_transfer.simulation.episodes import Actor

# A teacher in Python takes about a second for every ten thousand steps.
REPORTED_STEPS, COMPARED_STEPS = 30_000, 4000
SEED = (0, *b"copy")


def compare_copy(teacher: Teacher, copy: Actor, form: str, task: SourceTask) -> dict[str, Any]:
    """The report's fields for a copy whose `form` is "tree" or "network"."""
    simulator, original = task.simulator, teacher.actor(task.space)
    episodes = min(default_episodes(simulator), task.episodes_for(REPORTED_STEPS))
    report: dict[str, Any] = {"form": form}
    for name, totals in zip(("teacher", form), paired_returns(simulator, [original, copy], SEED, episodes)):
        mean, low, high = Estimate.of(totals)
        is_finite = math.isfinite(low + high)
        report[f"{name}_return"] = mean if is_finite else None
        report[f"{name}_interval"] = [low, high] if is_finite else None
    if task.space.is_listed:
        visited = _visit(copy, task)
        report["fidelity"] = float(same_actions(copy(*visited), original(*visited)).mean())
    return report


def warn_of_illegal_actions(teacher: Teacher, task: SourceTask) -> None:
    """pyRDDLGym does not enforce preconditions unless asked, so the owner may never have noticed."""
    states, steps_left = _visit(teacher.actor(task.space), task)
    wishes = teacher.wish(states, steps_left)
    if share := 1 - same_actions(wishes, task.space.repaired(states, wishes)).mean():
        log.warning(
            "the policy's action is illegal in %.1f%% of its steps; a legal one takes its place", 100 * share
        )


def _visit(actor: Actor, task: SourceTask) -> tuple[np.ndarray, np.ndarray]:
    starts = task.simulator.reset(task.episodes_for(COMPARED_STEPS))
    return task.visit(actor, starts, np.random.default_rng(SEED))
