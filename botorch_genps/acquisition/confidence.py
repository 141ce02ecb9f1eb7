"""Optimism: the exact bounds of a confidence set as an acquisition function."""

import torch
from botorch.acquisition import AcquisitionFunction
from botorch.utils.transforms import t_batch_mode_transform
from torch import Tensor

from ..models.confidence import ConfidenceModel
from ..models.ridge import intersection, whiten

_UNRESOLVED = 0.01  # The share of its variance that a pending point is taken to keep.


def bounds_in_turn(
    model: ConfidenceModel, X: Tensor, pending: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Bounds at `... x q x d` points, had the pending and earlier ones come back as predicted."""
    q = X.shape[-2]
    if pending is not None and len(pending):
        X = torch.cat([pending.to(X).expand(*X.shape[:-2], -1, -1), X], dim=-2)
    features, (ridge, width, *_) = model._featurize(X), model._state
    whitened = whiten(features, ridge.root)
    gram = whitened @ whitened.mT
    ridge_term = _UNRESOLVED * gram.diagonal(0, -2, -1) + 1e-300
    pivots = torch.linalg.cholesky(gram + ridge_term.diag_embed()).diagonal(0, -2, -1)
    lengths = (pivots.square() - ridge_term).clamp_min(1e-300).sqrt()
    lower, upper = intersection(ridge.theta, width, features, lengths)
    return model._warp.inverse(lower[..., -q:]).to(X), model._warp.inverse(upper[..., -q:]).to(X)


class ConfidenceBound(AcquisitionFunction):
    """The exact upper bound of a `LOSAN`, `LOFAV` or `OFUL` model.

    A pending point counts as resolved at its prediction, so the next point explores something
    else, and a copy of it is ranked below all other points. A batch scores the sum of its points'
    bounds, each taking the earlier ones as pending.

    Args:
        maximize: If False, the value is minus the lower bound.
        X_pending: `k x d` points whose outcomes are awaited.

    Example:
        >>> X, value = optimize_acqf_discrete(ConfidenceBound(model), 4, arms)  # doctest: +SKIP
    """

    def __init__(
        self, model: ConfidenceModel, maximize: bool = True, X_pending: Tensor | None = None
    ) -> None:
        if not isinstance(model, ConfidenceModel):
            raise TypeError(
                f"model must be a LOSAN, LOFAV or OFUL, got {type(model).__name__}. "
                "For other models, use BoTorch's UpperConfidenceBound."
            )
        super().__init__(model)
        self.maximize = maximize
        self.set_X_pending(X_pending)

    @t_batch_mode_transform()
    def forward(self, X: Tensor) -> Tensor:
        """`batch x q x d` points to `batch` values."""
        lower, upper = bounds_in_turn(self.model, X, self.X_pending)
        values = upper if self.maximize else -lower
        copies = (X[..., None, :] == X[..., None, :, :]).all(-1).tril(-1).any(-1)
        if self.X_pending is not None:
            copies = copies | (X[..., None, :] == self.X_pending).all(-1).any(-1)
        penalty = 1e3 * (upper.abs() + lower.abs() + self.model._warp.scale).detach()
        return (values - copies * penalty).sum(-1)
