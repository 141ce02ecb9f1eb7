"""Ways to lead a prior's samples towards high reward.

A guide handles q rewards at once. States come in q equal groups, one for each reward.
"""

from dataclasses import replace

import torch
from torch import Tensor

from .._utils import evenly
from ..acquisition.reward import Reward
from ..designs.conditions import Conditions
from ..priors.base import Prior
from ..priors.denoising import LAST_LEVEL, DenoisingPrior, Steering
from ..priors.diffusion import DiffusionPrior
from ..priors.samplers import SAMPLERS, geometric_levels
from .options import SearchOptions

_STRENGTHS = (3.0, 100.0)
_LONGEST_STEP = 2.0  # In units of the noise level.
_TARGET_NOISE = 0.05


class Guide:
    """No guidance: the prior's own proposals and perturbations.

    Args:
        reward: Scaled so that it varies by about one over the table.
    """

    def __init__(
        self, prior: Prior, reward: Reward, conditions: Conditions, options: SearchOptions
    ) -> None:
        self.prior, self.reward, self.conditions, self.options = prior, reward, conditions, options
        self.target = torch.zeros(reward.q)

    def propose(self, n: int) -> Tensor:
        """`n` states for each reward."""
        return self.prior.propose(self.reward.q * n)

    def perturb(self, states: Tensor, scale: float) -> Tensor:
        return self.prior.perturb(states, scale)


class DenoisingGuide(Guide):
    """Runs the reverse process under the user's conditions. Subclasses override `denoise`."""

    prior: DenoisingPrior

    def __init__(
        self, prior: DenoisingPrior, reward: Reward, conditions: Conditions, options: SearchOptions
    ) -> None:
        super().__init__(prior, reward, conditions, options)
        sampler = SAMPLERS[options.sampler]
        self.steering = Steering(self.denoise, prior._projection(conditions), sampler)

    def denoise(self, z: Tensor, sigma: float) -> Tensor:
        return self.prior._denoise(z, sigma)

    def propose(self, n: int) -> Tensor:
        return self.prior._generate(self.reward.q * n, self.steering)

    def perturb(self, states: Tensor, scale: float) -> Tensor:
        return self.prior._regenerate(states, scale, self.steering)

    def value(self, z: Tensor) -> Tensor:
        """Each latent point's own reward."""
        groups = self.prior.decode(z).unflatten(0, (self.reward.q, -1))
        return self.reward.function(groups).flatten()

    @torch.enable_grad()
    def tweedie(self, z: Tensor, sigma: float) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The estimate, its reward, and the reward's gradients in `z` and in the estimate."""
        z = z.detach().requires_grad_()
        estimate = self.prior._denoise(z, sigma)
        value = self.value(estimate)
        through, direct = torch.autograd.grad(value.sum(), [z, estimate], materialize_grads=True)
        through, direct = (g.nan_to_num(0.0, 0.0, 0.0) for g in (through, direct))
        return estimate.detach(), value.detach().to(z), through, direct


class GradientGuide(DenoisingGuide):
    """Samples from p(x) exp(beta r(x)), with r taken at the Tweedie estimate.

    The gradient passes through the denoiser, whose Jacobian keeps only the directions along the
    manifold. Each particle has its own beta, so that a round holds both bold and careful ones.
    """

    strengths = _STRENGTHS
    longest_step = _LONGEST_STEP

    def denoise(self, z: Tensor, sigma: float) -> Tensor:
        estimate, _, gradient, _ = self.tweedie(z, sigma)
        beta = z.new_tensor(geometric_levels(*self.strengths[::-1], len(z) // self.reward.q))
        step = sigma**2 * beta.repeat(self.reward.q)[:, None] * gradient
        return estimate + step.renorm(2, 0, self.longest_step * sigma)


class LikelihoodGuide(DenoisingGuide):
    """Samples from p(x) N(target; r(x), s^2), with r taken at the Tweedie estimate.

    The likelihood is widened by the reward's variance given the noisy point, so guidance grows
    as the noise falls. For a Gaussian prior and a linear reward this is exact.
    """

    target_noise = _TARGET_NOISE
    longest_step = 2 * _LONGEST_STEP

    def denoise(self, z: Tensor, sigma: float) -> Tensor:
        estimate, value, through, direct = self.tweedie(z, sigma)
        variance = self.target_noise**2 + sigma**2 * (through * direct).sum(-1).abs()
        miss = self.target.to(z).repeat_interleave(len(z) // self.reward.q) - value
        step = sigma**2 * (miss / variance).nan_to_num(0.0, 0.0, 0.0)[:, None] * through
        return estimate + step.renorm(2, 0, self.longest_step * sigma)


class RetrainedGuide(DenoisingGuide):
    """Labels the rows with each reward, fits p(x | label) from a warm start, and samples it."""

    def __init__(
        self, prior: DiffusionPrior, reward: Reward, conditions: Conditions, options: SearchOptions
    ) -> None:
        super().__init__(prior, reward, conditions, options)
        X = evenly(prior._space.rows, 20_000)
        rows = prior._encode(X)
        labels = reward.function(X).to(rows).clamp_min(-4)
        labels = labels + torch.randn_like(labels) / X.shape[-1] ** 0.5 / 4
        self.networks = [prior._retrained(rows, own[:, None]) for own in labels]

    def denoise(self, z: Tensor, sigma: float) -> Tensor:
        groups = zip(self.networks, z.chunk(self.reward.q), self.target.to(z))
        level = z.new_full((1,), sigma)
        return torch.cat([network(own, level, target[None]) for network, own, target in groups])


class ResamplingGuide(DenoisingGuide):
    """Needs no gradient: at each noise level, the better estimates replace the worse."""

    def propose(self, n: int) -> Tensor:
        q, z = self.reward.q, self.prior._noise(self.reward.q * n)
        project = self.steering.projection or (lambda estimate, _: estimate)
        sigma, *levels = geometric_levels(self.prior._first_level, 3 * LAST_LEVEL, 9)
        for next_sigma in levels:
            estimate = project(self.denoise(z, sigma), sigma)
            ranked = self.value(estimate).nan_to_num(-torch.inf).view(q, n).argsort(descending=True)
            firsts = n * torch.arange(q)[:, None].to(ranked)
            parents = (firsts + ranked[:, torch.arange(n) // 3]).flatten()
            # An ancestral step, whose fresh noise lets the copies part.
            kept = (next_sigma / sigma) ** 2
            z = torch.lerp(estimate, z, kept)[parents]
            z, sigma = z + next_sigma * (1 - kept) ** 0.5 * torch.randn_like(z), next_sigma
        return self.prior._reverse(z, sigma, replace(self.steering, guided=None))


def check_guidance(prior: Prior | None, options: SearchOptions) -> None:
    needed = {"auto": object, "none": object, "retrain": DiffusionPrior}
    if not isinstance(prior, needed.get(options.guidance, DenoisingPrior)):
        raise ValueError(
            f"guidance={options.guidance!r} needs a DiffusionPrior, not a {type(prior).__name__}. "
            "Leave guidance at 'auto'."
        )


def build_guide(
    prior: Prior, reward: Reward, conditions: Conditions, options: SearchOptions
) -> Guide:
    name = options.guidance
    if not isinstance(prior, DenoisingPrior):
        return Guide(prior, reward, conditions, options)
    if name == "auto":
        name = "gradient" if reward.differentiable else "resample"
    if name in ("gradient", "likelihood") and not reward.differentiable:
        raise ValueError(
            f"guidance={name!r} needs a model with differentiable draws. Use 'resample' or 'auto'."
        )
    guides: dict[str, type[DenoisingGuide]] = {
        "gradient": GradientGuide,
        "likelihood": LikelihoodGuide,
        "retrain": RetrainedGuide,
        "resample": ResamplingGuide,
        "none": DenoisingGuide,
    }
    return guides[name](prior, reward, conditions, options)
