"""Weighted ridge regression, one observation at a time."""

from typing import NamedTuple

import torch
from torch import Tensor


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

    @classmethod
    def start(cls, penalty: Tensor, shape: Tensor, centre: Tensor) -> "Ridge":
        """Learners at `centre`, with M^-1 = shape shape' / lambda for each lambda in `penalty`."""
        zeros = torch.zeros_like(penalty)
        return cls(shape * penalty.rsqrt()[:, None, None], centre + zeros[:, None], zeros, zeros)

    def probe(self, x: Tensor) -> Probe:
        whitened = (x[..., None, None, :] @ self.root).squeeze(-2)
        return Probe(whitened, whitened.square().sum(-1), (self.theta @ x[..., None]).squeeze(-1))

    def updated(self, probe: Probe, y: Tensor, weight: Tensor | float) -> "Ridge":
        growth = 1 + weight * probe.leverage
        gain = self.root @ probe.whitened[..., None]
        error = y - probe.prediction
        step = weight * error / growth
        shrink = (weight / (growth + growth.sqrt()))[..., None] * probe.whitened
        return Ridge(
            torch.addcmul(self.root, gain, shrink[..., None, :], value=-1),
            torch.addcmul(self.theta, step[..., None], gain.squeeze(-1)),
            torch.addcmul(self.loss, step, error),
            self.log_growth + growth.log(),
        )


def row_norms(features: Tensor, root: Tensor) -> Tensor:
    """|x|_{M^-1} for `... x n x d` features, as `... x K x n`."""
    if features.ndim == 2 and root.is_cpu and not (features.requires_grad or root.requires_grad):
        # This product is most of a round, and NumPy's BLAS beats torch's on some processors.
        return torch.from_numpy(features.numpy() @ root.numpy()).norm(dim=-1)
    return whiten(features, root).norm(dim=-1)


def whiten(features: Tensor, root: Tensor) -> Tensor:
    """root' x for `... x n x d` features, as `... x K x n x d`, without copying `root`."""
    return torch.einsum("...nd,...kde->...kne", features, root)
