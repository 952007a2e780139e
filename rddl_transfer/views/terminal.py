"""What the commands print. Users' text goes through `Text`, so none of it is read as markup."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    SpinnerColumn,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
)
from rich.table import Column, Table
from rich.text import Text

from rddl_transfer.views.evaluations import evaluation_notes, evaluation_tables
from rddl_transfer.views.phrases import (
    HIGHLIGHTS,
    Rows,
    bound_rows,
    policy_summary,
    report_rows,
    source_ranges,
    stage_rows,
    sweep_rows,
    term_line,
    value_rows,
)

if TYPE_CHECKING:
    from rddl_transfer.audit.verification import Verdict
    from rddl_transfer.runner.runs.folder import Run
    from rddl_transfer.store.artifact import StoredArtifact

STYLES = {"keyword": "bold magenta", "number": "cyan", "value": "green", "comment": "dim"}
LINES_SHOWN = 12


def _console() -> Console:
    return Console(soft_wrap=True, highlight=False, width=None if sys.stdout.isatty() else 160)


def _say(*parts: str | Text | tuple[str, str]) -> None:
    _console().print(Text.assemble(*parts))


class Activity:
    """Progress on stderr: a live bar on a terminal, and elsewhere a line for each tenth of the work."""

    def __init__(self, on_interrupt: str = "nothing was written") -> None:
        self._on_interrupt = on_interrupt
        columns = (
            SpinnerColumn(),
            TextColumn("{task.description}"),
            BarColumn(),
            TaskProgressColumn(),
            TimeElapsedColumn(),
        )
        self._is_live = sys.stderr.isatty()
        self._bar = Progress(*columns, console=Console(stderr=True), transient=True)
        self._task = self._bar.add_task("starting", total=None)
        self._stage, self._tenths = "", 0

    def __enter__(self) -> Activity:
        if self._is_live:
            self._bar.start()
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        if self._is_live:
            self._bar.stop()
        if kind is KeyboardInterrupt:
            print(f"interrupted; {self._on_interrupt}", file=sys.stderr)

    def stage(self, name: str) -> None:
        self._stage, self._tenths = name, 0
        self._bar.update(self._task, description=name)

    def training(self, share: float) -> None:
        self._show("training", share)

    def sweeping(self, share: float) -> None:
        self._show("solving rows", share)

    def solving(self, share: float, return_so_far: float) -> None:
        task = "source" if self._stage == "source policy" else "target"
        self._show(f"solving, return so far about {return_so_far:.5g} in the {task} task", share)

    def _show(self, description: str, share: float) -> None:
        self._bar.update(self._task, description=description, total=1.0, completed=share)
        if not self._is_live and int(10 * share) > self._tenths:
            self._tenths = int(10 * share)
            print(f"{description}: {share:.0%}", file=sys.stderr)


def _rddl(code: str) -> Text:
    text = Text(code)
    for match in HIGHLIGHTS.finditer(code):
        text.stylize(STYLES[match.lastgroup or ""], *match.span())
    return text


def _first(lines: list[str]) -> list[str]:
    hidden = len(lines) - LINES_SHOWN
    return [*lines[:LINES_SHOWN], f"... and {hidden} more; see `inspect`"] if hidden > 1 else lines


def _table(title: str, rows: Rows) -> None:
    table = Table(
        *(Column(Text(name), overflow="fold") for name in rows[0]),
        title=Text(title, "bold"),
        title_justify="left",
        box=None,
        pad_edge=False,
    )
    for row in rows[1:]:
        table.add_row(*map(Text, row))
    _console().print()
    _console().print(table, soft_wrap=False)


def _show_diff(summary: dict[str, Any], lines: list[str]) -> None:
    if summary["identical"]:
        _say("The two rewards are identical, so the diff is 0.")
    _say(("Diff reward: ", "bold"), _rddl("\n".join(lines)))
    if summary["xadd"]["left_out"]:
        _say(f"reward.xadd is left out: {summary['xadd']['left_out']}")


def _show_bound(manifest: dict[str, Any], terms: list[str]) -> None:
    solved = manifest["solved"]
    _say(("Policy: " if solved else "Source policy: ", "bold"), policy_summary(manifest["policy"]))
    for label, value in bound_rows(manifest):
        _say((f"{label}: ", "bold"), value)
    for line in terms:
        _say(f"  {line}")
    for note in manifest["notes"]:
        _say(("Note: ", "bold"), note)
    for label, value in value_rows(manifest):
        _say((f"{label}: ", "bold"), value)
    if solved and solved["interrupted"]:
        _say("Interrupted: this is the best policy so far, and `solve` on this folder goes on from it.")
    elif solved and not solved["improved"]:
        _say("No policy was found that is better than the source policy.")


def show_written(artifact: StoredArtifact) -> None:
    summary = artifact.summary
    for warning in summary["notes"]:
        print(f"warning: {warning}", file=sys.stderr)
    _show_diff(summary, _first(summary["reward"].splitlines()))
    if artifact.is_compiled:
        terms = sorted(artifact.manifest["terms"], key=lambda term: term["guarantee"] == "proven")
        _show_bound(artifact.manifest, _first(list(map(term_line, terms))))
    _say(f"Wrote {artifact.path if artifact.is_compiled else artifact.path / 'diff'}")


def show_inspection(found: dict[str, Any], *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(found, indent=2))
        return
    _say((f"{found['domain']}: ", "bold"), f"{found['source']} to {found['target']}")
    _show_diff(found, found["reward"].splitlines())
    _say(("It depends on: ", "bold"), ", ".join(found["depends_on"]) or "no fluent")
    if found["compiled"]:
        _show_bound(found, list(map(term_line, found["terms"])))
    for title, key in (("Changed non-fluents", "changes"), ("Changed terms", "changed_terms")):
        if found[key]:
            header = [name.replace("_", "-") for name in found[key][0]]
            _table(title, [header, *([str(value) for value in row.values()] for row in found[key])])
    sizes = [[role, str(d["nodes"] or f"none: {d['reason']}")] for role, d in found["diagrams"].items()]
    _table("Diagram sizes", [["reward", "XADD nodes"], *sizes])
    _table("Stages", stage_rows(found["stages"]))


def show_evaluation(rows: list[dict[str, Any]]) -> None:
    for title, table in evaluation_tables(rows).items():
        _table(title, table)
    _say("")
    for note in evaluation_notes(rows):
        _say(note)


def show_sweep(folder: Path, rows: list[dict[str, Any]]) -> None:
    _table("Return of one episode in each row's task", sweep_rows(rows))
    _say(f"\n{source_ranges(rows)} Brackets are 95% intervals; other returns are exact.")
    _say(f"Wrote {folder / 'sweep.csv'} and {folder / 'sweep.html'}")


def show_verdict(verdict: Verdict) -> None:
    for note in verdict.notes:
        _say(("Note: ", "bold"), note)
    for check in verdict.checks:
        _say(
            ("VIOLATION " if check.violation else "ok ", "bold red" if check.violation else "green"),
            f"{check.name}: {check.extent}",
        )
        if check.violation:
            _say(f"  {check.violation}")


def show_report(rows: list[dict[str, Any]]) -> None:
    for run in dict.fromkeys(row["run"] for row in rows):
        _table(run, report_rows([row for row in rows if row["run"] == run]))
    _say("\nBrackets hold 95% intervals, over seeds and episodes. Wall time includes compile time.")


def show_trained(run: Run, rows: list[dict[str, Any]]) -> None:
    show_report(rows)
    _say(f"Wrote {run.path / 'curves.csv'} and {run.path / 'curves.png'}")


def show_demo_step(artifact: StoredArtifact) -> None:
    is_solved = artifact.manifest["solved"]
    title = "2. The best policy now" if is_solved else "1. The reward changes. What is the old policy worth?"
    _say((title, "bold underline"))
    show_written(artifact)
    _say("")


def show_demo_run(run: Run, rows: list[dict[str, Any]]) -> None:
    _say(("3. Learning from few episodes, with the old policy's bound and without", "bold underline"))
    show_trained(run, rows)
