"""The methods by name."""

from rddl_transfer.runner.learning.method import Method
from rddl_transfer.runner.methods.md_dqn import MdDqn
from rddl_transfer.runner.methods.plus import MdDqnPlus
from rddl_transfer.runner.methods.ppr import PolicyReuse
from rddl_transfer.runner.methods.warm_start import WarmStart

METHOD_CLASSES: dict[str, type[Method]] = {
    "dqn": Method,
    "md-dqn": MdDqn,
    "ppr": PolicyReuse,
    "warm-start": WarmStart,
    "md-dqn-plus": MdDqnPlus,
}
