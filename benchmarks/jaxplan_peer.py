"""JaxPlan's reactive policy with the settings that it ships, trained for a given CPU time.

It needs pyRDDLGym-jax. `competition.py` scores the agent.
"""

import os
import sys
import time
from contextlib import contextmanager
from importlib.resources import files

from competition_pairs import PAIRS


@contextmanager
def one_core():
    """With more, JAX's idle threads would spin and use up its time."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def shipped_settings(domain):
    """The problem's own file if there is one, and else the default, as JaxPlan's `run_plan` chooses."""
    folder = files("pyRDDLGym_jax") / "examples" / "configs"
    own = [folder / f"{pair.problem}_drp.cfg" for pair in PAIRS if pair.files[0] == domain]
    return next((path for path in own if path.is_file()), folder / "default_drp.cfg")


def jaxplan_agent(domain, instance, seconds):
    """The agent and an environment for it. Only the limits on time and epochs are changed.

    The clock starts after the first update, so JAX's compilation is free.
    """
    with one_core():
        import pyRDDLGym
        from pyRDDLGym_jax.core.planner import JaxBackpropPlanner, JaxOfflineController, load_config

        env = pyRDDLGym.make(str(domain), str(instance), vectorized=True)
        planning, _, training = load_config(str(shipped_settings(domain)))
        planner = JaxBackpropPlanner(rddl=env.model, **planning)
        training |= {"epochs": sys.maxsize, "train_seconds": float("inf")}
        updates = planner.optimize_generator(**training, print_summary=False, print_progress=False)
        latest = next(updates)
        deadline = time.process_time() + seconds
        while time.process_time() < deadline and (following := next(updates, None)):
            latest = following
    agent = JaxOfflineController(
        planner, training["key"], eval_hyperparams=latest["policy_hyperparams"], params=latest["best_params"]
    )
    return agent, env
