"""The size budget of one reward. It counts work, not time, so the same input gives the same artifact."""

from __future__ import annotations

from rddl_transfer.errors import NotSymbolic

LIMITS = {"table values": 2**25, "transitions": 2**28, "multiplications": 2**34}


class Budget:
    def __init__(self) -> None:
        self._left = dict(LIMITS)

    def check(self, kind: str, amount: int) -> None:
        if amount > self._left[kind]:
            raise NotSymbolic(f"it is over the size budget of {LIMITS[kind]:,} {kind}")

    def spend(self, kind: str, amount: int) -> None:
        self.check(kind, amount)
        self._left[kind] -= amount
