"""The optimiser: Adam along the principal axes of a matrix's gradients (SOAP; Vyas et al., 2024)."""

from __future__ import annotations

import math

import torch

MOMENTUM, SECOND_MOMENT = 0.9, 0.99
# Updates between two eigendecompositions, which cost as much as a few updates.
AXES_LIFE = 25
# The first axes are found as soon as there are so many gradients.
FIRST_AXES = 3
# A longer side of a matrix keeps its own axes, since the cost of turning them is cubic.
LONGEST_TURNED = 300


class Soap:
    """Updates one weight in place. For a bias it is plain Adam."""

    def __init__(self, weight: torch.Tensor) -> None:
        self._weight, self._steps = weight, 0
        self._mean, self._square = torch.zeros_like(weight), torch.zeros_like(weight)
        is_matrix = weight.ndim == 2 and min(weight.shape) > 1
        sides = {side: size for side, size in enumerate(weight.shape) if is_matrix and size <= LONGEST_TURNED}
        self._covariances = {side: weight.new_zeros(size, size) for side, size in sides.items()}
        self._axes = {side: torch.eye(size, device=weight.device) for side, size in sides.items()}
        # The multiply-adds of one step.
        self.products = sum(3 * size * weight.numel() + size**3 // 2 for size in sides.values())

    def step(self, gradient: torch.Tensor, rate: float) -> None:
        self._steps += 1
        for side, covariance in self._covariances.items():
            rows = gradient.T if side else gradient
            covariance.addmm_(rows, rows.T, beta=SECOND_MOMENT)
        for side, axes in self._axes.items():
            gradient = gradient @ axes if side else axes.T @ gradient
        self._mean.lerp_(gradient, 1 - MOMENTUM)
        self._square.mul_(SECOND_MOMENT).addcmul_(gradient, gradient, value=1 - SECOND_MOMENT)
        change = self._mean / self._square.sqrt().add_(1e-8)
        for side, axes in self._axes.items():
            change = change @ axes.T if side else axes @ change
        unbiased = math.sqrt(1 - SECOND_MOMENT**self._steps) / (1 - MOMENTUM**self._steps)
        self._weight.sub_(change, alpha=rate * unbiased)
        if self._steps % AXES_LIFE == FIRST_AXES:
            self._renew_axes()

    def _renew_axes(self) -> None:
        for side, covariance in self._covariances.items():
            # The ridge parts equal eigenvalues, on which the decomposition may not converge.
            ridge = torch.linspace(1e-7, 1e-6, len(covariance), device=covariance.device).diag()
            axes = torch.linalg.eigh(covariance / (covariance.trace() + 1e-30) + ridge).eigenvectors
            turn = self._axes[side].T @ axes
            self._mean = self._mean @ turn if side else turn.T @ self._mean
            self._square = self._square @ turn.square() if side else turn.square().T @ self._square
            self._axes[side] = axes
