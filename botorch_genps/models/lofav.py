"""LOFAV: a confidence set for bounded noise of unknown, changing variance."""

import math

import torch
from botorch.models.transforms.input import InputTransform
from torch import Tensor

from .._utils import check_count
from .calibration import FeatureMap
from .confidence import ConfidenceModel
from .linear import State
from .ridge import Ridge, library


class LOFAV(ConfidenceModel):
    """The variance-adaptive set of Jun and Kim (2024), for |noise| <= `noise_bound`.

    It intersects two ellipsoids at each of L = max(1, ceil(log2(horizon / F) / 2)) levels.
    Level l caps each observation's weighted leverage at 4^-l. Its first learner fits the
    outcomes, and has radius `gamma`. Its second, with twice the weight, fits the midpoint of each
    outcome and the first learner's prediction, and has radius `beta`.

    Args:
        horizon: The expected number of rounds. It only sets L; the set stays valid beyond it.

    The other arguments are those of `LOSAN`.
    """

    def __init__(
        self,
        train_X: Tensor,
        train_Y: Tensor,
        features: FeatureMap | None = None,
        noise_bound: float | None = None,
        norm_bound: float | None = None,
        delta: float = 0.05,
        horizon: int = 1000,
        input_transform: InputTransform | None = None,
    ) -> None:
        check_count("horizon", horizon)
        self.horizon = horizon
        super().__init__(
            train_X, train_Y, features, noise_bound, norm_bound, delta, input_transform
        )

    @property
    def gamma(self) -> Tensor:
        """The radius of each level's first ellipsoid."""
        return self._state.width.chunk(2, dim=-1)[0].square() / 2

    @property
    def beta(self) -> Tensor:
        """The radius of each level's second ellipsoid."""
        return self._state.width.chunk(2, dim=-1)[1].square() / 2

    @property
    def _first_penalty(self) -> float:
        return (self._noise / self._norm) ** 2 / 4

    @staticmethod
    def _caps(like: Tensor) -> Tensor:
        """rho^2 of each level, in the shape of a `... x L` array."""
        return library(like).full_like(like, 0.25).cumprod(-1)

    def _start(self, shape: Tensor, centre: Tensor) -> State:
        zeros = centre.new_zeros(max(1, math.ceil(math.log2(self.horizon / len(centre)) / 2)))
        caps = self._caps(zeros)
        ridge = Ridge.start((caps * (self._noise / self._norm) ** 2).repeat(2), shape, centre)
        state = self._with_widths(ridge, zeros, zeros, zeros, self._noise**2 * caps / 2, 0)
        return state._replace(sums=(zeros, zeros, zeros, self._noise**2 * caps / 2))

    def _observe(self, state: State, x: Tensor, y: Tensor) -> State:
        total, A, B, largest = state.sums
        levels, probe = total.shape[-1], state.ridge.probe(x)
        leverage, prediction = probe.leverage[..., :levels], probe.prediction[..., :levels]
        xp, caps = library(x), self._caps(total)
        weight, miss = caps / xp.maximum(leverage, caps), y - prediction
        error, share = weight * miss**2 / 2, weight * leverage
        targets = xp.concatenate([prediction + miss, prediction + miss / 2], -1)
        ridge = state.ridge.updated(probe, targets, xp.concatenate([weight, 2 * weight], -1))
        A, B = A + error, B + error * share / (1 + share)
        return self._with_widths(ridge, total + weight, A, B, largest, state.rows + 1)

    def _with_widths(
        self, ridge: Ridge, total: Tensor, A: Tensor, B: Tensor, largest: Tensor, count: int
    ) -> State:
        """The radii after `count` observations; `largest` is each level's largest earlier beta."""
        levels, R2 = total.shape[-1], self._noise**2
        xp, caps = library(A), self._caps(A)
        beta0, tail = R2 * caps / 2, R2 * math.log(2 * levels / self.delta)
        k = xp.clip(xp.ceil(xp.log2(largest / beta0) / 2), 1, None)
        union = math.sqrt(math.pi * (count + 1)) * 6.8 * levels * k * xp.log1p(k) ** 2
        xi = xp.log(union / self.delta)
        # The paper's (c'theta_bar - b'theta - P) / 2 + B, in a form where no large sums cancel.
        fit = (A - ridge.loss[..., levels:]) / 2
        beta = fit + beta0 + (8 * caps * largest * (A + tail) * xi) ** 0.5 + 2**k * caps * R2 * xi
        radii = xp.concatenate([beta0 + B + tail, beta], -1)
        return State(ridge, (2 * radii) ** 0.5, (total, A, B, xp.maximum(largest, beta)), count)

    def _central(self) -> tuple[Tensor, Tensor]:
        """The ellipsoid of least volume."""
        ridge, width = self._state.ridge, self._state.width
        caps, dim = self._caps(width.chunk(2, -1)[0]).tile(2), ridge.theta.shape[-1]
        best = (2 * dim * width.log() - dim * caps.log() - ridge.log_growth).argmin(-1)
        chosen = torch.nn.functional.one_hot(best, width.shape[-1]).to(width)
        root = torch.einsum("...k,...kde->...de", chosen * width, ridge.root)
        return (chosen[..., None] * ridge.theta).sum(-2), root
