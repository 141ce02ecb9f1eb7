"""LOFAV: a confidence set for bounded noise of unknown, changing variance."""

import math

import torch
from botorch.models.transforms.input import InputTransform
from torch import Tensor

from .._utils import check_count
from .calibration import FeatureMap
from .confidence import ConfidenceModel
from .linear import State
from .ridge import Ridge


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
    def _caps(levels: int, like: Tensor) -> Tensor:
        """rho^2 of each level."""
        return 0.25 ** torch.arange(1, levels + 1, dtype=like.dtype, device=like.device)

    def _start(self, shape: Tensor, centre: Tensor) -> State:
        caps = self._caps(max(1, math.ceil(math.log2(self.horizon / len(centre)) / 2)), centre)
        ridge = Ridge.start((caps * (self._noise / self._norm) ** 2).repeat(2), shape, centre)
        zeros = torch.zeros_like(caps)
        state = self._with_widths(ridge, zeros, zeros, zeros, self._noise**2 * caps / 2, 0)
        return state._replace(sums=(zeros, zeros, zeros, self._noise**2 * caps / 2))

    def _observe(self, state: State, x: Tensor, y: Tensor) -> State:
        total, A, B, largest = state.sums
        levels, probe = total.shape[-1], state.ridge.probe(x)
        leverage, prediction = probe.leverage[..., :levels], probe.prediction[..., :levels]
        caps = self._caps(levels, x)
        weight = caps / leverage.maximum(caps)
        error, share = weight * (y - prediction).square() / 2, weight * leverage
        targets = torch.cat(torch.broadcast_tensors(y, (y + prediction) / 2), dim=-1)
        ridge = state.ridge.updated(probe, targets, torch.cat([weight, 2 * weight], dim=-1))
        A, B = A + error, B + error * share / (1 + share)
        return self._with_widths(ridge, total + weight, A, B, largest, state.rows + 1)

    def _with_widths(
        self, ridge: Ridge, total: Tensor, A: Tensor, B: Tensor, largest: Tensor, count: int
    ) -> State:
        """The radii after `count` observations; `largest` is each level's largest earlier beta."""
        levels, R2 = total.shape[-1], self._noise**2
        caps = self._caps(levels, A)
        beta0, tail = R2 * caps / 2, R2 * math.log(2 * levels / self.delta)
        k = ((largest / beta0).log2() / 2).ceil().clamp_min(1).detach()
        xi = (
            math.sqrt(math.pi * (count + 1)) * 6.8 * levels / self.delta * k * k.log1p() ** 2
        ).log()
        # The paper's (c'theta_bar - b'theta - P) / 2 + B, in a form where no large sums cancel.
        fit = (A - ridge.loss[..., levels:]) / 2
        beta = fit + beta0 + (8 * caps * largest * (A + tail) * xi).sqrt() + 2**k * caps * R2 * xi
        radii = torch.cat([beta0 + B + tail, beta], dim=-1)
        return State(ridge, (2 * radii).sqrt(), (total, A, B, largest.maximum(beta)), count)

    def _central(self) -> tuple[Tensor, Tensor]:
        """The ellipsoid of least volume."""
        ridge, width = self._state.ridge, self._state.width
        caps, dim = self._caps(width.shape[-1] // 2, width).repeat(2), ridge.theta.shape[-1]
        best = (2 * dim * width.log() - dim * caps.log() - ridge.log_growth).argmin(-1)
        chosen = torch.nn.functional.one_hot(best, width.shape[-1]).to(width)
        root = torch.einsum("...k,...kde->...de", chosen * width, ridge.root)
        return (chosen[..., None] * ridge.theta).sum(-2), root
