"""The size budget of one reward. It counts work, not time, so the same input gives the same artifact."""

from __future__ import annotations

from rddl_transfer.errors import NotSymbolic

LIMITS = {"table values": 2**25, "transitions": 2**28, "multiplications": 2**34}


class Budget:
    def __init__(self, divisor: int = 1) -> None:
        self._limits = {kind: limit // divisor for kind, limit in LIMITS.items()}
        self._left = dict(self._limits)

    def check(self, kind: str, amount: int) -> None:
        if amount > self._left[kind]:
            raise NotSymbolic(f"it is over the size budget of {self._limits[kind]:,} {kind}")

    def spent(self, kind: str) -> int:
        return self._limits[kind] - self._left[kind]

    def spend(self, kind: str, amount: int) -> None:
        self.check(kind, amount)
        self._left[kind] -= amount
