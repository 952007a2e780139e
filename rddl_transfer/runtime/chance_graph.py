"""Successor distributions as one shared graph, in which a node draws one factor.

A node is a state with some fluents still open, and the list of distributions that will fill them in. Its
level is the length of that list, so level 0 holds the states. Equal nodes are made once. That is variable
elimination on the states that occur: the joint outcomes of a step are never listed.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rddl_transfer.runtime.numbering import Numbering
from rddl_transfer.runtime.state_codes import WORD_BITS
from rddl_transfer.runtime.states import Columns
from rddl_transfer.runtime.step_model import OUTCOMES_AT_ONCE, Factor, Spend, Transitions

HALF_WORD = 32


class Successors(NamedTuple):
    """For each state-action pair: the certain part of the next state, and the list of what is in doubt."""

    codes: np.ndarray
    lists: np.ndarray
    levels: np.ndarray


@dataclass(frozen=True, eq=False)
class Edges:
    """The finished graph. Nodes are numbered through all levels, states first."""

    sizes: list[int]
    # Runs of consecutive nodes, from level 1 up: their level, and (outcomes, nodes) children and chances.
    runs: list[tuple[int, np.ndarray, np.ndarray]]

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum([0, *self.sizes])

    def means(self, state_values: np.ndarray) -> np.ndarray:
        """The expected value at each node. It may be NaN where it is infinite."""
        values, first = np.empty(self.starts[-1]), self.sizes[0]
        values[:first] = state_values
        for level, children, chances in self.runs:
            below, last = values[self.starts[level - 1] :], first + children.shape[1]
            np.einsum("ij,ij->j", chances, below.take(children, mode="wrap"), out=values[first:last])
            first = last
        return values


class ChanceGraph:
    def __init__(self, transitions: Transitions, spend: Spend) -> None:
        self._transitions, self._spend, codes = transitions, spend, transitions.codes
        self.states = Numbering(codes.word_count)
        # A list is its first distribution and its rest, in one word. Number 0 is the empty list.
        self.lists = Numbering(1)
        self.lists.add(np.full((1, 1), 2**WORD_BITS - 1, np.uint64))
        # The outcomes of all distributions, one after another, and how many each has.
        self.widths = np.zeros(0, int)
        self._codes, self._chances = np.zeros((codes.word_count, 0), np.uint64), np.zeros(0)
        self._cases = [Numbering(len(factor.listing.given_is_bool)) for factor in transitions.factors]
        self._distributions = [np.zeros(0, np.uint64) for _ in transitions.factors]
        # A node's list goes in the upper half of its last word, if that is free, and else in one more.
        self._node_words = (codes.places[-1] + codes.bits[-1] + HALF_WORD - 1) // WORD_BITS + 1
        self._levels = [self.states, *(Numbering(self._node_words) for _ in transitions.factors)]
        self._runs: list[tuple[int, np.ndarray, np.ndarray]] = []

    def successors(self, state: Columns, action: Columns, wanted: np.ndarray) -> Successors:
        """For the pairs in the mask `wanted`, to whose shape the columns broadcast."""
        codes, count = self._transitions.codes, len(state)
        results = list(self._transitions.certain(state, action))
        certain = codes.from_columns(range(count), results[:count], wanted.shape)
        lists, levels = np.zeros(wanted.shape, np.uint64), np.zeros(wanted.shape, np.int16)
        for index, factor in reversed(list(enumerate(self._transitions.factors))):
            taken = 1 + len(factor.listing.given_is_bool)
            (in_doubt, *given), results = results[-taken:], results[:-taken]
            in_doubt = in_doubt & wanted
            if doubtful := int(np.count_nonzero(in_doubt)):
                given = [np.broadcast_to(values, wanted.shape)[in_doubt] for values in given]
                first = self._distribution_numbers(index, factor.listing.keys(given, doubtful))
                lists[in_doubt] = self.lists.add((first << np.uint64(HALF_WORD) | lists[in_doubt])[None])
                levels += in_doubt
        kept = np.flatnonzero(wanted)
        return Successors(
            certain.reshape(len(certain), -1).take(kept, axis=1), lists.take(kept), levels.take(kept)
        )

    def first_and_rest(self, lists: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        words = self.lists.keys[0].take(lists.astype(np.intp))
        return (words >> np.uint64(HALF_WORD)).astype(np.intp), words & np.uint64(2**HALF_WORD - 1)

    def add(self, successors: Successors) -> np.ndarray:
        """The node of each pair, as its number in its level. If `spend` raises, `edges` stays as it was."""
        numbers, runs = np.empty(len(successors.levels), np.int32), []
        tops = np.zeros((self._node_words, len(numbers)), np.uint64)
        tops[: len(successors.codes)] = successors.codes
        tops[-1] |= successors.lists << np.uint64(HALF_WORD)
        outcome_starts, new_nodes = self.widths.cumsum() - self.widths, tops[:, :0]
        for level in range(successors.levels.max(initial=0), -1, -1):
            nodes = self._levels[level]
            known, word_count = nodes.count, len(nodes.keys)
            distributions, rests = self.first_and_rest(new_nodes[-1] >> np.uint64(HALF_WORD))
            widths = self.widths[distributions]
            widest = int(widths.max(initial=1))
            self._spend(widest * len(widths))
            new_nodes[-1] = new_nodes[-1] & np.uint64(2**HALF_WORD - 1) | rests << np.uint64(HALF_WORD)
            size = max(1, OUTCOMES_AT_ONCE // widest)
            for first in range(0, len(widths), size):
                run = slice(first, first + size)
                # A narrower node repeats its last outcome, with no chance.
                ranks = np.arange(widths[run].max())[:, None]
                outcomes = outcome_starts[distributions[run]] + np.minimum(ranks, widths[run] - 1)
                children = np.repeat(new_nodes[:word_count, None, run], len(ranks), axis=1)
                children[: len(self._codes)] |= self._codes.take(outcomes, axis=1)
                found = nodes.add(children.reshape(word_count, -1)).reshape(outcomes.shape)
                runs.append((level + 1, found, self._chances.take(outcomes) * (ranks < widths[run])))
            entering = np.flatnonzero(successors.levels == level)
            numbers[entering] = nodes.add(tops[:word_count].take(entering, axis=1))
            new_nodes = nodes.keys[:, known:].copy()
        self._runs += runs
        return numbers

    def edges(self) -> Edges:
        """Short runs are joined, since each costs a few calls in every backup."""
        sizes = [self.states.count] + [0] * len(self._transitions.factors)
        bundles: list[tuple[int, list[np.ndarray], list[np.ndarray]]] = []
        filled = 0
        for level, children, chances in sorted(self._runs, key=lambda run: run[0]):
            continues = sizes[level] > 0 and len(bundles[-1][1][-1]) == len(children)
            if not continues or filled + children.size > OUTCOMES_AT_ONCE:
                bundles.append((level, [], []))
                filled = 0
            bundles[-1][1].append(children)
            bundles[-1][2].append(chances)
            filled += children.size
            sizes[level] += children.shape[1]
        return Edges(
            sizes, [(level, _joined(children), _joined(chances)) for level, children, chances in bundles]
        )

    def _distribution_numbers(self, index: int, keys: np.ndarray) -> np.ndarray:
        cases, known = self._cases[index], self._cases[index].count
        numbers = cases.add(keys)
        if cases.count > known:
            fresh = len(self.widths) + np.arange(cases.count - known, dtype=np.uint64)
            self._list_outcomes(self._transitions.factors[index], cases.keys[:, known:])
            self._distributions[index] = np.concatenate([self._distributions[index], fresh])
        return self._distributions[index].take(numbers)

    def _list_outcomes(self, factor: Factor, cases: np.ndarray) -> None:
        """Outcomes with no chance are dropped, and those that give the same values are merged."""
        all_widths, all_codes, all_chances = [self.widths], [self._codes], [self._chances]
        for chances, values in factor.listing.outcomes(cases, self._spend):
            possible = chances > 0
            codes = self._transitions.codes.from_columns(factor.fluents, values, chances.shape)
            keys = np.vstack([codes[:, possible], np.nonzero(possible)[0].astype(np.uint64)])
            order = np.lexsort(keys)
            keys = keys[:, order]
            firsts = np.flatnonzero(np.append(True, (keys[:, 1:] != keys[:, :-1]).any(axis=0)))
            all_widths.append(np.bincount(keys[-1, firsts].astype(np.intp)))
            all_codes.append(keys[:-1, firsts])
            all_chances.append(np.add.reduceat(chances[possible][order], firsts))
        self.widths = np.hstack(all_widths)
        self._codes, self._chances = np.hstack(all_codes), np.hstack(all_chances)


def _joined(arrays: list[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.hstack(arrays)
