"""What an exploration may cost. It counts work, not time, so the same input gives the same answer."""

from __future__ import annotations

import math

from rddl_transfer.errors import NotSymbolic

# The unit is one edge of the graph: 12 bytes, and about 2 ns in each backup.
PAIR_SIZE = 2
# About 1 GiB, and 20 s for a horizon of 40.
LARGEST_SIZE = 80_000_000
LONGEST_FULL_SIZE_HORIZON = 40
# Values of a state at a number of steps left. They are held as float64 while solving.
MOST_VALUES = 64_000_000
# Effort beyond this buys more backups, but no more memory.
MOST_MEMORY_EFFORT = 2.0
# Less effort than this would save no time that anyone could notice.
LEAST_EFFORT = 1 / 32
# The NumPy calls of one round of exploring cost as much as this size, however few states it has.
ROUND_SIZE = 4096
# A backup's calls cost as much as this.
BACKUP_SIZE = 16_384


class Budget:
    def __init__(self, effort: float, horizon: int) -> None:
        self.effort = effort = max(effort, LEAST_EFFORT)
        memory = min(effort, MOST_MEMORY_EFFORT)
        self._backup_work = effort * LARGEST_SIZE * LONGEST_FULL_SIZE_HORIZON
        self.limit = min(memory * LARGEST_SIZE, self._backup_work / horizon - BACKUP_SIZE)
        self.most_states = memory * MOST_VALUES / horizon
        self.spent = 0
        if self.limit <= 0:
            raise NotSymbolic(f"a horizon of {horizon:,} is over the budget of backups")

    def check(self, size: float, states: float = 0) -> None:
        """Refuse if so much more would be too much, or so many states in all."""
        if self.spent + size > self.limit or states > self.most_states:
            raise NotSymbolic("the states that the start can reach are over the size budget")

    def spend(self, size: int) -> None:
        self.check(size)
        self.spent += size

    def most_backups(self) -> int:
        """For the discounted objective, which needs many times the backups of an episode."""
        return math.ceil(4 * self._backup_work / (self.spent + BACKUP_SIZE))
