"""pyRDDLGym, the reference for what RDDL means, behind the interface of a generated simulator."""

from __future__ import annotations

import contextlib
import io
import warnings
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from rddl_transfer.errors import InputError
from rddl_transfer.store.artifact import StoredArtifact


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """pyRDDLGym prints advice on style, which is noise beside our own output."""
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield


@cache
def _parser() -> Any:
    from ply.yacc import NullLogger
    from pyRDDLGym.core.parser.parser import RDDLParser

    parser = RDDLParser(lexer=None, verbose=False)
    # By default it writes its tables into its own package, which parallel workers would race to do.
    parser.build(write_tables=False, debug=False, errorlog=NullLogger())
    return parser


def load_model(*texts: str | bytes, name: str) -> Any:
    with quietly():
        from pyRDDLGym.core.compiler.model import RDDLLiftedModel

        decoded = (text if isinstance(text, str) else text.decode("utf-8-sig", "replace") for text in texts)
        try:
            return RDDLLiftedModel(_parser().parse("\n".join(decoded).replace("\r", "")))
        except Exception as error:
            raise InputError(f"{name}: pyRDDLGym cannot load this: {error}") from error


def make_env(domain: str | bytes, instance: str | bytes, name: str) -> Any:
    with quietly():
        from pyRDDLGym.core.env import RDDLEnv

        return RDDLEnv(load_model(domain, instance, name=name), None)


class ReferenceSimulator:
    """Steps one row at a time in pyRDDLGym. Names, orders and the start state come from `generated`."""

    NOISE = 1

    def __init__(self, generated: Any, domain: str | bytes, instance: str | bytes, name: str) -> None:
        self._generated, self._model = generated, load_model(domain, instance, name=name)
        with quietly():
            from pyRDDLGym.core.simulator import RDDLSimulator

            try:
                self._sampler = RDDLSimulator(self._model, keep_tensors=True, objects_as_strings=False)
            except Exception as error:
                raise InputError(f"{name}: pyRDDLGym cannot load this: {error}") from error
        self._name = name
        column = {fluent: index for index, fluent in enumerate(generated.STATE_FLUENTS)}
        groundings = {fluent: self._model.variable_groundings[fluent] for fluent in self._model.state_fluents}
        if {ground for names in groundings.values() for ground in names} != column.keys():
            raise InputError(f"{name}: its state fluents are not those of the generated module")
        self._columns = {fluent: [column[ground] for ground in names] for fluent, names in groundings.items()}
        self._initial = {fluent: np.asarray(self._sampler.init_values[fluent]) for fluent in groundings}
        self._listed: dict[int, dict[str, Any]] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._generated, name)

    def start(self) -> np.ndarray:
        return self._row(self._initial)

    def episode_settings(self) -> tuple[int, float]:
        return self._model.horizon, self._model.discount

    def step(self, states: np.ndarray, actions: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, ...]:
        following, rewards, ended = np.empty(states.shape), np.empty(len(states)), np.empty(len(states), bool)
        sampler = self._sampler
        with self._running():
            for row, (state, action) in enumerate(zip(states, actions.tolist())):
                self._enter(state)
                sampler.seed(int(noise[row, 0] * 2**53))
                observed, rewards[row], terminated = sampler.step(self._action(action))
                following[row] = self._row(observed)
                ended[row] = terminated or not sampler.check_state_invariants(silent=True)
        return following, rewards, ended

    def is_legal(self, state: np.ndarray, action: Any) -> bool:
        from pyRDDLGym.core.debug.exception import RDDLInvalidActionError

        with self._running():
            self._enter(state)
            try:
                tensors = self._action(action)
            except RDDLInvalidActionError:
                return False
            return bool(self._sampler.check_action_preconditions(tensors, silent=True))

    @contextlib.contextmanager
    def _running(self) -> Iterator[None]:
        try:
            with np.errstate(all="ignore"):
                yield
        except (ValueError, TypeError, ArithmeticError, SyntaxError) as error:
            raise InputError(f"{self._name}: pyRDDLGym fails on this task: {error}") from error

    def _enter(self, state: np.ndarray) -> None:
        for fluent, like in self._initial.items():
            self._sampler.subs[fluent] = state[self._columns[fluent]].astype(like.dtype).reshape(like.shape)

    def _row(self, tensors: dict[str, Any]) -> np.ndarray:
        row = np.empty(len(self._generated.STATE_FLUENTS))
        for fluent, columns in self._columns.items():
            row[columns] = np.ravel(tensors[fluent])
        return row

    def _action(self, action: Any) -> dict[str, Any]:
        """An index or a row of values, as pyRDDLGym's tensors."""
        space = self._generated.ACTION_SPACE
        if space.is_listed and action in self._listed:
            return self._listed[action]
        tensors = self._sampler.prepare_actions_for_sim(space.as_dict(action))
        self._sampler.check_default_action_count(tensors)
        if space.is_listed:
            self._listed[action] = tensors
        return tensors


def stored_reference(artifact: StoredArtifact, role: str = "target") -> ReferenceSimulator:
    """One of an artifact's tasks: "source", "target" or "diff"."""
    domain, instance = (artifact.read(f"{role}/{name}.rddl") for name in ("domain", "instance"))
    return ReferenceSimulator(artifact.simulator, domain, instance, str(artifact.path / role))
