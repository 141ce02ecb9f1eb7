"""Choose a linear model's features, outcome scale and bounds from data, by evidence."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from .._utils import evenly
from .features import RandomFourierFeatures
from .warp import Warp, tail_warps

FeatureMap = Callable[[Tensor], Tensor]

MOST_ROWS = 256
_NUM_FEATURES = 256
_LENGTHSCALES = [2 ** (k / 2) for k in range(-6, 5)]  # Relative to the inputs' total spread.
_NOISE_RATIOS = [10 ** (k / 2) for k in range(-10, 2)]  # Noise variance over signal variance.
_SOFTNESS = (1.0, 0.2, 0.04, 0.008)
_STRETCHES, _LEAST_STEEPNESS = 2, 0.02
_PRICE_OF_WARPING = 3.0  # In log evidence.


@dataclass(frozen=True)
class Rescaled:
    """A feature map on standardized inputs, scaled to unit size, with a constant appended."""

    features: FeatureMap
    centre: Tensor
    spread: Tensor
    size: float = 1.0
    stretch: Tensor | None = None

    def __call__(self, X: Tensor) -> Tensor:
        U = (X - self.centre.to(X)) / self.spread.to(X)
        features = self.features(U if self.stretch is None else U @ self.stretch.to(X)) / self.size
        return torch.cat([features, torch.ones_like(features[..., :1])], dim=-1)


@dataclass(frozen=True)
class Calibration:
    """`noise` and `signal` are standard deviations of the warped noise and of each weight."""

    features: Rescaled
    warp: Warp
    noise: float
    signal: float
    log_evidence: float


def _feature_maps(
    X: Tensor, given: FeatureMap | None, scaled: bool, stretch: Tensor | None
) -> Iterator[tuple[Rescaled, float]]:
    """Candidate maps, with their log prior probabilities."""
    zero, one = X.new_zeros(()), X.new_ones(())
    if given is not None:
        size = float(given(X).square().sum(-1).mean().sqrt()) if len(X) else 1.0
        yield Rescaled(given, zero, one, size or 1.0), 0.0
        return
    centre, spread = (X.mean(0), X.std(0, correction=0)) if len(X) else (zero, one)
    if scaled:
        spread = spread.square().mean().sqrt()
    spread = spread.where(spread > 1e-12 * centre.abs(), centre.abs().where(centre != 0, 1.0))
    fourier = RandomFourierFeatures(X.shape[-1], _NUM_FEATURES, X.shape[-1] ** 0.5, seed=0)
    for lengthscale in _LENGTHSCALES:
        yield (
            Rescaled(fourier, centre, spread * lengthscale, stretch=stretch),
            -(math.log(lengthscale / 0.7) ** 2),
        )


def _most_probable(
    maps: Iterator[tuple[Rescaled, float]], warps: list[Warp], X: Tensor, y: Tensor
) -> Calibration:
    ratios, n = y.new_tensor(_NOISE_RATIOS), len(y)
    targets = torch.stack([warp(y) for warp in warps])
    jacobians = torch.stack([w.log_slope(y).sum() - _PRICE_OF_WARPING * abs(w.side) for w in warps])
    fits = []
    for candidate, log_prior in maps:
        phi = candidate(X).double()
        spectrum, vectors = torch.linalg.eigh(phi @ phi.T)
        variances = spectrum.relu() + ratios[:, None]
        signal = ((targets @ vectors).square() @ variances.reciprocal().T + 1) / (n + 1)
        evidence = jacobians[:, None] - ((n + 1) * signal.log() + variances.log().sum(-1)) / 2
        evidence = evidence + log_prior - (ratios.log() + 6).square() / 32
        i, j = divmod(int(evidence.argmax()), len(ratios))
        scale = float(signal[i, j].sqrt())
        noise = scale * _NOISE_RATIOS[j] ** 0.5
        fits.append(Calibration(candidate, warps[i], noise, scale, float(evidence[i, j])))
    return max(fits, key=lambda fit: fit.log_evidence)


@torch.enable_grad()
def _stretch(fit: Calibration, X: Tensor, y: Tensor) -> Tensor:
    """A `d x d` map that lengthens the directions in which the fitted function is steep.

    It is the root of the mean outer product of the gradients, as in active subspaces.
    """
    X = X.clone().requires_grad_()
    phi = fit.features(X).double()
    known = phi.detach()
    gram = known @ known.T + (fit.noise / fit.signal) ** 2 * torch.eye(len(X)).to(known)
    weights = known.T @ torch.linalg.solve(gram, fit.warp(y))
    slopes = torch.autograd.grad((phi @ weights).sum(), X)[0].double() * fit.features.spread
    steepness, axes = torch.linalg.eigh(slopes.T @ slopes)
    steepness = steepness / steepness.mean().clamp_min(1e-300) + _LEAST_STEEPNESS
    return axes * steepness.sqrt() @ axes.T


def calibrate(
    X: Tensor, y: Tensor, features: FeatureMap | None, *, scaled: bool, nonlinear: bool
) -> Calibration:
    """The Bayesian linear model that explains `n x d` inputs and `n` outcomes best.

    Args:
        features: The user's map. If None, random Fourier features of the best lengthscale.
        scaled: Whether the columns of X are already on a common scale.
        nonlinear: Whether a heavy tail of the outcomes may be compressed.
    """
    X, y = evenly(X, MOST_ROWS), evenly(y, MOST_ROWS)
    warps = [Warp().standardized(y) if len(y) else Warp()]
    warps += tail_warps(y, _SOFTNESS) if nonlinear else ()
    fits = [_most_probable(_feature_maps(X, features, scaled, None), warps, X, y)]
    d = X.shape[-1]
    for _ in range(_STRETCHES if features is None and 1 < d < len(X) / 2 else 0):
        maps = _feature_maps(X, None, scaled, _stretch(fits[-1], X, y))
        fits.append(_most_probable(maps, warps, X, y))
    # A stretch is fitted to the same rows that then judge it, so it has to pay for itself.
    return max(fits, key=lambda fit: fit.log_evidence - d * (fit is not fits[0]))
