"""The time and the size of each stage."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

Listener = Callable[[str], None]


class Stages:
    def __init__(self, listener: Listener | None) -> None:
        self.records: list[dict[str, Any]] = []
        self._listener = listener

    @contextmanager
    def __call__(self, name: str) -> Iterator[dict[str, Any]]:
        """The stage adds its sizes to the record that this yields."""
        if self._listener:
            self._listener(name)
        record: dict[str, Any] = {"name": name}
        started = time.perf_counter()
        yield record
        self.records.append(record | {"seconds": round(time.perf_counter() - started, 4)})
