"""A GP that takes designs in the user's units, and sees them as the table does."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from botorch.models import ModelListGP, SingleTaskGP
from botorch.models.transforms.input import InputTransform
from botorch.models.transforms.outcome import Standardize
from botorch.settings import validate_input_scaling
from gpytorch.constraints import GreaterThan
from gpytorch.kernels import MaternKernel, ScaleKernel
from gpytorch.likelihoods import GaussianLikelihood
from torch import Tensor

from .._utils import evenly
from ..designs.space import DesignSpace
from ..priors.base import Prior, check_prior
from .evidence import fit_hyperparameters
from .observations import as_floats, check_outcomes

_ROWS_FOR_HYPERPARAMETERS = 200
_MOST_LENGTHSCALES = 40
_LEAST_NOISE = 1e-6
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


def _fit_one(space: DesignSpace, X: Tensor, Y: Tensor, Yvar: Tensor) -> ManifoldGP:
    # Standardize takes a spread below its threshold for none; outcomes may be in any unit.
    threshold = max(1e-14 * float(Y.abs().max()), torch.finfo(Y.dtype).tiny ** 0.5)
    standardize = Standardize(1, min_stdv=threshold)
    y, noise = (t[:, 0].double().cpu() for t in standardize(Y, Yvar))
    rows = torch.arange(len(y))
    if len(y) > _ROWS_FOR_HYPERPARAMETERS:
        rows = evenly(y.argsort(stable=True), _ROWS_FOR_HYPERPARAMETERS)

    fits = []
    for projection, ard in _views(space):
        features = ManifoldFeatures(space, projection)
        U = features(X[rows].double()).cpu().numpy()
        fits.append((fit_hyperparameters(U, y[rows].numpy(), noise[rows].numpy(), ard), features))
    best, features = max(fits, key=lambda fit: fit[0].log_evidence)

    known = not Yvar.isnan().all()
    variance = standardize.stdvs.square()
    with validate_input_scaling(False):
        model = ManifoldGP(
            X,
            Y,
            Yvar.where(~Yvar.isnan(), best.noise * variance).maximum(1.01 * _LEAST_NOISE * variance)
            if known
            else None,
            likelihood=None
            if known
            else GaussianLikelihood(noise_constraint=GreaterThan(_LEAST_NOISE)),
            covar_module=ScaleKernel(MaternKernel(2.5, ard_num_dims=len(best.lengthscales))),
            outcome_transform=standardize,
            input_transform=features,
        )
    model.covar_module.base_kernel.lengthscale = X.new_tensor(best.lengthscales)
    model.covar_module.outputscale = X.new_tensor(best.signal)
    model.mean_module.constant = X.new_tensor(best.mean)
    if not known:
        model.likelihood.noise = X.new_tensor(best.noise)
    return model.eval()


def fit_manifold_gp(
    prior: Prior, train_X: Any, train_Y: Any, train_Yvar: Any = None
) -> SingleTaskGP | ModelListGP:
    """Fit a GP whose complexity follows the table's intrinsic dimension, not its width.

    For each outcome, the evidence chooses between a lengthscale for each leading principal
    component, one for all features (on curved tables), and one for each column (on narrow ones).
    The fit is deterministic. Measured designs need not lie on the manifold.

    Args:
        train_X: `n x d` designs in the user's units, as a tensor, array or DataFrame.
        train_Y: `n x m` outcomes, in any unit.
        train_Yvar: `n x m` noise variances; NaN where unknown.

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
    models = [_fit_one(prior._space, X, y, v) for y, v in zip(Y.split(1, -1), Yvar.split(1, -1))]
    return models[0] if len(models) == 1 else ModelListGP(*models).eval()
