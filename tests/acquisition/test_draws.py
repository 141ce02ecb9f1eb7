import pytest
import torch
from botorch.models import SingleTaskGP
from botorch.models.model import ModelList
from gpytorch.kernels import RQKernel

from botorch_genps import BayesianLinearModel, PoolPrior, fit_manifold_gp
from botorch_genps.acquisition.draws import ManifoldPosterior, draw_functions
from tests.tables import circle

MODELS = {
    "manifold": (lambda prior, X, Y: fit_manifold_gp(prior, X, Y), True),
    "stock": (lambda prior, X, Y: SingleTaskGP(X, Y), True),
    "two outputs": (lambda prior, X, Y: SingleTaskGP(X, torch.cat([Y, -3 * Y], -1)), True),
    "no paths": (lambda prior, X, Y: SingleTaskGP(X, Y, covar_module=RQKernel()), False),
    "list": (lambda prior, X, Y: ModelList(BayesianLinearModel(X, Y), SingleTaskGP(X, Y)), True),
}


@pytest.mark.filterwarnings("ignore:Data .* is not contained")
@pytest.mark.parametrize("name", MODELS)
def test_draws_are_functions_with_the_posteriors_moments(name, quick_ring):
    build, differentiable = MODELS[name]
    X, probes = circle(5), circle(4, seed=1)
    model = build(quick_ring, X, (3 * X[:, :1]).sin())
    with torch.no_grad():
        draws = draw_functions(model, torch.Size([1, 1500]), probes)
        values, posterior = draws.function(probes)[0], model.posterior(probes)
        own = draws.function(probes[:1].expand(1500, -1, -1))[0]
    spread = posterior.variance.sqrt()
    assert draws.differentiable == differentiable
    assert ((values.mean(0) - posterior.mean).abs() < 0.15 * spread).all()
    torch.testing.assert_close(values.std(0), spread, rtol=0.3, atol=0)
    torch.testing.assert_close(own, values[:, :1], rtol=0, atol=1e-3)


def test_the_fast_mean_is_the_models_own(quick_ring):
    X, probes = circle(12), circle(5, seed=1)
    model = fit_manifold_gp(quick_ring, X, 100 + 7 * (3 * X[:, :1]).sin())
    with torch.no_grad():
        mean = ManifoldPosterior(model).mean()(probes)
        torch.testing.assert_close(mean, model.posterior(probes).mean[:, 0], rtol=0, atol=1e-4)


def test_draws_keep_the_little_variance_that_is_left_between_close_measurements():
    rows = torch.rand(300, 2, dtype=torch.float64)
    X, probes = (0.4 + 0.2 * rows[:40]).split(20)
    X = torch.cat([X, rows[40:55]])
    model = fit_manifold_gp(PoolPrior(rows), X, (X - 0.5).square().sum(-1), warp=False)
    with torch.no_grad():
        spread = model.posterior(probes).variance.sqrt()
        draws = (draw_functions(model, torch.Size([1, 300]), probes) for _ in range(20))
        ratios = torch.stack([each.function(probes)[0].std(0) / spread for each in draws])
    assert 0.8 < ratios.median() < 1.1
