"""Run-time objects as the Python that builds them again. Text is always written as an escaped literal."""

from __future__ import annotations

import dataclasses
import math
import re
from collections import Counter
from typing import Any

import numpy as np

from rddl_transfer.codegen.functions import Function
from rddl_transfer.runtime.packing import pack

# Up to this many numbers are shorter, and clearer, written out than packed.
LONGEST_PLAIN_ARRAY = 8
# A file inside a file is packed: its escapes would double with each level.
LONGEST_PLAIN_TEXT = 2000


class Literals:
    """Each generated function and each dataclass gets a private definition, so each is written once.

    A dataclass is built on first use: a caller pays only for the tables that it reads.
    """

    def __init__(self) -> None:
        self.definitions: list[str] = []
        # The names from `runtime/` that the code so far reads.
        self.needed: set[str] = {"np"}
        self._written: dict[int, tuple[Any, str]] = {}
        self._counts: Counter[str] = Counter()

    def __call__(self, value: Any) -> str:
        if dataclasses.is_dataclass(value):
            if id(value) not in self._written:
                self._written[id(value)] = (value, self._define(value))
            return self._written[id(value)][1]
        if isinstance(value, np.ndarray):
            return self._array(value)
        if isinstance(value, np.generic):
            return self(value.item())
        if isinstance(value, float):
            return repr(value) if math.isfinite(value) else f'float("{value}")'
        if isinstance(value, dict):
            return "{" + ", ".join(f"{self(key)}: {self(entry)}" for key, entry in value.items()) + "}"
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            self.needed.add(type(value).__name__)
            return f"{type(value).__name__}({', '.join(map(self, value))})"
        if isinstance(value, tuple):
            return f"({self(value[0])},)" if len(value) == 1 else f"({', '.join(map(self, value))})"
        if isinstance(value, list):
            return f"[{', '.join(map(self, value))}]"
        if isinstance(value, str) and len(value) > LONGEST_PLAIN_TEXT:
            return f"{self._array(np.frombuffer(value.encode(), np.uint8))}.tobytes().decode()"
        assert value is None or isinstance(value, int | str), f"cannot write out a {type(value).__name__}"
        return ascii(value)

    def _array(self, array: np.ndarray) -> str:
        if array.size <= LONGEST_PLAIN_ARRAY and array.ndim == 1:
            return f'np.array({self(array.tolist())}, "{array.dtype.str}")'
        self.needed.add("unpack")
        return f'unpack("{array.dtype.str}", {array.shape}, b"{pack(array)}")'

    def _define(self, value: Any) -> str:
        if isinstance(value, Function):
            name = self._fresh(value.name)
            self.needed |= value.body.helpers
            self.definitions.append(f'@np.errstate(all="ignore")\n{value.source(name)}'.rstrip())
            return name
        kind = type(value).__name__
        arguments = "".join(
            f"        {field.name}={self(getattr(value, field.name))},\n"
            for field in dataclasses.fields(value)
            if field.init
        )
        name = self._fresh(re.sub("(?<=.)(?=[A-Z])", "_", kind).lower())
        self.needed |= {kind, "cache"}
        self.definitions.append(f"@cache\ndef {name}():\n    return {kind}(\n{arguments}    )")
        return f"{name}()"

    def _fresh(self, stem: str) -> str:
        self._counts[stem] += 1
        return f"_{stem}_{self._counts[stem]}"
