"""The linear models as BoTorch models."""

import copy

import pytest
import torch
from botorch.acquisition import (
    UpperConfidenceBound,
    qLogExpectedImprovement,
    qLogNoisyExpectedImprovement,
)
from botorch.acquisition.objective import ScalarizedPosteriorTransform
from botorch.acquisition.thompson_sampling import PathwiseThompsonSampling
from botorch.generation import MaxPosteriorSampling
from botorch.models.model import ModelList
from botorch.models.transforms import Normalize
from botorch.optim import optimize_acqf, optimize_acqf_discrete
from botorch.sampling import SobolQMCNormalSampler
from botorch.sampling.pathwise import draw_matheron_paths
from torch.nn import Identity

from botorch_genps import (
    LOFAV,
    LOSAN,
    OFUL,
    BayesianLinearModel,
    ConfidenceBound,
    DiffPS,
    RandomFourierFeatures,
    optimize_acqf_manifold,
)
from tests.tables import PEAK, circle, height

BOX = torch.tensor([[-1.0, -1.0], [1.0, 1.0]], dtype=torch.float64)
BUILDERS = {
    "bayesian": lambda X, Y: BayesianLinearModel(X, Y, Identity(), noise_variance=1e-3),
    "losan": lambda X, Y: LOSAN(X, Y, Identity(), 0.02, 1.5),
    "lofav": lambda X, Y: LOFAV(X, Y, Identity(), 0.02, 1.5),
    "oful": lambda X, Y: OFUL(X, Y, Identity(), 0.02, 1.5),
    "calibrated": lambda X, Y: LOSAN(X, Y),
}


@pytest.fixture(params=BUILDERS)
def model(request):
    # LOFAV caps each row's weight, so its set takes longer to shrink.
    X = torch.cat([circle(300 if request.param == "lofav" else 30), 0.5 * circle(10, seed=1)])
    return BUILDERS[request.param](X, height(X))


def test_the_bayesian_posterior_is_the_closed_form():
    X, Y, probes = (torch.randn(*shape, dtype=torch.float64) for shape in ((9, 4), (9, 1), (3, 4)))
    posterior = BayesianLinearModel(X, Y, noise_variance=0.1).posterior(probes)
    C = torch.linalg.inv(torch.eye(4) + X.T @ X / 0.1)
    torch.testing.assert_close(posterior.mean, probes @ C @ X.T @ Y / 0.1)
    torch.testing.assert_close(posterior.distribution.covariance_matrix, probes @ C @ probes.T)


@pytest.mark.parametrize("name", ["losan", "oful", "calibrated"])
def test_ucb_with_beta_one_is_the_upper_bound(name):
    model, X = BUILDERS[name](circle(9), height(circle(9))), circle(7, seed=3)
    upper = model.confidence_bounds(X)[1]
    torch.testing.assert_close(UpperConfidenceBound(model, 1.0)(X[:, None]), upper)
    torch.testing.assert_close(ConfidenceBound(model)(X[:, None]), upper)


@pytest.mark.parametrize("name", BUILDERS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_batches_and_dtypes(name, dtype):
    model = BUILDERS[name](circle(9).to(dtype), height(circle(9)).to(dtype))
    samples = model.posterior(torch.randn(5, 2, 4, 2, dtype=dtype)).rsample(torch.Size([3]))
    assert (samples.shape, samples.dtype) == ((3, 5, 2, 4, 1), dtype)


def test_gradients(model):
    def moments(X):
        return model.posterior(X).mean, model.posterior(X).variance

    assert torch.autograd.gradcheck(moments, circle(2).requires_grad_())


@pytest.mark.parametrize(
    "build",
    [
        lambda model: UpperConfidenceBound(model, 1.0),
        lambda model: qLogExpectedImprovement(model, 0.5),
        lambda model: qLogNoisyExpectedImprovement(model, circle(8)),
        PathwiseThompsonSampling,
    ],
)
def test_botorch_optimizes_it(model, build):
    x, _ = optimize_acqf(build(model), 0.7 * BOX, 1, 2, 32)
    assert height(x) > 0.9
    x, _ = optimize_acqf_discrete(build(model), 1, circle(100))
    assert height(x) > 0.97


def test_fantasies_are_the_model_conditioned_on_each_sample(model):
    X, probes = 2 * circle(6, seed=2).view(2, 3, 2), circle(4, seed=3)
    sampler = SobolQMCNormalSampler(torch.Size([5]), seed=0)
    before = model.posterior(probes).mean
    fantasies = model.fantasize(X, sampler)
    Y = sampler(model.posterior(X, observation_noise=True))
    single = model.condition_on_observations(X[1], Y[4, 1])
    assert fantasies.batch_shape == (5, 2)
    torch.testing.assert_close(
        fantasies.posterior(probes).mean[4, 1], single.posterior(probes).mean
    )
    assert torch.equal(model.posterior(probes).mean, before)


def test_conditioning_is_differentiable_and_the_same_with_or_without_gradients(model):
    def upper(X, Y):
        posterior = model.condition_on_observations(X, Y).posterior(circle(2, seed=4))
        return posterior.mean + posterior.variance.sqrt()

    X, Y = circle(2, seed=7), height(circle(2, seed=7)) + 0.01
    plain = upper(X, Y)
    torch.testing.assert_close(upper(X.requires_grad_(), Y.requires_grad_()), plain)
    assert torch.autograd.gradcheck(upper, (X, Y), atol=1e-4)


def test_draws_have_the_posteriors_moments(model):
    X = 1.2 * circle(3)
    draws, posterior = draw_matheron_paths(model, torch.Size([4000]))(X), model.posterior(X)
    spread = posterior.variance[:, 0].sqrt()
    assert ((draws.mean(0) - posterior.mean[:, 0]).abs() < 0.1 * spread).all()
    torch.testing.assert_close(draws.std(0), spread, rtol=0.1, atol=0)


def test_transforms_lists_and_copies(model):
    X, minus = circle(50, seed=5), ScalarizedPosteriorTransform(-torch.ones(1).double())
    mean = model.posterior(X).mean
    torch.testing.assert_close(model.posterior(X, posterior_transform=minus).mean, -mean)
    torch.testing.assert_close(
        ModelList(model, copy.deepcopy(model)).posterior(X).mean, mean.repeat(1, 2)
    )
    assert height(MaxPosteriorSampling(model)(X)) > 0.95


def test_an_input_transform_comes_before_the_features():
    X, Y = circle(9), height(circle(9))
    inside = LOSAN(X, Y, Identity(), 1.0, 5.0, input_transform=Normalize(2, bounds=BOX))
    outside = LOSAN((X + 1) / 2, Y, Identity(), 1.0, 5.0)
    torch.testing.assert_close(inside.confidence_bounds(X), outside.confidence_bounds((X + 1) / 2))
    assert inside.certified
    assert not LOSAN(X, Y, Identity(), 1.0, 5.0, input_transform=Normalize(2)).certified


def test_it_guides_diffps(model, ring):
    assert ((DiffPS(ring, seed=0)(model, q=2) - PEAK).norm(dim=-1) < 0.2).all()
    if not isinstance(model, BayesianLinearModel):
        x, _ = optimize_acqf_manifold(ConfidenceBound(model), ring, seed=0)
        assert (x - PEAK).norm() < 0.2


def test_fourier_features_approximate_the_gaussian_kernel():
    X = torch.randn(6, 3, dtype=torch.float64)
    features = RandomFourierFeatures(3, 20_000, lengthscale=2.0, seed=0)(X)
    kernel = (-torch.cdist(X, X).square() / 8).exp()
    torch.testing.assert_close(features @ features.T, kernel, rtol=0, atol=0.03)
