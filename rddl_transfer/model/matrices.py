"""RDDL's matrix operators and vector distributions, written out over scalar expressions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from rddl_transfer import limits
from rddl_transfer.errors import InputError, LimitError, Place
from rddl_transfer.meaning.operators import Op
from rddl_transfer.model.algebra import apply, if_, reduce, total
from rddl_transfer.model.expr import ONE, ZERO, Expr, constant

Rows = Sequence[Sequence[Expr]]
NewDraw = Callable[[str, Sequence[Expr], str], Expr]
ON_CONSTANTS: dict[str, Callable] = {
    "det": np.linalg.det,
    "inverse": np.linalg.inv,
    "pinverse": np.linalg.pinv,
    "cholesky": np.linalg.cholesky,
}


def matrix_function(name: str, rows: Rows, at: Place | None) -> Rows:
    """The result as a matrix; for `det` it has one entry."""
    if all(entry.is_constant for row in rows for entry in row):
        try:
            result = ON_CONSTANTS[name](np.array([[entry.payload for entry in row] for row in rows], float))
        except np.linalg.LinAlgError as error:
            raise InputError(f"{name} fails on this matrix: {error}", at) from None
        return [[constant(entry) for entry in row] for row in np.atleast_2d(result).tolist()]
    if name == "cholesky":
        return _cholesky(rows)
    if name == "pinverse":
        raise InputError("pinverse is supported only on a matrix of non-fluents", at)
    if len(rows) > limits.MATRIX_SIDE:
        raise LimitError(f"{name} of fluents is over the limit of {limits.MATRIX_SIDE} rows", at)
    return _by_cofactors(name, rows)


def _dot(left: Sequence[Expr], right: Sequence[Expr]) -> Expr:
    return total([apply(Op.MUL, a, b) for a, b in zip(left, right)])


def _cholesky(rows: Rows) -> Rows:
    lower = [[ZERO] * len(rows) for _ in rows]
    for i, row in enumerate(rows):
        for j in range(i + 1):
            rest = apply(Op.SUB, row[j], _dot(lower[i][:j], lower[j][:j]))
            lower[i][j] = apply(Op.SQRT, rest) if i == j else apply(Op.DIV, rest, lower[j][j])
    return lower


def _by_cofactors(name: str, matrix: Rows) -> Rows:
    @cache
    def cofactor(rows: tuple[int, ...], columns: tuple[int, ...], i: int, j: int) -> Expr:
        minor = determinant(rows[:i] + rows[i + 1 :], columns[:j] + columns[j + 1 :])
        return apply(Op.NEG, minor) if (i + j) % 2 else minor

    @cache
    def determinant(rows: tuple[int, ...], columns: tuple[int, ...]) -> Expr:
        if not rows:
            return ONE
        cofactors = [cofactor(rows, columns, 0, j) for j in range(len(columns))]
        return _dot([matrix[rows[0]][column] for column in columns], cofactors)

    every = tuple(range(len(matrix)))
    whole = determinant(every, every)
    if name == "det":
        return [[whole]]
    return [[apply(Op.DIV, cofactor(every, every, j, i), whole) for j in every] for i in every]


def vector_draw(name: str, parameters: Sequence[Rows], new_draw: NewDraw, at: Place | None) -> Sequence[Expr]:
    """Each parameter is a matrix: a vector has one row, and a scalar one entry."""
    if name == "Dirichlet":
        weights = [new_draw("Gamma", [alpha, ONE], "real") for alpha in parameters[0][0]]
        whole = total(weights)
        return [apply(Op.DIV, weight, whole) for weight in weights]
    if name == "Multinomial":
        return _multinomial(parameters[0][0][0], parameters[1][0], new_draw)
    means = parameters[0][0]
    kind, shape = ("Normal", [ZERO, ONE]) if name == "MultivariateNormal" else ("Student", parameters[2][0])
    noise = [new_draw(kind, shape, "real") for _ in means]
    factor = matrix_function("cholesky", parameters[1], at)
    return [apply(Op.ADD, _dot(row, noise), mean) for row, mean in zip(factor, means)]


def _multinomial(trials: Expr, chances: Sequence[Expr], new_draw: NewDraw) -> list[Expr]:
    counts = []
    for index, chance in enumerate(chances[:-1]):
        rest = reduce(Op.ADD, chances[index:])
        share = if_(apply(Op.LESS, ZERO, rest), apply(Op.DIV, chance, rest), ZERO)
        counts.append(new_draw("Binomial", [trials, share], "int"))
        trials = apply(Op.SUB, trials, counts[-1])
    return [*counts, trials]
