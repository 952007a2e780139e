"""The operators, under the names that other modules import."""

from rddl_transfer.meaning.operators import COMPARISONS, FUNCTIONS, INFIX, Op

RDDL_FUNCTIONS = {op: name for name, op in FUNCTIONS.items()}
NUMPY = {op: op.record.function for op in Op}

__all__ = ["COMPARISONS", "INFIX", "NUMPY", "RDDL_FUNCTIONS", "Op"]
