"""The budget. Work is counted from the sizes of arrays and never from a clock, so a seed repeats.

The unit is a microsecond of the core that the constants were measured on.
"""

from __future__ import annotations

from rddl_transfer.codegen.functions import Function

MICROSECONDS_PER_EFFORT = 50e6
# A multiply-add inside a product of matrices, with its share of the biases and rectifiers.
MICROSECONDS_PER_PRODUCT = 4e-5
# One operator of generated code: the call of NumPy, and then each row.
MICROSECONDS_PER_OPERATOR, MICROSECONDS_PER_OPERAND = 0.9, 2.5e-4


class Work:
    def __init__(self, effort: float) -> None:
        self.total, self.spent = effort * MICROSECONDS_PER_EFFORT, 0.0

    @property
    def share(self) -> float:
        return min(self.spent / self.total, 1.0) if self.total > 0 else 1.0

    def spend(self, microseconds: float) -> None:
        self.spent += microseconds


def call_cost(function: Function, rows: int) -> float:
    """Each operator of generated code is followed by a space or a bracket, or is a `~`."""
    text = " ".join([*function.body.statements, *function.body.results])
    operators = sum(
        map(text.count, ("~", ", ", " & ", " | ", " + ", " - ", " * ", " / ", " <", " == ", "np."))
    )
    calls = operators + len(function.body.results)
    return calls * (MICROSECONDS_PER_OPERATOR + MICROSECONDS_PER_OPERAND * rows)
