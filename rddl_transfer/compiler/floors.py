"""Floors on a reward, by interval analysis. A confidence limit from rollouts is true only with one."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rddl_transfer.model import algebra as a
from rddl_transfer.model.dynamics import Dynamics
from rddl_transfer.model.expr import FALSE, Expr, postorder
from rddl_transfer.model.graph import influences
from rddl_transfer.model.intervals import Intervals, Range
from rddl_transfer.runtime.floors import RewardFloors
from rddl_transfer.runtime.objective import Objective

# Where the invariants give no floor, boxes around the start are tried. Radii are in units of its size.
RADII = np.append(0.0, 4.0 ** np.arange(16))
# A box that a step leaves is widened by this share of its width, so often, before that side is given up.
WIDENING, WIDENINGS = 0.5, 24
NARROWINGS = 3
# Boxes are followed step by step only if that takes at most about a second.
MOST_OPERATIONS = 100_000


class Boxes(NamedTuple):
    """The ends of each box on each fluent, shaped (boxes, fluents)."""

    low: np.ndarray
    high: np.ndarray

    def joined(self, other: Boxes) -> Boxes:
        return Boxes(np.minimum(self.low, other.low), np.maximum(self.high, other.high))


def reward_floors(reward: Expr, dynamics: Dynamics, objective: Objective) -> RewardFloors | None:
    """None unless there is a floor in every state that the start can reach."""
    flow = _Flow(a.number(reward), dynamics)
    everywhere = flow.floors(flow.valid, flow.valid)
    if _is_finite(everywhere)[0]:
        return replace(everywhere, columns=np.zeros(0, int), low=np.zeros((1, 0)), high=np.zeros((1, 0)))
    if not flow.fluents:
        return None
    seeds = flow.around_start()
    closed = flow.closure(seeds)
    found = flow.floors(closed, closed)
    if not _is_finite(found)[0] and objective.is_episode and objective.horizon * flow.cost <= MOST_OPERATIONS:
        reached = flow.within(seeds, objective.horizon)
        found = flow.floors(seeds, reached)
        covers_episodes = ((seeds.low <= reached.low[0]) & (reached.high[0] <= seeds.high)).all(axis=1)
        if not (covers_episodes & _is_finite(found)).any():
            return None
    kept = _is_finite(found)
    if not kept[0]:
        return None
    return replace(
        found, low=found.low[kept], high=found.high[kept], first=found.first[kept], later=found.later[kept]
    )


def unbounded_fluents(reward: Expr, dynamics: Dynamics) -> list[Expr]:
    """The fluents that can reach the reward and lack a bound. Those that it reads directly come first."""
    fluents = [f for f, ends in dynamics.ranges.items() if not all(map(math.isfinite, ends))]
    if not fluents:
        return []
    needed, read = influences(dynamics.next_state, [reward]), set(postorder([reward]))
    return sorted((f for f in fluents if f in needed), key=lambda fluent: fluent not in read)


def _is_finite(floors: RewardFloors) -> np.ndarray:
    return np.isfinite(floors.first) & np.isfinite(floors.later)


class _Flow:
    """Where one step can take boxes over the unbounded state fluents. All others may have any valid value."""

    def __init__(self, reward: Expr, dynamics: Dynamics) -> None:
        self._reward, self._dynamics = reward, dynamics
        self.fluents = [f for f in unbounded_fluents(reward, dynamics) if f in dynamics.next_state]
        column = {fluent: index for index, fluent in enumerate(dynamics.states)}
        self._columns = np.array([column[fluent] for fluent in self.fluents], int)
        self.cost = len(postorder(dynamics.next_state[fluent] for fluent in self.fluents))
        ends = np.array([dynamics.ranges[fluent] for fluent in self.fluents], float).reshape(-1, 2)
        self.valid = Boxes(ends[None, :, 0], ends[None, :, 1])

    def around_start(self) -> Boxes:
        start = np.array(self._dynamics.start)[self._columns]
        with np.errstate(invalid="ignore"):
            radii = RADII[:, None] * np.maximum(np.abs(start), 1.0)
            return self._clipped(Boxes(start - radii, start + radii))

    def image(self, boxes: Boxes) -> Boxes:
        """A state that breaks an invariant ends the episode, so only valid ones count."""
        range_of, result = self._intervals(boxes), Boxes(np.empty_like(boxes.low), np.empty_like(boxes.high))
        for index, fluent in enumerate(self.fluents):
            following = a.number(self._dynamics.next_state[fluent])
            result.low[:, index], result.high[:, index] = range_of(following)
        return self._clipped(result)

    def within(self, seeds: Boxes, steps: int) -> Boxes:
        for _ in range(steps):
            seeds = seeds.joined(self.image(seeds))
        return seeds

    @np.errstate(all="ignore")
    def closure(self, seeds: Boxes) -> Boxes:
        """Boxes around the seeds that no step leaves."""
        boxes, tries = seeds, 0
        while True:
            grown = boxes.joined(self.image(boxes))
            falls, rises = grown.low < boxes.low, grown.high > boxes.high
            if not (falls.any() or rises.any()):
                break
            tries += 1
            if tries * self.cost > MOST_OPERATIONS:
                return Boxes(*(np.broadcast_to(ends, seeds.low.shape) for ends in self.valid))
            width = np.nan_to_num(grown.high - grown.low, posinf=1.0, nan=1.0)
            margin = WIDENING * width if tries <= WIDENINGS else math.inf
            low, high = grown.low - np.where(falls, margin, 0.0), grown.high + np.where(rises, margin, 0.0)
            boxes = self._clipped(Boxes(low, high))
        for _ in range(NARROWINGS):
            boxes = seeds.joined(self.image(boxes))
        return boxes

    def floors(self, starts: Boxes, reached: Boxes) -> RewardFloors:
        """For episodes that begin in `starts` and stay in `reached`."""
        dynamics = self._dynamics
        first, later = (
            np.broadcast_to(self._intervals(boxes)(self._reward)[0], len(starts.low)).astype(float)
            for boxes in (starts, self.image(reached))
        )
        can_end = dynamics.termination is not FALSE or dynamics.breakable_invariants or dynamics.preconditions
        highest = float(dynamics.range_of(self._reward).high)
        return RewardFloors(
            self._columns, *starts, first, np.minimum(later, 0.0) if can_end else later, highest
        )

    def _intervals(self, boxes: Boxes) -> Intervals:
        valid = self._dynamics.range_of
        own = {
            f: Range(boxes.low[:, i], boxes.high[:, i], valid(f).undefined)
            for i, f in enumerate(self.fluents)
        }
        return Intervals(self._dynamics.ranges | own)

    def _clipped(self, boxes: Boxes) -> Boxes:
        low, high = self.valid
        return Boxes(np.fmin(np.fmax(boxes.low, low), high), np.fmax(np.fmin(boxes.high, high), low))
