"""Self-contained HTML pages. The templates escape all text; only our own SVG is marked safe."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jinja2
from markupsafe import Markup, escape

from rddl_transfer.resources import TEMPLATES
from rddl_transfer.runner.runs.folder import Run
from rddl_transfer.store.artifact import StoredArtifact
from rddl_transfer.views import phrases
from rddl_transfer.views.curves import curves_figure
from rddl_transfer.views.figures import svg

if TYPE_CHECKING:
    from rddl_transfer.model.diff import Pair
    from rddl_transfer.xadd.diagram import Diagram

MOST_ROWS, MOST_LINES = 40, 200


def report_page(tables: dict[Run, list[dict[str, Any]]]) -> str:
    sections = [
        {
            "name": str(run.path),
            "plot": Markup(svg(curves_figure([run]))),
            "rows": phrases.report_rows(rows),
            "manifest": run.artifact.manifest,
            "reward": run.artifact.summary["reward"],
            "settings": {name: value for name, value in run.plan.flat().items() if name != "methods"},
        }
        for run, rows in tables.items()
    ]
    return _render("report.html.jinja", sections=sections)


def inspection_page(
    found: dict[str, Any],
    artifact: StoredArtifact,
    pair: Pair,
    diagrams: dict[str, Diagram | str],
    axes: Sequence[str],
) -> str:
    from rddl_transfer.language.printer import print_expression
    from rddl_transfer.views.graphs import dependency_picture, diagram_picture
    from rddl_transfer.views.slices import Slice

    pictures = {}
    for role, diagram in diagrams.items():
        if not isinstance(diagram, str):
            picture, is_cut = diagram_picture(diagram, pair, f"XADD of the {role} reward")
            pictures[role] = (Markup(picture), is_cut)
    dependencies, hidden = dependency_picture(pair)
    view = Slice(pair, axes)
    return _render(
        "inspect.html.jinja",
        found=found,
        rewards={
            "source": pair.written_out(pair.source_reward),
            "target": pair.written_out(pair.target_reward),
            "diff": found["reward"],
        },
        lifted={
            role: print_expression(g.task.domain.reward)
            for role, g in (("source", pair.source), ("target", pair.target))
        },
        pictures=pictures,
        dependencies=Markup(dependencies),
        hidden_fluents=hidden,
        caption=view.caption,
        reward_plot=Markup(svg(view.reward_figure())) if view.axes else "",
        bound_plot=Markup(svg(view.bound_figure(artifact.bound))) if artifact.is_compiled else "",
        policy=artifact.read("policy.rddl").decode("utf-8-sig", "replace") if artifact.is_compiled else "",
    )


def _highlighted(code: str) -> Markup:
    lines = code.splitlines()
    hidden = [f"// ... and {len(lines) - MOST_LINES:,} more lines"] if len(lines) > MOST_LINES else []
    code, parts, end = "\n".join(lines[:MOST_LINES] + hidden), [], 0
    for match in phrases.HIGHLIGHTS.finditer(code):
        parts += [
            escape(code[end : match.start()]),
            Markup('<span class="{}">{}</span>').format(match.lastgroup, match[0]),
        ]
        end = match.end()
    return Markup("").join([*parts, escape(code[end:])])


def _render(template: str, **context: Any) -> str:
    loader = jinja2.FileSystemLoader(TEMPLATES)
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters["rddl"] = _highlighted
    return environment.get_template(template).render(phrases=phrases, most_rows=MOST_ROWS, **context)
