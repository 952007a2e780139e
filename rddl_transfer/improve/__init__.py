"""The learner that `solve` uses where no exact solver fits. docs/solver.md has the method."""

from rddl_transfer.improve.solving import fit_values, imitate, improve
from rddl_transfer.improve.task import Fitted, Improved, Task

__all__ = ["Fitted", "Improved", "Task", "fit_values", "imitate", "improve"]
