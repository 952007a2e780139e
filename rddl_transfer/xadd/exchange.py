"""Our diagrams as xaddpy's.

xaddpy moves the boundary of a decision that it has to flip, so each is handed over as `expr < 0` or
`expr <= 0` with a leading coefficient of 1, which it leaves alone.
"""

from __future__ import annotations

import logging
import math
import operator
import tempfile
import warnings
from collections.abc import Callable, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import symengine

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.model.dynamics import name_of
from rddl_transfer.model.expr import Expr, fold
from rddl_transfer.model.operators import RDDL_FUNCTIONS, Op
from rddl_transfer.model.terms import decimal_value
from rddl_transfer.xadd.diagram import Branch, Diagram

with warnings.catch_warnings():
    # It warns of the optional Graphviz on import, and logs each decision that it meets.
    warnings.simplefilter("ignore")
    from xaddpy.xadd.xadd import XADD
logging.getLogger("xaddpy.utils.logger").setLevel(logging.WARNING)

LARGEST_TREE = 20_000
LARGEST_TABLE = 2**18
SYMBOLIC: dict[Op, Callable[..., Any]] = {
    Op.ADD: operator.add, Op.SUB: operator.sub, Op.MUL: operator.mul, Op.DIV: operator.truediv,
    Op.NEG: operator.neg, Op.POW: operator.pow, Op.LN: symengine.log, Op.CEIL: symengine.ceiling,
    Op.HYPOT: lambda x, y: symengine.sqrt(x**2 + y**2),
    **{op: getattr(symengine, name) for op, name in RDDL_FUNCTIONS.items() if Op.COS <= op <= Op.TANH},
    Op.SQRT: symengine.sqrt, Op.EXP: symengine.exp, Op.FLOOR: symengine.floor,
}  # fmt: skip


def symbol(name: str) -> Any:
    return symengine.Symbol(name.replace("-", "_"))


def xadd_text(diagram: Diagram) -> str:
    """xaddpy's text format, which is a tree without sharing."""
    if diagram.tree_size() > LARGEST_TREE:
        raise NotSymbolic(f"written as a tree it would have more than {LARGEST_TREE:,} nodes")
    context, root = diagram_to_xaddpy(diagram, for_file=True)
    for name in map(str, context.collect_vars(root)):
        if not symengine.sympify(name).is_Symbol:
            raise NotSymbolic(f"xaddpy would read the fluent '{name}' as a constant")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "reward.xadd")
        context.export_xadd(root, str(path))
        return path.read_text(encoding="utf-8")


def diagram_to_xaddpy(diagram: Diagram, *, for_file: bool = False) -> tuple[XADD, int]:
    context, decisions = XADD(), {}
    ids: list[int] = []
    # xaddpy orders decisions by creation, so parents go first.
    for node in reversed(diagram.nodes):
        if isinstance(node, Branch) and node.decision not in decisions:
            form, threshold, inclusive = node.decision
            named = [(name_of(fluent), weight) for fluent, weight in form]
            in_floats = not for_file and any(fluent.type == "real" for fluent, _ in form)
            decisions[node.decision] = _decision(
                context, named, None if node.decision.is_bool else threshold, inclusive, in_floats
            )
    for node in diagram.nodes:
        if isinstance(node, Branch):
            ids.append(_branch(context, decisions[node.decision], ids[node.high], ids[node.low]))
        else:
            value = sum(
                (_number(weight) * fold(term, _symbolic, {}) for term, weight in node.terms), symengine.S(0)
            )
            ids.append(context.get_leaf_node(symengine.expand(value)))
    return context, ids[diagram.root]


def tables_to_xaddpy(
    tables: Sequence[Any], fluents: Sequence[str], bools: set[str], action: int
) -> tuple[XADD, int]:
    """The sum of a generated module's tables, for one action."""
    context = XADD()
    total = context.ZERO
    # A diagram cannot ask whether floats are exact, so it takes the table that holds in any case.
    for table in (table for table in tables if not (table.gate and table.gate[1])):
        if table.fringe > LARGEST_TABLE:
            raise NotSymbolic(
                f"the bound has more than {LARGEST_TABLE:,} cells, which is too many for xaddpy"
            )
        column = table.columns[action]
        leaves = [symengine.S(value) for value in [*table.intercepts[:, column].tolist(), table.floor]]
        for fluent, slope in table.slopes.items():
            leaves = [
                leaf + s * symbol(fluents[fluent])
                for leaf, s in zip(leaves, [*slope[:, column].tolist(), 0.0])
            ]
        *cells, floor = map(context.get_leaf_node, leaves)
        if table.keys is not None:
            listed = dict(zip(table.keys.tolist(), cells))
            cells = [listed.get(key, floor) for key in range(table.fringe)]
        chains = []
        for form, edges, bins, _ in table.lookups:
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
    lead = min(form, key=lambda item: str(symbol(item[0])))[1]
    weighted = (symengine.Rational(weight, lead) * symbol(name) for name, weight in form)
    relation = symengine.Le if inclusive == (lead > 0) else symengine.Lt
    # To SymEngine `0.0 <= 0` is false, so at a threshold both sides must be the same kind of number.
    offset, zero = (float(threshold / lead), 0.0) if in_floats else (_number(threshold / lead), 0)
    index, _ = context.get_dec_expr_index(relation(sum(weighted) - offset, zero), create=True, canon=True)
    return index, lead < 0


def _branch(context: XADD, decision: tuple[int, bool], high: int, low: int) -> int:
    index, is_reversed = decision
    return context.get_internal_node(index, *((high, low) if is_reversed else (low, high)))


def _number(value: Fraction) -> Any:
    """A decimal where that is how a person would write it and nothing is lost in xaddpy's 15 digits."""
    if value.denominator == 1:
        return symengine.Integer(value.numerator)
    if Fraction(f"{float(value):.15g}") == value:
        return symengine.S(float(value))
    return symengine.Rational(value.numerator, value.denominator)


def _symbolic(expr: Expr, args: list[Any]) -> Any:
    if expr.is_constant:
        if not math.isfinite(expr.payload):
            raise NotSymbolic("a leaf is infinite or undefined")
        return _number(decimal_value(expr) or Fraction(0))
    if not args:
        return symbol(name_of(expr))
    if expr.op not in SYMBOLIC:
        raise NotSymbolic(f"xaddpy has no {RDDL_FUNCTIONS[expr.op]} function")
    return SYMBOLIC[expr.op](*args)
