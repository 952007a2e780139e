"""XADD operations on arrays: the value of an expression in many cells of a grid at once."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.meaning.operators import COMPARISONS, Op
from rddl_transfer.model.algebra import apply
from rddl_transfer.model.arrays import array_value
from rddl_transfer.model.expr import ZERO, Expr, constant, postorder
from rddl_transfer.xadd.axes import CutAxis, FiniteAxis, Test
from rddl_transfer.xadd.grid import Decisions, Grid

MOST_LEAVES = 2048


class Pieces(NamedTuple):
    """A value that reads continuous fluents: in each cell it is the linear expression `leaves[ids[cell]]`."""

    ids: np.ndarray
    leaves: list[Expr]


# Where no continuous fluent is read, a value is the very array that the simulator computes.
CellValues = Pieces | np.ndarray


class Cases:
    """The last dimension of every array runs over `cells`. One before it may run over outcomes of draws."""

    def __init__(self, grid: Grid, cells: np.ndarray, decisions: Decisions) -> None:
        self.grid, self.cells, self._decisions = grid, cells, decisions
        self._coordinates: dict[FiniteAxis | CutAxis, np.ndarray] = {}
        self._known: dict[Expr, CellValues] = {}

    def __call__(self, root: Expr, drawn: dict[Expr, CellValues] | None = None) -> CellValues:
        """`drawn` holds the values of the draws, and gains those of the random nodes above them."""
        known, random = self._known, {} if drawn is None else drawn
        with np.errstate(all="ignore"):
            for expr in postorder([root], _Either(known, random)):
                args = [(random if arg.random else known)[arg] for arg in expr.args]
                (random if expr.random else known)[expr] = self._evaluate(expr, args)
        return (random if root.random else known)[root]

    def fork(self) -> Cases:
        """A copy that knows all that this one does. What it goes on to compute is freed with it."""
        other = Cases(self.grid, self.cells, self._decisions)
        other._coordinates, other._known = self._coordinates, dict(self._known)
        return other

    def plain(self, root: Expr, role: str, drawn: dict[Expr, CellValues] | None = None) -> np.ndarray:
        value = self(root, drawn)
        if isinstance(value, Pieces):
            raise NotSymbolic(f"{role} varies with a continuous fluent")
        return value

    def holds(self, condition: Expr) -> np.ndarray:
        return np.broadcast_to(self.plain(condition, "a condition"), self.cells.shape)

    def coordinate(self, axis: FiniteAxis | CutAxis) -> np.ndarray:
        if axis not in self._coordinates:
            self._coordinates[axis] = self.grid.coordinate(axis, self.cells)
        return self._coordinates[axis]

    def _evaluate(self, expr: Expr, args: list[Any]) -> CellValues:
        if expr.op in (Op.STATE, Op.ACTION):
            axis = self.grid.finite.get(expr)
            if axis is None:
                return Pieces(np.zeros((), np.intp), [expr])
            return (
                self.coordinate(axis) > 0 if expr.type == "bool" else self.coordinate(axis) + float(axis.low)
            )
        if not any(isinstance(arg, Pieces) for arg in args):
            return array_value(expr, args)
        if expr.op is Op.SHARED:
            return args[0]
        if expr.op is Op.IF:
            return _choose(*args)
        operands = [as_pieces(arg) for arg in args]
        if expr.op in COMPARISONS:
            return expr.op.record.function(self._signs(operands[0], operands[1]), 0)
        if expr.op is Op.SGN:
            return self._signs(operands[0], as_pieces(np.zeros(()))).astype(float)
        if expr.op in (Op.MIN, Op.MAX, Op.ABS):
            return self._extreme(expr.op, operands)
        if expr.op is Op.SUB:
            return _map_leaves(self._subtract, operands)
        return _map_leaves(lambda *leaves: apply(expr.op, *leaves), operands)

    def _subtract(self, left: Expr, right: Expr) -> Expr:
        """A finite float less itself is exactly 0, so in `x - min[x, 5]` rounding decides nothing."""
        if left is right and not left.is_constant:
            reads = self.grid.linear(left).reads
            if all(self.grid.cut_axes[((fluent, 1),)].is_bounded for fluent in reads):
                return ZERO
        return apply(Op.SUB, left, right)

    def _extreme(self, op: Op, operands: list[Pieces]) -> CellValues:
        """`min`, `max` and `abs` are continuous, so at a tie rounding decides nothing."""
        left = operands[0]
        if op is Op.ABS:
            other = _map_leaves(lambda leaf: apply(Op.NEG, leaf), [left])
            signs = self._signs(left, as_pieces(np.zeros(())), ties=True)
        else:
            other = operands[1]
            signs = self._signs(left, other, ties=True)
        chosen = _choose(signs < 0 if op is Op.MIN else signs > 0, left, other)
        if not self.grid.rounds:
            return chosen
        return _choose(signs == 0, _map_leaves(lambda *leaves: _tie(op, leaves), operands), chosen)

    def _signs(self, left: Pieces, right: Pieces, ties: bool = False) -> np.ndarray:
        """The sign of `left - right`. With `ties`, 0 also stands for a sign that rounding decides."""
        ids, pairs = _combinations([left, right])
        signs = np.zeros(np.broadcast_shapes(ids.shape, self.cells.shape), np.int8)
        for index, (one, other) in enumerate(pairs):
            np.copyto(signs, self._leaf_signs(one, other, ties), where=ids == index)
        return signs

    def _leaf_signs(self, left: Expr, right: Expr, ties: bool) -> np.ndarray | int:
        if any(leaf.is_constant and math.isnan(leaf.payload) for leaf in (left, right)):
            raise NotSymbolic("a value is undefined in some state")
        # One that is not linear may be NaN, for which no shortcut below holds. This refuses it.
        for leaf in (left, right):
            if leaf.partial and not leaf.is_constant:
                self.grid.linear(leaf)
        if left is right:
            return 0
        if left.is_constant and right.is_constant:
            return (left.payload > right.payload) - (left.payload < right.payload)
        for leaf, sign in ((left, 1), (right, -1)):
            if leaf.is_constant and math.isinf(leaf.payload):
                return sign if leaf.payload > 0 else -sign
        self._decisions.leaves.update({left: None, right: None})
        difference = self.grid.linear.difference(left, right)
        whole = left.type == right.type == "int"
        if not difference.weights:
            if difference.offset:
                self._decisions.margin = min(self._decisions.margin, abs(float(difference.offset)))
            elif not (ties or whole):
                raise NotSymbolic("rounding alone decides a comparison of two equal values")
            return (difference.offset > 0) - (difference.offset < 0)
        (form, factor), threshold = difference.direction, difference.root
        self._decisions.least_factor = min(self._decisions.least_factor, abs(float(factor)))
        tests = self._decisions.cuts.setdefault(form, {}).setdefault(threshold, {})
        # A bare fluent against the float that its cut stands for involves no arithmetic.
        is_clean = any(
            bare.op is Op.STATE and other.is_constant and other.payload == float(threshold)
            for bare, other in ((left, right), (right, left))
        )
        if not (is_clean or whole or ties):
            self._decisions.noisy += 1
        is_noisy = self.grid.rounds and not (is_clean or whole)
        test = Test(left, right, difference.is_monotone) if is_noisy and not ties else None
        if test:
            tests[test] = None
        axis = self.grid.cut_axes.get(form)
        if axis is None:
            return 1
        signs = axis.signs(threshold, 1 if factor > 0 else -1, test)
        if is_noisy and ties:
            signs[axis.position == axis.position_of(threshold)] = 0
        return signs[self.coordinate(axis)]


@dataclass
class _Either:
    first: Mapping[Expr, CellValues]
    second: Mapping[Expr, CellValues]

    def __contains__(self, expr: object) -> bool:
        return expr in self.first or expr in self.second


def as_pieces(value: CellValues) -> Pieces:
    if isinstance(value, Pieces):
        return value
    numbers = np.asarray(value, float)
    distinct = np.unique(numbers)
    if len(distinct) > MOST_LEAVES:
        raise _too_many_leaves()
    whole = (
        constant(int(v)) if v.is_integer() and abs(v) < 2**53 else constant(v) for v in distinct.tolist()
    )
    return Pieces(np.asarray(distinct.searchsorted(numbers)), list(whole))


def _too_many_leaves() -> NotSymbolic:
    return NotSymbolic(f"an expression has more than {MOST_LEAVES:,} linear pieces")


def _tie(op: Op, leaves: tuple[Expr, ...]) -> Expr:
    return apply(op, *leaves) if any(leaf.type == "real" for leaf in leaves) else leaves[0]


def _combinations(operands: list[Pieces]) -> tuple[np.ndarray, list[tuple[Expr, ...]]]:
    """The combinations of leaves that occur, and which one each cell has."""
    if len(operands) == 1:
        return operands[0].ids, [(leaf,) for leaf in operands[0].leaves]
    left, right = operands
    width = len(right.leaves)
    ids, used = _compact(left.ids * width + right.ids, len(left.leaves) * width)
    return ids, [(left.leaves[code // width], right.leaves[code % width]) for code in used]


def _compact(codes: np.ndarray, limit: int) -> tuple[np.ndarray, list[int]]:
    occurs = np.zeros(limit, bool)
    occurs[codes] = True
    used = np.flatnonzero(occurs).tolist()
    if len(used) > MOST_LEAVES:
        raise _too_many_leaves()
    return np.asarray(codes if len(used) == limit else (np.cumsum(occurs) - 1)[codes]), used


def _map_leaves(operation: Callable[..., Expr], operands: list[Pieces]) -> CellValues:
    ids, combinations = _combinations(operands)
    return _reduced(ids, [operation(*leaves) for leaves in combinations])


def _reduced(ids: np.ndarray, leaves: list[Expr]) -> CellValues:
    if all(leaf.is_constant for leaf in leaves):
        return np.array([leaf.payload for leaf in leaves], float)[ids]
    distinct = {leaf: index for index, leaf in enumerate(dict.fromkeys(leaves))}
    if len(distinct) < len(leaves):
        ids = np.array([distinct[leaf] for leaf in leaves])[ids]
    return Pieces(np.asarray(ids), list(distinct))


def _choose(condition: np.ndarray, then: CellValues, otherwise: CellValues) -> CellValues:
    then, otherwise = as_pieces(then), as_pieces(otherwise)
    leaves = then.leaves + otherwise.leaves
    ids, used = _compact(np.where(condition, then.ids, otherwise.ids + len(then.leaves)), len(leaves))
    return _reduced(ids, [leaves[code] for code in used])
