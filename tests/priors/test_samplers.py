"""Samplers and guidance on a Gaussian prior, where everything has a closed form."""

import math

import pytest
import torch

from botorch_genps.acquisition.reward import Reward
from botorch_genps.designs.conditions import Conditions
from botorch_genps.generation.guidance import GradientGuide, LikelihoodGuide
from botorch_genps.generation.options import SearchOptions
from botorch_genps.priors.denoising import DenoisingPrior
from botorch_genps.priors.network import MLPDenoiser
from botorch_genps.priors.samplers import SAMPLERS, geometric_levels, multistep

WEIGHTS = torch.tensor([1.0, -0.5], dtype=torch.float64)


class Gaussian(DenoisingPrior):
    """The Gaussian with the mean and covariance of its table."""

    _tolerance = math.inf

    def _denoise(self, z, sigma):
        variance = self._space.variance.to(z)
        return z * variance / (variance + sigma**2)


@pytest.fixture
def prior():
    return Gaussian(torch.randn(4000, 2).double() @ torch.tensor([[2.0, 0.6], [0, 0.5]]).double())


def moments(prior):
    return prior._space.rows.mean(0), prior._space.rows.T.cov()


def finely(prior, denoise, sampler=multistep, steps=60):
    z = sampler(denoise, 300 * torch.randn(8000, 2), geometric_levels(300, 1e-3, steps))
    return prior.decode(z)


def guide(kind, prior):
    reward = Reward(lambda X: (X @ WEIGHTS).view(1, -1), 1, True)
    built = kind(prior, reward, Conditions(prior._space.schema), SearchOptions())
    built.longest_step = 1e9
    return built


def test_the_solver_is_of_second_order():
    def error(steps):
        z = multistep(lambda z, s: z / (1 + s**2), torch.ones(1), geometric_levels(20, 0.01, steps))
        return abs(float(z) - math.sqrt((1 + 0.01**2) / (1 + 20**2)))

    assert 3 < error(20) / error(40) < 5


@pytest.mark.parametrize("name", SAMPLERS)
def test_samples_have_the_priors_moments(prior, name):
    X, (mean, C) = finely(prior, prior._denoise, SAMPLERS[name]), moments(prior)
    torch.testing.assert_close(X.mean(0), mean, rtol=0, atol=0.07)
    torch.testing.assert_close(X.T.cov(), C, rtol=0.1, atol=0)


def test_an_untrained_network_is_the_gaussian_denoiser(prior):
    z, network = torch.randn(5, 2), MLPDenoiser(prior._space.variance, 16, 2)
    torch.testing.assert_close(network(z, torch.tensor([0.7])), prior._denoise(z, 0.7))


def test_gradient_guidance_samples_the_tilted_prior(prior):
    """N(m, C) exp(beta w'x) is N(m + beta C w, C)."""
    tilted, (mean, C) = guide(GradientGuide, prior), moments(prior)
    tilted.strengths = (0.8, 0.8)
    X = finely(prior, tilted.denoise)
    torch.testing.assert_close(X.mean(0), mean + 0.8 * C @ WEIGHTS, rtol=0, atol=0.07)
    torch.testing.assert_close(X.T.cov(), C, rtol=0.1, atol=0)


def test_likelihood_guidance_samples_the_posterior(prior):
    aimed, (mean, C) = guide(LikelihoodGuide, prior), moments(prior)
    aimed.target, aimed.target_noise = torch.tensor([3.0]), 0.5
    X, gain = finely(prior, aimed.denoise), C @ WEIGHTS / (WEIGHTS @ C @ WEIGHTS + 0.25)
    torch.testing.assert_close(X.mean(0), mean + gain * (3 - WEIGHTS @ mean), rtol=0, atol=0.04)
    torch.testing.assert_close(X.T.cov(), C - gain.outer(C @ WEIGHTS), rtol=0.1, atol=0)


def test_a_fixed_feature_moves_the_other_to_its_conditional_mean(prior):
    X, (mean, C) = prior.sample(2000, seed=0, fixed_features={0: 3.0}), moments(prior)
    assert (X[:, 0] == 3).all()
    assert (X[:, 1].mean() - mean[1] - C[0, 1] / C[0, 0] * (3 - mean[0])).abs() < 0.15
