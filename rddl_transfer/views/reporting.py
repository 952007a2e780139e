"""`report`: how the methods of some runs compare."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from rddl_transfer.arguments import PathLike
from rddl_transfer.errors import InputError
from rddl_transfer.runner.runs.folder import Run
from rddl_transfer.runner.runs.verdicts import read_verdicts
from rddl_transfer.runner.settings import PLUS
from rddl_transfer.simulation.comparison import NORMAL_QUANTILE, Estimate
from rddl_transfer.store.folders import check_view, write_view
from rddl_transfer.views.statistics import Curve, curves_of, estimate_in, over_seeds, references_of

# A curve has arrived when it comes this share of the way, and stays above the second share from then on.
REACHED, HELD = 0.95, 0.9
# A curve has some thirty points, so a dip within this many standard errors is no fall.
DIP_ERRORS = 3
COSTS = ("training_steps", "rollout_steps", "rollout_seconds", "model_steps", "model_seconds")


def report(
    *runs: PathLike | Run, html: PathLike | None = None, plot: PathLike | None = None
) -> list[dict[str, Any]]:
    """A row for each method of each run. `html` and `plot` are files to write as well."""
    opened = [run if isinstance(run, Run) else Run(Path(run)) for run in runs]
    if not opened:
        raise InputError("name at least one run")
    for path in filter(None, (plot, html)):
        check_view(Path(path))
    tables = {run: _rows(run) for run in opened}
    if plot:
        from rddl_transfer.views.curves import curves_png

        write_view(Path(plot), curves_png(opened))
    if html:
        from rddl_transfer.views.pages import report_page

        write_view(Path(html), report_page(tables))
    return [row for rows in tables.values() for row in rows]


def _rows(run: Run) -> list[dict[str, Any]]:
    plan, curves, costs = run.plan, curves_of(run), run.results
    if not curves:
        raise InputError(f"{run.path}: this run has no results yet; use `train --resume`")
    means = np.concatenate([curve.returns.mean(axis=0) for curve in curves.values()])
    references = references_of(run)
    compile_seconds = sum(stage["seconds"] for stage in run.artifact.manifest["stages"])
    rows = []
    for method, curve in curves.items():
        cost, seeds = costs.get(method, {}), len(curve.returns)
        compiling = 0.0 if method == "dqn" else compile_seconds
        rows.append(
            {
                "run": str(run.path),
                "method": method,
                "seeds": seeds,
                "finished": bool(seeds == plan.seeds and curve.episodes[-1] == plan.episodes),
                **_fields("source_return", references.get("source")),
                **_fields("greedy_return", references.get("greedy")),
                **_fields("starting_return", curve.at(0)),
                **_fields("area_under_curve", curve.area()),
                "episodes_to_95": _arrival(curve, means.min(), means.max()),
                **_fields("final_return", curve.at(-1)),
                **_fields("kept_return", _kept_return(run) if method == PLUS else None),
                "compile_seconds": compiling,
                "wall_seconds": compiling + cost.get("model_seconds", 0.0) + cost.get("seconds", 0.0),
                **{name: cost.get(name, 0) for name in COSTS},
            }
        )
    return rows


def _fields(name: str, estimate: Estimate | None) -> dict[str, Any]:
    if estimate is None:
        return {name: None, f"{name}_interval": None}
    return {name: estimate.mean, f"{name}_interval": [estimate.low, estimate.high]}


def _arrival(curve: Curve, worst: float, best: float) -> int | None:
    """Returns may be negative, so the way is measured from the run's worst mean return to its best."""
    means, way = curve.returns.mean(axis=0), best - worst
    errors = np.linalg.norm(curve.standard_errors, axis=0) / len(curve.returns)
    holds = means + DIP_ERRORS * errors >= worst + HELD * way
    holds_to_the_end = np.logical_and.accumulate(holds[::-1])[::-1]
    arrived = curve.episodes[(means + NORMAL_QUANTILE * errors >= worst + REACHED * way) & holds_to_the_end]
    return int(arrived[0]) if len(arrived) else None


def _kept_return(run: Run) -> Estimate | None:
    """The mean over md-dqn-plus's seeds. They share their episodes, so that noise does not average out."""
    verdicts = read_verdicts(run)
    if not verdicts or verdicts["episodes"] != run.plan.episodes:
        return None
    records = [agent["return"] for agent in verdicts["kept"]]
    if not records or None in records:
        return None
    means, lows, highs = np.array([estimate_in(record) for record in records]).T
    return over_seeds(means, (highs - lows) / (2 * NORMAL_QUANTILE) * np.sqrt(len(means)))
