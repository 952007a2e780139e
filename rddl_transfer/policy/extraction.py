"""A decision tree from a teacher, in the manner of VIPER (Bastani, Pu and Solar-Lezama, 2018).

States are gathered where the tree itself goes, and weighted by what a wrong action costs there. A changed
reward may lead anywhere, so the tree is also fitted and judged where random walks go.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from rddl_transfer.policy.fitting import fit_tree
from rddl_transfer.policy.teachers import SourceTask, Teacher
from rddl_transfer.policy.tree import Tree, decide
from rddl_transfer.runtime.action_list import UNLISTED
from rddl_transfer.simulation.episodes import Actor, noise_from, returns

LEAF_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
ROUNDS_FOR_EACH_SIZE = 2
# Few steps show the common mistakes of a copy, and then many the rare ones.
STEPS_TO_TRY_A_COPY = (4000, 4000, 16_000, 32_000, 32_000)
JUDGED_STEPS, GATHERED_STEPS, MOST_SAMPLES = 60_000, 4000, 40_000
# Shares of the teacher's lead over chance: a tree grows until it loses only the first, and is of use up to
# the second.
NEGLIGIBLE_LOSS, SMALL_LOSS = 0.005, 0.015
# A threshold on a real fluent is never met exactly, so a copy may miss this share of new states.
COPY_MISSES = 0.001


class Extractor:
    def __init__(self, teacher: Teacher, task: SourceTask) -> None:
        self._teacher, self._task, self._generator = teacher, task, np.random.default_rng(0)
        self._space, self._original = task.space, teacher.actor(task.space)
        # The weight of each state and action, the latest last.
        self._samples: dict[tuple[bytes, int], float] = {}
        self._label(task.states, np.full(len(task.states), task.simulator.HORIZON))
        self._label(*self._visit(self._original))

    def copy(self) -> Tree | None:
        """A tree that acts as the teacher in every state seen, and in new ones, if a small one does."""
        tree, missed = self._faultless_tree(), 1.0
        for steps in STEPS_TO_TRY_A_COPY:
            if tree is None:
                return None
            states, steps_left = self._visit(self._actor(tree), steps)
            is_wrong = self._actor(tree)(states, steps_left) != self._original(states, steps_left)
            if not is_wrong.any() and steps == STEPS_TO_TRY_A_COPY[-1]:
                return tree
            if missed := is_wrong.mean():
                kept = is_wrong | (self._generator.random(len(states)) < GATHERED_STEPS / steps)
                self._label(states[kept], steps_left[kept])
                tree = self._faultless_tree()
        is_near = tree is not None and missed <= COPY_MISSES and self._loss(tree) <= SMALL_LOSS
        return tree if is_near else None

    def grow(self, least_fidelity: float = 0.0) -> tuple[Tree, float]:
        """The smallest tree that is about as good as the teacher, or else the best one; and its loss."""
        found = []
        for leaves in np.repeat(LEAF_COUNTS, ROUNDS_FOR_EACH_SIZE).tolist():
            tree = self._fit(leaves)
            self._label(*self._visit(self._actor(tree)))
            loss, wrong = self._loss(tree), self._share_wrong(tree)
            if loss <= NEGLIGIBLE_LOSS and wrong <= 1 - least_fidelity:
                return tree, loss
            found.append((max(loss, NEGLIGIBLE_LOSS), wrong, tree))
        loss, _, tree = min(found, key=lambda entry: entry[:2])
        return tree, loss

    def _loss(self, tree: Tree) -> float:
        """The share of the teacher's lead over chance that it gives up, from the start or from elsewhere."""
        goal, lead = self._goal
        return float(((goal - self._judge(self._actor(tree))) / lead).max())

    @cached_property
    def _goal(self) -> tuple[np.ndarray, np.ndarray]:
        goal = self._judge(self._original)
        chance = self._judge(lambda states, _: self._space.random(states, self._generator))
        # The second term forgives rounding where the teacher has no lead.
        return goal, np.abs(goal - chance) + 1e-7 * (1 + np.abs(goal))

    def _actor(self, tree: Tree) -> Actor:
        return lambda states, _: self._space.repaired(states, decide(tree, states))

    def _starts(self, steps: int, generator: np.random.Generator) -> np.ndarray:
        """Half are the start state."""
        half = self._task.episodes_for(steps) // 2
        return np.concatenate([self._task.simulator.reset(half), generator.choice(self._task.states, half)])

    def _judge(self, actor: Actor) -> np.ndarray:
        """The mean return from the start state and from elsewhere, on the same noise for every policy."""
        generator, simulator = np.random.default_rng(1), self._task.simulator
        starts = self._starts(JUDGED_STEPS, generator)
        noise = noise_from(generator, simulator, len(starts))
        totals = returns(simulator, starts, actor, noise, self._task.length)
        return np.nan_to_num(totals).reshape(2, -1).mean(axis=1)

    def _visit(self, actor: Actor, steps: int = GATHERED_STEPS) -> tuple[np.ndarray, np.ndarray]:
        return self._task.visit(actor, self._starts(steps, self._generator), self._generator)

    def _label(self, states: np.ndarray, steps_left: np.ndarray) -> None:
        is_finite = np.isfinite(states).all(axis=1)
        states, steps_left = states[is_finite], steps_left[is_finite]
        # The tree has the teacher's fallback, and is smaller if it need not learn that too.
        wishes = self._teacher.wish(states, steps_left)
        actions = np.where(wishes == UNLISTED, self._space.repaired(states, wishes), wishes)
        costs = np.ones(len(states))
        if self._teacher.scores:
            scores = np.where(self._space.legal(states), self._teacher.scores(states, steps_left), np.nan)
            scores[~np.isfinite(scores)] = np.nan
            costs = np.nan_to_num(np.fmax.reduce(scores, axis=1) - np.fmin.reduce(scores, axis=1))
        for state, action, cost in zip(states, actions.tolist(), costs.tolist()):
            key = (state.tobytes(), action)
            self._samples[key] = self._samples.pop(key, 0.0) + cost

    def _arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        keys, weights = zip(*list(self._samples.items())[-MOST_SAMPLES:])
        rows, actions = zip(*keys)
        return np.frombuffer(b"".join(rows)).reshape(len(rows), -1), np.array(actions), np.array(weights)

    def _fit(self, leaves: int) -> Tree:
        states, actions, weights = self._arrays()
        # A state in which all actions tie still counts for a little.
        return fit_tree(states, actions, weights + 1e-9 * (weights.max() or 1), leaves, self._task.dynamics)

    def _faultless_tree(self) -> Tree | None:
        states, actions, _ = self._arrays()
        tree = fit_tree(states, actions, None, LEAF_COUNTS[-1], self._task.dynamics)
        return None if self._share_wrong(tree) else tree

    def _share_wrong(self, tree: Tree) -> float:
        states, actions, _ = self._arrays()
        taken = self._space.repaired(states, decide(tree, states))
        return float(np.mean(taken != self._space.repaired(states, actions)))
