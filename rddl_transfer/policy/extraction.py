"""A decision tree from any Q-function, in the manner of VIPER (Bastani, Pu and Solar-Lezama, 2018).

States are gathered where the tree itself goes, and weighted by what a wrong action costs there.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from rddl_transfer.policy.tree import Split, Tree, decide, leaf_actions
from rddl_transfer.runtime.action_list import greedy
from rddl_transfer.simulation.episodes import Actor, noise_from, play, returns
from rddl_transfer.store.folders import Arrays

# (N, D) states -> (N, A) scores. The teacher takes the best legal one.
Scores = Callable[[np.ndarray], np.ndarray]

LEAF_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
ROUNDS_FOR_EACH_SIZE = 2
DEEPEST = 30
JUDGED_STEPS, GATHERED_STEPS, MOST_SAMPLES = 60_000, 4000, 40_000
# A tree holds the teacher's return if it gives up at most this share of the teacher's lead over chance.
TOLERANCE = 0.005


class Extraction(NamedTuple):
    tree: Tree
    report: dict[str, Any]


def extract_tree(simulator: Any, survey: Arrays, scores: Scores) -> Extraction:
    return _Extractor(simulator, survey, scores).run()


class _Extractor:
    def __init__(self, simulator: Any, survey: Arrays, scores: Scores) -> None:
        self._simulator, self._scores, self._generator = simulator, scores, np.random.default_rng(0)
        # A changed reward may lead anywhere, so the tree is also fitted and judged where random walks go.
        self._elsewhere = survey["states"][simulator.legal_actions(survey["states"]).any(axis=1)]
        self._columns, self._one_hot, self._values = (
            survey["columns"].astype(int),
            survey["one_hot"] > 0,
            survey["centre"],
        )
        self._samples: dict[bytes, tuple[np.ndarray, int, float]] = {}

    def run(self) -> Extraction:
        def teacher(states: np.ndarray, _: np.ndarray) -> np.ndarray:
            return greedy(self._scores(states), self._simulator.legal_actions(states))

        goal = self._judge(teacher)
        chance = self._judge(lambda states, _: self._simulator.ACTION_SPACE.random(states, self._generator))
        allowed = TOLERANCE * np.abs(goal - chance) + 1e-9 * (1 + np.abs(goal))
        self._label(self._elsewhere)
        self._gather(teacher)
        is_rule = np.isin(self._scores(self._elsewhere), (0, 1)).all()
        best: tuple[float, Tree, np.ndarray] | None = None
        for leaves in LEAF_COUNTS:
            for _ in range(ROUNDS_FOR_EACH_SIZE):
                tree = self._fit(leaves)
                self._gather(_actor(tree, self._simulator))
                reached = self._judge(_actor(tree, self._simulator))
                shortfall = float(((goal - reached) / allowed).max())
                # A teacher that gives only actions is someone's rule, so it is copied and not just matched.
                if is_rule and (wrong := self._disagreement(tree)):
                    shortfall = max(shortfall, 1 + wrong)
                if best is None or shortfall < best[0]:
                    best = (shortfall, tree, reached)
                if shortfall <= 1:
                    break
            if best and best[0] <= 1:
                break
        assert best
        _, tree, reached = best
        visited = self._visit(
            _actor(tree, self._simulator), self._simulator.reset(self._episodes(GATHERED_STEPS))
        )
        legal = self._simulator.legal_actions(visited)
        report = {
            "leaves": len(leaf_actions(tree)),
            "fidelity": float(
                np.mean(_actor(tree, self._simulator)(visited, legal) == teacher(visited, legal))
            ),
            "teacher_return": float(goal[0]),
            "tree_return": float(reached[0]),
        }
        return Extraction(tree, report)

    def _disagreement(self, tree: Tree) -> float:
        states, actions, _ = map(np.array, zip(*self._samples.values()))
        return float(
            np.mean(_actor(tree, self._simulator)(states, self._simulator.legal_actions(states)) != actions)
        )

    def _episodes(self, steps: int) -> int:
        return max(16, steps // self._simulator.HORIZON)

    def _starts(self, count: int, generator: np.random.Generator) -> np.ndarray:
        """Half are the start state."""
        return np.concatenate(
            [self._simulator.reset(count // 2), generator.choice(self._elsewhere, count // 2)]
        )

    def _judge(self, actor: Actor) -> np.ndarray:
        """The mean return from the start state and from elsewhere, on the same noise for every policy."""
        generator = np.random.default_rng(1)
        starts = self._starts(self._episodes(JUDGED_STEPS), generator)
        totals = returns(self._simulator, starts, actor, noise_from(generator, self._simulator, len(starts)))
        return np.nan_to_num(totals).reshape(2, -1).mean(axis=1)

    def _visit(self, actor: Actor, starts: np.ndarray) -> np.ndarray:
        noise = noise_from(self._generator, self._simulator, len(starts))
        moments = play(self._simulator, starts, actor, noise, self._simulator.HORIZON)
        return np.concatenate([moment.states[moment.alive] for moment in moments])

    def _gather(self, actor: Actor) -> None:
        self._label(self._visit(actor, self._starts(self._episodes(GATHERED_STEPS), self._generator)))

    def _label(self, visited: np.ndarray) -> None:
        states, visits = np.unique(visited[(np.abs(visited) < 1e30).all(axis=1)], axis=0, return_counts=True)
        legal, scores = self._simulator.legal_actions(states), self._scores(states)
        costs = np.where(legal, scores, -np.inf).max(axis=1) - np.where(legal, scores, np.inf).min(axis=1)
        for state, action, weight in zip(states, greedy(scores, legal).tolist(), (visits * costs).tolist()):
            earlier = self._samples.pop(state.tobytes(), (state, action, 0.0))
            self._samples[state.tobytes()] = (state, action, earlier[2] + weight)

    def _fit(self, leaves: int) -> Tree:
        states, actions, weights = map(np.array, zip(*list(self._samples.values())[-MOST_SAMPLES:]))
        weights = weights + 1e-9 * (weights.max() or 1)
        if leaves == 1:
            return int(np.bincount(actions, weights).argmax())
        read = states[:, self._columns]
        inputs = np.where(self._one_hot, read == self._values, read)
        model = DecisionTreeClassifier(
            criterion="entropy", max_leaf_nodes=leaves, max_depth=DEEPEST, random_state=0
        )
        fitted = model.fit(inputs, actions, weights).tree_

        def convert(node: int, rows: np.ndarray) -> Tree:
            if fitted.children_left[node] < 0:
                return int(model.classes_[fitted.value[node].argmax()])
            feature = fitted.feature[node]
            values = inputs[rows, feature]
            is_low = values.astype(np.float32) <= fitted.threshold[node]
            low, high = (
                convert(fitted.children_left[node], rows[is_low]),
                convert(fitted.children_right[node], rows[~is_low]),
            )
            if low == high:
                return low
            if self._one_hot[feature]:
                return Split(int(self._columns[feature]), float(self._values[feature]), True, high, low)
            return Split(
                int(self._columns[feature]),
                _threshold(values[is_low].max(), values[~is_low].min()),
                False,
                low,
                high,
            )

        return convert(0, np.arange(len(states)))


def _threshold(below: float, above: float) -> float:
    """A short number from `below` up to `above`.

    On a lattice of exact floats it is a lattice point, which adds no cut points to the value function.
    Elsewhere it keeps clear of the values seen, so that rounding does not decide the comparison.
    """
    if below * 256 % 1 == 0 and above * 256 % 1 == 0:
        return float(below if below % 1 or above - below <= 1 else (below + above) // 2)
    quarter = (above - below) / 4
    candidates = (round(float(below + above) / 2, digits) for digits in range(17))
    return next((c for c in candidates if below + quarter < c < above - quarter), float(below))


def _actor(tree: Tree, simulator: Any) -> Actor:
    def act(states: np.ndarray, _: np.ndarray) -> np.ndarray:
        return simulator.ACTION_SPACE.repaired(states, decide(tree, states))

    return act
