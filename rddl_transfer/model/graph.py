"""Which fluents each fluent depends on."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import networkx as nx

from rddl_transfer.model.expr import Expr, find
from rddl_transfer.model.operators import Op


def fluents_read(roots: Iterable[Expr]) -> list[Expr]:
    return find(roots, Op.STATE, Op.ACTION)


def dependency_graph(definitions: Mapping[Expr, Expr]) -> nx.DiGraph:
    """An edge runs from a fluent to each one that its next value, or the policy's choice for it, reads."""
    graph = nx.DiGraph()
    graph.add_nodes_from(definitions)
    graph.add_edges_from(
        (fluent, read) for fluent, value in definitions.items() for read in fluents_read([value])
    )
    return graph


def reach(graph: nx.DiGraph, roots: Iterable[Expr]) -> frozenset[Expr]:
    """Every fluent that can affect `roots`, now or after any number of steps."""
    return frozenset(fluent for layer in nx.bfs_layers(graph, fluents_read(roots)) for fluent in layer)
