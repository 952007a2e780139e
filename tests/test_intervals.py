"""The range of every operator holds its values, and is tight where floors need it."""

import itertools
import math

import numpy as np
import pytest

from rddl_transfer.meaning.operators import Op
from rddl_transfer.meaning.ranges import Range
from rddl_transfer.model import algebra as a
from rddl_transfer.model.arrays import evaluate
from rddl_transfer.model.expr import constant, node
from rddl_transfer.model.intervals import Intervals, narrowed, state_ranges

INF = math.inf
NUMERIC = [op for op in Op if op >= Op.ADD or op in (Op.LESS, Op.AT_MOST, Op.EQUAL)]
ENDS = {
    "real": [-INF, -7.5, -2, -1, -0.25, 0, 0.5, 1, 3, 900, INF],
    "int": [-INF, -9, -2, -1, 0, 1, 3, 8, INF],
}
X, Y, N = (node(Op.STATE, (), type_, (name, ())) for name, type_ in zip("xyn", ["real", "real", "int"]))


def cases(type_):
    """Ranges, each with values from it."""
    points = np.concatenate([ENDS[type_][1:-1], np.linspace(-9, 9, 19 if type_ == "int" else 59), [-0.0]])
    for low, high in itertools.combinations_with_replacement(ENDS[type_], 2):
        inside = points[(points >= low) & (points <= high)]
        if len(inside):
            yield Range(float(low), float(high)), inside
        if type_ == "real" and (low, high) in [(-INF, INF), (-INF, -1), (0, INF), (0, 1), (1, 1), (INF, INF)]:
            yield Range(float(low), float(high), True), np.array([*inside, low, high, math.nan])


@pytest.mark.parametrize("op", NUMERIC, ids=lambda op: op.name)
def test_a_range_holds_every_value(op):
    record = op.record
    for type_ in {record.operands, "int"}:
        fluents = [node(Op.STATE, (), type_, (name, ())) for name in "pq"[: record.arity]]
        root, every = a.apply(op, *fluents), list(itertools.product(cases(type_), repeat=record.arity))
        # All cases at once as arrays, which must give what each gives alone.
        stacked = [
            Range(*map(np.array, zip(*((*case[i][0], case[i][0].undefined) for case in every))))
            for i in range(record.arity)
        ]
        ranges = Intervals(dict(zip(fluents, stacked)))(root)
        for index, case in enumerate(every):
            grids = np.ix_(*(values for _, values in case))
            values = evaluate(root, dict(zip(fluents, grids))).astype(float)
            low, high = (np.broadcast_to(end, len(every))[index] for end in ranges)
            where = [(*given, given.undefined) for given, _ in case]
            assert not ((values < low) | (values > high)).any() and low <= high, where
            if root.type != "int":
                assert np.isfinite(values).all() or np.broadcast_to(ranges.undefined, len(every))[index], (
                    where
                )
            if index % 17 == 0:
                assert Intervals({f: given for f, (given, _) in zip(fluents, case)})(root) == (low, high)


def f(op, *operands):
    return a.apply(op, *(constant(x) if isinstance(x, int | float) else x for x in operands))


CLAMPED = a.cases([(f(Op.LESS, 9.0, Y), constant(9.0)), (f(Op.LESS, Y, 1.0), constant(1.0))], Y)


@pytest.mark.parametrize(
    ("root", "expected", "undefined"),
    [
        (f(Op.MUL, X, X), (0, 9), False),
        (f(Op.POW, X, 3), (-8, 27), False),
        (f(Op.POW, 0.5, X), (0.125, 4), False),
        (f(Op.COSH, X), (1, math.cosh(3)), False),
        (f(Op.HYPOT, X, 4), (4, 5), False),
        (f(Op.COS, f(Op.DIV, X, 3)), (math.cos(1), 1), False),
        (f(Op.INT_MOD, N, 5), (0, 4), False),
        (f(Op.FLOOR_DIV, 7, N), (0, 7), False),
        (f(Op.DIV, 1, f(Op.ADD, N, 1)), (0, 1), False),
        (f(Op.SQRT, X), (0, math.sqrt(3)), True),
        (f(Op.AT_MOST, f(Op.SQRT, X), 10), (0, 1), False),
        (a.if_(f(Op.AT_MOST, 0, X), f(Op.SQRT, X), constant(0)), (0, math.sqrt(3)), False),
        (a.if_(a.equal(N, constant(0)), constant(0), f(Op.DIV, 6, N)), (0, 6), False),
        (f(Op.MUL, f(Op.LESS, 0, Y), Y), (0, INF), False),
        (f(Op.FLOOR, f(Op.MUL, 1e19, f(Op.ABS, X))), (-INF, 3e19), True),
        (f(Op.ABS, f(Op.FLOOR, f(Op.SQRT, X))), (-INF, INF), True),
        (f(Op.ADD, f(Op.MAX, f(Op.FLOOR, f(Op.SQRT, X)), 0), 1), (1, 2), False),
        (a.if_(f(Op.LESS, f(Op.ABS, Y), 5), Y, constant(1)), (-5, 5), False),
        (CLAMPED, (1, 9), False),
    ],
)
def test_ranges_are_tight(root, expected, undefined):
    found = Intervals({X: (-2, 3), Y: (-INF, INF), N: (0, INF)})(root)
    assert found == pytest.approx(expected) and found.undefined == undefined


def test_a_failed_comparison_says_nothing_where_the_other_side_may_be_nan():
    ranges = {X: (-2.0, 3.0), N: (-INF, INF)}
    assert narrowed(ranges, [a.not_(f(Op.LESS, N, f(Op.SQRT, X)))])[N] == (-INF, INF)
    assert narrowed(ranges, [f(Op.LESS, f(Op.SQRT, X), N)])[N] == (1, INF)
    assert narrowed(ranges, [a.not_(f(Op.LESS, N, X))])[N] == (-2, INF)


def test_a_limit_on_a_size_bounds_both_ends():
    assert narrowed({X: (-2.0, INF)}, [f(Op.AT_MOST, f(Op.ABS, X), 4)])[X] == (-2, 4)


def test_a_fluent_may_be_nan_unless_its_invariants_or_its_cpf_prevent_it():
    free, moves = {X: (-INF, INF), Y: (-INF, INF)}, {X: f(Op.SQRT, X), Y: X}
    assert state_ranges(free, [], moves, {})[Y].undefined
    assert not Intervals(state_ranges(free, [f(Op.AT_MOST, 0, X)], moves, {}))(Y).undefined
    assert state_ranges(free, [a.not_(f(Op.LESS, X, -1))], moves, {})[X].undefined
