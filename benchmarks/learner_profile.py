"""Where the learner's time goes, and how long a decision takes. It writes a table of docs/solver.md."""

import cProfile
import pstats
import time

import numpy as np
import torch
from common import write_table
from competition_pairs import PAIRS

from rddl_transfer.emit.modules import load_simulator, policy_source
from rddl_transfer.improve import Task
from rddl_transfer.improve.effects import guards_of
from rddl_transfer.improve.learner import Learner
from rddl_transfer.improve.model import Model
from rddl_transfer.improve.networks import Network, one_fast_thread
from rddl_transfer.improve.soap import Soap
from rddl_transfer.improve.work import Work
from rddl_transfer.language.files import read_pair
from rddl_transfer.model.dynamics import ground_dynamics
from rddl_transfer.model.ground import Grounder
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.store.modules import load_module

NAMES, ROUNDS = ("GameOfLife-10", "SysAdmin-10", "Traffic-10", "Wildfire-5"), 8
TITLES = ["Pair", "Time / counted work", "Simulator", "Networks", "Optimiser", "Simulator, M steps/s"]
TITLES += ["Of that time, NumPy's calls", "Critic, GFLOP/s", "Of the limit", "Decision alone, µs"]


def seconds(function, *arguments, repeats=5):
    function(*arguments)
    started = time.process_time()
    for _ in range(repeats):
        function(*arguments)
    return (time.process_time() - started) / repeats


def task_of(pair):
    grounder = Grounder(read_pair(pair.files).source)
    written, dynamics = grounder.task, ground_dynamics(grounder)
    reward = grounder.expression(written.domain.reward, "reward")
    objective = Objective("episode", written.discount, written.horizon)
    return Task(dynamics, reward, load_simulator(dynamics, reward, objective))


def shares(learner):
    """Of the time of a round: the simulator's, the networks' and the optimiser's."""
    with cProfile.Profile(time.process_time) as profile:
        for _ in range(ROUNDS):
            learner.round(1.0, 1.0, 1.0)
    stats = pstats.Stats(profile).stats

    def spent(*functions):
        keys = [
            (code.co_filename, code.co_firstlineno, code.co_name) for code in (f.__code__ for f in functions)
        ]
        return sum(stats[key][3] for key in keys)

    networks = spent(Network.predict, Network.__call__, Network.descend) - spent(Soap.step)
    return np.array([spent(Model.step), networks, spent(Soap.step)]) / spent(Learner.round)


def row(pair, limit):
    task = task_of(pair)
    learner = Learner(task, Work(1), 0, "cpu", guards_of(task.dynamics, task.reward))
    counted = learner.work.spent
    taken = seconds(learner.round, 1.0, 1.0, 1.0, repeats=ROUNDS)
    counted = (learner.work.spent - counted) / (ROUNDS + 1) / 1e6
    fluents, critic = learner.lanes.fluents, learner.critic.network
    actions = np.zeros((learner.head.candidates, fluents.shape[1]), int)
    step = seconds(learner.model.step, fluents, actions, learner.generator)
    calls = seconds(learner.model.step, fluents[:, :2], actions[:, :2], learner.generator)
    inputs = np.tile(learner.encoder.inputs(fluents, learner.lanes.steps_left), 4)
    speed = 2 * critic.products * inputs.shape[1] / seconds(critic.predict, inputs)
    text = policy_source(learner.policy(), task.dynamics, task.simulator.OBJECTIVE)
    agent, seen = load_module(text, "policy.py").Agent(), task.simulator.decode(task.simulator.reset()[0])
    return [
        pair.name,
        f"{taken / counted:.2f}",
        *(f"{share:.0%}" for share in shares(learner)),
        f"{actions.size / step / 1e6:.1f}",
        f"{calls / step:.0%}",
        f"{speed / 1e9:.0f}",
        f"{speed / limit:.0%}",
        f"{1e6 * seconds(agent.sample_action, seen, repeats=200):.0f}",
    ]


if __name__ == "__main__":
    with one_fast_thread():
        square = torch.rand(768, 768)
        limit = 2 * len(square) ** 3 / seconds(torch.mm, square, square)
        write_table("solver.md", "profile", [TITLES, *(row(p, limit) for p in PAIRS if p.name in NAMES)])
