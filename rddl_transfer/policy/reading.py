"""Whatever a user gives as a policy, as rules or as a teacher.

Torch, JAX and pyRDDLGym are slow to load, so each is imported only for a policy that needs it.
"""

from __future__ import annotations

import inspect
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from rddl_transfer.errors import InputError, RddlTransferError
from rddl_transfer.policy.agents import agent_teacher
from rddl_transfer.policy.callables import EXPECTED, callable_teacher
from rddl_transfer.policy.outputs import RunReader, artifact_teacher, module_teacher, trained_teacher
from rddl_transfer.policy.teachers import SourceTask, Teacher
from rddl_transfer.store.artifact import MANIFEST, POLICY, SUMMARY, StoredArtifact

TEACHER_SUFFIXES = (".py", ".zip", ".npz")
USERS_MODULE = "rddl_transfer_user_policy"


def path_of(spec: Any) -> Path | None:
    """The file or folder that `spec` names. An artifact or a run stands for its folder."""
    if isinstance(spec, str | os.PathLike):
        return Path(spec)
    is_ours = type(spec).__module__.startswith("rddl_transfer.")
    return spec.path if is_ours and hasattr(spec, "path") else None


def is_rules(path: Path) -> bool:
    return not os.path.isdir(path) and path.suffix.lower() not in TEACHER_SUFFIXES


def artifact_at(path: Path) -> StoredArtifact | None:
    artifact = StoredArtifact(path)
    return artifact if any(os.path.lexists(path / name) for name in (MANIFEST, SUMMARY)) else None


def read_teacher(spec: Any, task: SourceTask, read_run: RunReader) -> Teacher:
    path = path_of(spec)
    if path is None:
        return _object_teacher(spec, task)
    if artifact := artifact_at(path):
        return artifact_teacher(artifact, task)
    if os.path.isfile(path / POLICY):
        report = {"kind": "run", "origin": f"the best agent of the run {path.absolute().name}"}
        return module_teacher(_content(path / POLICY), path / POLICY, task, report)
    if os.path.isdir(path) or path.suffix.lower() == ".npz":
        return trained_teacher(path, read_run, task)
    if path.suffix.lower() == ".zip":
        from rddl_transfer.policy.sb3.files import file_teacher

        return file_teacher(path, task)
    content = _content(path)
    names = _run(content, path)
    if "policy" in names:
        return _object_teacher(names["policy"], task)
    if {"ACTION_SPACE", "Agent"} <= names.keys():
        return module_teacher(content, path, task, {"kind": "module", "origin": f"the module {path.name}"})
    raise InputError(f"{path}: this file must define `policy`: a function, an agent or a model")


@contextmanager
def users_file(path: Path | None) -> Iterator[None]:
    """While a FILE.py runs it can import its neighbours, and its errors are reported at their line in it."""
    if path is None or path.suffix.lower() != ".py":
        yield
        return
    folder = str(path.absolute().parent)
    sys.path.insert(0, folder)
    try:
        yield
    except SyntaxError as error:
        raise InputError(f"{error.filename}:{error.lineno or 1}:{error.offset or 1}: {error.msg}") from error
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path.absolute())]
        if not frames:
            if isinstance(error, RddlTransferError) and not str(error).startswith(str(path)):
                raise type(error)(f"{path}: {error}") from error
            raise
        place = f"{path}:{frames[-1].lineno}:{(frames[-1].colno or 0) + 1}"
        raise InputError(f"{place}: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(folder)


def _object_teacher(policy: Any, task: SourceTask) -> Teacher:
    if inspect.ismethod(policy) and policy.__name__ == "sample_action":
        policy = policy.__self__
    if inspect.ismethod(policy) and policy.__name__ == "predict" and _is_sb3(policy.__self__):
        policy = policy.__self__
    if type(policy).__module__.startswith("pyRDDLGym_rl.") and hasattr(policy, "model"):
        policy = policy.model
    if inspect.isclass(policy):
        raise InputError(f"the policy is the class {policy.__name__}; pass an instance of it")
    if path_of(policy):
        raise InputError(f"`policy` is a path; pass {path_of(policy)} itself as the policy")
    if _is_sb3(policy):
        from rddl_transfer.policy.sb3.models import model_teacher

        return model_teacher(policy, task)
    if source := getattr(policy, "policy_source", None):
        report = {"kind": "module", "origin": "an agent of rddl-transfer"}
        return module_teacher(
            source if isinstance(source, bytes) else source.encode(), Path(POLICY), task, report
        )
    if not hasattr(policy, "sample_action"):
        if not callable(policy):
            raise InputError(f"{EXPECTED}; found {type(policy).__name__}")
        return callable_teacher(policy, task)
    if getattr(policy.sample_action, "__module__", "").startswith("pyRDDLGym_jax."):
        from rddl_transfer.policy.jaxplan import jaxplan_teacher

        return jaxplan_teacher(policy, task)
    return agent_teacher(policy, task)


def _is_sb3(policy: Any) -> bool:
    library = sys.modules.get("stable_baselines3.common.base_class")
    return library is not None and isinstance(policy, library.BaseAlgorithm)


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot read this file: {error.strerror}") from error


def _run(content: bytes, path: Path) -> dict[str, Any]:
    """It is a module and no script, so its `__main__` part does not run. No bytecode is left beside it."""
    if b"\0" in content:
        raise InputError(f"{path}: this is not UTF-8 text; save the file as UTF-8")
    module = sys.modules[USERS_MODULE] = ModuleType(USERS_MODULE)
    module.__file__ = str(path.absolute())
    exec(compile(content, module.__file__, "exec", dont_inherit=True), vars(module))
    return vars(module)
