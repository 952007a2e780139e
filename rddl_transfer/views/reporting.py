"""`report`: how the methods of some runs compare."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np

from rddl_transfer.errors import InputError
from rddl_transfer.runner.runs.folder import Run
from rddl_transfer.store.folders import write_file
from rddl_transfer.views.statistics import curves_of, interval

PathLike = str | os.PathLike[str]


def report(
    *runs: PathLike | Run, html: PathLike | None = None, plot: PathLike | None = None
) -> list[dict[str, Any]]:
    """A row for each method of each run. `html` and `plot` are files to write as well."""
    opened = [run if isinstance(run, Run) else Run(Path(run)) for run in runs]
    if not opened:
        raise InputError("name at least one run")
    tables = {run: _rows(run) for run in opened}
    if plot:
        from rddl_transfer.views.curves import curves_png

        write_file(Path(plot), curves_png(opened))
    if html:
        from rddl_transfer.views.pages import report_page

        write_file(Path(html), report_page(tables))
    return [row for rows in tables.values() for row in rows]


def _rows(run: Run) -> list[dict[str, Any]]:
    plan, curves, costs = run.plan, curves_of(run), run.results
    if not curves:
        raise InputError(f"{run.path}: this run has no results yet; use `train --resume`")
    means = np.concatenate([curve.returns.mean(axis=0) for curve in curves.values()])
    # Returns may be negative, so 95% is measured from the worst mean return in the run to the best.
    goal = means.max() - 0.05 * np.ptp(means)
    compile_seconds = sum(stage["seconds"] for stage in run.artifact.manifest["stages"])
    rows = []
    for method, (episodes, returns) in curves.items():
        cost, mean = costs.get(method, {}), returns.mean(axis=0)
        reached = episodes[mean >= goal]
        compiling = 0.0 if method == "dqn" else compile_seconds
        rows.append(
            {
                "run": str(run.path),
                "method": method,
                "seeds": len(returns),
                "finished": bool(len(returns) == plan.seeds and episodes[-1] == plan.episodes),
                "starting_return": float(mean[0]),
                "area_under_curve": float(mean.mean()),
                "area_under_curve_interval": interval(returns.mean(axis=1)).tolist(),
                "episodes_to_95": int(reached[0]) if len(reached) else None,
                "final_return": float(mean[-1]),
                "final_return_interval": interval(returns[:, -1]).tolist(),
                "compile_seconds": compiling,
                "wall_seconds": compiling + cost.get("seconds", 0.0),
                **{
                    name: cost.get(name, 0) for name in ("training_steps", "rollout_steps", "rollout_seconds")
                },
            }
        )
    return rows
