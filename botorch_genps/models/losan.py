"""Confidence sets of one ellipsoid: LOSAN, and OFUL as its baseline."""

import math

from torch import Tensor

from .confidence import ConfidenceModel
from .linear import State
from .ridge import Ridge, library


class LOSAN(ConfidenceModel):
    """The noise-adaptive set of Jun and Kim (2024), for sub-Gaussian noise.

    With lambda = noise_bound^2 / norm_bound^2, weights w = min(1, 1 / v) for the leverage v, and
    prediction errors e = w (y - x'theta)^2 / 2, the set is |theta' - theta|_M^2 / 2 <= beta,

        beta = lambda norm_bound^2 / 2 + sum e w v / (1 + w v) + noise_bound^2 ln(1 / delta).

    It pays for the true noise in each dimension, and for `noise_bound` only once, so a cautious
    bound costs little. The arguments are those of `ConfidenceModel`: `train_X`, `train_Y`,
    `features`, `noise_bound`, `norm_bound`, `delta` and `input_transform`.

    Example:
        >>> import torch
        >>> X = torch.eye(2, dtype=torch.float64)
        >>> model = LOSAN(X[:0], X[:0, :1], torch.nn.Identity(), noise_bound=0.1, norm_bound=1.0)
        >>> model.update(X.repeat(100, 1), torch.tensor([0.6, -0.3]).repeat(100))
        >>> lower, upper = model.confidence_bounds(X)
        >>> model.certified, bool(lower[0] > upper[1])
        (True, True)
    """

    @property
    def beta(self) -> Tensor:
        """The ellipsoid's radius."""
        return self._state.width[..., 0].square() / 2

    def _start(self, shape: Tensor, centre: Tensor) -> State:
        beta = centre.new_full((1,), self._noise**2 * (0.5 - math.log(self.delta)))
        ridge = Ridge.start(centre.new_full((1,), self._first_penalty), shape, centre)
        return State(ridge, (2 * beta).sqrt(), (centre.new_zeros(1), 2 * beta))

    def _observe(self, state: State, x: Tensor, y: Tensor) -> State:
        probe = state.ridge.probe(x)
        weight = 1 / library(x).clip(probe.leverage, 1, None)
        share = weight * probe.leverage
        total, squared = state.sums
        squared = squared + weight * (y - probe.prediction) ** 2 * share / (1 + share)
        ridge = state.ridge.updated(probe, y, weight)
        return State(ridge, squared**0.5, (total + weight, squared), state.rows + 1)


class OFUL(ConfidenceModel):
    """The set of Abbasi-Yadkori et al. (2011), which pays for `noise_bound` in every dimension.

    Its half-width is (sqrt(lambda) norm_bound + noise_bound sqrt(ln det(M / lambda) +
    2 ln(1 / delta))) |x|_{M^-1}. The arguments are those of `LOSAN`.
    """

    def _with_width(self, ridge: Ridge, count: int) -> State:
        width = self._noise * (1 + (ridge.log_growth - 2 * math.log(self.delta)) ** 0.5)
        return State(ridge, width, (library(width).full_like(width, count),), count)

    def _start(self, shape: Tensor, centre: Tensor) -> State:
        ridge = Ridge.start(centre.new_full((1,), self._first_penalty), shape, centre)
        return self._with_width(ridge, 0)

    def _observe(self, state: State, x: Tensor, y: Tensor) -> State:
        return self._with_width(state.ridge.updated(state.ridge.probe(x), y, 1.0), state.rows + 1)
