import numpy as np
import pytest
import torch
from botorch.models import ModelListGP, SingleTaskGP
from gpytorch.mlls import ExactMarginalLogLikelihood
from scipy.optimize import check_grad

from botorch_genps import PoolPrior, fit_manifold_gp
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
