"""Policy evaluation and value iteration in pyRDDLGym-symbolic."""

import json
import signal
import tempfile
import time
import warnings
from contextlib import suppress
from pathlib import Path

warnings.simplefilter("ignore")

from pyRDDLGym.core.grounder import RDDLGrounder  # noqa: E402
from pyRDDLGym.core.parser.parser import RDDLParser  # noqa: E402
from pyRDDLGym.core.parser.reader import RDDLReader  # noqa: E402
from pyRDDLGym_symbolic.core.model import RDDLModelXADD  # noqa: E402
from pyRDDLGym_symbolic.mdp.mdp_parser import MDPParser  # noqa: E402
from pyRDDLGym_symbolic.mdp.policy_parser import PolicyParser  # noqa: E402
from pyRDDLGym_symbolic.solver.pe import PolicyEvaluation  # noqa: E402
from pyRDDLGym_symbolic.solver.vi import ValueIteration  # noqa: E402

RESERVOIR = Path(__file__).parents[1] / "domains" / "reservoir"


class OutOfTime(BaseException):
    """Not an Exception, so that the peer cannot catch it."""


def parsed(domain, instance, *, maximises):
    parser = RDDLParser(None, False)
    parser.build()
    text = RDDLReader(str(domain), str(instance)).rddltxt
    model = RDDLModelXADD(RDDLGrounder(parser.parse(text)).ground(), reparam=False)
    model.compile()
    most = min(model.max_allowed_actions, len(model.action_fluents))
    return MDPParser().parse(model, model.discount, concurrency=most, is_linear=True, is_vi=maximises)


def evaluate(backups):
    """For reservoir/positive: the xaddpy context, the value diagram and the backups' CPU seconds."""
    mdp = parsed(RESERVOIR / "domain.rddl", RESERVOIR / "positive.rddl", maximises=False)
    with tempfile.TemporaryDirectory() as folder:
        files = {f"release___{dam}": Path(folder, f"{dam}.xadd") for dam in ("t1", "t2")}
        for path in files.values():
            path.write_text(f"( [water___{path.stem} - 55 <= 0] ( [0] ) ( [1] ) )")
        listing = Path(folder, "policy.json")
        listing.write_text(json.dumps({"action-fluents": list(files), **files}, default=str))
        policy = PolicyParser().parse(mdp, str(listing), assert_concurrency=False)
    start = time.process_time()
    solver = PolicyEvaluation(
        policy=policy, mdp=mdp, max_iter=backups, enable_early_convergence=False, perform_reduce_lp=False
    )
    value = solver.solve()["value_dd"][-1]
    return mdp.context, value, time.process_time() - start


def maximise(domain, instance, cpu_limit):
    """For each horizon that value iteration finishes in time: the CPU seconds so far, and the start value."""

    def stop(*_):
        raise OutOfTime

    mdp, finished = parsed(domain, instance, maximises=True), []
    solver, value = ValueIteration(mdp=mdp, perform_reduce_lp=False), mdp.context.ZERO
    mdp.context.perform_reduce_lp = False
    start = {mdp.model.ns[name]: level for name, level in mdp.model.state_fluents.items()}
    flags = {fluent: level for fluent, level in start.items() if isinstance(level, bool)}
    numbers = {fluent: level for fluent, level in start.items() if fluent not in flags}
    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, cpu_limit)
    started = time.process_time()
    with suppress(OutOfTime):
        for _ in range(mdp.model.horizon):
            value = solver.bellman_backup(value)
            finished.append(
                (time.process_time() - started, float(mdp.context.evaluate(value, flags, numbers)))
            )
    signal.setitimer(signal.ITIMER_PROF, 0)
    return finished
