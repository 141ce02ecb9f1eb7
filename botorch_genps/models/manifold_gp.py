"""A GP that takes designs in the user's units, and sees them as the table does."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from botorch.models import ModelListGP, SingleTaskGP
from botorch.models.transforms.input import InputTransform
from botorch.models.transforms.outcome import OutcomeTransform, Standardize
from botorch.settings import validate_input_scaling
from gpytorch.constraints import GreaterThan
from gpytorch.kernels import MaternKernel, ScaleKernel
from gpytorch.likelihoods import GaussianLikelihood
from torch import Tensor

from .._utils import evenly
from ..designs.space import DesignSpace
from ..priors.base import Prior, check_prior
from .evidence import Hyperparameters, fit_hyperparameters
from .observations import as_floats, check_outcomes
from .warp import WarpedOutcome, tail_warps

_ROWS_FOR_HYPERPARAMETERS = 200
_MOST_LENGTHSCALES = 40
_LEAST_NOISE = 1e-6
_SOFTNESS = (0.5,)
_FLAT = 0.99  # The share of the variance with which the leading components stand for the table.


class ManifoldFeatures(InputTransform):
    """Designs to coordinates: the table's unit-free features, times a projection."""

    projection: Tensor

    def __init__(self, space: DesignSpace, projection: Tensor) -> None:
        super().__init__()
        self.transform_on_train = self.transform_on_eval = self.transform_on_fantasize = True
        self.encoding, self.centre = space.encoding, space.mean
        self.register_buffer("projection", projection)

    def transform(self, X: Tensor) -> Tensor:
        if X.shape[-1] != len(self.encoding.schema.columns):
            self.encoding.schema.check(X, "X")
        features = self.encoding.encode(X.to(self.centre), gaps=False) - self.centre
        return (features @ self.projection.to(features)).to(X)


class ManifoldGP(SingleTaskGP):
    """A `SingleTaskGP` with a scaled Matern-5/2 kernel on `ManifoldFeatures`."""


def all_features(space: DesignSpace) -> Tensor:
    """The projection that keeps distances between features, at a total variance of one."""
    return space.axes.T / space.spread.norm()


def _views(space: DesignSpace) -> Iterator[tuple[Tensor, bool]]:
    """The projections that compete, and whether each of their axes has its own lengthscale."""
    axes, spread = space.axes.T, space.spread
    count = min(_MOST_LENGTHSCALES, math.ceil(3 * space.intrinsic_dimension) + 1)
    leading = spread[:count][spread[:count] > 0.01 * spread[0]]
    # Half whitened: a thin direction can matter as much as a wide one, but seldom does.
    yield axes[:, : len(leading)] / (leading * leading.sum()).sqrt(), True
    if leading.square().sum() < _FLAT * spread.square().sum():
        yield all_features(space), False
    if 1 < len(axes) <= _MOST_LENGTHSCALES:
        yield torch.eye(len(axes)).to(axes) / spread.norm(), True


class _Fit(NamedTuple):
    """One way to see the designs and the outcomes, and how well it explains them."""

    log_evidence: float
    hyperparameters: Hyperparameters
    features: ManifoldFeatures
    transform: OutcomeTransform
    slope: Tensor


def _transforms(Y: Tensor, warp: bool) -> Iterator[tuple[OutcomeTransform, Tensor]]:
    """The outcome transforms that compete, each with its slope at the `n x 1` outcomes."""
    # Standardize takes a spread below its threshold for none; outcomes may be in any unit.
    threshold = max(1e-14 * float(Y.abs().max()), torch.finfo(Y.dtype).tiny ** 0.5)
    standardize = Standardize(1, min_stdv=threshold)
    standardize(Y)
    yield standardize.eval(), standardize.stdvs.reciprocal().expand_as(Y)
    if warp and Y.std(correction=0) > threshold:
        for tail in tail_warps(Y, _SOFTNESS):
            yield WarpedOutcome(tail), tail.log_slope(Y).exp()


def _fits(space: DesignSpace, X: Tensor, Y: Tensor, Yvar: Tensor, warp: bool) -> Iterator[_Fit]:
    rows = evenly(Y[:, 0].argsort(stable=True), _ROWS_FOR_HYPERPARAMETERS)
    for projection, ard in _views(space):
        features = ManifoldFeatures(space, projection)
        U = features(X[rows].double()).cpu().numpy()
        for transform, slope in _transforms(Y, warp):
            y, noise = (t[rows, 0].double().cpu().numpy() for t in transform(Y, Yvar))
            fit = fit_hyperparameters(U, y, noise, ard)
            # The Jacobian makes it the evidence of the outcomes in the user's units.
            log_evidence = fit.log_evidence + float(slope[rows].log().sum())
            yield _Fit(log_evidence, fit, features, transform, slope)


def _fit_one(space: DesignSpace, X: Tensor, Y: Tensor, Yvar: Tensor, warp: bool) -> ManifoldGP:
    fits = _fits(space, X, Y, Yvar, warp)
    _, best, features, transform, slope = max(fits, key=lambda fit: fit.log_evidence)
    inferred, noise, likelihood = bool(Yvar.isnan().all()), None, None
    if inferred:
        likelihood = GaussianLikelihood(noise_constraint=GreaterThan(_LEAST_NOISE))
    else:
        unit = slope**-2
        noise = Yvar.where(~Yvar.isnan(), best.noise * unit).maximum(1.01 * _LEAST_NOISE * unit)
    kernel = ScaleKernel(MaternKernel(2.5, ard_num_dims=len(best.lengthscales)))
    with validate_input_scaling(False):
        model = ManifoldGP(
            X, Y, noise, likelihood, kernel, outcome_transform=transform, input_transform=features
        )
    kernel.base_kernel.lengthscale = X.new_tensor(best.lengthscales)
    kernel.outputscale = X.new_tensor(best.signal)
    model.mean_module.constant = X.new_tensor(best.mean)
    if inferred:
        model.likelihood.noise = X.new_tensor(best.noise)
    return model.eval()


def fit_manifold_gp(
    prior: Prior, train_X: Any, train_Y: Any, train_Yvar: Any = None, *, warp: bool = True
) -> SingleTaskGP | ModelListGP:
    """Fit a GP whose complexity follows the table's intrinsic dimension, not its width.

    For each outcome, the evidence chooses between a lengthscale for each leading principal
    component, one for all features (on curved tables), and one for each column (on narrow ones).
    It also chooses whether to compress one tail of the outcome, such as a few designs that stall.
    The fit is deterministic. Measured designs need not lie on the manifold.

    Args:
        train_X: `n x d` designs in the user's units, as a tensor, array or DataFrame.
        train_Y: `n x m` outcomes, in any unit.
        train_Yvar: `n x m` noise variances; NaN where unknown.
        warp: Whether a tail may be compressed. If one is, `posterior` is a Gaussian about the
            median, which understates that tail; sample paths are exact.

    Returns:
        A `SingleTaskGP` in eval mode, or a `ModelListGP` of them if m > 1.
    """
    check_prior(prior)
    X = prior._space.schema.check(train_X, "train_X").detach()
    if X.ndim != 2 or not len(X):
        raise ValueError(f"train_X must be n x d with at least one row, got {tuple(X.shape)}.")
    Y = check_outcomes("train_Y", train_Y, len(X)).detach().to(X)
    Yvar = torch.full_like(Y, torch.nan)
    if train_Yvar is not None:
        Yvar = as_floats("train_Yvar", train_Yvar).to(Y)
        Yvar = Yvar[:, None] if Yvar.ndim == 1 else Yvar
        if Yvar.shape != Y.shape or (Yvar < 0).any() or Yvar.isinf().any():
            raise ValueError(
                f"train_Yvar must hold finite, non-negative variances in the shape of train_Y, "
                f"{tuple(Y.shape)}; got shape {tuple(Yvar.shape)}."
            )
    models = [
        _fit_one(prior._space, X, y, v, warp) for y, v in zip(Y.split(1, -1), Yvar.split(1, -1))
    ]
    return models[0] if len(models) == 1 else ModelListGP(*models).eval()
