"""The hyper-parameters that all methods share."""

from __future__ import annotations

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from rddl_transfer.errors import InputError, check_number, unknown

METHODS = ("dqn", "md-dqn", "ppr", "warm-start", "md-dqn-plus")
PLUS = DEFAULT_METHOD = "md-dqn-plus"
EVALUATE_EVERY = 10


def _option(default: float, low: float, high: float, meaning: str) -> Any:
    return field(default=default, metadata={"range": (low, high), "help": meaning})


@dataclass(frozen=True)
class Settings:
    width: int = _option(64, 1, 4096, "Units in each hidden layer.")
    layers: int = _option(2, 1, 16, "Hidden layers.")
    batch_size: int = _option(64, 1, 8192, "Transitions in each update; there is one update a step.")
    learning_rate: float = _option(0.001, 0, 1, "Adam's step size.")
    tau: float = _option(0.03, 0, 1, "How fast the target network follows.")
    epsilon_start: float = _option(1.0, 0, 1, "The first share of random actions.")
    epsilon_end: float = _option(0.1, 0, 1, "The last share of random actions.")
    epsilon_episodes: int = _option(60, 1, 10**9, "Episodes over which that share falls.")
    replay_size: int = _option(50_000, 1, 10**7, "Transitions kept for each seed.")
    evaluation_episodes: int = _option(64, 32, 10**5, "Fresh episodes behind each point of a curve.")
    rollout_budget: int = _option(250, 0, 10**9, "Rollout steps of md-dqn for each training step.")
    prior_effort: float = _option(0.2, 0, 1000, "Work on md-dqn-plus's prior where the bound is not proven.")

    def __post_init__(self) -> None:
        for option in fields(self):
            value, (low, high) = getattr(self, option.name), option.metadata["range"]
            check_number(option.name, value, low, high, whole=option.type == "int")

    def updated(self, changes: Mapping[str, Any]) -> Settings:
        known = [option.name for option in fields(self)]
        for name in changes.keys() - known:
            raise unknown("setting", name, known)
        return replace(self, **changes)


def read_config(path: Path) -> dict[str, Any]:
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig", errors="replace"))
    except OSError as error:
        raise InputError(f"{path}: cannot read this file: {error.strerror}") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: {error}") from error
    return canonical(content, f"{path}: ")


def canonical(options: Mapping[str, Any], place: str = "") -> dict[str, Any]:
    """Each option under its one name, so that a later source of options overrides an earlier one."""
    named: dict[str, Any] = {}
    for spelling, value in options.items():
        name = "methods" if spelling == "method" else spelling.replace("-", "_")
        if name in named:
            raise InputError(f"{place}'{spelling}' is given twice, in two spellings")
        named[name] = value
    return named
