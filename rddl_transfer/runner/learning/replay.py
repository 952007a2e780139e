"""The replay buffer of every seed, in one tensor."""

from __future__ import annotations

import numpy as np
import torch

from rddl_transfer.store.folders import Arrays

Batch = dict[str, torch.Tensor]


class Replay:
    def __init__(self, seeds: int, capacity: int, widths: dict[str, int], device: str) -> None:
        self.capacity, self._widths, self.device = capacity, widths, device
        self.rows = np.zeros((seeds, capacity, sum(widths.values())), np.float32)
        ends = np.cumsum(list(widths.values())).tolist()
        self.fields = {
            name: self.rows[:, :, end - width : end] for (name, width), end in zip(widths.items(), ends)
        }
        self._flat = torch.from_numpy(self.rows).view(seeds * capacity, -1)
        self._first_rows = np.arange(seeds)[:, None] * capacity
        self._batch = torch.empty(0)
        self._views: Batch = {}

    def add(self, step: int, transition: dict[str, np.ndarray]) -> None:
        slot = step % self.capacity
        for name, values in transition.items():
            self.fields[name][:, slot] = values if values.ndim == 2 else values[:, None]

    def memory(self, stored: int) -> Arrays:
        return {f"replay_{name}": field[:, :stored] for name, field in self.fields.items()}

    def recall(self, stored: int, arrays: Arrays) -> None:
        for name, field in self.fields.items():
            field[:, :stored] = arrays[f"replay_{name}"]

    def sample(self, stored: int, uniforms: np.ndarray) -> Batch:
        """Views that the next call overwrites, each shaped (seeds, batch, width)."""
        rows = (uniforms * min(stored, self.capacity)).astype(np.int64) + self._first_rows
        if not self._views:
            self._batch = torch.empty(rows.size, self._flat.shape[1], device=self.device)
            parts = self._batch.view(*rows.shape, -1).split(list(self._widths.values()), 2)
            self._views = dict(zip(self._widths, parts))
        if self._batch.is_cpu:
            torch.index_select(self._flat, 0, torch.from_numpy(rows.ravel()), out=self._batch)
        else:
            self._batch.copy_(self._flat[rows.ravel()])
        return self._views
