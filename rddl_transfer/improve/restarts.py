"""States from which episodes start again, so that rare events become common."""

from __future__ import annotations

import math

import numpy as np

from rddl_transfer.codegen.functions import function
from rddl_transfer.improve.model import Model
from rddl_transfer.improve.task import Task
from rddl_transfer.meaning.operators import Op
from rddl_transfer.model import algebra as a
from rddl_transfer.model.expr import Expr, constant, postorder
from rddl_transfer.runtime.learned import Encoder

KEPT_FOR_EACH_MARK, MOST_BYTES = 16, 2**26
# Counts below this one say little about how rare a mark is.
EQUALLY_RARE = 10
RARITY = 1.0
# A conjunction of at least so many conditions is seldom met by chance.
LONG_CONJUNCTION = 3
MOST_MILESTONES = 128
# How much of a mark's count is left after each round.
FADING = 0.98
# A standardised number is marked for being beyond each of these.
THRESHOLDS = np.array([-3.0, -2.0, -1.0, 1.0, 2.0, 3.0], np.float32)


class Restarts:
    """A mark is a simple fact about a state. Recent states are kept for each, and the rarest are drawn most.

    The marks are a bool's value, a number's being far from its mean, and progress on the reward's goals.
    """

    def __init__(self, task: Task, model: Model, encoder: Encoder) -> None:
        self._model = model
        self._flags, self._numbers = len(encoder.flags) + len(encoder.tested), len(encoder.numbers)
        milestones = _milestones([task.reward, task.dynamics.termination])
        self._milestones = function("milestones", milestones, {"state": task.dynamics.states}, task.dynamics)
        marks = 2 * self._flags + len(THRESHOLDS) * self._numbers + len(milestones)
        # Every so many marks are used, where a state for each would take too much memory.
        self._stride = math.ceil(marks * KEPT_FOR_EACH_MARK * model.start.nbytes / MOST_BYTES)
        marks = math.ceil(marks / self._stride)
        self._counts, self._stored = np.zeros(marks), np.zeros(marks, int)
        self._kept = np.zeros((marks, KEPT_FOR_EACH_MARK, len(model.start)), model.start.dtype)
        self._steps_left = np.zeros((marks, KEPT_FOR_EACH_MARK), int)

    @property
    def is_empty(self) -> bool:
        return not self._stored.any()

    def add(
        self, fluents: np.ndarray, inputs: np.ndarray, steps_left: np.ndarray, generator: np.random.Generator
    ) -> None:
        flags, numbers = inputs[: self._flags] > 0, inputs[self._flags :][: self._numbers]
        marks = np.vstack(
            [
                flags,
                ~flags,
                *(numbers > limit if limit > 0 else numbers < limit for limit in THRESHOLDS),
                *self._milestones(self._model.columns(fluents)),
            ]
        )[:: self._stride]
        counts = np.count_nonzero(marks, axis=1)
        self._counts = FADING * self._counts + counts
        met, order = np.flatnonzero(counts), generator.permutation(len(steps_left))
        chosen = order[marks[met].take(order, axis=1).argmax(axis=1)]
        slots = self._stored[met] % KEPT_FOR_EACH_MARK
        self._kept[met, slots], self._steps_left[met, slots] = fluents.T[chosen], steps_left[chosen]
        self._stored[met] += 1

    def draw(self, count: int, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        weights = np.cumsum((self._stored > 0) / (self._counts + EQUALLY_RARE) ** RARITY)
        marks = weights.searchsorted(generator.random(count) * weights[-1], side="right")
        slots = generator.integers(np.minimum(self._stored[marks], KEPT_FOR_EACH_MARK))
        return self._kept[marks, slots].T, self._steps_left[marks, slots]


def _milestones(roots: list[Expr]) -> list[Expr]:
    """For each long conjunction over the state alone, that at least 2, 3, ... of its conditions hold."""
    beyond_state: set[Expr] = set()
    milestones: list[Expr] = []
    for expr in postorder(roots):
        if expr.op in (Op.ACTION, Op.DRAW) or not beyond_state.isdisjoint(expr.args):
            beyond_state.add(expr)
        elif expr.op is Op.AND and len(conditions := a.conjuncts(expr)) >= LONG_CONJUNCTION:
            held = a.count(conditions)
            milestones += [a.apply(Op.AT_MOST, constant(n), held) for n in range(2, len(conditions) + 1)]
    return list(dict.fromkeys(milestones))[-MOST_MILESTONES:]
