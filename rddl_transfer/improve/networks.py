"""The networks of `runtime.learned`, trained in torch."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from rddl_transfer.improve.soap import Soap
from rddl_transfer.improve.work import MICROSECONDS_PER_PRODUCT, Work
from rddl_transfer.runtime.learned import LOCAL_LAYERS, STATES_AT_ONCE, network_outputs
from rddl_transfer.store.folders import Arrays

DENSE_WIDTH, LOCAL_WIDTH = 128, 16
# Beside a local network, a wide dense one would mostly learn noise.
WIDTH_BESIDE_LOCAL = 48
# Inputs are sparse, so the first layer's weights have further to go than the others.
FIRST_LAYER_PACE = 2.0
# `predict` uses a running mean of the weights, which has less noise. Each update moves it by this share.
FOLLOWING = 0.15
# A multiply-add in a narrow layer costs so many times as much as one in a wide layer.
NARROW_COST = 1.3
# What torch takes for each weight array, whatever its size.
MICROSECONDS_TO_APPLY, MICROSECONDS_TO_UPDATE = 15, 130
LARGE_BLOCK = 30 * 2**20


@contextmanager
def one_fast_thread() -> Iterator[None]:
    """The networks are too small for threads, and denormal numbers are slow on some processors."""
    # Once glibc has freed a block this large, it stops handing the layers back to the system after each use.
    np.empty(LARGE_BLOCK, np.uint8)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


def initial_weights(
    inputs: int, outputs: int, wiring: Arrays, local_layers: int, generator: np.random.Generator
) -> Arrays:
    """The output layers start at zero, so that a new network prefers nothing."""

    def matrix(rows: int, columns: int) -> np.ndarray:
        return generator.standard_normal((rows, columns)) / math.sqrt(columns)

    width = WIDTH_BESIDE_LOCAL if wiring else DENSE_WIDTH
    weights = {
        "dense_1": matrix(width, inputs),
        "dense_1_bias": np.zeros((width, 1)),
        "dense_2": matrix(width, width),
        "dense_2_bias": np.zeros((width, 1)),
        "dense_out": np.zeros((outputs, width)),
        "dense_out_bias": np.zeros((outputs, 1)),
    }
    if wiring:
        channels, sites = wiring["site_inputs"].shape
        directions = len(wiring["links"]) // sites
        for depth, (layer, linked_layer, bias) in enumerate(LOCAL_LAYERS[:local_layers], 1):
            weights[layer] = matrix(LOCAL_WIDTH, channels) / depth
            weights[linked_layer] = matrix(LOCAL_WIDTH, channels * directions) / (2 * depth)
            weights[bias] = np.zeros((LOCAL_WIDTH, sites, 1))
            channels = LOCAL_WIDTH
        weights["local_out"] = np.zeros((wiring["site_outputs"].max() // sites + 1, LOCAL_WIDTH))
    return {name: values.astype(np.float32) for name, values in weights.items()}


class Network:
    def __init__(self, weights: Arrays, wiring: Arrays, work: Work, device: str) -> None:
        self._work, self._device = work, device
        self._wiring = {name: self.tensor(values) for name, values in wiring.items()}
        self._trained = {
            name: self.tensor(values.copy()).requires_grad_() for name, values in weights.items()
        }
        self._averaged = {name: self.tensor(values.copy()) for name, values in weights.items()}
        self._optimisers = {name: Soap(weight.detach()) for name, weight in self._trained.items()}
        dense, local = _products(weights, wiring)
        # The multiply-adds and the microseconds to apply the network to one more state.
        self.products, self.cost = dense + local, MICROSECONDS_PER_PRODUCT * (dense + NARROW_COST * local)

    def tensor(self, values: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(values).to(self._device)

    def __call__(self, inputs: np.ndarray) -> torch.Tensor:
        """Outputs to take a gradient through, which costs twice as much again."""
        self._work.spend(3 * self.cost * inputs.shape[1])
        return network_outputs(self._trained | self._wiring, self.tensor(inputs), torch.relu_)

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        weights = self._averaged | self._wiring
        batches = self.tensor(inputs).split(STATES_AT_ONCE, dim=1)
        self._work.spend(self.cost * inputs.shape[1] + MICROSECONDS_TO_APPLY * len(weights) * len(batches))
        with torch.inference_mode():
            return np.hstack([network_outputs(weights, part, torch.relu_).cpu().numpy() for part in batches])

    def descend(self, loss: torch.Tensor, rate: float) -> None:
        products = sum(optimiser.products for optimiser in self._optimisers.values())
        self._work.spend(MICROSECONDS_TO_UPDATE * len(self._trained) + MICROSECONDS_PER_PRODUCT * products)
        if not loss.isfinite():
            return
        gradients = torch.autograd.grad(loss, list(self._trained.values()))
        for (name, weight), gradient in zip(self._trained.items(), gradients):
            self._optimisers[name].step(gradient, rate * FIRST_LAYER_PACE if "dense_1" in name else rate)
            self._averaged[name].lerp_(weight.detach(), FOLLOWING)

    def scale_outputs(self, factor: float) -> None:
        for name, weight in self._trained.items():
            if "_out" in name:
                weight.detach().mul_(factor)
                self._averaged[name].mul_(factor)

    def arrays(self) -> Arrays:
        """A copy of what `predict` uses."""
        return {name: values.cpu().numpy().copy() for name, values in (self._averaged | self._wiring).items()}

    def load(self, weights: Arrays) -> None:
        for name, weight in self._trained.items():
            self._averaged[name].copy_(weight.detach().copy_(self.tensor(weights[name].copy())))


def _products(weights: Arrays, wiring: Arrays) -> tuple[int, int]:
    """The multiply-adds for one state, in the dense part and in the local part."""
    sites = wiring["links"].shape[1] if wiring else 0
    dense = sum(weight.size for name, weight in weights.items() if "dense" in name)
    local = sum(weight.size for name, weight in weights.items() if "local" in name and "bias" not in name)
    linked = sum(weight.shape[1] for name, weight in weights.items() if "link" in name)
    return dense, local * sites + linked * sites**2
