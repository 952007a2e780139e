"""The options of `compile` and `solve`, checked before any work starts."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real

from rddl_transfer.devices import check_device
from rddl_transfer.errors import InputError, check_number, unknown

OBJECTIVES = ("discounted", "episode")
SOURCE_Q = ("auto", "symbolic", "sampled", "network")
MOST_EFFORT = 10_000


@dataclass(frozen=True)
class Options:
    objective: str = "discounted"
    # The option --horizon, which is a number of backups.
    horizon: int | None = None
    discount: float | None = None
    source_q: str = "auto"
    source_episodes: int | None = None
    cache: bool = True

    def __post_init__(self) -> None:
        if self.objective not in OBJECTIVES:
            raise unknown("--objective", str(self.objective), OBJECTIVES)
        if self.source_q not in SOURCE_Q:
            raise unknown("--source-q", str(self.source_q), SOURCE_Q)
        for name in ("horizon", "source_episodes"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), 1, 10**9, whole=True)
        for name in ("horizon", "discount"):
            if self.objective == "episode" and getattr(self, name) is not None:
                raise InputError(
                    f"--{name} cannot go with --objective episode, which is the instance's own horizon and "
                    f"discount; --set {name}=... changes the target's"
                )
        if self.discount is not None and not (
            isinstance(self.discount, Real) and 0 <= float(self.discount) < 1
        ):
            raise InputError(f"the discount must be at least 0 and below 1, found {self.discount!r}")


@dataclass(frozen=True)
class Work:
    """How hard the solver tries. It counts work and not time, so a seed repeats."""

    effort: float = 1.0
    seed: int = 0
    device: str = "cpu"

    def __post_init__(self) -> None:
        check_number("effort", self.effort, 0, MOST_EFFORT, whole=False)
        check_number("seed", self.seed, 0, 2**32 - 1, whole=True)
        check_device(self.device)
