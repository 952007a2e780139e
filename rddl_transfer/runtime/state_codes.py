"""States packed into 64-bit words. Two states are equal exactly when their codes are."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rddl_transfer.runtime.states import Columns

WORD_BITS = 64


@dataclass(frozen=True, eq=False)
class StateCodes:
    """N codes are a (words, N) array. A fluent that takes a whole word keeps the bits of its float."""

    # For each fluent: its bits, the place of its lowest bit (these rise), and the value stored as 0.
    bits: tuple[int, ...]
    places: tuple[int, ...]
    lows: tuple[float, ...]
    is_bool: tuple[bool, ...]

    @cached_property
    def word_count(self) -> int:
        return self.places[-1] // WORD_BITS + 1

    def from_columns(self, fluents: Sequence[int], columns: Columns, shape: tuple[int, ...]) -> np.ndarray:
        """Codes, (words, *shape), in which only these fluents are set. Each value must fit its bits."""
        codes = np.zeros((self.word_count, *shape), np.uint64)
        # Bools are gathered in bytes first, which moves an eighth of the memory.
        gathered: dict[int, np.ndarray] = {}
        for fluent, values in zip(fluents, columns):
            place = self.places[fluent]
            if self.is_bool[fluent]:
                flags = values.view(np.uint8) * np.uint8(1 << place % 8)
                gathered[place // 8] = gathered.get(place // 8, np.uint8(0)) | flags
                continue
            numbers = np.asarray(values - self.lows[fluent], float)
            field = _bits_of(numbers) if self.bits[fluent] == WORD_BITS else numbers.astype(np.uint64)
            codes[place // WORD_BITS] |= field << np.uint64(place % WORD_BITS)
        for byte, flags in gathered.items():
            codes[byte // 8] |= flags.astype(np.uint64) << np.uint64(byte % 8 * 8)
        return codes

    def from_rows(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The codes of an (N, D) array, and a mask of the rows that have one."""
        lows, largest, is_float, shifts, word_starts = self._layout
        numbers = states - lows
        fields = np.fmin(np.fmax(numbers, 0.0), largest).astype(np.uint64)
        fits = ((fields + lows == states) | is_float).all(axis=1)
        fields[:, is_float] = _bits_of(numbers[:, is_float])
        return np.bitwise_or.reduceat(fields << shifts, word_starts, axis=1).T, fits

    def columns(self, codes: np.ndarray) -> Columns:
        planes = np.ascontiguousarray(codes.T, "<u8").view(np.uint8).T.copy()
        columns = []
        for bits, place, low, is_bool in zip(self.bits, self.places, self.lows, self.is_bool):
            word = codes[place // WORD_BITS]
            if is_bool:
                columns.append(planes[place // 8] & np.uint8(1 << place % 8) != 0)
            elif bits == WORD_BITS:
                columns.append(word.view(float))
            else:
                columns.append((word >> np.uint64(place % WORD_BITS) & np.uint64(2**bits - 1)) + float(low))
        return columns

    @cached_property
    def _layout(self) -> tuple[np.ndarray, ...]:
        bits, (words, shifts) = np.array(self.bits), np.divmod(self.places, WORD_BITS)
        is_float = bits == WORD_BITS
        largest = np.where(is_float, 0.0, 2.0**bits - 1)
        word_starts = words.searchsorted(np.arange(self.word_count))
        return np.array(self.lows), largest, is_float, shifts.astype(np.uint64), word_starts


def _bits_of(numbers: np.ndarray) -> np.ndarray:
    """Zero and NaN each come with either sign, and get one code."""
    return np.where(np.isnan(numbers), np.nan, numbers + 0.0).view(np.uint64)


def sortable(codes: np.ndarray) -> np.ndarray:
    """One comparable item for each code."""
    if len(codes) == 1:
        return codes[0]
    return np.ascontiguousarray(codes.T, ">u8").view(f"S{8 * len(codes)}")[:, 0]
