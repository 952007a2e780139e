"""Solves the rows in waves, each from the best policy found so far. Only this process writes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

import numpy as np

from rddl_transfer.compiler.assembling import Assembled
from rddl_transfer.executors import Executor
from rddl_transfer.simulation.comparison import leads
from rddl_transfer.store.output import write_artifact
from rddl_transfer.sweeps.folder import SweepFolder
from rddl_transfer.sweeps.rows import Found, Job
from rddl_transfer.sweeps.terms import TermReturns


class Driver:
    """Row i's reward is entry i of `terms.weights`."""

    def __init__(
        self,
        folder: SweepFolder,
        given: Sequence[Found],
        terms: TermReturns,
        executor: Executor[Job, Assembled],
        on_progress: Callable[[float], None] | None,
    ) -> None:
        self._folder, self._given, self._terms = folder, given, terms
        self._executor, self._on_progress = executor, on_progress
        rows = range(len(folder.grid.rows))
        self.records: dict[int, dict[str, Any]] = {
            row: folder.record(row) for row in rows if folder.artifact(row).is_compiled
        }
        self._given_returns = [terms.choosing(found.text) for found in given] if len(given) > 1 else []
        # For each row that was learned, its policy's return in each episode and term.
        self._returns: dict[int, np.ndarray] = {}

    def run(self) -> None:
        grid = self._folder.grid
        for wave in grid.waves:
            self._solve(self._job(row, grid.effort_share(wave)) for row in wave if row not in self.records)
            self._measure(wave)
        # A policy that was found later may suit an earlier row better than its own.
        outdone = [row for row in self._returns if self._is_outdone(row)]
        self._solve([self._job(row, 0.0) for row in outdone])

    def best_given(self, row: int) -> Found:
        means = [(totals @ self._terms.weights[row]).mean() for totals in self._given_returns]
        return self._given[int(np.argmax(np.nan_to_num(means, nan=-np.inf))) if means else 0]

    def _job(self, row: int, share: float) -> Job:
        start = self._folder.found(self._best_row(row)) if self._returns else None
        return Job(row, share, self.best_given(row), start)

    def _best_row(self, row: int) -> int:
        means = {other: (totals @ self._terms.weights[row]).mean() for other, totals in self._returns.items()}
        return max(means, key=lambda other: np.nan_to_num(means[other], nan=-np.inf))

    def _is_outdone(self, row: int) -> bool:
        best, own = (self._returns[which] @ self._terms.weights[row] for which in (self._best_row(row), row))
        return leads(best, own)

    def _measure(self, rows: Iterable[int]) -> None:
        for row in rows:
            if self._folder.artifact(row).manifest["solved"]["method"] == "learned":
                self._returns[row] = self._terms.choosing(self._folder.found(row).text)

    def _solve(self, jobs: Iterable[Job]) -> None:
        running: dict[Future[Assembled], Job] = {}

        def finish(most_running: int) -> None:
            while len(running) > most_running:
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    self._keep(running.pop(future).row, future.result())

        for job in jobs:
            running[self._executor.submit(job)] = job
            finish(self._executor.workers - 1)
        finish(0)

    def _keep(self, row: int, assembled: Assembled) -> None:
        solved = assembled.manifest["solved"]
        if solved["interrupted"]:
            raise KeyboardInterrupt
        if row in self.records and not solved["improved"]:
            return
        write_artifact(self._folder.artifact(row).path, assembled.files, assembled.manifest)
        self.records[row] = self._folder.record(row)
        self._folder.write_table(self.records)
        if self._on_progress:
            self._on_progress(len(self.records) / len(self._folder.grid.rows))
