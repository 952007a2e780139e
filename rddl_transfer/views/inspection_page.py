"""The page of `inspect --html`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from markupsafe import Markup

from rddl_transfer.language.printer import print_expression
from rddl_transfer.model.diff import Pair
from rddl_transfer.simulation.actors import PolicyActor, given_actor
from rddl_transfer.store.artifact import RULES, StoredArtifact
from rddl_transfer.views.differences import differences
from rddl_transfer.views.figures import svg
from rddl_transfer.views.graphs import dependency_picture, diagram_picture
from rddl_transfer.views.pages import render
from rddl_transfer.views.policy_plots import bound_figure, policies_figure
from rddl_transfer.views.slices import Slice
from rddl_transfer.xadd.diagram import Diagram


def inspection_page(
    found: dict[str, Any],
    artifact: StoredArtifact,
    pair: Pair,
    diagrams: dict[str, Diagram | str],
    axes: Sequence[str],
) -> str:
    pictures = {}
    for role, diagram in diagrams.items():
        if not isinstance(diagram, str):
            picture, is_cut = diagram_picture(diagram, pair, f"XADD of the {role} reward")
            pictures[role] = (Markup(picture), is_cut)
    dependencies, hidden = dependency_picture(pair)
    view = Slice(pair, axes)
    return render(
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
        reward_caption=view.caption(with_actions=True),
        caption=view.caption(with_actions=False),
        reward_plot=Markup(svg(view.reward_figure())) if view.axes else "",
        **(_policy_sections(artifact, view) if artifact.is_compiled else {}),
    )


def _policy_sections(artifact: StoredArtifact, view: Slice) -> dict[str, Any]:
    figure, shows_gain = bound_figure(view, artifact)
    sections: dict[str, Any] = {
        "bound_plot": Markup(svg(figure)),
        "shows_gain": shows_gain,
        "rules": artifact.read(RULES).decode("utf-8-sig", "replace") if artifact.holds(RULES) else "",
        "differences": None,
    }
    if old := given_actor(artifact):
        new = PolicyActor(artifact.policy)
        sections["differences"] = differences(artifact.simulator, old, new)
        sections["policies_plot"] = Markup(svg(policies_figure(view, artifact, old, new)))
    return sections
