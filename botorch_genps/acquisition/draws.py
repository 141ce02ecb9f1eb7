"""Functions drawn from the posterior of any BoTorch model."""

import math
from collections.abc import Callable
from contextlib import suppress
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
    """k x q functions. `n x d` or `q x n x d` designs give `k x q x n x m` outcomes."""

    function: Function
    differentiable: bool


def _matern(A: Tensor, B: Tensor) -> Tensor:
    squared = A.square().sum(-1, keepdim=True) + B.square().sum(-1) - 2 * A @ B.T
    r = (5 * squared).clamp_min(1e-12).sqrt()
    return (1 + r + r.square() / 3) * (-r).exp()


def _matern_spectrum(dim: int) -> tuple[Tensor, Tensor]:
    """`dim x F` random frequencies of the Matern-5/2 kernel, and each one's share of its variance.

    The spectrum is Student's t: a normal over the root of a chi-square, here of 5 degrees. Between
    close measurements, only its rare high frequencies are still uncertain. So the roots are spread
    evenly, which gives more small ones, and the shares follow their true density.
    """
    count, single = _FOURIER_FEATURES, torch.float32
    roots = 5 * (torch.arange(count) + torch.empty(count, dtype=single).uniform_(0.1, 0.9)) / count
    density = roots**4 * (-roots.square() / 2).exp()
    return torch.randn(dim, count, dtype=single) * (5**0.5 / roots), density / density.sum()


def _combine(basis: Tensor, coefficients: Tensor) -> Tensor:
    """Weighted sums of an `n x F` or `q x n x F` basis, for `k x q x F` coefficients."""
    if basis.ndim == 2:
        return coefficients @ basis.T
    return (coefficients.transpose(0, 1) @ basis.mT).transpose(0, 1)


class ManifoldPosterior:
    """The manifold GP's posterior, without GPyTorch's overhead in the sampler's loop."""

    def __init__(self, model: ManifoldGP) -> None:
        self.model = model
        self.lengthscale = model.covar_module.base_kernel.lengthscale.double()
        self.signal = float(model.covar_module.outputscale)
        self.U = model.train_inputs[0] / self.lengthscale
        self.noise = model.likelihood.noise.double().expand(len(self.U))
        self.root = psd_safe_cholesky(self.signal * _matern(self.U, self.U) + self.noise.diag())

    def mean(self) -> Function:
        """Maps `n x d` designs to the `n` means of `model.posterior`."""
        function = self._conditioned(lambda u: 0.0, self.U.new_zeros(1, 1, len(self.U)))
        return lambda X: function(X).flatten()

    def paths(self, shape: torch.Size) -> Function:
        U = self.U
        frequencies, shares = (t.to(U.device) for t in _matern_spectrum(U.shape[-1]))
        phases = 2 * math.pi * torch.rand_like(shares)
        weights = (2 * self.signal * shares).sqrt() * torch.randn_like(shares.expand(*shape, -1))

        def prior(u: Tensor) -> Tensor:
            return _combine((u.float() @ frequencies + phases).cos(), weights).double()

        errors = self.noise.sqrt() * torch.randn(*shape, len(U), dtype=U.dtype, device=U.device)
        return self._conditioned(prior, errors)

    def _conditioned(self, prior: Callable[[Tensor], Tensor | float], errors: Tensor) -> Function:
        """Matheron's rule, for `k x q` functions of the prior and their `k x q x n` noises."""
        model, U = self.model, self.U
        constant = float(model.mean_module.constant)
        residuals = (model.train_targets - constant - prior(U) - errors).flatten(0, 1)
        update = self.signal * torch.cholesky_solve(residuals.T, self.root).T.reshape(errors.shape)

        def function(X: Tensor) -> Tensor:
            u = model.input_transform.transform(X) / self.lengthscale
            latent = constant + prior(u) + _combine(_matern(u, U), update)
            return model.outcome_transform.untransform(latent[..., None])[0]

        return function


def _anchored(model: Model, shape: torch.Size, anchors: Tensor) -> Function:
    """A joint sample at the anchors, extended elsewhere by its conditional mean."""
    m, count, q = model.num_outputs, len(anchors), shape.numel()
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
            return values.unflatten(0, shape)
        own = torch.arange(len(X))
        return values.view(*shape, len(X), -1, m)[:, own, own]

    return function


def draw_functions(model: Model, shape: torch.Size, anchors: Tensor) -> Draws:
    """Draw `k x q` functions from the posterior.

    Args:
        anchors: Designs at which draws are exact for a model that has no sample paths.
    """
    model.eval()
    if isinstance(model, ModelList):
        parts = [draw_functions(part, shape, anchors) for part in model.models]
        return Draws(
            lambda X: torch.cat([part.function(X) for part in parts], dim=-1),
            all(part.differentiable for part in parts),
        )
    if isinstance(model, LinearModel):
        return Draws(model._draw(shape), True)
    if isinstance(model, ManifoldGP):
        return Draws(ManifoldPosterior(model).paths(shape), True)
    if isinstance(model, DeterministicModel):
        differentiable = has_gradient(model, anchors[:1])
        return Draws(lambda X: model.posterior(X).mean.expand(*shape, -1, -1), differentiable)
    if not model._is_ensemble:
        with suppress(NotImplementedError):
            paths = get_matheron_path_model(model, shape)
            return Draws(lambda X: paths(X.reshape(1, -1, *X.shape[-2:])), True)
    return Draws(_anchored(model, shape, anchors), False)


@torch.enable_grad()
def has_gradient(function: Function, X: Tensor) -> bool:
    try:
        return function(X.clone().requires_grad_()).requires_grad
    except RuntimeError:  # It went through NumPy.
        return False
