"""The methods by name."""

from rddl_transfer.runner.baselines import PolicyReuse, WarmStart
from rddl_transfer.runner.methods import MdDqn, Method
from rddl_transfer.runner.plus import MdDqnPlus

METHOD_CLASSES: dict[str, type[Method]] = {
    "dqn": Method,
    "md-dqn": MdDqn,
    "ppr": PolicyReuse,
    "warm-start": WarmStart,
    "md-dqn-plus": MdDqnPlus,
}
