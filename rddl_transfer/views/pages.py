"""Self-contained HTML pages. The templates escape all text; only our own SVG is marked safe."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import jinja2
from markupsafe import Markup, escape

from rddl_transfer.resources import TEMPLATES
from rddl_transfer.views import phrases

if TYPE_CHECKING:
    from rddl_transfer.runner.runs.folder import Run

MOST_ROWS, MOST_LINES = 40, 200


def report_page(tables: dict[Run, list[dict[str, Any]]]) -> str:
    from rddl_transfer.views.curves import curves_figure
    from rddl_transfer.views.figures import svg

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
    return render("report.html.jinja", sections=sections)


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


def render(template: str, **context: Any) -> str:
    loader = jinja2.FileSystemLoader(TEMPLATES)
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters["rddl"] = _highlighted
    return environment.get_template(template).render({"phrases": phrases, "most_rows": MOST_ROWS} | context)
