"""Weighted ridge regression, one observation at a time.

An update is dozens of tiny operations, for which NumPy has a fifth of torch's overhead. So the
formulas, here and in the models, take either tensors or NumPy's views of them.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor


def fit_for_numpy(*tensors: Tensor) -> bool:
    return all(tensor.is_cpu and not tensor.requires_grad for tensor in tensors)


def library(array: Any) -> Any:
    return np if isinstance(array, np.ndarray) else torch


class Probe(NamedTuple):
    """What each learner makes of a feature vector x, before it sees the outcome."""

    whitened: Tensor  # root' x
    leverage: Tensor  # x' M^-1 x
    prediction: Tensor  # x' theta


class Ridge(NamedTuple):
    """K learners, each with M = lambda I + sum w x x' and theta = M^-1 sum w y x.

    The state is a square root of M^-1, updated by Potter's method. Unlike the inverse itself
    under Sherman-Morrison, it stays positive definite and accurate without being refreshed.
    Updates return a new state, broadcast over batch dimensions, and are differentiable.
    """

    root: Tensor  # ... x K x d x d, with M^-1 = root root'
    theta: Tensor  # ... x K x d
    loss: Tensor  # ... x K, the least value of sum w (y - x'theta)^2 + lambda |theta|^2
    log_growth: Tensor  # ... x K, ln det(M / lambda)
    downdate: Tensor  # ... x K x d; the last update took its outer product from M^-1

    @classmethod
    def start(cls, penalty: Tensor, shape: Tensor, centre: Tensor) -> "Ridge":
        """Learners at `centre`, with M^-1 = shape shape' / lambda for each lambda in `penalty`."""
        zeros = torch.zeros_like(penalty)
        root, theta = shape * penalty.rsqrt()[:, None, None], centre + zeros[:, None]
        return cls(root, theta, zeros, zeros, torch.zeros_like(theta))

    def probe(self, x: Tensor) -> Probe:
        whitened = (x[..., None, None, :] @ self.root).squeeze(-2)
        return Probe(whitened, (whitened**2).sum(-1), (self.theta @ x[..., None]).squeeze(-1))

    def updated(self, probe: Probe, y: Tensor, weight: Tensor | float) -> "Ridge":
        growth = 1 + weight * probe.leverage
        gain = self.root @ probe.whitened[..., None]
        error = y - probe.prediction
        step = weight * error / growth
        shrink = (weight / (growth + growth**0.5))[..., None] * probe.whitened
        return Ridge(
            self.root - gain * shrink[..., None, :],
            self.theta + step[..., None] * gain.squeeze(-1),
            self.loss + step * error,
            self.log_growth + library(growth).log(growth),
            (weight / growth)[..., None] ** 0.5 * gain.squeeze(-1),
        )


def intersection(theta: Any, width: Any, features: Any, lengths: Any) -> tuple[Any, Any]:
    """The tightest bounds that K ellipsoids put on x'theta, for `... x n x d` features.

    Args:
        lengths: |x|_{M^-1} under each ellipsoid, `... x K x n`.
    """
    centre, reach, xp = theta @ features.mT, width[..., None] * lengths, library(features)
    return xp.amax(centre - reach, -2), xp.amin(centre + reach, -2)


def whiten(features: Tensor, root: Tensor) -> Tensor:
    """root' x for `... x n x d` features, as `... x K x n x d`, without copying `root`."""
    return torch.einsum("...nd,...kde->...kne", features, root)
