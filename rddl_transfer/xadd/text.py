"""A diagram in xaddpy's text format, written without xaddpy, which takes long to import.

xaddpy moves the boundary of a decision that it has to flip, so each is written as `expr < 0` or
`expr <= 0` with a leading coefficient of 1, which it leaves alone.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.meaning.operators import Op
from rddl_transfer.model.dynamics import name_of
from rddl_transfer.model.expr import ONE, Expr, fold
from rddl_transfer.model.terms import decimal_value
from rddl_transfer.xadd.diagram import Branch, Decision, Diagram, Leaf

# The format has no sharing, so a small diagram can make a file of many megabytes.
LARGEST_TREE = 20_000
# SymEngine's spelling.
SPELLINGS = {
    Op.ADD: "({} + {})", Op.SUB: "({} - {})", Op.MUL: "({}*{})", Op.DIV: "({}/{})", Op.NEG: "(-{})",
    Op.POW: "({}**{})", Op.HYPOT: "sqrt({}**2 + {}**2)", Op.SQRT: "sqrt({})", Op.EXP: "exp({})",
    Op.LN: "log({})", Op.FLOOR: "floor({})", Op.CEIL: "ceiling({})",
    Op.COS: "cos({})", Op.SIN: "sin({})", Op.TAN: "tan({})", Op.ACOS: "acos({})", Op.ASIN: "asin({})",
    Op.ATAN: "atan({})", Op.COSH: "cosh({})", Op.SINH: "sinh({})", Op.TANH: "tanh({})",
}  # fmt: skip
SYMENGINE_WORDS = {
    "e", "E", "I", "pi", "oo", "zoo", "inf", "nan", "True", "False",
    "EulerGamma", "Catalan", "GoldenRatio", "Piecewise",
}  # fmt: skip


def xadd_text(diagram: Diagram) -> str:
    fluents: dict[str, Expr] = {}

    def name(fluent: Expr) -> str:
        text = symbol_name(name_of(fluent))
        if text in SYMENGINE_WORDS:
            raise NotSymbolic(f"xaddpy would read the fluent '{text}' as a constant")
        if fluents.setdefault(text, fluent) is not fluent:
            raise NotSymbolic(f"xaddpy would read two fluents as one, named '{text}'")
        return text

    texts: list[str] = []
    for node in diagram.nodes:
        if isinstance(node, Branch):
            test, is_reversed = _decision_text(node.decision, name)
            children = (node.low, node.high) if is_reversed else (node.high, node.low)
            below = "".join(f"\n{texts[child]}" for child in children).replace("\n", "\n\t")
            texts.append(f"( [{test}]{below}\n)")
        else:
            texts.append(f"( [{leaf_text(node, name)}] )")
    return texts[diagram.root] + "\n"


def symbol_name(name: str) -> str:
    return name.replace("-", "_")


def leading_weight(form: Sequence[tuple[str, int]]) -> int:
    """The coefficient that xaddpy divides a decision by."""
    _, weight = min((symbol_name(name), weight) for name, weight in form)
    return weight


def leaf_text(leaf: Leaf, name: Callable[[Expr], str]) -> str:
    def spelled(expr: Expr, args: list[str]) -> str:
        if expr.is_constant:
            if not math.isfinite(expr.payload):
                raise NotSymbolic("a leaf is infinite or undefined")
            return f"({number_text(decimal_value(expr) or Fraction(0))})"
        if not args:
            return name(expr)
        if expr.op not in SPELLINGS:
            raise NotSymbolic(f"xaddpy has no {expr.op.name.lower()} function")
        return SPELLINGS[expr.op].format(*args)

    return _sum((weight, "" if term is ONE else fold(term, spelled, {})) for term, weight in leaf.terms)


def number_text(value: Fraction) -> str:
    """A decimal where that is how a person would write it and nothing is lost in xaddpy's 15 digits."""
    is_short = value.denominator > 1 and Fraction(f"{float(value):.15g}") == value
    return f"{float(value):.15g}" if is_short else str(value)


def _decision_text(decision: Decision, name: Callable[[Expr], str]) -> tuple[str, bool]:
    """The test, and whether its branches are the other way round."""
    form = sorted((name(fluent), weight) for fluent, weight in decision.form)
    if decision.is_bool:
        return form[0][0], False
    lead = leading_weight(form)
    terms = [*((Fraction(weight, lead), text) for text, weight in form), (-decision.threshold / lead, "")]
    # Fractions keep a tie between several fluents exact.
    left = _sum(terms, str if len(form) > 1 else number_text)
    return f"{left} {'<=' if decision.inclusive == (lead > 0) else '<'} 0", lead < 0


def _sum(terms: Iterable[tuple[Fraction, str]], number: Callable[[Fraction], str] = number_text) -> str:
    parts = []
    for weight, text in terms:
        factors = [text] if text and abs(weight) == 1 else filter(None, [number(abs(weight)), text])
        if weight:
            parts.append(f"{'-' if weight < 0 else '+'} {'*'.join(factors)}")
    joined = " ".join(parts) or "0"
    return f"-{joined[2:]}" if joined.startswith("-") else joined.removeprefix("+ ")
