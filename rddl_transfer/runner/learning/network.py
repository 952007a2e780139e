"""One small ReLU network for each seed, stacked so that a batched product serves them all.

Gradients are written out by hand: at this size autograd's bookkeeping costs more than the arithmetic.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np
import torch

from rddl_transfer.runner.runs.weights import Layers

# Each array starts on such a boundary, so that a seed's arithmetic does not depend on its place in the stack.
ALIGNMENT = 64
# torch.optim.Adam's defaults.
BETAS, EPSILON = (0.9, 0.999), 1e-8


class Stack:
    def __init__(self, count: int, sizes: Sequence[int], device: str) -> None:
        self._shapes = [shape for a, b in itertools.pairwise(sizes) for shape in ((a, b), (1, b))]
        padded = [-(-math.prod(shape) // ALIGNMENT) * ALIGNMENT for shape in self._shapes]
        self.flat = torch.zeros(count * sum(padded), device=device)
        parts = [
            part[:, : math.prod(shape)].view(count, *shape)
            for part, shape in zip(
                (p.view(count, -1) for p in self.flat.split([count * n for n in padded])), self._shapes
            )
        ]
        self.layers = list(zip(parts[::2], parts[1::2]))
        self._transposed = [weight.transpose(1, 2) for weight, _ in self.layers]

    def forward(self, features: torch.Tensor, seeds: np.ndarray | None = None) -> list[torch.Tensor]:
        """The input, then each layer's output, all shaped (seeds, rows, units)."""
        layers = (
            self.layers if seeds is None else [(weight[seeds], bias[seeds]) for weight, bias in self.layers]
        )
        values = [features]
        for weight, bias in layers[:-1]:
            values.append(torch.baddbmm(bias, values[-1], weight).relu_())
        weight, bias = layers[-1]
        values.append(torch.baddbmm(bias, values[-1], weight))
        return values

    def backward(self, values: list[torch.Tensor], upstream: torch.Tensor, gradient: Stack) -> None:
        for index in reversed(range(len(self.layers))):
            weight, bias = gradient.layers[index]
            torch.bmm(values[index].transpose(1, 2), upstream, out=weight)
            torch.sum(upstream, 1, keepdim=True, out=bias)
            if index:
                upstream = torch.bmm(upstream, self._transposed[index]).mul_(values[index].sign_())

    def outputs(self, features: np.ndarray, seeds: np.ndarray | None = None) -> np.ndarray:
        """`features` holds equally many rows for each of `seeds`, one seed after another."""
        count = len(self.layers[0][0]) if seeds is None else len(seeds)
        inputs = torch.from_numpy(features.astype(np.float32)).to(self.flat.device)
        outputs = self.forward(inputs.view(count, -1, features.shape[1]), seeds)[-1]
        return outputs.cpu().numpy().reshape(len(features), -1)

    def read(self, seed: int) -> Layers:
        return [
            (weight[seed].cpu().numpy().copy(), bias[seed, 0].cpu().numpy().copy())
            for weight, bias in self.layers
        ]

    def write(self, seed: int, layers: Layers) -> None:
        for tensors, arrays in zip(self.layers, layers):
            for tensor, array in zip(tensors, arrays):
                tensor[seed] = torch.from_numpy(array)


def random_layers(generator: np.random.Generator, sizes: Sequence[int]) -> Layers:
    """As torch.nn.Linear starts."""
    return [
        (generator.uniform(-1, 1, (a, b)) / math.sqrt(a), generator.uniform(-1, 1, b) / math.sqrt(a))
        for a, b in itertools.pairwise(sizes)
    ]


class Adam:
    def __init__(self, parameters: torch.Tensor, learning_rate: float) -> None:
        self._parameters, self._learning_rate = parameters, learning_rate
        self.mean, self.square = torch.zeros_like(parameters), torch.zeros_like(parameters)
        self._scratch = torch.zeros_like(parameters)

    def step(self, gradient: torch.Tensor, count: int) -> None:
        self.mean.lerp_(gradient, 1 - BETAS[0])
        self.square.lerp_(torch.mul(gradient, gradient, out=self._scratch), 1 - BETAS[1])
        correction = math.sqrt(1 - BETAS[1] ** count)
        torch.sqrt(self.square, out=self._scratch).add_(EPSILON * correction)
        size = self._learning_rate * correction / (1 - BETAS[0] ** count)
        self._parameters.addcdiv_(self.mean, self._scratch, value=-size)
        if count % 128 == 0:
            # The moments of dead units would decay into denormal numbers, which are very slow.
            self.mean.masked_fill_(self.mean.abs() < 1e-20, 0.0)
            self.square.clamp_(min=1e-30)
