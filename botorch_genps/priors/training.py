"""Denoising score matching, for as long as unseen rows gain from it."""

import copy

import torch
from torch import Tensor
from tqdm.auto import tqdm

from .network import MLPDenoiser
from .optimizer import RotatedAdam

_BATCH, _RATE, _WEIGHT_DECAY = 256, 3e-3, 0.4
_CHECK_EVERY, _LEAST_STEPS, _MOST_STEPS = 100, 300, 6000
_WORTHWHILE_GAIN = 0.025  # The fall in held-out error for which doubling the steps was worth it.


def split_rows(z: Tensor) -> tuple[Tensor, Tensor]:
    """Distinct rows, as a training set and a held-out tenth of at most 512."""
    z = z.unique(dim=0)
    z = z[torch.randperm(len(z))]
    if len(z) < 10:
        return z, z
    count = min(max(len(z) // 10, 4), 512)
    return z[count:], z[:count]


class Trainer:
    """Gradient steps on one network.

    Args:
        variance: Of each latent coordinate.
        levels: The lowest and highest noise level.
        labels: `n x 1`, for a conditional model.
    """

    def __init__(
        self,
        network: MLPDenoiser,
        rows: Tensor,
        variance: Tensor,
        levels: tuple[float, float],
        labels: Tensor | None = None,
    ) -> None:
        self.network, self.rows, self.labels = network.requires_grad_(True), rows, labels
        self.variance, self.levels = variance.float(), levels
        self.optimizer = RotatedAdam(network.parameters(), _WEIGHT_DECAY)
        self.steps = 0

    def corrupt(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """Noisy copies and their noise levels, which favour the low ones that decide validity."""
        low, high = self.levels
        sigma = low * (high / low) ** (torch.rand_like(z[:, :1]) ** 1.5)
        return z + sigma * torch.randn_like(z), sigma

    def error(self, estimate: Tensor, z: Tensor, sigma: Tensor) -> Tensor:
        """Squared error, relative to that of the best linear denoiser."""
        linear = (self.variance * sigma**2 / (self.variance + sigma**2)).sum(-1)
        return ((estimate - z).square().sum(-1) / linear).mean()

    @torch.enable_grad()
    def step(self, rate: float) -> None:
        """One step, at a fraction `rate` of the full learning rate."""
        self.steps += 1
        batch = torch.randint(len(self.rows), (_BATCH,))
        z, label = self.rows[batch], None if self.labels is None else self.labels[batch]
        noisy, sigma = self.corrupt(z)
        self.error(self.network(noisy, sigma, label), z, sigma).backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, foreach=True)
        self.optimizer.step(_RATE * min(rate, self.steps / 30))

    def anneal(self, steps: int, bar: tqdm | None = None) -> MLPDenoiser:
        """Take `steps` steps while the learning rate falls to zero."""
        for remaining in range(steps, 0, -1):
            self.step(min(1.0, remaining / (0.7 * steps)))
            if bar is not None:
                bar.update()
        return self.network.requires_grad_(False)


def train_until_plateau(trainer: Trainer, held_out: Tensor, bar: tqdm) -> MLPDenoiser:
    """Train at the full rate while held-out error falls, then anneal for half as long again.

    The error is that of a running average of the weights, which shows what annealing would
    give. The average is returned instead if it was ever clearly better, as on a small table.
    """
    z = held_out.repeat(-(-2048 // len(held_out)), 1)
    noisy, sigma = trainer.corrupt(z)

    @torch.no_grad()
    def held_out_error(network: MLPDenoiser) -> float:
        return float(trainer.error(network(noisy, sigma), z, sigma))

    average = copy.deepcopy(trainer.network).requires_grad_(False)
    best, errors = copy.deepcopy(average), [held_out_error(average)]
    while trainer.steps < _MOST_STEPS:
        for _ in range(_CHECK_EVERY // 5):
            for _ in range(5):
                trainer.step(1.0)
            for mean, weight in zip(average.parameters(), trainer.network.parameters()):
                mean.lerp_(weight.detach(), max(0.04, 20 / (trainer.steps + 20)))
        errors.append(held_out_error(average))
        if errors[-1] == min(errors):
            best = copy.deepcopy(average)
        bar.update(_CHECK_EVERY)
        bar.set_postfix(error=f"{errors[-1]:.3f}")
        window = max(_LEAST_STEPS // _CHECK_EVERY, len(errors) // 2)
        if len(errors) > window and errors[-1] > errors[-1 - window] * (1 - _WORTHWHILE_GAIN):
            break
    bar.total = trainer.steps + trainer.steps // 2
    annealed = trainer.anneal(trainer.steps // 2, bar)
    return annealed if held_out_error(annealed) < 1.02 * min(errors) else best
