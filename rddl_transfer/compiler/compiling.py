"""The stages of `compile`: the source policies, their values, and the artifact."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from rddl_transfer.compiler import returns
from rddl_transfer.compiler.assembling import Assembled, Contents, assemble
from rddl_transfer.compiler.options import Options, Work
from rddl_transfer.compiler.solver import SOURCE, Solver
from rddl_transfer.compiler.source_policy import PolicySpec, SourcePolicies, SourcePolicy
from rddl_transfer.compiler.source_value import source_and_diff
from rddl_transfer.compiler.stages import Stages
from rddl_transfer.compiler.transfer import Transfer
from rddl_transfer.compiler.valuing import (
    ERROR_RATE,
    Valued,
    as_a_whole,
    from_terms,
    greatest_of,
    unproven,
)
from rddl_transfer.emit.modules import policy_source, simulator_source
from rddl_transfer.errors import InputError, LimitError, NotSymbolic
from rddl_transfer.improve.task import Progress
from rddl_transfer.policy.fitting import exact_tree_text
from rddl_transfer.policy.reading import artifact_at, path_of
from rddl_transfer.policy.rules import RulePolicy
from rddl_transfer.policy.stored_network import q_network
from rddl_transfer.runtime.bound import Greatest, Sum
from rddl_transfer.runtime.embedded import Embedded
from rddl_transfer.runtime.policies import Policy
from rddl_transfer.sdp.bound import RewardValue
from rddl_transfer.sdp.budget import Budget
from rddl_transfer.simulation.episodes import actor_of
from rddl_transfer.store.artifact import RULES, sha256
from rddl_transfer.store.cache import cached
from rddl_transfer.store.folders import Arrays, Files

# The source policy gets this share of the effort, which is about the time that training a DQN takes.
SOURCE_SHARE = 0.5
# Larger tables seldom make a tree that anyone would read.
LARGEST_READABLE_TABLE, MOST_LEAVES = 2**14, 256


@dataclass(eq=False)
class Compilation:
    """`from_runner` holds what `SourcePolicies` needs of the runner, which stands above the compiler."""

    transfer: Transfer
    options: Options
    stages: Stages
    from_runner: dict[str, Any]
    work: Work = field(default_factory=Work)
    on_progress: Progress | None = None
    # A solver that other targets share, and the place of this target among its rewards.
    shared: tuple[Solver, int] | None = None
    _rule_values: dict[str, tuple[RewardValue, RewardValue]] = field(default_factory=dict)

    @cached_property
    def solver(self) -> Solver:
        if self.shared:
            return self.shared[0]
        transfer = self.transfer
        rewards = [transfer.pair.source_reward, transfer.pair.target_reward]
        return Solver(transfer.dynamics, transfer.objective, rewards, self.work.effort)

    @property
    def target(self) -> int:
        return self.shared[1] if self.shared else SOURCE + 1

    def sources(self, keeps: Callable[[], bool]) -> SourcePolicies:
        """Where `keeps` holds, a policy that can be embedded stays as it is, and no tree is tried."""
        transfer, options = self.transfer, self.options
        return SourcePolicies(
            transfer,
            is_provable=lambda rules: not any(value.sampled for value in self._values_of(rules)),
            proves_any_policy=keeps,
            seed=self.work.seed,
            device=self.work.device,
            use_cache=options.cache,
            wants_q_network=options.source_q == "network",
            **self.from_runner,
        )

    def compile(self, specs: Sequence[PolicySpec]) -> Assembled:
        with self.stages("source policy") as record:
            given = self._source_policies(specs)
            record["cached"] = all(source.is_cached for source in given)
        valued = [self.value(source, ERROR_RATE / len(given)) for source in given]
        source, combined = (given[0], valued[0]) if len(given) == 1 else self._combine(given, valued)
        with self.stages("returns"):
            contents = Contents(combined, source, self.returns_of(combined.policy))
        if len(given) == 1 and not source.rules:
            contents.more_files = self._as_rddl(source.policy)
        contents.more_inputs = [path for each in given for path in each.paths]
        if len(given) > 1:
            contents.more_manifest["policies"] = [each.report for each in given]
        return assemble(self.transfer, contents, self.options, self.stages)

    def solved_source(self, effort: float) -> tuple[Policy, Arrays | None, bool]:
        """The solver's policy for the old reward, what the learner keeps of it, and whether it was cached.

        It is solved from the target's start and for the target's horizon, where it will be used.
        """
        transfer = self.transfer
        work = Work(SOURCE_SHARE * effort, device=self.work.device)

        def solve() -> Arrays:
            found = self.solver.solve(SOURCE, transfer.terms.source, None, None, work, self.on_progress)
            if found.interrupted:
                raise KeyboardInterrupt
            text = policy_source(found.policy, transfer.dynamics, transfer.objective)
            return (found.memory or {}) | {"policy.py": np.frombuffer(text.encode(), np.uint8)}

        task = simulator_source(transfer.dynamics, transfer.pair.source_reward, transfer.objective)
        arrays, found = cached(f"solved {work} {sha256(task)}", solve, enabled=self.options.cache)
        return Embedded(arrays.pop("policy.py").tobytes().decode()), arrays or None, found

    def value(self, source: SourcePolicy, error_rate: float = ERROR_RATE) -> Valued:
        transfer, way = self.transfer, self.options.source_q
        if way == "network" and not source.q_network:
            raise InputError("--source-q network needs a source policy that is a plain Q-network")
        if source.rules:
            q_source, q_diff = self._values_of(source.rules)
        elif way in ("auto", "symbolic") and (valued := self._on_reachable_states(source.policy)):
            return valued
        else:
            reason = f"the policy is no set of rules, and {self.solver.obstacle}"
            q_source, q_diff = (
                unproven(terms, reason) for terms in (transfer.terms.source, transfer.terms.diff)
            )
        for group in q_source.groups if way == "symbolic" else ():
            if group.reason:
                raise LimitError(f"Q_s has no symbolic form: {group.reason}; --source-q auto would sample it")
        estimate = None
        if way == "network" and source.q_network:
            q_source, estimate = unproven({}, ""), q_network(source.q_network)
        return from_terms(
            transfer, source.policy, source.rules, q_source, q_diff, estimate=estimate, error_rate=error_rate
        )

    def returns_of(self, policy: Policy, seed: Sequence[int] = ()) -> dict[str, returns.Record]:
        transfer, target = self.transfer, self.transfer.simulator
        actor = actor_of(policy, target)

        def within_the_horizon(states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
            return actor(states, np.minimum(steps_left, target.HORIZON))

        return {
            "source_task": returns.measured(within_the_horizon, transfer.source_simulator, seed),
            "target_task": returns.measured(actor, target, seed),
        }

    def _as_rddl(self, policy: Policy) -> Files:
        """A table of all valid states is also written as a tree, if a small one says the same."""
        simulator, objective = self.transfer.simulator, self.transfer.objective
        explored = self.solver.explored if not (objective.is_episode and policy.reads_steps_left) else None
        if not (explored and explored.covers_all and explored.state_count <= LARGEST_READABLE_TABLE):
            return {}
        states = explored.states[simulator.ACTION_SPACE.can_act(explored.states)]
        actions = policy.act(simulator.ACTION_SPACE, states, objective.steps_left(None, len(states)))
        text = exact_tree_text(states, actions, self.transfer.dynamics, MOST_LEAVES)
        return {RULES: text} if text else {}

    def _source_policies(self, specs: Sequence[PolicySpec]) -> list[SourcePolicy]:
        options = self.options
        if specs and options.source_episodes:
            raise InputError("--source-episodes trains a source policy, so it cannot go with --policy")
        if specs:
            return [self.sources(partial(self._stays_as_it_is, spec)).given(spec) for spec in specs]
        sources = self.sources(partial(self._stays_as_it_is, None))
        if options.source_episodes or options.source_q == "network":
            return [sources.trained(options.source_episodes)]
        policy, memory, is_cached = self.solved_source(self.work.effort)
        return [sources.solved(policy, memory)._replace(is_cached=is_cached)]

    def _stays_as_it_is(self, spec: PolicySpec) -> bool:
        """A tree is proven at every state, and any other policy only at those that were explored.

        That is enough for an artifact's policy, which may be optimal, and should lose nothing in a copy.
        """
        explored, path = self.solver.explored, path_of(spec)
        return bool(explored and (explored.covers_all or (path and path.is_dir() and artifact_at(path))))

    def _values_of(self, rules: RulePolicy) -> tuple[RewardValue, RewardValue]:
        if rules.text not in self._rule_values:
            terms, options = self.transfer.terms, self.options
            is_symbolic = options.source_q in ("auto", "symbolic")
            with self.stages("Q_s and Q_d") as record:
                q_source, q_diff, record["cached"] = source_and_diff(
                    terms.source if is_symbolic else {},
                    terms.diff,
                    rules,
                    self.transfer.objective,
                    Budget(options.horizon),
                    use_cache=options.cache,
                )
                record["cells"] = sum(group.cells for group in (*q_source.groups, *q_diff.groups))
            if options.source_q == "sampled":
                q_source = unproven(terms.source, "--source-q sampled asks for it")
            self._rule_values[rules.text] = q_source, q_diff
        return self._rule_values[rules.text]

    def _on_reachable_states(self, policy: Policy) -> Valued | None:
        with self.stages("reachable states") as record, suppress(NotSymbolic):
            if explored := self.solver.explored:
                source, target = explored.evaluate(policy, SOURCE), explored.evaluate(policy, self.target)
                record["states"] = size = explored.state_count
                q_source, everywhere = Greatest([Sum(source.parts)]), explored.covers_all
                return as_a_whole(
                    self.transfer,
                    policy,
                    q_source,
                    Sum(target.parts),
                    target.slack,
                    size,
                    everywhere=everywhere,
                )
        return None

    def _combine(self, given: list[SourcePolicy], valued: list[Valued]) -> tuple[SourcePolicy, Valued]:
        """The policy is greedy on the greatest bound or, where that takes rollouts, the best single one."""
        simulator = self.transfer.simulator
        best = returns.best_of([each.policy for each in given], simulator, ())
        combined = greatest_of(valued, valued[best])
        if any(one.rollouts for one in combined.target.sums) or not simulator.ACTION_SPACE.is_listed:
            report = given[best].report | {
                "origin": f"{given[best].report['origin']}, the best of {len(given)}"
            }
            return given[best]._replace(report=report), combined
        origin = f"the policy that is greedy on the greatest bound of {len(given)} policies"
        report = {"kind": "greedy", "origin": origin, "form": "kept", "fallback": None}
        source = given[best]._replace(policy=combined.target, rules=None, report=report, q_network=None)
        return source, replace(combined, policy=combined.target)
