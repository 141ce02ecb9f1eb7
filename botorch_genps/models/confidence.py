"""What LOSAN, LOFAV and OFUL share: bounds from ellipsoids, calibration, and self-checks."""

import math
import warnings
from abc import abstractmethod
from numbers import Real

import torch
from botorch.models.transforms.input import InputTransform
from torch import Tensor

from .._utils import check_finite, check_positive
from .arms import ScoredArms, score_arms
from .calibration import MOST_ROWS, Calibration, FeatureMap, calibrate
from .linear import LinearModel, State
from .observations import as_floats
from .ridge import fit_for_numpy, intersection, whiten

_CALIBRATED_WIDTH = 3.0  # Of a calibrated set, in posterior standard deviations.
_ALWAYS_RECALIBRATE = 64
_CHECK_EVERY = 16
_FALSE_ALARM = 1e-4


class BoundsWarning(UserWarning):
    """The data contradict a stated `noise_bound` or `norm_bound`."""


class ConfidenceModel(LinearModel):
    """A linear bandit's confidence set.

    Given `features` and both bounds, the set holds theta at all times with probability
    1 - delta, and `certified` is true. Whatever is left out is calibrated from the data, which
    voids that guarantee.

    `posterior` is the Gaussian whose one-sigma contour is the (smallest) ellipsoid.

    Args:
        train_X: `n x d`, in the order played; n may be 0.
        train_Y: `n x 1`.
        features: Maps `... x d` inputs to `... x F`. By default, random Fourier features.
        noise_bound: A bound on the noise's scale, in the outcome's units.
        norm_bound: A bound on |theta|.
        delta: The probability that the set ever fails.
        input_transform: Applied before `features`.
    """

    delta: float
    _stated: tuple[float | None, float | None]
    _noise: float  # The two bounds in use, in the model's units.
    _norm: float
    _arms: ScoredArms | None = None

    def __init__(
        self,
        train_X: Tensor,
        train_Y: Tensor,
        features: FeatureMap | None = None,
        noise_bound: float | None = None,
        norm_bound: float | None = None,
        delta: float = 0.05,
        input_transform: InputTransform | None = None,
    ) -> None:
        for name, bound in (("noise_bound", noise_bound), ("norm_bound", norm_bound)):
            if bound is not None:
                check_positive(name, bound)
        if not isinstance(delta, Real) or not 0 < delta < 1:
            raise ValueError(f"delta must lie strictly between 0 and 1, got {delta!r}.")
        super().__init__(train_X, features, input_transform)
        self.delta, self._stated = float(delta), (noise_bound, norm_bound)
        self._calibration: Calibration | None = None
        self._history: tuple[Tensor, Tensor] | None = None
        self._warned: frozenset[str] = frozenset()
        X, Y = self._rows(train_X, train_Y, "train_")
        with torch.no_grad():
            if features is None or noise_bound is None or norm_bound is None:
                self._recalibrate(X, Y)
            else:
                self._noise, self._norm = float(noise_bound), float(norm_bound)
                self._state = self._start(*self._origin())
                self._learn(X, Y)

    @abstractmethod
    def _start(self, shape: Tensor, centre: Tensor) -> State:
        """The state before any data, if theta = centre + shape u with |u| <= `_norm`.

        The first learner is the one that `theta` reports, and `sums[0]` totals its weights.
        """

    @property
    def certified(self) -> bool:
        """Whether nothing was chosen from the data, so that the coverage guarantee applies."""
        transforms = self.input_transform.modules() if "input_transform" in self._modules else ()
        learned = any(getattr(t, "learn_coefficients", False) for t in transforms)
        return self._calibration is None and not learned

    @property
    def theta(self) -> Tensor:
        """The ridge estimate of the features' weights."""
        return self._state.ridge.theta[..., 0, :].clone()

    @property
    def _noise_variance(self) -> float:  # type: ignore[override]
        return (self._noise if self._calibration is None else self._calibration.noise) ** 2

    def _map(self, inputs: Tensor) -> Tensor:
        if self._calibration is None:
            return super()._map(inputs)
        return self._calibration.features(inputs)

    def confidence_bounds(self, X: Tensor) -> tuple[Tensor, Tensor]:
        """Lower and upper bounds on the mean outcome at `... x n x d` inputs, each `... x n`."""
        X = as_floats("X", X)
        features, (ridge, width, *_) = self._featurize(X), self._state
        if features.ndim == ridge.theta.ndim == 2 and fit_for_numpy(features, ridge.theta):
            arms = features.numpy()
            self._arms = score_arms(arms, self._state, self._arms)
            ends = intersection(ridge.theta.numpy(), width.numpy(), arms, self._arms.leverage**0.5)
            lower, upper = map(torch.from_numpy, ends)
        else:
            lengths = whiten(features, ridge.root).norm(dim=-1)
            lower, upper = intersection(ridge.theta, width, features, lengths)
        if not math.isfinite(upper.detach().sum()):
            check_finite("X", X)
        if self._calibration is not None:
            lower, upper = self._warp.inverse(lower), self._warp.inverse(upper)
        return lower.to(X.dtype), upper.to(X.dtype)

    def _learn(self, X: Tensor, Y: Tensor) -> None:
        before = self._state.rows
        if self._history is None:
            super()._learn(X, Y)
        else:
            self._inputs(X, "X")
            old_X, old_Y = self._history
            all_X, all_Y = torch.cat([old_X, X.to(old_X)]), torch.cat([old_Y, Y])
            if len(all_X) <= _ALWAYS_RECALIBRATE or 8 * (before + len(X)) >= len(all_X):
                self._recalibrate(all_X, all_Y)
            else:
                super()._learn(X, Y)
                self._history = all_X, all_Y
        count = self._state.rows
        due = count < _CHECK_EVERY or len(X) > 1 or count % _CHECK_EVERY == 0
        if due and self._calibration is None:
            self._warn_of(self._contradicted_bound())

    def condition_on_observations(
        self, X: Tensor, Y: Tensor, **kwargs: object
    ) -> "ConfidenceModel":
        """A new model that has also seen these observations. The calibration stays as it is."""
        model = super().condition_on_observations(X, Y)
        X, Y = self._rows(X, Y)
        if self._history is not None:
            old_X, old_Y = self._history
            batched = bool(model.batch_shape)
            model._history = None if batched else (torch.cat([old_X, X]), torch.cat([old_Y, Y]))
        return model

    def _recalibrate(self, X: Tensor, Y: Tensor) -> None:
        """Start afresh, from the ridge fit to these rows as the set's centre and shape."""
        inputs, y = self._inputs(X, "X"), Y[:, 0]
        if not y.square().sum().isfinite():
            raise ValueError("Y is too large to square. Measure it in a larger unit.")
        if self.features is not None:
            check_finite("features(X)", self.features(inputs))
        fit = calibrate(
            inputs,
            y,
            self.features,
            scaled="input_transform" in self._modules,
            nonlinear=self.features is None and self._stated == (None, None),
        )
        noise_bound, norm_bound = self._stated
        noise = fit.noise if noise_bound is None else noise_bound / fit.warp.scale
        norm = fit.signal if norm_bound is None else norm_bound * fit.features.size / fit.warp.scale
        features, penalty = fit.features(inputs).double(), (noise / norm) ** 2
        identity = torch.eye(features.shape[-1]).to(features)
        factor = torch.linalg.qr(torch.cat([features / penalty**0.5, identity]), mode="r").R
        shape = torch.linalg.solve_triangular(factor, identity, upper=True)
        centre = shape @ (shape.T @ (features.T @ fit.warp(y))) / penalty

        self._noise, self._norm = noise, norm
        if self._stated == (None, None):
            # Scaling both bounds changes the width alone. Worst-case widths would only explore.
            state = self._start(shape, centre)
            width = float((state.width * state.ridge.root[:, 0, 0] / shape[0, 0]).min()) / norm
            self._noise, self._norm = (b * _CALIBRATED_WIDTH / width for b in (noise, norm))
        self._state = self._start(shape, centre)
        self._calibration, self._warp, self._arms = fit, fit.warp, None
        self._history = (X.to(self._like).clone(), Y.clone()) if len(X) < MOST_ROWS else None
        if noise_bound is not None and len(X) >= 20 and fit.noise > 2 * noise + 0.01 * fit.signal:
            self._warn_of("noise_bound")

    def _contradicted_bound(self) -> str | None:
        """Under both bounds, the ridge loss is at most sum w noise^2 + lambda |theta|^2."""
        ridge, width, sums, _ = self._state
        if self.batch_shape:
            return None
        theta, weight, tail = ridge.theta[0], float(sums[0][0]), -math.log(_FALSE_ALARM)
        size, penalty = float(theta.norm()), self._first_penalty
        allowed = self._noise**2 * (weight + 2 * math.sqrt(weight * tail) + 2 * tail)
        loss = float(ridge.loss[0])
        if loss > allowed + penalty * self._norm**2:
            from_penalty = size > self._norm and 4 * penalty * size**2 > loss
            return "norm_bound" if from_penalty else "noise_bound"
        # The set may also lie wholly outside the ball of radius norm_bound.
        reach = float(width[0] * (theta @ ridge.root[0]).norm())
        return "norm_bound" if size**2 - reach > self._norm * size else None

    @property
    def _first_penalty(self) -> float:
        return (self._noise / self._norm) ** 2

    def _warn_of(self, bound: str | None) -> None:
        if bound is None or bound in self._warned:
            return
        self._warned |= {bound}
        stated = self._stated[bound == "norm_bound"]
        warnings.warn(
            f"The residuals contradict {bound}={stated:g}, so the confidence bounds may not hold. "
            f"Raise {bound}, or check that the outcome is linear in the features.",
            BoundsWarning,
            stacklevel=5,
        )
