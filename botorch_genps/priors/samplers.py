"""Samplers: short functions of a denoiser, noisy points and falling noise levels."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor

Denoise = Callable[[Tensor, float], Tensor]
Sampler = Callable[[Denoise, Tensor, Sequence[float]], Tensor]


def geometric_levels(start: float, stop: float, steps: int) -> list[float]:
    return [start * (stop / start) ** (i / max(steps - 1, 1)) for i in range(steps)]


def multistep(denoise: Denoise, z: Tensor, levels: Sequence[float]) -> Tensor:
    """Follow the probability-flow ODE from the first level to the last.

    A second-order method with one evaluation a step: DPM-Solver++(2M) of Lu et al. (2022).
    """
    previous: tuple[Tensor, float] | None = None
    for sigma, next_sigma in pairwise(levels):
        estimate = target = denoise(z, sigma)
        step = math.log(sigma / next_sigma)
        if previous is not None:
            target = estimate + (estimate - previous[0]) * (step / (2 * previous[1]))
        z = torch.lerp(target, z, next_sigma / sigma)
        previous = estimate, step
    return z


def _vp_time(sigma: float) -> float:
    """Invert 1 / (1 + sigma^2) = a(k) = exp(-0.1 k - 9.95 k^2)."""
    return (math.sqrt(0.01 + 39.8 * math.log1p(sigma**2)) - 0.1) / 19.9


def predictor_corrector(
    denoise: Denoise, z: Tensor, levels: Sequence[float], substeps: int = 4
) -> Tensor:
    """Follow the variance-preserving reverse SDE, with a Langevin step after each step.

    The process has beta(k) = 0.1 + 19.9 k and state x = sqrt(a(k)) z, so the denoiser of the
    noise-level form gives its score. Each interval is cut into `substeps` equal spans of k.
    """

    def score(x: Tensor, a: float) -> Tensor:
        estimate = denoise(x / math.sqrt(a), math.sqrt((1 - a) / a))
        return (math.sqrt(a) * estimate - x) / (1 - a)

    times = [_vp_time(levels[0])]
    for start, stop in pairwise(map(_vp_time, levels)):
        times += [start + (stop - start) * (i + 1) / substeps for i in range(substeps)]
    signal = [math.exp(-0.1 * k - 9.95 * k**2) for k in times]

    x = z * math.sqrt(signal[0])
    for a, next_a in pairwise(signal):
        beta = 1 - a / next_a
        spread = math.sqrt(beta * (1 - next_a) / (1 - a))
        x = (x + beta * score(x, a)) / math.sqrt(1 - beta) + spread * torch.randn_like(x)
        step = 0.1 * (1 - next_a)
        x = x + step * score(x, next_a) + math.sqrt(2 * step) * torch.randn_like(x)
    return x / math.sqrt(signal[-1])


SAMPLERS: dict[str, Sampler] = {
    "multistep": multistep,
    "predictor-corrector": predictor_corrector,
}
