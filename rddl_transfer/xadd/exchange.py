"""Our diagrams as xaddpy's. Decisions take the form that `xadd.text` explains."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import symengine

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.model.dynamics import name_of
from rddl_transfer.model.expr import Expr
from rddl_transfer.xadd.diagram import Branch, Diagram, Leaf
from rddl_transfer.xadd.text import leading_weight, leaf_text, number_text, symbol_name

with warnings.catch_warnings():
    # It warns of the optional Graphviz on import, and logs each decision that it meets.
    warnings.simplefilter("ignore")
    from xaddpy.xadd.xadd import XADD
logging.getLogger("xaddpy.utils.logger").setLevel(logging.WARNING)

LARGEST_TABLE = 2**18


def symbol(name: str) -> Any:
    return symengine.Symbol(symbol_name(name))


def diagram_to_xaddpy(diagram: Diagram) -> tuple[XADD, int]:
    context, decisions = XADD(), {}
    ids: list[int] = []
    # xaddpy orders decisions by creation, so parents go first.
    for node in reversed(diagram.nodes):
        if isinstance(node, Branch) and node.decision not in decisions:
            form, threshold, inclusive = node.decision
            named = [(name_of(fluent), weight) for fluent, weight in form]
            in_floats = any(fluent.type == "real" for fluent, _ in form)
            decisions[node.decision] = _decision(
                context, named, None if node.decision.is_bool else threshold, inclusive, in_floats
            )
    for node in diagram.nodes:
        if isinstance(node, Branch):
            ids.append(_branch(context, decisions[node.decision], ids[node.high], ids[node.low]))
        else:
            ids.append(context.get_leaf_node(_leaf(node)))
    return context, ids[diagram.root]


def tables_to_xaddpy(
    tables: Sequence[Any], fluents: Sequence[str], bools: set[str], action: int
) -> tuple[XADD, int]:
    """The sum of a generated module's tables, for one action."""
    context = XADD()
    total = context.ZERO
    for table in tables:
        if table.cells.key_count > LARGEST_TABLE:
            raise NotSymbolic(
                f"the bound has more than {LARGEST_TABLE:,} cells, which is too many for xaddpy"
            )
        column = table.columns[action]
        leaves = [
            symengine.S(value)
            for value in [*table.intercepts[-1, :, column].tolist(), float(table.fringe_values[-1])]
        ]
        for fluent, slope in table.slopes.items():
            leaves = [
                leaf + s * symbol(fluents[fluent])
                for leaf, s in zip(leaves, [*slope[-1, :, column].tolist(), 0.0])
            ]
        *cells, floor = map(context.get_leaf_node, leaves)
        if table.cells.keys is not None:
            listed = dict(zip(table.cells.keys.tolist(), cells))
            cells = [listed.get(key, floor) for key in range(table.cells.key_count)]
        chains = []
        for form, edges, bins, _ in table.cells.axes:
            named = [(fluents[fluent], weight) for fluent, weight in form]
            is_bool = named[0][0] in bools
            decisions = [
                _decision(context, named, None if is_bool else Fraction(edge), False, True) for edge in edges
            ]
            chains.append((decisions, bins[::-1] if is_bool else bins))
        for decisions, bins in reversed(chains):
            merged = []
            for row in np.reshape(cells, (-1, max(bins) + 1)).tolist():
                children = [row[cell] if cell >= 0 else floor for cell in bins]
                node = children[-1]
                for index in reversed(range(len(decisions))):
                    if children[index] != children[index + 1]:
                        node = _branch(context, decisions[index], children[index], node)
                merged.append(node)
            cells = merged
        total = cells[0] if total == context.ZERO else context.apply(total, cells[0], "add")
    return context, total


def _decision(
    context: XADD, form: list[tuple[str, int]], threshold: Fraction | None, inclusive: bool, in_floats: bool
) -> tuple[int, bool]:
    """xaddpy's id for the decision, and whether its branches are the other way round."""
    if threshold is None:
        return context.get_dec_expr_index(symbol(form[0][0]), create=True)
    lead = leading_weight(form)
    weighted = (symengine.Rational(weight, lead) * symbol(name) for name, weight in form)
    relation = symengine.Le if inclusive == (lead > 0) else symengine.Lt
    # To SymEngine `0.0 <= 0` is false, so at a threshold both sides must be the same kind of number.
    offset, zero = (
        (float(threshold / lead), 0.0) if in_floats else (symengine.sympify(number_text(threshold / lead)), 0)
    )
    index, _ = context.get_dec_expr_index(relation(sum(weighted) - offset, zero), create=True, canon=True)
    return index, lead < 0


def _branch(context: XADD, decision: tuple[int, bool], high: int, low: int) -> int:
    index, is_reversed = decision
    return context.get_internal_node(index, *((high, low) if is_reversed else (low, high)))


def _leaf(leaf: Leaf) -> Any:
    """It is parsed with other names, since SymEngine would read a fluent named `e` as a constant."""
    aliases: dict[Expr, str] = {}
    parsed = symengine.sympify(leaf_text(leaf, lambda fluent: aliases.setdefault(fluent, f"v{len(aliases)}")))
    return symengine.expand(parsed.xreplace({symbol(a): symbol(name_of(f)) for f, a in aliases.items()}))
