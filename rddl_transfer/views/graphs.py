"""Pictures of a reward's XADD and of the fluents that the diff depends on."""

from __future__ import annotations

from collections.abc import Hashable

import networkx as nx

from rddl_transfer.language.task import written
from rddl_transfer.meaning.operators import Op
from rddl_transfer.model.diff import Pair
from rddl_transfer.model.expr import Expr
from rddl_transfer.model.graph import fluents_read
from rddl_transfer.views.drawing import Arrow, Box, draw
from rddl_transfer.xadd.diagram import Branch, Decision, Diagram

MOST_DECISIONS, MOST_FLUENTS = 12, 24


def diagram_picture(diagram: Diagram, pair: Pair, title: str) -> tuple[str, bool]:
    """The picture, and whether it is cut down to the decisions nearest the root."""
    graph = nx.DiGraph()
    graph.add_node(diagram.root)
    order, arrows = [diagram.root], []
    opened: set[int] = set()
    for index in order:
        node = diagram.nodes[index]
        if isinstance(node, Branch) and len(opened) < MOST_DECISIONS:
            opened.add(index)
            for child, style in ((node.high, "high"), (node.low, "low")):
                order += [] if child in graph else [child]
                graph.add_edge(index, child)
                arrows.append(Arrow(index, child, style))
    layer = {index: depth for depth, group in enumerate(nx.topological_generations(graph)) for index in group}
    boxes: dict[Hashable, Box] = {}
    for index in order:
        node = diagram.nodes[index]
        if not isinstance(node, Branch):
            boxes[index] = Box(pair.describe(dict(node.terms)).replace("@", ""), layer[index], "leaf")
        elif index in opened:
            boxes[index] = Box(_decision_text(node.decision, pair), layer[index], "decision")
        else:
            boxes[index] = Box("…", layer[index], "cut")
    return draw(boxes, arrows, title), any(box.style == "cut" for box in boxes.values())


def _decision_text(decision: Decision, pair: Pair) -> str:
    first = decision.form[0][0]
    if decision.is_bool:
        return written(*first.payload)
    signed = (
        f"{'+' if k > 0 else '-'} {f'{abs(k)} ' if abs(k) != 1 else ''}{written(*f.payload)}"
        for f, k in decision.form
    )
    threshold = f"{float(decision.threshold):g}"
    if first.is_enum and len(decision.form) == 1:
        threshold = "@" + pair.target.task.objects[first.type][int(decision.threshold)]
    return f"{' '.join(signed)[2:]} {'≤' if decision.inclusive else '<'} {threshold}"


def dependency_picture(pair: Pair) -> tuple[str, int]:
    """One step of the dynamics around the diff, and how many more fluents can reach the diff."""
    grounder = pair.target
    primed = [
        e for p in grounder.task.of_kind("state-fluent") for e in grounder.definition(p.name + "'").values()
    ]
    graph = nx.DiGraph(
        {f: fluents_read([value]) for f, value in zip(grounder.fluents("state-fluent"), primed)}
    )
    direct = fluents_read(pair.diff_terms)
    graph.add_nodes_from(direct)
    nearest = [fluent for layer in nx.bfs_layers(graph, direct) for fluent in layer]
    shown = sorted(nearest[:MOST_FLUENTS], key=lambda fluent: (fluent.op, fluent.payload))

    def style(fluent: Expr) -> str:
        return "action" if fluent.op is Op.ACTION else "decision"

    boxes: dict[Hashable, Box] = {fluent: Box(written(*fluent.payload), 0, style(fluent)) for fluent in shown}
    boxes["reward"] = Box("diff reward", 1, "leaf")
    arrows = [Arrow(fluent, "reward", "direct") for fluent in direct if fluent in boxes]
    for fluent in shown:
        if fluent.op is Op.STATE:
            name, args = fluent.payload
            boxes[fluent, "next"] = Box(written(name + "'", args), 1, "decision")
            arrows += [Arrow(read, (fluent, "next")) for read in graph[fluent] if read in shown]
    return draw(boxes, arrows, "Dependency graph", sideways=True), len(nearest) - len(shown)
