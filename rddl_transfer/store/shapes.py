"""The types that our JSON files must have, at every depth that we read.

A shape is a type, None, a set of strings, a tuple of alternatives, `[item]`, `[first, second]`,
`{str: value}`, or a dict of fields, in which a name that ends in `?` may be absent. `float` takes any
finite number.
"""

from __future__ import annotations

import sys
from typing import Any

STAGE = {"name": str, "seconds": float, str: (float, bool, None)}
TASK_TEXTS = {"domain": str, "instance": str}
SUMMARY_SHAPE = {
    "identical": bool,
    "changes": [{"non_fluent": str, "source": str, "target": str}],
    "reward": str,
    "xadd": {"nodes": (int, None), "left_out": (str, None)},
    "notes": [str],
    "stages": [STAGE],
    "tasks": {"source": TASK_TEXTS, "target": TASK_TEXTS},
    "files?": {str: str},
}
POLICY_REPORT = {
    "kind": str,
    "origin": str,
    "form": {"rules", "tree", "network", "kept"},
    "fallback": (str, None),
    "leaves?": int,
    "fidelity?": float,
    **{f"{name}_return?": (float, None) for name in ("teacher", "tree", "network")},
    **{f"{name}_interval?": ([float, float], None) for name in ("teacher", "tree", "network")},
}
TERM = {"part": str, "reward": str, "guarantee": str, "reason": (str, None), "cells": int, "backups": int}
SOLVED = {
    "method": str,
    "effort": float,
    "seed": int,
    "improved": bool,
    "interrupted": bool,
    "model_steps": int,
}
ESTIMATE = {"mean": float, "low": float, "high": float, "exact": bool}
MANIFEST_SHAPE = {
    "inputs": {str: {"name": str, "sha256": str}},
    "options": dict,
    "objective": {"discounted", "episode"},
    "discount": float,
    "guarantee": {"proven", "sampled", "estimated"},
    "slack": (float, None),
    "tight": bool,
    "terms": [TERM],
    "policy": POLICY_REPORT,
    "policies?": [POLICY_REPORT],
    "solved": (SOLVED, None),
    "values": {str: (ESTIMATE, None)},
    "notes": [str],
    "stages": [STAGE],
    "files": {str: str},
}


def misfit(value: Any, shape: Any, place: str = "") -> str | None:
    """The place of the first part of `value` that is missing or has another type, as `terms[0].cells`."""
    if isinstance(shape, tuple):
        places = [misfit(value, alternative, place) for alternative in shape]
        return None if None in places else max(places, key=lambda found: len(found or ""))
    if isinstance(shape, list) and isinstance(value, list) and len(shape) in (1, len(value)):
        parts = [(item, shape[index % len(shape)], f"{place}[{index}]") for index, item in enumerate(value)]
    elif isinstance(shape, dict) and isinstance(value, dict):
        prefix = f"{place}." if place else ""
        for name in shape:
            if name is not str and not name.endswith("?") and name not in value:
                return prefix + name
        others = shape.get(str, object)
        parts = [(value[key], shape.get(key, shape.get(f"{key}?", others)), prefix + key) for key in value]
    else:
        return None if _is_scalar(value, shape) else place
    return next(filter(None, (misfit(*part) for part in parts)), None)


def _is_scalar(value: Any, shape: Any) -> bool:
    if isinstance(shape, set):
        return isinstance(value, str) and value in shape
    if shape is float:
        return type(value) in (int, float) and abs(value) <= sys.float_info.max
    return value is None if shape is None else shape is object or type(value) is shape
