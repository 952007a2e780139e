"""RDDL's arithmetic on ground operands, where pyRDDLGym's result depends on how it was written."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from rddl_transfer.errors import Place
from rddl_transfer.language import syntax as s
from rddl_transfer.language.checks import Checker, cpf_name, names_read
from rddl_transfer.language.task import Task
from rddl_transfer.meaning.operators import COMPOSED, FUNCTIONS, GROWING, Op
from rddl_transfer.model import algebra as a
from rddl_transfer.model.casts import computes_on_a_cast
from rddl_transfer.model.expr import TRUE, ZERO, Expr, constant, node
from rddl_transfer.model.faults import WIDE_INT, too_wide

# The object that each variable stands for.
Binding = Mapping[str, str]


class Arithmetic:
    def __init__(self, task: Task, real_cpfs: Iterable[s.Cpf], places: dict[Expr, Place | None]) -> None:
        """`real_cpfs` are those behind the real state fluents. `places` gains the int arithmetic."""
        self._task, self._places, self._checker = task, places, Checker(task)
        self._is_int: dict[int, bool] = {}
        self._zero_has_a_sign = False
        # A policy is grounded without the domain's CPFs, so it must allow for anything.
        is_policy = any(cpf_name(declared) not in task.cpfs for declared in task.of_kind("state-fluent"))
        self._states_may_be_nan = is_policy or any(
            self._is_partial(part) for cpf in real_cpfs for part in s.walk(cpf.body)
        )

    def are_ints(self, written: Sequence[s.Node], binding: Binding) -> bool:
        """The ground type cannot tell, since `1.0 * n` has become `n`."""
        for part in written:
            if id(part) not in self._is_int:
                variables = {variable: self._task.type_of[member] for variable, member in binding.items()}
                self._is_int[id(part)] = self._checker.type_of(part, variables) != "real"
            if not self._is_int[id(part)]:
                return False
        return True

    def watched(self, result: Expr, written: s.Node, binding: Binding, *, is_int: bool = True) -> Expr:
        """If `written` is int arithmetic, which floats follow only so far, its place is kept.

        `is_int` is false after a real operand in a chain, which pyRDDLGym may hold as an int all the same.
        """
        if result.is_constant:
            if is_int and abs(result.payload) >= WIDE_INT and self.are_ints([written], binding):
                raise too_wide("this int is", written.at)
        elif result.op in GROWING and result not in self._places:
            is_int = is_int and self.are_ints([written], binding)
            if is_int or computes_on_a_cast(result):
                self._places[result] = written.at
        return result

    @contextmanager
    def dividing(self, is_divisor: bool) -> Iterator[None]:
        """A division tells -0.0 from 0.0. So inside a divisor, no zero is simplified away."""
        before = self._zero_has_a_sign
        self._zero_has_a_sign |= is_divisor
        yield
        self._zero_has_a_sign = before

    def as_written(self, result: Expr, written: s.Node, binding: Binding) -> Expr:
        """Only a real has a negative zero, so in a divisor one must not turn into an int."""
        is_lost = self._zero_has_a_sign and result.type == "int" and not self.are_ints([written], binding)
        return _as_real(result) if is_lost else result

    def infix(self, op: Op, left: Expr, right: Expr) -> Expr:
        result = a.apply(op, left, right)
        is_unchanged = op is Op.ADD and result.type == "real" and result in (left, right)
        return (
            a.if_(a.equal(result, ZERO), ZERO, result) if self._zero_has_a_sign and is_unchanged else result
        )

    def product(self, left: Expr, right: Expr, from_right: bool, *, over_objects: bool) -> Expr:
        first, second = (right, left) if from_right else (left, right)
        if self._zero_has_a_sign and not (over_objects or first.is_constant or first is second):
            return a.if_(a.equal(first, ZERO), first, a.apply(Op.MUL, left, right))
        # Guarding products of two reals as well would slow every task with non-linear dynamics.
        is_exposed = self._states_may_be_nan and first.type != "real" and second.type == "real"
        return a.product(left, right, from_right=from_right, may_be_nan=is_exposed and not second.is_constant)

    def call(self, written: s.Call, args: list[Expr], binding: Binding) -> Expr:
        if written.function in COMPOSED:
            outer, inner = COMPOSED[written.function]
            return a.apply(outer, *(a.apply(inner, arg) for arg in args))
        op = FUNCTIONS[written.function]
        if op in (Op.MOD, Op.POW):
            if self.are_ints([written], binding):
                op = Op.INT_MOD if op is Op.MOD else op
            elif all(arg.type != "real" for arg in args):
                # Written out again, it must still be the function of reals.
                args = [_as_real(args[0]), args[1]]
        result = a.apply(op, *args)
        return self.watched(result, written, binding) if op in GROWING else result

    def first_best(self, op: Op, values: Sequence[Expr], type_: str) -> Expr:
        """`argmax` or `argmin`. As in NumPy, NaN beats every number."""
        best, options = a.reduce(op, values), []
        for index, value in enumerate(values):
            is_best = TRUE if value is best else a.equal(value, best)
            if value.partial or (self._states_may_be_nan and value.type == "real"):
                is_best = a.or_([is_best, a.not_(a.equal(value, value))])
            options.append((is_best, constant(index, type_)))
        return a.cases(options[:-1], constant(len(values) - 1, type_))

    def _is_partial(self, part: s.Node) -> bool:
        if isinstance(part, s.Call):
            return part.function in COMPOSED or FUNCTIONS[part.function].record.is_partial
        if not isinstance(part, s.Chain):
            return False
        divisors = (arg for symbol, arg in zip(part.ops, part.args[1:]) if symbol == "/")
        read = (self._task.pvariables.get(name.removesuffix("'")) for x in divisors for name in names_read(x))
        return any(declared and declared.kind != "non-fluent" for declared in read)


def exact_constant(value: s.Scalar, at: Place | None) -> Expr:
    """A number from a file. A large int must be one that floats hold."""
    if (
        isinstance(value, int)
        and abs(value) > WIDE_INT
        and (value.bit_length() > 1023 or float(value) != value)
    ):
        raise too_wide("this int is", at)
    return constant(value)


def _as_real(operand: Expr) -> Expr:
    if operand.is_constant:
        return constant(float(operand.payload))
    # Not `1.0 * n`, which pyRDDLGym leaves an int where n is 0.
    return node(Op.ADD, (a.number(operand), constant(0.0)), "real")
