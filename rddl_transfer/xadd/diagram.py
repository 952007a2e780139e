"""An XADD as shared nodes: the form for pictures and for exchange with xaddpy."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import NamedTuple

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.meaning.operators import Op
from rddl_transfer.model import algebra as a
from rddl_transfer.model.distributions import distribution_of
from rddl_transfer.model.expr import FALSE, ONE, TRUE, ZERO, Expr, constant, find, fold, postorder
from rddl_transfer.model.graph import fluents_read
from rddl_transfer.model.terms import Terms, add, split
from rddl_transfer.xadd.linear import Form, Linearizer

MOST_WORK = 150_000
DEEPEST = 400
MOST_OUTCOMES = 256
# A place on a number line: (t, 0) is t itself, and (t, 1) lies just above it.
Edge = tuple[Fraction | float, int]
EVERYWHERE: tuple[Edge, Edge] = ((-math.inf, 0), (math.inf, 0))


class Decision(NamedTuple):
    """`form < threshold`, or `<=`. For a bool fluent it is the fluent itself."""

    form: Form
    threshold: Fraction = Fraction(0)
    inclusive: bool = False

    @property
    def is_bool(self) -> bool:
        return self.form[0][0].type == "bool"


class Branch(NamedTuple):
    decision: Decision
    high: int
    low: int


class Leaf(NamedTuple):
    terms: tuple[tuple[Expr, Fraction], ...]


class Diagram:
    """A node's id is its index in `nodes`, and children come before their parents."""

    def __init__(self) -> None:
        self.nodes: list[Branch | Leaf] = []
        self.root = 0
        # For each node, the number of nodes at and below it once sharing is undone.
        self.tree_sizes: list[int] = []
        self._ids: dict[Branch | Leaf, int] = {}

    def intern(self, node: Branch | Leaf) -> int:
        if isinstance(node, Branch) and node.high == node.low:
            return node.high
        if node not in self._ids:
            self._ids[node] = len(self.nodes)
            self.nodes.append(node)
            children = (node.high, node.low) if isinstance(node, Branch) else ()
            self.tree_sizes.append(1 + sum(self.tree_sizes[child] for child in children))
        return self._ids[node]


def reward_diagram(terms: Terms, largest_tree: float = math.inf) -> Diagram:
    """The expected reward, by Shannon expansion of one term after another."""
    return _Expansion(terms, largest_tree).diagram


class _Expansion:
    def __init__(self, terms: Terms, largest_tree: float) -> None:
        self.diagram = Diagram()
        self._linear = Linearizer()
        self._work_left, self._largest_tree = MOST_WORK, largest_tree
        self._terms = [(self._prepared(term), weight) for term, weight in terms.items()]
        self._last_reader: dict[Expr, int] = {}
        independent = 0
        for index, (term, _) in enumerate(self._terms):
            read = fluents_read([term])
            decides = any(node.type == "bool" and not node.is_constant for node in postorder([term]))
            independent += decides and self._last_reader.keys().isdisjoint(read)
            self._last_reader |= dict.fromkeys(read, index)
        # Each term that decides on fluents of its own doubles the tree, and adds a level to the diagram.
        self._check_tree(2**independent)
        self._spend(independent**2)
        self._known: dict[tuple, int] = {}
        self._leaves: dict[frozenset, Leaf] = {}
        self.diagram.root = self._expand(-1, ZERO, {}, {}, 0)

    def _check_tree(self, size: int) -> None:
        if size > self._largest_tree:
            raise NotSymbolic(f"written as a tree it would have more than {self._largest_tree:,} nodes")

    def _spend(self, work: int) -> None:
        self._work_left -= work
        if self._work_left < 0:
            raise NotSymbolic("the diagram is over its size budget")

    def _prepared(self, term: Expr) -> Expr:
        self._spend(len(postorder([term])))
        return fold(expectation(term), _without_hidden_decisions, {})

    def _expand(
        self, index: int, rest: Expr, total: Terms, path: dict[Form, tuple[Edge, Edge]], depth: int
    ) -> int:
        """`rest` is what is left of term `index`, and `total` is the sum of the terms before it."""
        while True:
            nodes = postorder([rest])
            self._spend(len(nodes) + len(path) + len(total))
            atom = next((n for n in nodes if n.type == "bool" and not n.is_constant), None)
            if atom is not None:
                decision, when_true = self._decision(atom)
                if decision is None:
                    (rest,) = a.substitute([rest], {atom: constant(when_true)})
                    continue
                low, high = path.get(decision.form, EVERYWHERE)
                edge = (decision.threshold, int(decision.inclusive))
                if low < edge < high:
                    break
                (rest,) = a.substitute([rest], {atom: constant((edge >= high) == when_true)})
                continue
            if index >= 0:
                total = add(
                    total, {term: weight * self._terms[index][1] for term, weight in split(rest).items()}
                )
            index += 1
            if index == len(self._terms):
                return self.diagram.intern(
                    self._leaves.setdefault(frozenset(total.items()), Leaf(tuple(total.items())))
                )
            rest = self._terms[index][0]
        if depth > DEEPEST:
            raise NotSymbolic(f"the diagram has a path of more than {DEEPEST} decisions")
        path = {
            form: span for form, span in path.items() if all(self._last_reader[f] >= index for f, _ in form)
        }
        key = (index, rest, frozenset(total.items()), frozenset(path.items()))
        if key not in self._known:
            spans = ((low, edge), (edge, high))
            children = [
                self._expand(index, rest, total, path | {decision.form: span}, depth + 1) for span in spans
            ]
            self._known[key] = self.diagram.intern(Branch(decision, *children))
            self._check_tree(self.diagram.tree_sizes[self._known[key]])
        return self._known[key]

    def _decision(self, atom: Expr) -> tuple[Decision | None, bool]:
        """The decision that settles `atom`, and the value of `atom` where the decision holds."""
        if not atom.args:
            return Decision(((atom, 1),)), True
        difference = self._linear.difference(*atom.args)
        inclusive = atom.op is Op.AT_MOST
        if not difference.weights:
            return None, difference.offset <= 0 if inclusive else difference.offset < 0
        form, factor = difference.direction
        return Decision(form, difference.root, inclusive == (factor > 0)), factor > 0


def expectation(term: Expr) -> Expr:
    draws = find([term], Op.DRAW)
    for draw in draws:
        if not distribution_of(draw).is_finite:
            raise NotSymbolic(f"it depends on a {distribution_of(draw).name} draw")
    if math.prod(max(2, len(draw.args)) for draw in draws) > MOST_OUTCOMES:
        raise NotSymbolic("one of its terms depends on too many draws")
    # Last first, because a draw's probabilities may read earlier draws.
    for draw in reversed(draws):
        if draw.type == "bool":
            outcomes = [(TRUE, draw.args[0]), (FALSE, a.apply(Op.SUB, ONE, draw.args[0]))]
        else:
            outcomes = [(constant(index, draw.type), chance) for index, chance in enumerate(draw.args)]
        if draw in postorder([term]):
            term = a.total(
                [a.apply(Op.MUL, chance, *a.substitute([term], {draw: value})) for value, chance in outcomes]
            )
    return term


def _without_hidden_decisions(expr: Expr, args: list[Expr]) -> Expr:
    match expr.op:
        case Op.MIN:
            return a.if_(a.apply(Op.AT_MOST, *args), *args)
        case Op.MAX:
            return a.if_(a.apply(Op.AT_MOST, *args), args[1], args[0])
        case Op.ABS:
            return a.if_(a.apply(Op.LESS, args[0], ZERO), a.apply(Op.NEG, args[0]), args[0])
        case Op.SGN:
            return a.apply(Op.SUB, a.apply(Op.LESS, ZERO, args[0]), a.apply(Op.LESS, args[0], ZERO))
        case Op.EQUAL if expr.args[0].type != "bool":
            return a.and_([a.apply(Op.AT_MOST, *args), a.apply(Op.AT_MOST, args[1], args[0])])
    return a.rebuild(expr, args)
