"""Priors that are defined by a denoiser, and so can be guided and conditioned."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from .._utils import evenly
from ..designs.conditions import Conditions
from .base import Prior
from .conditioning import Projection
from .samplers import Denoise, Sampler, geometric_levels, multistep

LAST_LEVEL = 0.06  # Latent coordinates have a mean variance of one.
SETTLING_LEVEL = 0.12
_MENDING_LEVEL = 0.3
_STRAIN_LEVEL = 0.6
_STEPS_PER_E_FOLD = 1.5


@dataclass(frozen=True)
class Steering:
    """How a run of the reverse process departs from plain sampling.

    Args:
        guided: Replaces the prior's denoiser until the last passes.
    """

    guided: Denoise | None = None
    projection: Callable[[Tensor, float], Tensor] | None = None
    sampler: Sampler = multistep


class DenoisingPrior(Prior):
    """A prior whose states are the table's latent coordinates."""

    _tolerance: float

    @abstractmethod
    def _denoise(self, z: Tensor, sigma: float) -> Tensor:
        """E[z0 | z0 + sigma * noise = z], for float32 `... x r` points."""

    @property
    def _first_level(self) -> float:
        return 3 * float(self._space.variance[0]) ** 0.5

    def _noise(self, n: int) -> Tensor:
        spread = (self._space.variance + self._first_level**2).sqrt().float()
        return torch.randn_like(spread.expand(n, -1)) * spread

    def _reverse(self, z: Tensor, sigma: float, steering: Steering) -> Tensor:
        """Run the reverse process from noise level `sigma`, and end on a denoised estimate."""
        guided = steering.guided or self._denoise
        project = steering.projection or (lambda estimate, _: estimate)
        steps = 2 + int(_STEPS_PER_E_FOLD * math.log(max(sigma / LAST_LEVEL, 1)))
        levels = geometric_levels(sigma, min(LAST_LEVEL, sigma / 2), steps)
        z = steering.sampler(lambda z, level: project(guided(z, level), level), z, levels)
        # Unguided passes take back whatever guidance gained by leaving the manifold.
        for _ in range(6 if steering.projection else 2 if steering.guided else 3):
            z = project(self._denoise(z, SETTLING_LEVEL), SETTLING_LEVEL)
        return z

    def _generate(self, n: int, steering: Steering) -> Tensor:
        z = self._reverse(self._noise(n), self._first_level, steering)
        if steering.projection:  # Further passes let the free columns catch up.
            for scale in (0.5, 0.25):
                z = self._regenerate(self._without_strain(z, steering.projection), scale, steering)
            return z
        if steering.guided is None:  # A short one mends the solver's and the network's errors.
            return self._reverse(z + _MENDING_LEVEL * torch.randn_like(z), _MENDING_LEVEL, steering)
        return z

    def _without_strain(self, z: Tensor, project: Callable[[Tensor, float], Tensor]) -> Tensor:
        """Replace each point that the prior pulls off the conditions much harder than the last.

        Such a point has settled in a mode, a category say, that cannot meet them.
        """
        estimate = self._denoise(z, _STRAIN_LEVEL)
        strain = (project(estimate, _STRAIN_LEVEL) - estimate).norm(dim=-1, keepdim=True)
        return z.roll(1, 0).where(strain > 1.5 * strain.roll(1, 0) + 0.1, z)

    def _regenerate(self, z: Tensor, scale: float, steering: Steering) -> Tensor:
        sigma = scale * self._first_level / 3
        return self._reverse(z + sigma * torch.randn_like(z), sigma, steering)

    def _projection(self, conditions: Conditions) -> Projection | None:
        return Projection(self._space, conditions) if conditions.given else None

    def propose(self, n: int) -> Tensor:
        return self._generate(n, Steering())

    def perturb(self, states: Tensor, scale: float) -> Tensor:
        return self._regenerate(states, scale, Steering())

    def decode(self, states: Tensor) -> Tensor:
        return self._space.decode(states)

    def _encode(self, X: Tensor) -> Tensor:
        return self._space.encode(X).float()

    def _propose_under(self, n: int, conditions: Conditions) -> Tensor:
        return self._generate(n, Steering(projection=self._projection(conditions)))

    def _distance(self, z: Tensor) -> Tensor:
        """How far the denoiser moves each point: about its distance from the manifold."""
        return (self._denoise(z, SETTLING_LEVEL) - z).norm(dim=-1)

    def _pull(self, X: Tensor) -> Tensor:
        """How hard the prior pulls at each feature, seen from further off than `_distance`."""
        z = self._encode(X)
        return ((self._denoise(z, _STRAIN_LEVEL) - z).double() @ self._space.to_features).abs()

    @cached_property
    def _strongest_pull(self) -> Tensor:
        rows = self._space.rows
        extremes = rows[torch.cat([rows.argmin(0), rows.argmax(0)])]
        return self._pull(torch.cat([evenly(rows, 2048), extremes])).amax(0)

    def _within_reach(self, X: Tensor) -> Tensor:
        return (self._pull(X) <= 1.25 * self._strongest_pull + 0.02).all(-1)

    def _calibrate(self, held_out: Tensor) -> None:
        """Call a point on the manifold if it is as near as nearly all unseen rows are."""
        with torch.no_grad():
            typical = float(self._distance(held_out).quantile(0.95))
        self._tolerance = max(typical, 0.15 * SETTLING_LEVEL)

    def _supports(self, proposed: Tensor, adjusted: Tensor) -> Tensor:
        z = self._encode(adjusted)
        outside = (self._space.encoding.encode(adjusted) - self._space.features(z)).norm(dim=-1)
        return self._distance(z) + outside <= self._tolerance
