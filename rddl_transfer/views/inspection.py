"""`inspect`: what changed between the two tasks, and what was compiled from it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rddl_transfer.artifact import load_artifact
from rddl_transfer.compiler.diffing import reward_terms, stored_pair
from rddl_transfer.errors import NotSymbolic
from rddl_transfer.language.task import written
from rddl_transfer.model.diff import Pair
from rddl_transfer.model.graph import fluents_read
from rddl_transfer.model.terms import Terms, split
from rddl_transfer.store.artifact import StoredArtifact
from rddl_transfer.store.folders import check_view, write_view
from rddl_transfer.xadd.diagram import Diagram, reward_diagram

FROM_MANIFEST = (
    "guarantee", "slack", "objective", "discount", "values", "solved", "terms", "policy", "options", "stages",
    "notes",
)  # fmt: skip


def inspect(
    artifact: str | os.PathLike[str] | StoredArtifact,
    *,
    html: str | os.PathLike[str] | None = None,
    axes: Sequence[str] = (),
) -> dict[str, Any]:
    """The facts about an artifact or a diff, as plain data. Only `html` runs the artifact's Python.

    `axes` names up to two fluents for the page's plots.
    """
    stored = artifact if isinstance(artifact, StoredArtifact) else load_artifact(artifact)
    if html:
        check_view(Path(html))
    pair = stored_pair(stored)
    diagrams = {role: _diagram(terms) for role, terms in reward_terms(pair).items()}
    found = {
        "compiled": stored.is_compiled,
        "domain": pair.target.task.domain.name,
        "source": pair.source.task.name,
        "target": pair.target.task.name,
        **{key: stored.summary[key] for key in ("identical", "changes", "reward", "xadd", "stages")},
        "changed_terms": _changed_terms(pair),
        "depends_on": sorted(written(*fluent.payload) for fluent in fluents_read(pair.diff_terms)),
        "diagrams": {
            role: {"nodes": None, "reason": d}
            if isinstance(d, str)
            else {"nodes": len(d.nodes), "reason": None}
            for role, d in diagrams.items()
        },
    }
    if stored.is_compiled:
        found |= {key: stored.manifest[key] for key in FROM_MANIFEST}
        found["policies"] = stored.manifest.get("policies") or [found["policy"]]
        found["notes"] = found["notes"] + stored.notes_on_changes()
    if html:
        from rddl_transfer.views.inspection_page import inspection_page

        write_view(Path(html), inspection_page(found, stored, pair, diagrams, axes))
    return found


def _diagram(terms: Terms) -> Diagram | str:
    try:
        return reward_diagram(terms)
    except NotSymbolic as error:
        return error.cause


def _changed_terms(pair: Pair) -> list[dict[str, Any]]:
    source = split(pair.source_reward, pair.names)
    return [
        {
            "term": pair.describe_term(term),
            "source": float(source.get(term, 0)),
            "target": float(source.get(term, 0) + change),
        }
        for term, change in pair.diff_terms.items()
    ]
