"""`sweep`: the best policy for each of many rewards."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rddl_transfer.arguments import PathLike, PathOrName, Policies, policy_list, rddl_value
from rddl_transfer.commands import from_runner
from rddl_transfer.compiler.compiling import Compilation
from rddl_transfer.compiler.options import Work
from rddl_transfer.compiler.solver import SOURCE
from rddl_transfer.compiler.solving import incumbent
from rddl_transfer.compiler.stages import Listener, Stages
from rddl_transfer.compiler.transfer import prepare
from rddl_transfer.emit.modules import policy_source
from rddl_transfer.errors import InputError
from rddl_transfer.executors import executor
from rddl_transfer.language.files import read_pair
from rddl_transfer.model.terms import split
from rddl_transfer.store.folders import check_view, write_view
from rddl_transfer.store.journal import sha256
from rddl_transfer.sweeps.driver import Driver
from rddl_transfer.sweeps.folder import PAGE, SweepFolder
from rddl_transfer.sweeps.grid import Grid
from rddl_transfer.sweeps.rows import OPTIONS, Found, Plan, paired, shared_solver, solve_row
from rddl_transfer.sweeps.terms import TermReturns


def sweep(
    *task: PathOrName,
    vary: str | Sequence[str] | Mapping[str, Iterable[Any]],
    output: PathLike,
    policy: Policies = None,
    effort: float = 1.0,
    seed: int = 0,
    jobs: int | None = None,
    ray: str | None = None,
    on_stage: Listener | None = None,
    on_progress: Callable[[float], None] | None = None,
) -> list[dict[str, Any]]:
    """Solve every combination of the varied values, and return the rows of `output`/sweep.csv.

    `task` is DOMAIN SOURCE. Finished rows that are already in `output` are kept.
    """
    if len(task) > 2:
        raise InputError("a sweep takes DOMAIN SOURCE and no TARGET: --vary makes the targets")
    inputs, grid, work = read_pair(task), Grid.of(_texts(vary)), Work(effort, seed)
    plan = Plan(inputs.sources["domain"], inputs.sources["source"], grid, work)
    folder, stages = SweepFolder(Path(output), grid), Stages(on_stage)
    record = {
        "task": sha256(inputs.source.domain_text() + inputs.source.instance_text()),
        "--vary": [[name, *values] for name, values in zip(grid.names, grid.values)],
        "--effort": float(effort),
        "--seed": int(seed),
    }
    folder.check(record)
    check_view(folder.path / PAGE)
    with stages("pair"):
        rewards = [
            split(paired(plan, row).pair.target_reward, expected=True) for row in range(len(grid.rows))
        ]
    transfer = prepare(paired(plan, grid.waves[0][0]), OPTIONS.objective, None, stages)
    compilation = Compilation(
        transfer, OPTIONS, stages, from_runner(), work, shared=(shared_solver(plan, 0), SOURCE + 1)
    )
    sources = [incumbent(compilation, specs) for specs in [[spec] for spec in policy_list(policy)] or [[]]]
    given = [
        Found(
            policy_source(source.policy, transfer.dynamics, transfer.objective), source.memory, source.report
        )
        for source in sources
    ]
    terms = TermReturns(transfer, rewards)
    with executor(solve_row, plan, jobs, ray) as workers, stages("solve"):
        # The solver's own policy may differ between releases, and a rerun should still go on.
        folder.open(record | {"--policy": [sha256(found.text) for found in given] if policy else []})
        driver = Driver(folder, given, terms, workers, on_progress)
        driver.run()
    rows = folder.write_table(driver.records)
    with stages("page"):
        from rddl_transfer.views.tradeoff import sweep_page

        texts = [folder.found(row).text for row in range(len(rows))]
        returns = [terms.reporting(text) for text in [*(found.text for found in given), *texts]]
        names = [transfer.pair.describe(group) for group in terms.terms]
        page = sweep_page(
            inputs.source.domain.name, grid.names, rows, names, returns[: len(given)], returns[len(given) :]
        )
        write_view(folder.path / PAGE, page)
    return rows


def _texts(vary: str | Sequence[str] | Mapping[str, Iterable[Any]]) -> list[str]:
    if isinstance(vary, Mapping):
        return [f"{name}={','.join(map(rddl_value, values))}" for name, values in vary.items()]
    return [vary] if isinstance(vary, str) else list(vary)
