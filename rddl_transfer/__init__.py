"""The best policy for an RDDL task whose reward has changed, with bounds on Q*.

Each name loads its module on first use, so that importing the package is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rddl_transfer.artifact import Artifact, load_artifact
    from rddl_transfer.audit.verification import Verdict, verify
    from rddl_transfer.commands import compile, diff, solve
    from rddl_transfer.demonstration import demo
    from rddl_transfer.errors import InputError, LimitError, RddlTransferError
    from rddl_transfer.evaluation import evaluate
    from rddl_transfer.runner.agents import load_agent
    from rddl_transfer.runner.runs.folder import Run
    from rddl_transfer.sweeping import sweep
    from rddl_transfer.training import train
    from rddl_transfer.views.inspection import inspect
    from rddl_transfer.views.reporting import report

__all__ = [
    "Artifact", "InputError", "LimitError", "RddlTransferError", "Run", "Verdict",
    "compile", "demo", "diff", "evaluate", "inspect", "load_agent", "load_artifact",
    "report", "solve", "sweep", "train", "verify",
]  # fmt: skip

_HOMES = {
    "artifact": ("Artifact", "load_artifact"),
    "audit.verification": ("Verdict", "verify"),
    "commands": ("compile", "diff", "solve"),
    "demonstration": ("demo",),
    "errors": ("InputError", "LimitError", "RddlTransferError"),
    "evaluation": ("evaluate",),
    "runner.agents": ("load_agent",),
    "runner.runs.folder": ("Run",),
    "sweeping": ("sweep",),
    "training": ("train",),
    "views.inspection": ("inspect",),
    "views.reporting": ("report",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
