"""One row's artifact as a function of plain data, so that it can be solved anywhere."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from rddl_transfer.compiler.assembling import Assembled
from rddl_transfer.compiler.compiling import Compilation
from rddl_transfer.compiler.diffing import Paired
from rddl_transfer.compiler.options import Options, Work
from rddl_transfer.compiler.solver import SOURCE, Solver
from rddl_transfer.compiler.solving import Start, solve
from rddl_transfer.compiler.source_policy import SourcePolicy
from rddl_transfer.compiler.stages import Stages
from rddl_transfer.compiler.transfer import prepare
from rddl_transfer.errors import InputError, Source
from rddl_transfer.language.checks import check_task
from rddl_transfer.language.files import File, Inputs, read_task
from rddl_transfer.language.overrides import with_values
from rddl_transfer.language.parser import parse, parse_setting
from rddl_transfer.language.task import Task
from rddl_transfer.model.diff import pair_tasks
from rddl_transfer.model.dynamics import ground_dynamics
from rddl_transfer.model.overflow import watching_ints
from rddl_transfer.runtime.embedded import Embedded
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.store.folders import Arrays
from rddl_transfer.sweeps.grid import Grid

OPTIONS = Options("episode")
# So many rows share one exploration of the reachable states, which holds all their rewards.
ROWS_EXPLORED_TOGETHER = 32


@dataclass(frozen=True)
class Plan:
    domain: Source
    instance: Source
    grid: Grid
    work: Work


class Found(NamedTuple):
    """A policy as the text of its policy.py, with what the learner kept of it."""

    text: str
    memory: Arrays | None
    report: dict


class Job(NamedTuple):
    row: int
    # This row's share of the plan's effort.
    share: float
    given: Found
    start: Found | None


def solve_row(plan: Plan, job: Job) -> Assembled:
    stages = Stages(None)
    transfer = prepare(paired(plan, job.row), OPTIONS.objective, None, stages)
    order = [row for wave in plan.grid.waves for row in wave]
    group, place = divmod(order.index(job.row), ROWS_EXPLORED_TOGETHER)
    solver = shared_solver(plan, group)
    work = replace(plan.work, effort=plan.work.effort * job.share)
    compilation = Compilation(transfer, OPTIONS, stages, {}, work, shared=(solver, SOURCE + 1 + place))
    given = SourcePolicy(Embedded(job.given.text), None, job.given.report, job.given.memory)
    start = Start(Embedded(job.start.text), job.start.memory) if job.start and not solver.explored else None
    assembled = solve(compilation, given, start=start)
    assembled.manifest["options"]["set"] = plan.grid.settings(job.row)
    return assembled


@lru_cache(maxsize=1)
def shared_solver(plan: Plan, group: int) -> Solver:
    order = [row for wave in plan.grid.waves for row in wave]
    pairs = [
        paired(plan, row).pair for row in order[group * ROWS_EXPLORED_TOGETHER :][:ROWS_EXPLORED_TOGETHER]
    ]
    task = pairs[0].target.task
    rewards = [pairs[0].source_reward, *(pair.target_reward for pair in pairs)]
    objective = Objective(OPTIONS.objective, task.discount, task.horizon)
    dynamics = watching_ints(ground_dynamics(pairs[0].target), pairs)
    return Solver(dynamics, objective, rewards, plan.work.effort)


@lru_cache(maxsize=2 * ROWS_EXPLORED_TOGETHER)
def paired(plan: Plan, row: int) -> Paired:
    source = _source_task(plan.domain, plan.instance)
    overrides = [parse_setting(text, "--vary") for text in plan.grid.settings(row)]
    non_fluents = {declared.name for declared in source.of_kind("non-fluent")}
    for override in overrides:
        if override.name not in non_fluents and override.name in {"horizon", "discount", *source.pvariables}:
            raise InputError(f"a sweep varies non-fluents of the reward, not '{override.name}'", override.at)
    target = with_values(source, overrides)
    check_task(target)
    inputs = Inputs(source, target, {"domain": plan.domain, "source": plan.instance}, [])
    return Paired(inputs, pair_tasks(source, target))


@lru_cache(maxsize=1)
def _source_task(*sources: Source) -> Task:
    return read_task(*(File(source, parse(source)) for source in sources))
