"""Adam in the eigenbasis of each layer's input side (one-sided SOAP; Vyas et al., 2024).

A denoiser must be precise to a few percent of the data's spread, which takes a preconditioned
optimizer. torch's Muon is one, but its matrix iterations cost several gradient steps on a CPU.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM, _DECAY = 0.9, 0.98
_REFRESH_EVERY = 40
_MOST_ROTATED_INPUTS = 512


class _Moments:
    """The state for one parameter."""

    def __init__(self, parameter: Tensor) -> None:
        self.first, self.second = torch.zeros_like(parameter), torch.zeros_like(parameter)
        size = parameter.shape[-1]
        self.rotates = parameter.ndim == 2 and size <= _MOST_ROTATED_INPUTS
        if self.rotates:
            self.gram = parameter.new_zeros(size, size)
            self.basis = torch.eye(size).to(parameter)

    def direction(self, gradient: Tensor, step: int) -> Tensor:
        if self.rotates:
            if step % 2 or step < _REFRESH_EVERY:
                self.gram.addmm_(gradient.T, gradient, beta=0.96)
            if step % _REFRESH_EVERY == 0 or step in (3, 10, 20):
                self._refresh()
            gradient = gradient @ self.basis
        self.first.lerp_(gradient, 1 - _MOMENTUM)
        self.second.lerp_(gradient.square(), 1 - _DECAY)
        direction = self.first / self.second.sqrt().add_(1e-9)
        return direction @ self.basis.T if self.rotates else direction

    def _refresh(self) -> None:
        gram = self.gram.double()
        ridge = (1e-6 * gram.trace() + 1e-30) * torch.eye(len(gram), device=gram.device)
        basis = torch.linalg.eigh(gram + ridge).eigenvectors.float()
        change = self.basis.T @ basis
        self.first, self.second = self.first @ change, self.second @ change.square()
        self.basis = basis


class RotatedAdam:
    """Weight decay applies to matrices only."""

    def __init__(self, parameters: Iterable[Tensor], weight_decay: float) -> None:
        self._moments = [(parameter, _Moments(parameter.detach())) for parameter in parameters]
        self._weight_decay = weight_decay
        self._steps = 0

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Apply the parameters' gradients, then clear them."""
        self._steps += 1
        correction = (1 - _DECAY**self._steps) ** 0.5 / (1 - _MOMENTUM**self._steps)
        for parameter, moments in self._moments:
            if parameter.grad is None:
                continue
            if parameter.ndim == 2:
                parameter.mul_(1 - rate * self._weight_decay)
            parameter.sub_(moments.direction(parameter.grad, self._steps), alpha=rate * correction)
            parameter.grad = None
