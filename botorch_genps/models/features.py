"""Feature maps for linear models."""

import math

import torch
from torch import Tensor, nn

from .._utils import check_count, check_positive, seeded


class RandomFourierFeatures(nn.Module):
    """sqrt(2 / F) cos(x'W + u), whose inner products approximate a Gaussian kernel.

    Args:
        input_dim: The number of columns of x.
        num_features: F.
        lengthscale: Of the kernel: one number, or one for each column.
        seed: Fixes W and u. The global random state is not used.

    Example:
        >>> RandomFourierFeatures(2, num_features=128, seed=0)(torch.zeros(5, 2)).shape
        torch.Size([5, 128])
    """

    frequencies: Tensor
    phases: Tensor

    def __init__(
        self,
        input_dim: int,
        num_features: int = 128,
        lengthscale: float | Tensor = 1.0,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        check_count("input_dim", input_dim)
        check_count("num_features", num_features)
        scale = torch.as_tensor(lengthscale, dtype=torch.float64).reshape(-1, 1)
        if len(scale) not in (1, input_dim):
            raise ValueError(f"lengthscale must have 1 or {input_dim} values, got {len(scale)}.")
        check_positive("lengthscale", float(scale.min()))
        with seeded(seed):
            normal = torch.randn(input_dim, num_features, dtype=torch.float64)
            uniform = torch.rand(num_features, dtype=torch.float64)
        self.register_buffer("frequencies", normal.to(scale) / scale)
        self.register_buffer("phases", 2 * math.pi * uniform.to(scale))

    def forward(self, X: Tensor) -> Tensor:
        if X.shape[-1] != len(self.frequencies):
            raise ValueError(
                f"X has {X.shape[-1]} columns, but input_dim is {len(self.frequencies)}."
            )
        angles = X @ self.frequencies.to(X) + self.phases.to(X)
        return math.sqrt(2 / len(self.phases)) * angles.cos()
