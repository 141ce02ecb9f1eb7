"""Sparse mixtures: 3 to 6 of 20 ingredients, with pairs that never go together."""

import pandas as pd
import torch
from torch import Tensor

from ..._utils import seeded
from .base import Task

_INGREDIENTS, _CLASHES = 20, 20


class Blends:
    """The value of a blend has saturating effects of single ingredients, and synergies."""

    def __init__(self, num_rows: int = 2000, seed: int = 0) -> None:
        with seeded(seed):
            pairs = torch.combinations(torch.arange(_INGREDIENTS))
            self.clashes = pairs[torch.randperm(len(pairs))[:_CLASHES]]
            self.effect = torch.randn(_INGREDIENTS, dtype=torch.float64)
            self.synergy = torch.randn(_INGREDIENTS, _INGREDIENTS, dtype=torch.float64).triu(1)
            shape = (10 * num_rows, _INGREDIENTS)
            present = torch.rand(shape).argsort(-1) < torch.randint(3, 7, (shape[0], 1))
            amounts = present * (0.1 + torch.empty(shape, dtype=torch.float64).exponential_())
        rows = amounts / amounts.sum(-1, keepdim=True)
        self.rows = rows[self.is_compatible(rows)][:num_rows]

    @staticmethod
    def is_mixture(X: Tensor) -> Tensor:
        """The rules that a formulator knows, and gives as the check."""
        parts = (X != 0).sum(-1)
        return (X >= 0).all(-1) & ((X.sum(-1) - 1).abs() < 1e-6) & (parts >= 3) & (parts <= 6)

    @staticmethod
    def to_mixture(X: Tensor) -> Tensor:
        """Keep the six largest parts, and make them add up to one."""
        largest = X.argsort(-1, descending=True).argsort(-1) < 6
        parts = X.clamp_min(0) * largest
        return parts / parts.sum(-1, keepdim=True).clamp_min(1e-12)

    def is_compatible(self, X: Tensor) -> Tensor:
        return ~(X[:, self.clashes] > 0).all(-1).any(-1)

    def value(self, X: Tensor) -> Tensor:
        value = (1 - (-4 * X).exp()) @ self.effect + 3 * ((X @ self.synergy) * X).sum(-1)
        return value.where(self.is_compatible(X), torch.nan)


def blend_task(name: str) -> Task:
    blends = Blends()
    names = [f"part_{i:02d}" for i in range(_INGREDIENTS)]
    table = pd.DataFrame(blends.rows.numpy(), columns=names)
    return Task(name, table, blends.value, blends.is_mixture, repair=blends.to_mixture)
