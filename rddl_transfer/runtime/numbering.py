"""A hash table that numbers many keys at a time. It compares whole keys, so a collision merges nothing."""

import numpy as np

# 2^64 divided by the golden ratio, as in Knuth's multiplicative hashing.
GOLDEN_MULTIPLIER = 0x9E3779B97F4A7C15


class Numbering:
    """Gives distinct keys the numbers 0, 1, 2 and so on. N keys are a (words, N) array of uint64."""

    def __init__(self, word_count: int) -> None:
        self.count = 0
        self._keys = np.empty((word_count, 0), np.uint64)
        self._slots = np.empty(0, np.int32)

    @property
    def keys(self) -> np.ndarray:
        return self._keys[:, : self.count]

    def keys_of(self, numbers: np.ndarray) -> np.ndarray:
        """Taking them from `keys`, which has gaps, would copy all of it first."""
        return self._keys.take(numbers, axis=1)

    def add(self, keys: np.ndarray) -> np.ndarray:
        """The number of each key. The new ones are added to the end of `keys`."""
        keys = np.ascontiguousarray(keys)
        self._reserve(self.count + keys.shape[1])
        slots = self._first_slots(keys)
        numbers = self._claim(slots, keys)
        pending = self._differ(numbers, keys)
        while len(pending):
            slots[pending] = tried = (slots[pending] + 1) % len(self._slots)
            waiting = keys.take(pending, axis=1)
            numbers[pending] = held = self._claim(tried, waiting)
            pending = pending[self._differ(held, waiting)]
        return numbers

    def _claim(self, slots: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """The number in each slot, after one of the keys that want an empty slot has got it."""
        held = self._slots.take(slots)
        claimants = np.flatnonzero(held < 0)
        if len(claimants):
            wanted = slots[claimants]
            self._slots[wanted] = claimants
            winners = claimants[self._slots[wanted] == claimants]
            first, self.count = self.count, self.count + len(winners)
            self._slots[slots[winners]] = np.arange(first, self.count)
            self._keys[:, first : self.count] = keys.take(winners, axis=1)
            held[claimants] = self._slots[wanted]
        return held

    def _differ(self, numbers: np.ndarray, keys: np.ndarray) -> np.ndarray:
        return np.flatnonzero((self.keys_of(numbers) != keys).any(axis=0))

    def _first_slots(self, keys: np.ndarray) -> np.ndarray:
        mixed = np.zeros(keys.shape[1], np.uint64)
        for word in keys:
            mixed ^= word
            mixed *= np.uint64(GOLDEN_MULTIPLIER)
            # A float's low bits are often all 0, and a product only carries upwards.
            mixed ^= mixed >> np.uint64(32)
        mixed *= np.uint64(GOLDEN_MULTIPLIER)
        mixed >>= np.uint64(65 - len(self._slots).bit_length())
        return mixed.view(np.int64)

    def _reserve(self, count: int) -> None:
        """Keeps at least half of the slots empty."""
        if 2 * count < len(self._slots):
            return
        keys, room = self.keys, 2 ** max(count.bit_length(), 8)
        self._keys, self._slots = np.empty((len(keys), room), np.uint64), np.full(2 * room, -1, np.int32)
        self._keys[:, : self.count] = keys
        numbers, slots = np.arange(self.count), self._first_slots(keys)
        while len(numbers):
            is_empty = self._slots[slots] < 0
            self._slots[slots[is_empty]] = numbers[is_empty]
            lost = self._slots[slots] != numbers
            numbers, slots = numbers[lost], (slots[lost] + 1) % len(self._slots)
