"""What the public functions accept, in the one form that the compiler takes."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

PathLike = str | os.PathLike[str]
# A file, or a problem of rddlrepository by its name or an instance of it by its number.
PathOrName = PathLike | int
Overrides = Sequence[str] | Mapping[str, bool | int | float | str]
# One source policy, or a list of them. docs/policies.md says what each may be.
Policies = Any


def policy_list(policy: Policies) -> list[Any]:
    if isinstance(policy, list | tuple):
        return list(policy)
    return [] if policy is None else [policy]


def setting_list(overrides: Overrides) -> list[str]:
    if isinstance(overrides, Mapping):
        return [f"{name}={rddl_value(value)}" for name, value in overrides.items()]
    return [overrides] if isinstance(overrides, str) else list(overrides)


def rddl_value(value: Any) -> str:
    return value if isinstance(value, str) else str(value).lower()
