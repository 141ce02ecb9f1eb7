import numpy as np
import pytest
import torch
from botorch.acquisition import qLogNoisyExpectedImprovement
from botorch.models import ModelListGP, SingleTaskGP
from botorch.sampling import SobolQMCNormalSampler
from botorch.sampling.pathwise import get_matheron_path_model
from gpytorch.mlls import ExactMarginalLogLikelihood
from scipy.optimize import check_grad

from botorch_genps import PoolPrior, fit_manifold_gp
from botorch_genps.acquisition.draws import draw_functions
from botorch_genps.models.evidence import _Objective
from tests.tables import circle, height


@pytest.mark.parametrize("ard", [False, True])
def test_the_evidences_gradient(ard):
    rng = np.random.default_rng(0)
    noise = np.where(rng.random(15) < 0.5, np.nan, 0.1)
    objective = _Objective(rng.normal(size=(15, 3)), rng.normal(size=15), noise, ard)
    point = objective.centre + 0.3 * rng.normal(size=len(objective.centre))
    assert check_grad(lambda p: objective(p)[0], lambda p: objective(p)[1], point) < 1e-4


def test_it_learns_a_function_of_few_directions_among_many_columns():
    u = torch.randn(500, 3, dtype=torch.float64)
    X, Y = u @ torch.randn(3, 200).double(), u[:, :1].sin() + 0.3 * u[:, 1:2]
    model = fit_manifold_gp(PoolPrior(X), X[:40], Y[:40])
    assert isinstance(model, SingleTaskGP)
    assert (model.posterior(X[40:]).mean - Y[40:]).abs().mean() < 0.15 * Y.std()
    model.train()
    mll = ExactMarginalLogLikelihood(model.likelihood, model)
    assert mll(model(*model.train_inputs), model.train_targets) > -1


@pytest.mark.parametrize(("offset", "unit"), [(1000, 50), (0, 1e-12)])
def test_units_do_not_matter(offset, unit):
    X, scale = circle(), torch.tensor([1e-6, 1e6], dtype=torch.float64)
    Y = (3 * X[:12, :1]).sin()
    tidy = fit_manifold_gp(PoolPrior(X), X[:12], Y).posterior(X[12:20]).mean
    raw = fit_manifold_gp(PoolPrior(X * scale), X[:12] * scale, offset + unit * Y)
    found = (raw.posterior(X[12:20] * scale).mean - offset) / unit
    torch.testing.assert_close(found, tidy, rtol=0, atol=1e-3)


def test_known_noise_discounts_a_row_and_nan_means_unknown(quick_ring):
    X = circle(20)
    Y, Yvar = height(X), torch.full((20, 1), torch.nan)
    Y[0], Yvar[0] = Y[0] + 3, 100.0
    model = fit_manifold_gp(quick_ring, X, Y, Yvar)
    assert (model.posterior(X[:1]).mean - height(X[:1])).abs() < 0.1


def test_several_outcomes_and_rows_off_the_manifold(quick_ring):
    X = torch.cat([circle(15), 0.2 * circle(3)])
    Y = torch.cat([height(X), X.norm(dim=-1, keepdim=True)], dim=-1)
    model = fit_manifold_gp(quick_ring, X, Y)
    assert isinstance(model, ModelListGP)
    torch.testing.assert_close(model.posterior(X).mean, Y, rtol=0, atol=0.05)


def steep(X):
    """Gentle near the top, and falling to -400 on the far side."""
    return -(3 - 3 * height(X)).exp()


@pytest.mark.parametrize(("sign", "offset", "unit"), [(1, 0, 1), (-1, 0, 1), (1, 1e6, 1e-3)])
def test_a_heavy_tail_does_not_blur_the_other_end(quick_ring, sign, offset, unit):
    X, probes = circle(12), circle(200, seed=1)
    probes = probes[height(probes)[:, 0] > 0.5]

    def error(warp):
        model = fit_manifold_gp(quick_ring, X, offset + sign * unit * steep(X), warp=warp)
        found = (model.posterior(probes).mean - offset) / (sign * unit)
        return (found - steep(probes)).abs().mean()

    assert error(warp=True) < 0.3 * error(warp=False)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_warped_posterior_has_the_paths_median_and_two_sigma_bound(quick_ring, sign):
    X, probes = circle(9), 1.3 * circle(5, seed=1)
    model, shape = fit_manifold_gp(quick_ring, X, sign * steep(X)), torch.Size([1, 8000])
    assert model.outcome_transform.warp.side == sign
    with torch.no_grad():
        posterior = model.posterior(probes)
        bound = posterior.mean + 2 * sign * posterior.variance.sqrt()
        latent = model(model.transform_inputs(probes)).sample(shape)[0, ..., None]
        exact = sign * model.outcome_transform.untransform(latent)[0]
        assert ((exact > sign * bound).double().mean(0) - 0.023).abs().max() < 0.006
        ours = draw_functions(model, shape, probes).function
        for paths in (ours, get_matheron_path_model(model, shape)):
            above = paths(probes)[0] > posterior.mean
            assert (above.double().mean(0) - 0.5).abs().max() < 0.03


def test_a_warped_model_takes_known_noise_new_rows_fantasies_and_noisy_ei(quick_ring):
    X, new = circle(12), 1.5 * circle(1, seed=1)
    model = fit_manifold_gp(quick_ring, X, steep(X), (0.001 * steep(X)) ** 2)
    assert model.outcome_transform.warp.side == 1
    torch.testing.assert_close(model.posterior(X).mean, steep(X), rtol=0.01, atol=0.01)
    y, noise = torch.tensor([[[-50.0]], [[1e-6]]]).double()
    told = model.condition_on_observations(new, y, noise=noise)
    assert told.posterior(new).mean.item() == pytest.approx(-50, rel=0.01)
    fantasy = model.fantasize(new, SobolQMCNormalSampler(torch.Size([4])))
    assert fantasy.posterior(X).mean.shape == (4, 12, 1)
    noisy_ei = qLogNoisyExpectedImprovement(model, X)
    assert height(circle()[noisy_ei(circle()[:, None]).argmax()][None]) > 0.9


@pytest.mark.parametrize("n", [1, 5])
def test_constant_outcomes(quick_ring, n):
    model = fit_manifold_gp(quick_ring, circle(n), torch.full((n,), 7.0))
    assert model.posterior(circle(3, seed=1)).mean.flatten().tolist() == pytest.approx([7.0] * 3)


@pytest.mark.parametrize(
    ("X", "Y", "message"),
    [
        (torch.zeros(3, 5), torch.zeros(3), "train_X has shape .* 2 columns"),
        (circle(3), torch.zeros(4), "train_Y must be 3 x m"),
        (circle(3), torch.tensor([0, torch.nan, 1]), "train_Y has a NaN.*row 1"),
        (circle(0), torch.zeros(0), "at least one row"),
    ],
)
def test_bad_input(quick_ring, X, Y, message):
    with pytest.raises(ValueError, match=message):
        fit_manifold_gp(quick_ring, X, Y)
