"""A six-dimensional manifold, curled up in 64 dimensions, where linear methods fail."""

import math

import torch
from botorch.test_functions import Hartmann
from torch import Tensor

from ..._utils import seeded
from .base import Task


class CurvedManifold:
    """The points sin(u W + b), for u in the unit cube."""

    def __init__(self, num_rows: int = 2000, seed: int = 0) -> None:
        with seeded(seed):
            self.W = 2 * torch.randn(6, 64, dtype=torch.float64)
            self.b = 2 * math.pi * torch.rand(64, dtype=torch.float64)
            self.coordinates = torch.rand(num_rows, 6, dtype=torch.float64)
        self.rows = self.embed(self.coordinates)

    def embed(self, u: Tensor) -> Tensor:
        return (u @ self.W + self.b).sin()

    def project(self, X: Tensor) -> Tensor:
        """The coordinates of the nearest point, by Gauss-Newton from the nearest row."""
        u = self.coordinates[torch.cdist(X, self.rows).argmin(-1)]
        for _ in range(6):
            J = (u @ self.W + self.b).cos()[:, None, :] * self.W
            step = torch.linalg.solve(J @ J.mT, J @ (X - self.embed(u))[..., None])
            u = (u + step[..., 0]).clamp(0, 1)
        return u

    def is_valid(self, X: Tensor) -> Tensor:
        return (X - self.embed(self.project(X))).square().mean(-1).sqrt() < 0.05

    def objective(self, X: Tensor) -> Tensor:
        return Hartmann(dim=6, negate=True)(self.project(X))


def curved_task(name: str) -> Task:
    manifold = CurvedManifold()
    return Task(name, manifold.rows, manifold.objective, manifold.is_valid, budget=70)
