"""Compress one heavy tail of the outcomes, so that a few cliffs do not set a model's scale."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from botorch.models.transforms.outcome import OutcomeTransform
from botorch.posteriors import GPyTorchPosterior
from gpytorch.distributions import MultivariateNormal
from linear_operator.operators import DenseLinearOperator
from torch import Tensor

_MATCHED_SIGMAS = 2.0


@dataclass(frozen=True)
class Warp:
    """An increasing map from the user's outcomes to the model's.

    With `side` 1, outcomes below `anchor` are compressed by a logarithm; with -1, those above;
    with 0, none. The result is then standardized.
    """

    side: int = 0
    anchor: float = 0.0
    softness: float = 1.0
    mean: float = 0.0
    scale: float = 1.0

    def __call__(self, y: Tensor) -> Tensor:
        if self.side:
            depth = self.side * (self.anchor - y) / self.softness
            y = -self.side * (depth.relu().log1p() + depth.clamp_max(0))
        return y if (self.mean, self.scale) == (0, 1) else (y - self.mean) / self.scale

    def inverse(self, t: Tensor) -> Tensor:
        t = t * self.scale + self.mean
        if not self.side:
            return t
        depth = -self.side * t
        depth = depth.where(depth < 0, depth.clamp(0, 50).expm1())
        return self.anchor - self.side * self.softness * depth

    def log_slope(self, y: Tensor) -> Tensor:
        stretch = self.softness + (self.side * (self.anchor - y)).relu()
        return -(stretch * self.scale).log()

    def standardized(self, y: Tensor) -> "Warp":
        t = self(y)
        spread = float(t.std(correction=0))
        return replace(self, mean=float(t.mean()), scale=spread or abs(float(t.mean())) or 1.0)


def tail_warps(y: Tensor, shares: Sequence[float]) -> Iterator[Warp]:
    """Warps of each tail, whose softness is a share of the anchor's distance from the median."""
    for side in (1, -1) if len(y) >= 4 else ():
        anchor = side * float((side * y).max())
        if gap := abs(anchor - float(y.quantile(0.5))):
            yield from (Warp(side, anchor, share * gap).standardized(y) for share in shares)


class WarpedOutcome(OutcomeTransform):
    """A fixed warp of one outcome. Sample paths are exact, and the posterior stays Gaussian.

    That Gaussian has the true median, and the true two-sigma bound on the side that is not
    compressed. So analytic acquisition functions work, and a tail of bad results lends them no
    false hope.
    """

    def __init__(self, warp: Warp) -> None:
        super().__init__()
        self.warp = warp

    @property
    def _is_linear(self) -> bool:
        """BoTorch asks this to learn whether the posterior is Gaussian."""
        return True

    def subset_output(self, idcs: list[int]) -> "WarpedOutcome":
        return WarpedOutcome(self.warp)

    def forward(
        self, Y: Tensor, Yvar: Tensor | None = None, X: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        return self.warp(Y), None if Yvar is None else Yvar * (2 * self.warp.log_slope(Y)).exp()

    def untransform(
        self, Y: Tensor, Yvar: Tensor | None = None, X: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        Y = self.warp.inverse(Y)
        return Y, None if Yvar is None else Yvar / (2 * self.warp.log_slope(Y)).exp()

    def untransform_posterior(
        self, posterior: GPyTorchPosterior, X: Tensor | None = None
    ) -> GPyTorchPosterior:
        latent = posterior.distribution
        covariance = latent.covariance_matrix
        spread = covariance.diagonal(0, -2, -1).clamp_min(1e-6).sqrt()
        step = self.warp.side * _MATCHED_SIGMAS * spread
        inverse = replace(self.warp, anchor=0.0).inverse  # A large anchor would cost digits.
        slope = (inverse(latent.mean + step) - inverse(latent.mean)) / step
        median = self.warp.inverse(latent.mean)
        covariance = slope[..., None] * covariance * slope[..., None, :]
        return GPyTorchPosterior(MultivariateNormal(median, DenseLinearOperator(covariance)))
