"""Functions drawn from the posterior of any BoTorch model."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from botorch.models.deterministic import DeterministicModel
from botorch.models.model import Model, ModelList
from botorch.posteriors import GPyTorchPosterior
from botorch.posteriors.ensemble import EnsemblePosterior
from botorch.sampling.pathwise import get_matheron_path_model
from linear_operator.utils.cholesky import psd_safe_cholesky
from torch import Tensor

from ..models.linear import LinearModel
from ..models.manifold_gp import ManifoldGP

Function = Callable[[Tensor], Tensor]

_FOURIER_FEATURES = 512
_CHUNK = 256


@dataclass(frozen=True)
class Draws:
    """q functions. `n x d` or `q x n x d` designs give `q x n x m` outcomes."""

    function: Function
    differentiable: bool


def _matern(A: Tensor, B: Tensor) -> Tensor:
    squared = A.square().sum(-1, keepdim=True) + B.square().sum(-1) - 2 * A @ B.T
    r = (5 * squared).clamp_min(1e-12).sqrt()
    return (1 + r + r.square() / 3) * (-r).exp()


def _manifold_paths(model: ManifoldGP, q: int, spread: float) -> Function:
    """Matheron's rule for the manifold GP, without GPyTorch's overhead in the sampler's loop."""
    lengthscale = model.covar_module.base_kernel.lengthscale.double()
    signal, mean = float(model.covar_module.outputscale), float(model.mean_module.constant)
    U, noise = model.train_inputs[0] / lengthscale, model.likelihood.noise.double()
    offset, scale = float(model.outcome_transform.means), float(model.outcome_transform.stdvs)

    # The spectrum of the Matern-5/2 kernel is Student's t with 5 degrees of freedom.
    like = {"dtype": torch.float32, "device": U.device}
    chi = torch.randn(5, _FOURIER_FEATURES, **like).square().mean(0).sqrt()
    frequencies = torch.randn(U.shape[-1], _FOURIER_FEATURES, **like) / chi
    phases = 2 * math.pi * torch.rand(_FOURIER_FEATURES, **like)
    weights = torch.randn(q, _FOURIER_FEATURES, **like) * math.sqrt(2 * signal / _FOURIER_FEATURES)

    def combine(basis: Tensor, coefficients: Tensor) -> Tensor:
        if basis.ndim == 2:
            return coefficients @ basis.T
        return (basis @ coefficients[..., None])[..., 0]

    def prior(u: Tensor) -> Tensor:
        return spread * combine((u.float() @ frequencies + phases).cos(), weights).double()

    errors = spread * noise.sqrt() * torch.randn(q, len(U), dtype=U.dtype, device=U.device)
    root = psd_safe_cholesky(signal * _matern(U, U) + noise.expand(len(U)).diag())
    update = signal * torch.cholesky_solve((model.train_targets - mean - prior(U) - errors).T, root).T

    def paths(X: Tensor) -> Tensor:
        u = model.input_transform.transform(X) / lengthscale
        return (offset + scale * (mean + prior(u) + combine(_matern(u, U), update)))[..., None]

    return paths


def _mean(model: Model, X: Tensor) -> Tensor:
    return model.posterior(X.unsqueeze(-2)).mean.squeeze(-2)


def _anchored(model: Model, q: int, anchors: Tensor) -> Callable[[Tensor], Tensor]:
    """A joint sample at the anchors, extended elsewhere by its conditional mean."""
    m, count = model.num_outputs, len(anchors)
    noise = torch.randn(q, count * m, 1).to(anchors)
    members = torch.rand(q)

    def evaluate(X: Tensor) -> Tensor:
        posterior = model.posterior(torch.cat([anchors, X]))
        if isinstance(posterior, EnsemblePosterior):
            values = posterior.values
            return values[(members * len(values)).long(), count:]
        if not isinstance(posterior, GPyTorchPosterior):
            # With no covariance to condition on, a draw is a fixed quantile at every point.
            return posterior.mean[count:] + noise[:, :m].mT * posterior.variance[count:].sqrt()
        normal = posterior.distribution
        covariance = normal.covariance_matrix
        if not getattr(normal, "_interleaved", True):
            order = torch.arange(covariance.shape[-1]).view(m, -1).T.flatten()
            covariance = covariance[..., order, :][..., order]
        mean = posterior.mean[..., count:, :]
        if mean.ndim > 2:  # A fully Bayesian model: each draw takes one set of hyperparameters.
            chosen = (members * len(mean)).long()
            mean, covariance = mean[chosen], covariance[chosen]
        known = covariance[..., : count * m, : count * m]
        root = psd_safe_cholesky(known + 1e-6 * known.diagonal(0, -2, -1).diag_embed())
        weights = torch.linalg.solve_triangular(root.mT, noise, upper=True)
        return mean + (covariance[..., count * m :, : count * m] @ weights).view(q, -1, m)

    def function(X: Tensor) -> Tensor:
        values = torch.cat([evaluate(c) for c in X.reshape(-1, X.shape[-1]).split(_CHUNK)], dim=1)
        if X.ndim == 2:
            return values
        return values.view(q, q, -1, m)[torch.arange(q), torch.arange(q)]

    return function


def draw_functions(model: Model, q: int, spread: float, anchors: Tensor) -> Draws:
    """Draw `q` functions from the posterior.

    Args:
        spread: Scales each draw's departure from the posterior mean; 1 leaves it exact.
        anchors: `k x d` designs at which draws are exact for a model that has no sample paths.
    """
    model.eval()
    if isinstance(model, ModelList):
        parts = [draw_functions(part, q, spread, anchors) for part in model.models]
        return Draws(
            lambda X: torch.cat([part.function(X) for part in parts], dim=-1),
            all(part.differentiable for part in parts),
        )
    if isinstance(model, LinearModel):
        return Draws(model._draw(torch.Size([q]), spread), True)
    if isinstance(model, ManifoldGP):
        return Draws(_manifold_paths(model, q, spread), True)
    if isinstance(model, DeterministicModel):
        differentiable = has_gradient(model, anchors[:1])
        return Draws(lambda X: model.posterior(X).mean.expand(q, -1, -1), differentiable)
    try:
        if model._is_ensemble:
            raise NotImplementedError
        paths = get_matheron_path_model(model, torch.Size([q]))
        draws = Draws(lambda X: paths(X.expand(q, -1, -1)), True)
    except NotImplementedError:
        draws = Draws(_anchored(model, q, anchors), False)
    if spread == 1 or model._is_ensemble:
        return draws
    return Draws(
        lambda X: torch.lerp(_mean(model, X), draws.function(X), spread),
        draws.differentiable,
    )


@torch.enable_grad()
def has_gradient(function: Function, X: Tensor) -> bool:
    try:
        return function(X.clone().requires_grad_()).requires_grad
    except RuntimeError:  # It went through NumPy.
        return False
