"""A decision tree over the columns of a state array. A leaf is an index into the joint actions."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


class Split(NamedTuple):
    """`state[column] <= value`, or `== value`."""

    column: int
    value: float
    is_equality: bool
    then: Tree
    otherwise: Tree


Tree = Split | int


def decide(tree: Tree, states: np.ndarray) -> np.ndarray:
    actions = np.empty(len(states), int)
    pending = [(tree, np.arange(len(states)))]
    while pending:
        node, rows = pending.pop()
        if not isinstance(node, Split):
            actions[rows] = node
        elif len(rows):
            values = states[rows, node.column]
            holds = values == node.value if node.is_equality else values <= node.value
            pending += [(node.then, rows[holds]), (node.otherwise, rows[~holds])]
    return actions


def leaf_actions(tree: Tree) -> list[int]:
    return leaf_actions(tree.then) + leaf_actions(tree.otherwise) if isinstance(tree, Split) else [tree]
