"""The structure of a step: which fluents are drawn together, in what order, and how states are packed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

from rddl_transfer.meaning.operators import Op
from rddl_transfer.model import algebra as a
from rddl_transfer.model.distributions import distribution_of
from rddl_transfer.model.dynamics import Dynamics
from rddl_transfer.model.expr import Expr, find, postorder
from rddl_transfer.runtime.state_codes import WORD_BITS, StateCodes

# A wider whole number is stored as a float, which needs no check that it is exact.
WIDEST_FIELD = 2**32
# Ordering takes quadratic time, and a task with more factors fits only if few are in doubt at once.
MOST_ORDERED_FACTORS = 64
# The conditions, each with its value, under which an expression is read.
Guards = frozenset[tuple[Expr, bool]]
# Draws of which a step reads at most one, so that they can be listed as one.
Slot = dict[Expr, Guards]


def state_codes(dynamics: Dynamics) -> StateCodes:
    """A field also has room for next values that break an invariant."""
    all_bits, places, lows, end = [], [], [], 0
    for fluent, value in dynamics.next_state.items():
        bits, low = (1, 0.0) if fluent.type == "bool" else _field(dynamics, fluent, value)
        if end % WORD_BITS + bits > WORD_BITS:
            end += -end % WORD_BITS
        all_bits.append(bits)
        places.append(end)
        lows.append(low)
        end += bits
    is_bool = tuple(fluent.type == "bool" for fluent in dynamics.states)
    return StateCodes(tuple(all_bits), tuple(places), tuple(lows), is_bool)


def _field(dynamics: Dynamics, fluent: Expr, value: Expr) -> tuple[int, float]:
    ranges = dynamics.range_of(fluent), dynamics.range_of(value)
    low, high = float(min(low for low, _ in ranges)), float(max(high for _, high in ranges))
    if fluent.type == "real" or ranges[1].undefined or not max(-low, high) < WIDEST_FIELD:
        return WORD_BITS, 0.0
    return max(1, int(high - low // 1).bit_length()), low // 1


def tied_fluents(values: Sequence[Expr], draws: Callable[[Expr], frozenset[Expr]]) -> list[tuple[int, ...]]:
    """The places of the random values, in sets that share no draw, in the order in which to draw them."""
    factors: list[set[int]] = [{place} for place in range(len(values))]
    first_reader: dict[Expr, int] = {}
    for place, value in enumerate(values):
        for draw in draws(value):
            other = factors[first_reader.setdefault(draw, place)]
            if other is not factors[place]:
                other |= factors[place]
                for member in factors[place]:
                    factors[member] = other
    distinct = list(dict.fromkeys(tuple(sorted(f)) for f, value in zip(factors, values) if value.random))
    return _ordered(distinct, values) if len(distinct) <= MOST_ORDERED_FACTORS else distinct


def _ordered(factors: list[tuple[int, ...]], values: Sequence[Expr]) -> list[tuple[int, ...]]:
    """Nodes merge once no factor that is still open reads what set them apart. So last readers go first."""
    reads = {factor: find([values[place] for place in factor], Op.STATE, Op.ACTION) for factor in factors}
    readers, order = Counter(fluent for read in reads.values() for fluent in read), []
    while reads:
        best = max(reads, key=lambda factor: sum(readers[fluent] ** -2 for fluent in reads[factor]))
        readers.subtract(reads.pop(best))
        order.append(best)
    return order


def shared_slots(roots: Sequence[Expr]) -> list[Slot]:
    """Every draw below `roots`, in a slot with like draws from other branches of an `if`."""
    guards: dict[Expr, Guards] = dict.fromkeys(roots, frozenset())
    order = [expr for expr in postorder(roots) if expr.random]
    for expr in reversed(order):
        for place, arg in enumerate(expr.args):
            own = guards[expr]
            if expr.op is Op.IF and place > 0 and not expr.args[0].random:
                own = own | {(expr.args[0], place == 1)}
            guards[arg] = guards.get(arg, own) & own
    slots: list[Slot] = []
    for draw in (expr for expr in order if expr.op is Op.DRAW):
        opposite = {(condition, not holds) for condition, holds in guards[draw]}
        for slot in slots:
            if all(_are_alike(draw, other) and opposite & held for other, held in slot.items()):
                slot[draw] = guards[draw]
                break
        else:
            slots.append({draw: guards[draw]})
    return slots


def slot_parameters(slot: Slot) -> list[Expr]:
    """The parameters of whichever of its draws is read."""
    *others, last = slot
    tests = [a.and_(c if holds else a.not_(c) for c, holds in slot[draw]) for draw in others]
    return [
        a.cases([(test, draw.args[place]) for test, draw in zip(tests, others)], parameter)
        for place, parameter in enumerate(last.args)
    ]


def _are_alike(draw: Expr, other: Expr) -> bool:
    is_plain = not any(parameter.random for parameter in (*draw.args, *other.args))
    return is_plain and distribution_of(draw) is distribution_of(other) and draw.type == other.type
