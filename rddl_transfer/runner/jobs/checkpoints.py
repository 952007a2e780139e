"""A cohort's checkpoints on disk. Each names its run, its cohort and the episodes that it was aiming for."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np

from rddl_transfer.errors import InputError
from rddl_transfer.runner.runs.folder import CURVES, Cohort, Run
from rddl_transfer.runner.settings import EVALUATE_EVERY
from rddl_transfer.store.folders import Arrays, npz_bytes, read_npz, write_file

FORMAT_VERSION = 3
# All that a finished checkpoint holds.
SUMMARY_NAMES = ("curve", "finished", "seconds", "rollout_steps", "rollout_seconds")
# The columns of "curve".
SEED, EPISODE, STEPS, RETURN, STANDARD_ERROR = range(5)


def checkpoint_path(run: Run, cohort: Cohort, *, extendable: bool = False) -> Path:
    method, seeds = cohort
    return run.path / ("extendable" if extendable else "checkpoints") / f"{method}-{seeds.start}.npz"


def save(run: Run, cohort: Cohort, arrays: Arrays, *, extendable: bool = False) -> None:
    stamp = {"format_version": FORMAT_VERSION, "owner": _owner(run, cohort), "episodes": run.plan.episodes}
    write_file(checkpoint_path(run, cohort, extendable=extendable), npz_bytes(arrays | stamp))


def load(run: Run, cohort: Cohort, episodes: int) -> Arrays | None:
    """The state from which the cohort goes on to `episodes`, which may be more than it was aiming for."""
    path = checkpoint_path(run, cohort)
    if not path.exists():
        return None
    arrays = _read(run, cohort, path)
    aim = int(arrays["episodes"])
    if aim == episodes or arrays["curve"][:, EPISODE].max() < aim:
        return arrays
    path = checkpoint_path(run, cohort, extendable=True)
    if not path.exists():
        cause = "version 1 kept none" if run.begun_in_version == 1 else f"{path} is missing"
        raise InputError(f"{run.path}: cannot add episodes without the state at the run's end: {cause}")
    arrays = _read(run, cohort, path)
    if arrays["episodes"] == episodes:
        return arrays
    curve = arrays["curve"]
    return arrays | {"curve": curve[curve[:, EPISODE] % EVALUATE_EVERY == 0], "finished": np.array(False)}


def _owner(run: Run, cohort: Cohort) -> str:
    method, seeds = cohort
    return f"{run.identity} {method} {seeds.start} {seeds.stop}"


def _read(run: Run, cohort: Cohort, path: Path) -> Arrays:
    arrays = read_npz(path)
    version = arrays.get("format_version", np.array(0)).tolist()
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"{path}: this is not a checkpoint in a format version up to {FORMAT_VERSION}")
    try:
        if version == 1:
            # It has no standard errors, and names no owner.
            arrays |= {"curve": np.pad(arrays["curve"], ((0, 0), (0, 1)))}
            arrays["episodes"] = np.array(run.plan.episodes)
            is_ours = run.begun_in_version == 1 and _continues_the_curves(run, cohort, arrays)
        else:
            is_ours = (
                str(arrays["owner"]) == _owner(run, cohort) and int(arrays["episodes"]) <= run.plan.episodes
            )
        is_whole = arrays["curve"].shape[1] == STANDARD_ERROR + 1 and {"finished", "seconds"} <= arrays.keys()
    except (KeyError, ValueError, IndexError, TypeError):
        is_ours = is_whole = False
    if not (is_ours and is_whole):
        cause = "this checkpoint is damaged, or belongs to another run"
        raise InputError(f"{path}: {cause}; move it away to train these seeds afresh")
    return arrays


def _continues_the_curves(run: Run, cohort: Cohort, arrays: Arrays) -> bool:
    (method, seeds), curve = cohort, arrays["curve"]
    own = {(seed, episode): value for seed, episode, _, value, _ in curve.tolist()}
    published = (
        [point for point in run.curves if point.method == method] if (run.path / CURVES).exists() else []
    )
    # A spreadsheet may have rounded curves.csv.
    differ = (
        not math.isclose(own.get((point.seed, point.episode), point.value), point.value, rel_tol=1e-4)
        for point in published
        if math.isfinite(point.value)
    )
    last = curve[:, EPISODE].max()
    fits = last == run.plan.episodes if arrays["finished"] else last <= run.plan.episodes
    return bool(fits) and set(curve[:, SEED].tolist()) == set(seeds) and not any(differ)
