"""From whatever the user gives as a source policy to the policy that is compiled: rules, a tree, a network,
or the very same policy. docs/policies.md says which it becomes."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rddl_transfer.compiler.transfer import Transfer
from rddl_transfer.emit.modules import policy_source, simulator_source
from rddl_transfer.errors import InputError, Source
from rddl_transfer.language.files import File
from rddl_transfer.language.parser import parse
from rddl_transfer.model.expr import TRUE
from rddl_transfer.policy.extraction import SMALL_LOSS, Extractor
from rddl_transfer.policy.outputs import RunReader, artifact_rules
from rddl_transfer.policy.reading import artifact_at, is_rules, path_of, read_teacher, users_file
from rddl_transfer.policy.reports import compare_copy, warn_of_illegal_actions
from rddl_transfer.policy.rules import RulePolicy, read_rules
from rddl_transfer.policy.teachers import SourceTask, Teacher, log, network_teacher, same_actions
from rddl_transfer.policy.tree import Tree, leaf_actions
from rddl_transfer.policy.writing import tree_text
from rddl_transfer.policy.xadd_files import xadd_policy_text
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.runtime.policies import Policy
from rddl_transfer.simulation.episodes import actor_of
from rddl_transfer.simulation.protocols import Simulator
from rddl_transfer.store.cache import cached
from rddl_transfer.store.folders import Arrays
from rddl_transfer.store.journal import sha256
from rddl_transfer.store.modules import load_module

# A path, an artifact or a run, a function, an agent, a model or a controller.
PolicySpec = Any
LISTED_FALLBACK = "where the policy's action is illegal, it takes the first legal entry of ACTIONS"
UNLISTED_FALLBACK = "where the policy's action is illegal, it is moved to a legal one"
# A user's own policy should stay recognisable in its tree, also where other actions would do as well.
LEAST_FIDELITY = 0.98


class SourcePolicy(NamedTuple):
    policy: Policy
    # The same policy as the engine reads it, if it is rules or a tree.
    rules: RulePolicy | None
    report: dict[str, Any]
    memory: Arrays | None = None
    q_network: Arrays | None = None
    paths: tuple[Path, ...] = ()
    is_cached: bool = False


@dataclass(eq=False)
class SourcePolicies:
    transfer: Transfer
    is_provable: Callable[[RulePolicy], bool]
    # These two come from the runner, which stands above the compiler.
    train_dqn: Callable[[Simulator, int | None], tuple[Arrays, int]]
    read_run: RunReader
    # Whether a policy of any form gets a proof here, so that a tree would earn nothing.
    proves_any_policy: Callable[[], bool] = lambda: False
    # The paper's route, on which the policy is always a tree.
    wants_q_network: bool = False
    use_cache: bool = True
    seed: int = 0
    device: str = "cpu"

    def given(self, spec: PolicySpec) -> SourcePolicy:
        path = path_of(spec)
        if path and is_rules(path):
            return self._rules_file(path)._replace(paths=(path,))
        with users_file(path):
            teacher = read_teacher(spec, self._task, self.read_run)
            if path and (found := self._artifacts_rules(path, teacher)):
                return found
            if not teacher.policy:
                warn_of_illegal_actions(teacher, self._task)
            if teacher.reads_the_clock and not self.transfer.objective.is_episode:
                log.warning(
                    "the policy depends on the step, which the discounted objective does not show it; "
                    "use --objective episode to keep that"
                )
            source = self._as_tree(teacher) or self._as_it_is(teacher) or self._as_network(teacher)
        return source._replace(paths=(path,) if path and path.is_file() else ())

    def solved(self, policy: Policy, memory: Arrays | None) -> SourcePolicy:
        """The solver's policy for the source's reward."""
        report = {"kind": "solved", "origin": "the solver's policy for the old reward"}
        teacher = Teacher(report, actor_of(policy, self._task.simulator), policy=policy, memory=memory)
        source = self._as_tree(teacher) or self._as_it_is(teacher)
        assert source
        return source

    def trained(self, episodes: int | None) -> SourcePolicy:
        """The paper's route: a DQN, and then a tree."""
        if self.transfer.dynamics.joint_actions is None:
            raise InputError(
                "a DQN needs actions that can be listed; without --source-episodes the solver is used"
            )
        dynamics, discount = self.transfer.source_dynamics, self.transfer.objective.discount
        horizon = dynamics.task.horizon
        # A tree has no clock, so its DQN learns a discounted value under either objective.
        objective = Objective("discounted", discount if discount < 1 else 1 - 1 / horizon, horizon)
        code = simulator_source(dynamics, self.transfer.pair.source_reward, objective)

        def train() -> Arrays:
            task = SourceTask(dynamics, load_module(code, "simulator.py"))
            network, count = self.train_dqn(task.simulator, episodes)
            report = {"kind": "trained", "origin": f"a DQN trained for {count} episodes", "episodes": count}
            teacher = network_teacher(report, network, task.space)
            tree, _ = Extractor(teacher, task).grow()
            return network | self._written(tree, teacher, task)

        arrays, found = self._cached(f"trained {episodes} {sha256(code)}", train)
        return self._from_written(arrays)._replace(q_network=arrays, is_cached=found)

    @cached_property
    def _task(self) -> SourceTask:
        return SourceTask(self.transfer.dynamics, load_module(self._code, "simulator.py"))

    @cached_property
    def _code(self) -> str:
        transfer = self.transfer
        return simulator_source(transfer.dynamics, transfer.pair.source_reward, transfer.objective)

    def _rules_file(self, path: Path) -> SourcePolicy:
        if path.suffix.lower() == ".json":
            rules = self._read(xadd_policy_text(path, self.transfer.dynamics))
            return self._of_rules(rules, {"kind": "xadd", "origin": "XADD files"})
        rules = read_rules(File.read(path), self.transfer.pair.source.task, self.transfer.dynamics)
        return self._of_rules(rules, {"kind": "rddl", "origin": "RDDL rules"})

    def _artifacts_rules(self, path: Path, teacher: Teacher) -> SourcePolicy | None:
        artifact = artifact_at(path)
        held = artifact_rules(artifact) if artifact and not teacher.reads_the_clock else None
        if not held:
            return None
        rules, task = read_rules(*held, self.transfer.dynamics), self._task
        # Rules that the artifact itself took from another may have read other non-fluents than its own.
        states = task.states
        steps_left = task.simulator.HORIZON - np.arange(len(states)) % task.simulator.HORIZON
        acts = actor_of(rules.policy, task.simulator)(states, steps_left)
        if not same_actions(acts, teacher.actor(task.space)(states, steps_left)).all():
            return None
        return self._of_rules(rules, teacher.report)._replace(
            memory=teacher.memory, q_network=teacher.q_network
        )

    def _as_tree(self, teacher: Teacher) -> SourcePolicy | None:
        """Only an exact copy of a policy that cannot be embedded, or a tree that earns a proof."""
        if self.transfer.dynamics.joint_actions is None:
            return None
        is_forced = self.wants_q_network and teacher.q_network is not None
        if teacher.policy and not is_forced and (self.proves_any_policy() or not self._may_be_proven):
            return None

        def extract() -> Arrays:
            extractor = Extractor(teacher, self._task)
            tree = None if teacher.policy or teacher.reads_the_clock else extractor.copy()
            if tree is not None:
                return self._written(tree, teacher, self._task) | {"is_exact": np.array(True)}
            if not (is_forced or self._may_be_proven):
                return {}
            tree, loss = extractor.grow(0.0 if teacher.policy or teacher.scores else LEAST_FIDELITY)
            return self._written(tree, teacher, self._task) if is_forced or loss <= SMALL_LOSS else {}

        if teacher.policy:
            text = policy_source(teacher.policy, self.transfer.dynamics, self.transfer.objective)
            arrays, _ = self._cached(
                f"tree {is_forced} {teacher.report} {sha256(text + self._code)}", extract
            )
        else:
            arrays = extract()
        if not arrays:
            return None
        source = self._from_written(arrays)._replace(memory=teacher.memory, q_network=teacher.q_network)
        assert source.rules
        return source if is_forced or "is_exact" in arrays or self.is_provable(source.rules) else None

    def _as_it_is(self, teacher: Teacher) -> SourcePolicy | None:
        if not teacher.policy:
            return None
        report = teacher.report | {"form": "kept", "fallback": None}
        return SourcePolicy(teacher.policy, None, report, teacher.memory, teacher.q_network)

    def _as_network(self, teacher: Teacher) -> SourcePolicy:
        from rddl_transfer import improve

        task = self._task
        copy = improve.imitate(
            improve.Task(task.dynamics, self.transfer.pair.source_reward, task.simulator),
            teacher.actor(task.space),
            seed=self.seed,
            device=self.device,
        )
        if copy.interrupted:
            raise KeyboardInterrupt
        measured = compare_copy(teacher, actor_of(copy.policy, task.simulator), "network", task)
        return SourcePolicy(copy.policy, None, teacher.report | measured | {"fallback": None}, copy.memory)

    @cached_property
    def _may_be_proven(self) -> bool:
        """A task that does not fit under the simplest tree fits under none."""
        return self.is_provable(self._read(tree_text(0, self.transfer.dynamics)))

    def _written(self, tree: Tree, teacher: Teacher, task: SourceTask) -> Arrays:
        """The tree and its report as arrays, which the cache can hold."""
        text = tree_text(tree, self.transfer.dynamics)
        measured = compare_copy(teacher, actor_of(self._read(text).policy, task.simulator), "tree", task)
        report = teacher.report | measured | {"leaves": len(leaf_actions(tree))}
        return {"text": np.array(text), "report": np.array(json.dumps(report))}

    def _from_written(self, arrays: Arrays) -> SourcePolicy:
        return self._of_rules(self._read(str(arrays.pop("text"))), json.loads(str(arrays.pop("report"))))

    def _cached(self, key: str, compute: Callable[[], Arrays]) -> tuple[Arrays, bool]:
        task = self.transfer.dynamics.task
        # The text of a tree also depends on the objects, and on which of their types are enums.
        names = (task.objects, [definition.members is None for definition in task.domain.types])
        return cached(f"source policy {key} {names}", compute, enabled=self.use_cache)

    def _read(self, text: str) -> RulePolicy:
        source = Source("policy.rddl", text)
        return read_rules(File(source, parse(source)), self.transfer.pair.source.task, self.transfer.dynamics)

    def _of_rules(self, rules: RulePolicy, report: dict[str, Any]) -> SourcePolicy:
        fallback = UNLISTED_FALLBACK if self.transfer.dynamics.joint_actions is None else LISTED_FALLBACK
        added = {"fallback": None if rules.is_allowed is TRUE else fallback}
        return SourcePolicy(rules.policy, rules, {"form": "rules"} | report | added)
