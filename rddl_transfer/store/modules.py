"""Loading a generated module, which runs its Python."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

from rddl_transfer.errors import InputError
from rddl_transfer.store.migration import migrate

SHARED_NAMES = ("STATE_FLUENTS", "ACTIONS", "DISCOUNT", "encode", "legal_actions")
MODULE_NAMES = {
    "lower_bound.py": (*SHARED_NAMES, "GUARANTEE", "SLACK", "lower_bound", "source_q", "source_action"),
    "simulator.py": (*SHARED_NAMES, "HORIZON", "EPISODE_DISCOUNT", "START", "NOISE", "reset", "step"),
    **dict.fromkeys(("policy.py", "given_policy.py"), (*SHARED_NAMES, "act", "Agent")),
}


class LoadedModule(ModuleType):
    """It pickles as its text, so agents and environments can go to other processes."""

    def __init__(self, source: str | bytes, filename: str) -> None:
        super().__init__(Path(filename).stem)
        self.__origin = (source, filename)

    def __reduce__(self) -> tuple[Any, ...]:
        return load_module, self.__origin


@lru_cache(maxsize=6)
def load_module(source: str | bytes, filename: str) -> Any:
    """A module of any format version, as the protocol for its file name describes it."""
    module = LoadedModule(source, filename)
    names = vars(module)
    try:
        exec(compile(source, filename, "exec", dont_inherit=True), names)
    except Exception as error:
        place = f":{error.lineno or 1}:{error.offset or 1}" if isinstance(error, SyntaxError) else ""
        cause = error.msg if isinstance(error, SyntaxError) else repr(error)
        raise InputError(f"{filename}{place}: the artifact is damaged: {cause}") from error
    for wanted in MODULE_NAMES[Path(filename).name]:
        if wanted not in names:
            raise InputError(f"{filename}: the artifact is damaged: it lacks {wanted}")
    if "OBJECTIVE" not in names:
        migrate(names)
    if not names.get("IS_WHOLE"):
        raise InputError(f"{filename}: the artifact is damaged: it is cut off")
    return module
