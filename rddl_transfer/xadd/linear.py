"""The leaves of an XADD: expressions that are linear in the continuous fluents, read as exact rationals."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.meaning.operators import Op
from rddl_transfer.model.arrays import evaluate
from rddl_transfer.model.expr import Expr, find, fold
from rddl_transfer.runtime.cells import LATTICE_BITS

# A linear combination of fluents with coprime integer weights, the first of them positive.
Form = tuple[tuple[Expr, int], ...]

ULP = 2.0**-52
OPERATIONS = {Op.MUL: "a product", Op.DIV: "a quotient", Op.MOD: "a remainder", Op.INT_MOD: "a remainder"}


def rational(value: float) -> Fraction:
    """The simple fraction that a float stands for: 3/10 for 0.3, and for 0.1 + 0.2 as well."""
    if not math.isfinite(value):
        raise NotSymbolic("a value is infinite or undefined in some state")
    if value == int(value):
        return Fraction(int(value))
    simple = Fraction(value).limit_denominator(10**6)
    return simple if abs(simple - Fraction(value)) <= 4 * ULP * abs(value) else Fraction(repr(value))


def on_lattice(value: Fraction) -> bool:
    return 2**LATTICE_BITS % value.denominator == 0


@dataclass(frozen=True)
class Linear:
    """`weights . x + offset`, with what is needed to bound how far floats stray from it.

    No intermediate result exceeds `size[0] + size[1] * M` when no fluent exceeds M. The float result is
    within `roundings` half-units in the last place of that, and has `bits` binary places on the lattice.
    """

    weights: dict[Expr, Fraction]
    offset: Fraction
    reads: tuple[Expr, ...]
    size: tuple[float, float]
    roundings: int
    bits: int
    scales: bool = False

    @cached_property
    def direction(self) -> tuple[Form, Fraction]:
        """The form, and the factor that turns it into `weights`."""
        ordered = sorted(self.weights.items(), key=lambda item: item[0].payload)
        denominator = math.lcm(*(weight.denominator for _, weight in ordered))
        factor = Fraction(math.gcd(*(int(weight * denominator) for _, weight in ordered)), denominator)
        factor *= -1 if ordered and ordered[0][1] < 0 else 1
        return tuple((fluent, int(weight / factor)) for fluent, weight in ordered), factor

    @cached_property
    def root(self) -> Fraction:
        """The value of the form at which this is 0."""
        return -self.offset / self.direction[1]

    def row(self, fluents: Sequence[Expr]) -> list[float]:
        """The weight of each of these fluents, and then the offset."""
        return [*(float(self.weights.get(fluent, 0)) for fluent in fluents), float(self.offset)]

    def error(self, magnitude: float) -> float:
        return self.roundings * ULP / 2 * (self.size[0] + self.size[1] * magnitude)

    def is_exact(self, magnitude: float) -> bool:
        """Whether floats compute it without rounding from states on the lattice."""
        return self.bits < 53 and (self.size[0] + self.size[1] * magnitude) * 2.0**self.bits < 2.0**53

    @property
    def cancels(self) -> bool:
        return len(set(self.reads)) > len(self.weights)

    @property
    def is_monotone(self) -> bool:
        """With one occurrence of one fluent, each float operation keeps or reverses the order."""
        return len(self.reads) == 1

    def plus(self, other: Linear, sign: int = 1) -> Linear:
        weights = {
            f: self.weights.get(f, 0) + sign * other.weights.get(f, 0) for f in self.weights | other.weights
        }
        return Linear(
            {fluent: Fraction(weight) for fluent, weight in weights.items() if weight},
            self.offset + sign * other.offset,
            _joined(self.reads, other.reads),
            (self.size[0] + other.size[0], self.size[1] + other.size[1]),
            max(self.roundings, other.roundings) + 1,
            max(self.bits, other.bits),
            self.scales or other.scales,
        )

    def times(self, factor: Fraction, roundings: int) -> Linear:
        return Linear(
            {fluent: weight * factor for fluent, weight in self.weights.items()},
            self.offset * factor,
            self.reads,
            (self.size[0] * abs(factor), self.size[1] * abs(factor)),
            self.roundings + roundings + 1,
            self.bits + (_bits(factor) if not roundings else 53),
            self.scales or abs(factor) != 1,
        )


class Linearizer:
    def __init__(self) -> None:
        self._known: dict[Expr, Linear] = {}
        self._differences: dict[tuple[Expr, Expr], Linear] = {}

    def __call__(self, leaf: Expr) -> Linear:
        return self._known.get(leaf) or fold(leaf, _linear, self._known)

    def difference(self, left: Expr, right: Expr) -> Linear:
        if (left, right) not in self._differences:
            self._differences[left, right] = self(left).plus(self(right), -1)
        return self._differences[left, right]


def replay(leaf: Expr, values: np.ndarray) -> np.ndarray:
    """What the simulator computes for a leaf of one fluent."""
    return evaluate(leaf, dict.fromkeys(find([leaf], Op.STATE), values))


def _joined(left: tuple[Expr, ...], right: tuple[Expr, ...]) -> tuple[Expr, ...]:
    """Each fluent at most twice: that is enough to tell one occurrence from several."""
    both = left + right
    return tuple(f for i, f in enumerate(both) if both[:i].count(f) < 2)


def _bits(value: Fraction) -> int:
    return value.denominator.bit_length() - 1 if value.denominator.bit_count() == 1 else 53


def _linear(expr: Expr, args: list[Linear]) -> Linear:
    match expr.op:
        case Op.CONSTANT:
            value = rational(expr.payload)
            exact = value == expr.payload
            return Linear(
                {}, value, (), (abs(expr.payload), 0.0), 0 if exact else 9, _bits(value) if exact else 53
            )
        case Op.STATE | Op.ACTION:
            return Linear(
                {expr: Fraction(1)}, Fraction(0), (expr,), (0.0, 1.0), 0, LATTICE_BITS * (expr.type == "real")
            )
        case Op.ADD | Op.SUB:
            return args[0].plus(args[1], 1 if expr.op is Op.ADD else -1)
        case Op.NEG:
            return args[0].times(Fraction(-1), 0)
        case Op.MUL if not (args[0].reads and args[1].reads):
            factor, other = args if args[1].reads else args[::-1]
            return other.times(factor.offset, factor.roundings)
        case Op.DIV if not args[1].reads and args[1].offset:
            return args[0].times(1 / args[1].offset, args[1].roundings)
        # These three remain in a leaf only at a tie, where either operand gives the value.
        case Op.MIN | Op.MAX:
            nominal = args[0] if args[0].weights else args[1]
            return replace(args[0].plus(args[1]), weights=nominal.weights, offset=nominal.offset)
        case Op.ABS:
            return replace(args[0], reads=args[0].reads * 2)
    fluent = next((arg.reads[0].payload[0] for arg in args if arg.reads), "a fluent")
    operation = OPERATIONS.get(expr.op, expr.op.record.spelling)
    is_whole = all(read.type == "int" for arg in args for read in arg.reads)
    is_stepped = is_whole or expr.op in (Op.FLOOR, Op.CEIL, Op.ROUND)
    hint = ", and the invariants do not keep it to a few values" if is_stepped else ""
    raise NotSymbolic(f"{operation} of {fluent} is not linear{hint}")
