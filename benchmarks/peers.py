"""The engine, the learner and the rollouts, each beside its peer. All times are CPU times."""

import time
import timeit
from functools import partial
from itertools import pairwise
from statistics import median

import numpy as np
from common import COMMAND, DOMAINS, fresh, pair, timed, write_table
from sb3_peer import sb3_dqn
from symbolic_peer import evaluate

import rddl_transfer
from corpus import PROBLEMS
from hand_models import MODELS, solve
from rddl_transfer.runner.runs.trained import load_trained

HORIZON, EPISODES, BATCH = 20, 300, 10_000
GOAL, CHECKED_AT, SEEDS = 0.05, (0, 10, 20, 30, 40, 60, 80, 100, 150, 200, 300), range(3)
# A rollout's speed depends on the size of its policy, and not on how well that was trained.
SOURCE_EFFORT = 0.05
ROLLED_OUT = [("SysAdmin_MDP_ippc2011", 5), ("Wildfire_MDP_ippc2014", 3), ("CartPole_Discrete_gym", 0)]


def seconds(work, number=1, repeat=5):
    return median(timeit.repeat(work, number=number, repeat=repeat, timer=time.process_time)) / number


def duration(value):
    unit, size = next((u, s) for u, s in (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)) if value >= s)
    return f"{value / size:.3g} {unit}"


def times(ratio):
    return f"{ratio:,.0f}x" if ratio >= 10 else f"{ratio:.1f}x"


def engine():
    files, policy = pair("reservoir"), DOMAINS / "reservoir/policy.rddl"

    def three_backups():
        began = []

        def note(stage):
            began.append((stage, time.process_time()))

        rddl_transfer.compile(*files, policy=policy, horizon=3, cache=False, output=fresh(), on_stage=note)
        return sum(end - start for (stage, start), (_, end) in pairwise(began) if stage.startswith("Q_"))

    backups, folder = median(three_backups() for _ in range(7)), fresh()
    command = [*COMMAND, "compile", *files, "--policy", policy, "--no-cache", "-o", folder]
    process = median(timed(*command).cpu for _ in range(5))
    bound = rddl_transfer.load_artifact(folder).bound
    states = np.random.default_rng(0).uniform(0, 100, (BATCH, 2))
    batched = seconds(lambda: bound.lower_bound(states), 50) / (BATCH * len(bound.ACTIONS))
    single = seconds(lambda: [bound.lower_bound(state) for state in states[:, None]]) / BATCH

    context, value, peer = evaluate(3)
    fluents = sorted(context.collect_vars(value), key=str)
    points = [dict(zip(fluents, state)) for state in states[:1000].tolist()]
    assert context.evaluate(value, {}, points[0]) is not None
    one = seconds(lambda: [context.evaluate(value, {}, point) for point in points]) / len(points)
    rows = [
        ("Policy evaluation, 3 backups", "pyRDDLGym-symbolic", backups, peer),
        ("Whole converged `compile`, as a process", "its 3 backups", process, peer),
        ("Bound, per value, in batches of 10,000", "xaddpy's `evaluate`", batched, one),
        ("Bound, one state at a time", "the same, for all 4 actions", single, one * len(bound.ACTIONS)),
    ]
    table = [
        [work, duration(ours), name, duration(theirs), times(theirs / ours)]
        for work, name, ours, theirs in rows
    ]
    write_table("performance.md", "engine", [["Work", "Ours", "Peer", "Its time", "Ratio"], *table])


def learner():
    ours = (("md-dqn-plus", 1), ("md-dqn-plus", 10), ("md-dqn", 1))
    peers = ["Stable-Baselines3 on pyRDDLGym", "on our `gymnasium_env()`"]
    rows = [["Domain", *peers, "`md-dqn-plus`, 1 seed", "`md-dqn-plus`, 10 seeds", "`md-dqn`, 1 seed"]]
    for domain in MODELS:
        artifact, steps = rddl_transfer.compile(*pair(domain), output=fresh()), EPISODES * HORIZON
        training_seconds(artifact, seeds=1, episodes=1)
        models = [sb3_dqn(artifact, 0, steps, compiled=compiled)[1] for compiled in (False, True)]
        peer_rates = [steps / seconds(partial(model.learn, steps), repeat=1) for model in models]
        rows.append([domain, *(f"{rate:,.0f}" for rate in peer_rates)])
        for method, seeds in ours:
            rate = seeds * steps / training_seconds(artifact, methods=method, seeds=seeds)[0]
            rows[-1].append(f"{rate:,.0f} ({', '.join(times(rate / peer) for peer in peer_rates)})")
    write_table("performance.md", "steps", rows)
    rows = [["Pair", "Ours", "Stable-Baselines3", "Ratio"]]
    for target in ("positive", "negative"):
        rows += [[f"{domain}/{target}", *race(domain, target)] for domain in MODELS]
    write_table("performance.md", "race", rows)


def training_seconds(artifact, **options):
    started = time.process_time()
    run = rddl_transfer.train(artifact, fresh(), jobs=1, **options)
    return time.process_time() - started, run


def race(domain, target):
    """The median seed's time until its greedy policy's exact regret is at most GOAL."""
    # The first call fills the cache with the source's policy and value.
    rddl_transfer.compile(*pair(domain, target), output=fresh())
    started = time.process_time()
    artifact = rddl_transfer.compile(*pair(domain, target), output=fresh())
    compiling = time.process_time() - started
    solved = solve(domain, getattr(MODELS[domain], target), artifact.simulator.ACTIONS)
    optimal, random = solved.episode_returns(HORIZON)

    def is_good(actions):
        return optimal - solved.q_policy(actions, HORIZON)[0, actions[0]] <= GOAL * (optimal - random)

    def ours(seed):
        for episodes in CHECKED_AT:
            spent, run = training_seconds(artifact, seeds=1, episodes=episodes)
            if seed:
                run = training_seconds(artifact, seeds=seed + 1, episodes=episodes)[1]
            if is_good(load_trained(run, "md-dqn-plus", seed).q_values(solved.array).argmax(axis=1)):
                return False, compiling + spent, episodes
        return True, compiling + spent, episodes

    def theirs(seed):
        (env, model), watch = sb3_dqn(artifact, seed, EPISODES * HORIZON), {"paused": 0.0, "is_good": False}

        def goes_on(*_):
            if model.num_timesteps / HORIZON in CHECKED_AT:
                paused = time.process_time()
                watch["is_good"] = is_good(model.predict(env.scaled(solved.array), deterministic=True)[0])
                watch["paused"] += time.process_time() - paused
            return not watch["is_good"]

        spent = seconds(lambda: model.learn(EPISODES * HORIZON, callback=goes_on), repeat=1)
        return not watch["is_good"], spent - watch["paused"], model.num_timesteps // HORIZON

    results = [sorted(map(side, SEEDS))[len(SEEDS) // 2] for side in (ours, theirs)]
    (we_failed, our_time, _), (they_failed, their_time, _) = results
    cells = [f"{'not in ' * failed}{spent:.2f} s, {episodes} episodes" for failed, spent, episodes in results]
    return [*cells, "" if we_failed else "over " * they_failed + times(their_time / our_time)]


def rollouts():
    rows = [["Problem", "Rollout steps a second", "pyRDDLGym", "Ratio"]]
    for name, number in ROLLED_OUT:
        files = PROBLEMS[name].numbered(number).files
        artifact = rddl_transfer.compile(*files, source_q="sampled", effort=SOURCE_EFFORT, output=fresh())
        bound, states = artifact.bound, artifact.arrays("survey.npz")["states"]
        states = states[: 32 if artifact.simulator.NOISE else 2048]
        started = time.process_time()
        ours = bound.lower_bound_with_cost(states)[1].sum() / (time.process_time() - started)
        peer = 1 / seconds(stepper(artifact.pyrddlgym_env()), 500)
        rows.append([f"{name}, instance {number}", f"{ours:,.0f}", f"{peer:,.0f}", times(ours / peer)])
    write_table("performance.md", "rollouts", rows)


def stepper(env):
    env.reset(seed=0)
    return lambda: any(env.step({})[2:4]) and env.reset()
