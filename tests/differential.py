"""One random task against pyRDDLGym and brute force. As a script, it goes on until enough in a row pass:

python tests/differential.py [TASKS] [FIRST_SEED]
"""

import math
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from functools import cache, lru_cache
from itertools import compress
from pathlib import Path

import numpy as np
from scipy.special import bdtr, bdtrc

import rddl_transfer
import reference
from brute_force import Solved
from laws import LAWS
from random_tasks import ACTIONS, CAP, CONTINUOUS, COUNTS, CUT, RandomTask
from rddl_transfer.errors import RddlTransferError

SAMPLES = 400
# For each outcome of each step, so that a long run has no false alarm.
UNLIKELY = 1e-10
REFUSALS = ("allow no action", "2^53")


@lru_cache(maxsize=4096)
def lumped(name, parameters):
    """Values that stand for all that a random task can tell apart, their chances, and the mean."""
    law = LAWS[name](*parameters)
    values, ends = ([CUT - 1, CUT + 1], [CUT]) if name in CONTINUOUS else (range(CAP + 1), range(CAP))
    return values, np.append(np.diff(law.cdf(ends), prepend=0), law.sf(ends[-1])), law


class Oracle(reference.Branching):
    """pyRDDLGym with SciPy's chances for each draw. The reward's `noise` is replaced by its mean."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.cpfs = [cpf for cpf in self.cpfs if not cpf[0].startswith("wish-")]
        # The states from which a step has computed an int past the limit.
        self.wide, self.entered = set(), None

    def enter(self, state):
        super().enter(state)
        self.entered = state

    def _sample(self, expr, subs):
        value = super()._sample(expr, subs)
        if np.asarray(value).dtype.kind == "i" and (np.abs(np.asarray(value, float)) >= 2**53).any():
            self.wide.add(self.entered)
        return value

    def _sample_random(self, expr, subs):
        name = expr.etype[1]
        if name not in CONTINUOUS + COUNTS:
            return super()._sample_random(expr, subs)
        parameters = tuple(float(self._sample(arg, subs)) for arg in expr.args)
        if expr is self.rddl.cpfs["noise"][1]:
            return mean_of(name, parameters)
        values, chances, _ = lumped(name, parameters)
        return values[self._pick(chances)]

    def row(self, tensors):
        return as_key(super().row(tensors))

    def wish(self, state):
        self.enter(state)
        return {name: True for name in ACTIONS if self._sample(self.rddl.cpfs[f"wish-{name}"][1], self.subs)}


@lru_cache(maxsize=4096)
def mean_of(name, parameters):
    return float(lumped(name, parameters)[2].mean())


def as_key(values):
    """One NaN object equals itself inside a tuple."""
    return tuple(math.nan if value != value else float(value) for value in values)


def check(seed, folder):
    """How the task ended: with its guarantee, or refused. It raises if anything disagrees."""
    task, objective = RandomTask(seed), ("discounted", "episode")[seed % 2]
    files, options = task.write(folder)
    try:
        artifact = rddl_transfer.compile(
            *files, output=folder / "out", objective=objective, cache=False, **options
        )
    except RddlTransferError as error:
        assert any(reason in error.cause for reason in REFUSALS), error
        return "refused"
    bound = bound_of(artifact)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        oracle = oracle_of(artifact, "target")
        outcomes = cache(lambda state, action: oracle.outcomes(state, bound.ACTIONS[action]))
        starts = [state for state in [artifact.simulator.START, *task.states(3)] if oracle.is_valid(state)]
        solved = Solved(starts, len(bound.ACTIONS), outcomes, bound.DISCOUNT)
        # Brute force takes a reward that is not finite for an illegal action.
        solved.legal = np.array(
            [[outcomes(s, a) is not None for a in range(len(bound.ACTIONS))] for s in solved.states]
        )
        overflows = check_steps(artifact.simulator, solved, outcomes, task.has_noise, oracle.wide)
        check_policy(bound, solved, oracle)
        if seed % 8 == 2:
            check_diff(artifact, solved, oracle)
    if not np.isfinite(solved.rewards[solved.legal]).all():
        return check_undefined(bound, solved)
    if overflows:
        return check_overflow(artifact, solved, folder)
    check_bound(bound, solved, is_tight=not task.is_wild)
    if bound.GUARANTEE == "proven" and seed % 8 < 2:
        best = rddl_transfer.solve(artifact.path, output=folder / "best", objective=objective)
        check_optimum(best, solved, is_tight=not task.is_wild)
        return "solved"
    return bound.GUARANTEE


def oracle_of(artifact, role):
    """On the files that the artifact holds, so that the printer is tested too."""
    model = reference.load_model(
        *(artifact.read(f"{role}/{name}.rddl") for name in ("domain", "instance")), name=role
    )
    return Oracle(model, keep_tensors=True, objects_as_strings=False)


def check_diff(artifact, solved, target):
    oracles = oracle_of(artifact, "source"), target, oracle_of(artifact, "diff")
    for state, action in list(zip(*np.nonzero(solved.legal)))[::3]:
        step = solved.states[state], artifact.bound.ACTIONS[action]
        old, new, change = (sum(chance * reward for chance, reward, _ in o.outcomes(*step)) for o in oracles)
        assert not math.isfinite(new - old) or abs(new - old - change) <= 1e-8 * (1 + abs(old) + abs(new)), (
            step
        )


def bound_of(artifact):
    """The compiler's own check of a proof must not hide a fault from this one."""
    assert not any("failed its check" in note for note in artifact.manifest["notes"]), artifact.manifest[
        "notes"
    ]
    return artifact.bound


def check_steps(simulator, solved, outcomes, has_noise, wide):
    """Every sampled step is one of pyRDDLGym's, to the last bit, and comes about as often.

    Only where pyRDDLGym met an int past the limit may it pay NaN instead. Whether any did is returned.
    """
    assert (simulator.legal_actions(solved.array) == solved.legal).all()
    states, actions = np.nonzero(solved.legal)
    following, rewards, ended = simulator.step(
        solved.array[states].repeat(SAMPLES, axis=0), actions.repeat(SAMPLES), np.random.default_rng(0)
    )
    nowhere = [0.0] * following.shape[1]
    rows = np.column_stack(
        [ended, np.where(ended[:, None], 0.0, following), np.where(has_noise, 0.0, rewards)]
    )
    is_wide = np.array([solved.states[state] in wide for state in states], bool)
    overflows = is_wide & np.isnan(rewards).reshape(len(states), SAMPLES).any(axis=1)
    for state, action, seen in compress(
        zip(states, actions, rows.reshape(len(states), SAMPLES, -1)), ~overflows
    ):
        expected = Counter()
        for chance, reward, after in outcomes(solved.states[state], action):
            expected[as_key([after is None, *(after or nowhere), 0 if has_noise else reward])] += chance
        keys, chances = np.array(list(expected))[:, None], np.minimum(list(expected.values()), 1)
        counts = ((seen == keys) | (np.isnan(seen) & np.isnan(keys))).all(axis=2).sum(axis=1)
        tails = np.minimum(bdtr(counts, SAMPLES, chances), bdtrc(counts - 1, SAMPLES, chances))
        where = solved.states[state], simulator.ACTIONS[action], expected
        assert counts.sum() == SAMPLES and tails.min() > UNLIKELY, (*where, np.unique(seen, axis=0)[:9])
    return overflows.any()


def check_policy(bound, solved, oracle):
    """An illegal wish falls back to the first legal action."""
    wishes = [oracle.wish(state) for state in solved.states]
    legal = [np.flatnonzero(row).tolist() for row in solved.legal]
    chosen = [
        next((i for i in options if bound.ACTIONS[i] == wish), (options or [0])[0])
        for wish, options in zip(wishes, legal)
    ]
    assert (bound.source_action(solved.array) == chosen)[solved.legal.any(axis=1)].all()


def check_undefined(bound, solved):
    """Where a reward is NaN or infinite, no finite value is proven."""
    if bound.GUARANTEE == "proven":
        claims = bound.lower_bound(solved.array)
        assert not np.isnan(claims).any() and (claims < np.inf).all()
        assert not np.isfinite(claims[solved.legal & (solved.rewards == -np.inf)]).any()
    return "undefined"


def check_overflow(artifact, solved, folder):
    """No bound rests on a step in which pyRDDLGym's ints wrap around."""
    assert artifact.bound.GUARANTEE != "proven"
    objective = artifact.manifest["objective"]
    bound = bound_of(
        rddl_transfer.solve(artifact.path, output=folder / "best", objective=objective, effort=0.01)
    )
    for steps, truth in policy_values(bound, solved).items() if bound.GUARANTEE == "proven" else ():
        assert_below(bound.lower_bound(solved.array, steps_left=steps), truth, solved.legal)
    return "overflowing"


def true_values(bound, solved, value_of):
    """Q by the steps that are left, or under None if discounted. `value_of(q, steps_left)` gives V."""
    if not bound.OBJECTIVE.is_episode:
        return {None: solved.iterate(lambda q: value_of(q, None))}
    values = {1: solved.rewards}
    for steps in range(1, bound.HORIZON):
        values[steps + 1] = solved.backup(value_of(values[steps], steps))
    return values


def policy_values(bound, solved):
    actions = cache(lambda steps: bound.source_action(solved.array, steps_left=steps))
    return true_values(bound, solved, lambda q, steps: q[np.arange(len(q)), actions(steps)])


def assert_below(lower, upper, legal, most=math.inf):
    gaps, rounding = upper[legal] - lower[legal], 1e-12 * np.abs([1, *lower[legal]]).max()
    assert gaps.min(initial=0) >= -rounding, f"on the wrong side of the truth by {-gaps.min()}"
    assert gaps.max(initial=0) <= most + rounding, f"a gap of {gaps.max()} is over {most}"


def check_bound(bound, solved, is_tight):
    values = policy_values(bound, solved)
    for steps, truth in values.items() if bound.GUARANTEE == "proven" else ():
        claims = bound.lower_bound(solved.array, steps_left=steps)
        assert (np.isfinite(claims) == solved.legal).all()
        assert_below(claims, truth, solved.legal, bound.SLACK)
        if is_tight:
            assert_below(claims, truth, solved.legal, 1e-3 * np.abs([1, *truth[solved.legal]]).max())
    if bound.GUARANTEE == "sampled":
        # One limit in a hundred may be too high, but not by this much.
        margin = 0.1 + 0.1 * np.ptp([*solved.rewards[solved.legal], 0])
        truth = list(values.values())[-1][:1]
        assert_below(bound.lower_bound(solved.array[:1]), truth + margin, solved.legal[:1])


def check_optimum(artifact, solved, is_tight):
    bound = bound_of(artifact)
    own, best = policy_values(bound, solved), true_values(bound, solved, lambda q, _: q.max(axis=1))
    for steps in best:
        lower, upper = (f(solved.array, steps_left=steps) for f in (bound.lower_bound, bound.upper_bound))
        assert_below(best[steps], upper, solved.legal)
        if bound.GUARANTEE == "proven":
            assert_below(lower, own[steps], solved.legal)
    if is_tight:
        reached, most = own[steps][0, bound.source_action(solved.array[:1])[0]], best[steps][0].max()
        # The best discounted policy is turned down if the instance's own episode would lose by it.
        may_be_kept = not bound.OBJECTIVE.is_episode and not artifact.manifest["solved"]["improved"]
        assert upper[0].max() <= most + 1e-3 * max(1, abs(most))
        assert may_be_kept or reached >= most - 1e-3 * max(1, abs(most))


def main(wanted=5000, seed=0):
    tally = Counter()
    while tally.total() - tally["refused"] < wanted:
        with tempfile.TemporaryDirectory() as folder:
            try:
                tally[check(seed, Path(folder))] += 1
            except Exception:
                print(f"seed {seed} fails after {dict(tally)}:\n{traceback.format_exc()}", flush=True)
                return 1
        seed += 1
        if seed % 250 == 0:
            print(f"up to seed {seed}: {dict(tally)}", flush=True)
    print(f"{wanted} tasks in a row pass: {dict(tally)}")
    return 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
