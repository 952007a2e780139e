"""What the engine may spend. It counts work, not time, so the same input gives the same artifact."""

from __future__ import annotations

from dataclasses import dataclass

from rddl_transfer.errors import NotSymbolic

# For one reward: about 1 GiB, and some ten seconds each.
LIMITS = {"table values": 2**25, "transitions": 2**28, "multiplications": 2**34}


@dataclass(frozen=True)
class Budget:
    # Under the discounted objective, Q gets this many backups and then a tail. None runs to convergence.
    backups: int | None = None
    # A factor on the limits of time. More effort allows no larger table.
    effort: float = 1.0


class Meter:
    """What is left of the limits, or of a share of them."""

    def __init__(self, share: float) -> None:
        self.share = share
        shares = dict.fromkeys(LIMITS, share) | {"table values": min(share, 1.0)}
        self._limits = {kind: int(limit * shares[kind]) for kind, limit in LIMITS.items()}
        self._left = dict(self._limits)

    def check(self, kind: str, amount: float) -> None:
        if amount > self._left[kind]:
            raise NotSymbolic(f"it is over the size budget of {self._limits[kind]:,} {kind}")

    def spend(self, kind: str, amount: float) -> None:
        self.check(kind, amount)
        self._left[kind] -= int(amount)
