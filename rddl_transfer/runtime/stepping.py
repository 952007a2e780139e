"""One step of many episodes."""

import numpy as np
from numpy.typing import ArrayLike

from rddl_transfer.runtime.actions import ActionSpace
from rddl_transfer.runtime.states import Generated, as_rows


def take_step(
    step: Generated,
    width: int,
    space: ActionSpace,
    states: ArrayLike,
    actions: ArrayLike,
    noise: np.ndarray | np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`step` has one reward, and consumes `width` uniform numbers."""
    states = space.states.checked(states)
    if isinstance(noise, np.random.Generator):
        noise = noise.random((len(states), width))
    columns = step(space.states.columns(states), space.columns(np.asarray(actions)), noise.T.copy())
    results = as_rows(columns, len(states))
    return results[:, :-2], results[:, -2], results[:, -1] != 0
