"""What an exploration may cost. It counts work, not time, so the same input gives the same answer."""

from __future__ import annotations

import math

from rddl_transfer.errors import NotSymbolic

# The unit is one edge of the graph: 12 bytes, and about 2 ns in each backup.
PAIR_SIZE = 2
# About 1 GiB, and 20 s for a horizon of 40.
LARGEST_SIZE = 80_000_000
LONGEST_FULL_SIZE_HORIZON = 40
# Past this many words a state, finding the nodes costs more than backing them up, and grows with the words.
FULL_SIZE_WORDS = 2
# Values of a state at a number of steps left. They are held as float64 while solving.
MOST_VALUES = 64_000_000
# Effort beyond this buys more backups, but no more memory.
MOST_MEMORY_EFFORT = 2.0
# Less effort than this would save no time that anyone could notice.
LEAST_EFFORT = 1 / 32
# A step deeper takes about half a millisecond of NumPy calls, however few states it finds.
GREATEST_DEPTH = 4096
# The NumPy calls of a backup cost as much as this size.
BACKUP_SIZE = 16_384
# What no episode needs is explored while it adds at most this size and depth, and this multiple of the rest.
SPARE_SIZE, SPARE_DEPTH, SPARE_MULTIPLE = 2_000_000, 256, 3


class Budget:
    def __init__(self, effort: float, horizon: int, state_words: int = 1) -> None:
        self.effort = effort = max(effort, LEAST_EFFORT)
        self._width = max(1.0, state_words / FULL_SIZE_WORDS)
        memory = min(effort, MOST_MEMORY_EFFORT)
        self._backup_work = effort * LARGEST_SIZE * LONGEST_FULL_SIZE_HORIZON
        self.limit = min(memory * LARGEST_SIZE / self._width, self._backup_work / horizon - BACKUP_SIZE)
        self.most_states = memory * MOST_VALUES / horizon
        self.spent, self._depth, self._greatest_depth = 0, 0, effort * GREATEST_DEPTH
        if self.limit <= 0:
            raise NotSymbolic(f"a horizon of {horizon:,} is over the budget of backups")

    def check(self, size: float, states: float = 0) -> None:
        """Refuse if so much more would be too much, or so many states in all."""
        if self.spent + size > self.limit or states > self.most_states:
            raise NotSymbolic("the states that the start can reach are over the size budget")

    def spend(self, size: int) -> None:
        self.check(size)
        self.spent += size

    def deepen(self) -> None:
        self._depth += 1
        if self._depth > self._greatest_depth:
            raise NotSymbolic(f"the start still reaches new states after {self._depth - 1:,} steps")

    def keep_only_spare(self) -> None:
        self.limit = min(self.limit, (1 + SPARE_MULTIPLE) * self.spent + SPARE_SIZE / self._width)
        self._greatest_depth = min(self._greatest_depth, (1 + SPARE_MULTIPLE) * self._depth + SPARE_DEPTH)

    def most_backups(self) -> int:
        """For the discounted objective, which needs many times the backups of an episode."""
        return math.ceil(4 * self._backup_work / (self.spent + BACKUP_SIZE))
