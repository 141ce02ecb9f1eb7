import json
import math
import warnings

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import Identity
from torch.nn.functional import normalize

from botorch_genps import LOFAV, LOSAN, OFUL, BoundsWarning
from tests.tables import DATA

KINDS = [LOSAN, LOFAV, OFUL]
TRACE = json.loads((DATA / "confidence_trace.json").read_text())


def double(values):
    return torch.tensor(values, dtype=torch.float64)


def empty(kind, dim, noise_bound=1.0, norm_bound=1.0, **options):
    X = torch.zeros(0, dim, dtype=torch.float64)
    return kind(X, X[:, :1], Identity(), noise_bound, norm_bound, **options)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("how", ["at once", "update", "condition"])
def test_matches_the_reference_trace(kind, how):
    X, Y, probes = double(TRACE["X"]), double(TRACE["y"])[:, None], double(TRACE["probes"])
    names = ["noise_bound", "norm_bound", "delta"] + ["horizon"] * (kind is LOFAV)
    options = {name: TRACE[name] for name in names}
    model = empty(kind, 3, **options)
    for t in range(1, 61):
        if how == "at once":
            model = kind(X[:t], Y[:t], Identity(), **options)
        elif how == "update":
            model.update(X[t - 1 : t], Y[t - 1 : t])
        else:
            model = model.condition_on_observations(X[t - 1 : t], Y[t - 1 : t])
        bounds = dict(zip(("lower", "upper"), model.confidence_bounds(probes)))
        for name, expected in TRACE["after"].get(str(t), {}).get(kind.__name__, {}).items():
            found = bounds[name] if name in bounds else getattr(model, name)
            torch.testing.assert_close(found, double(expected), rtol=0, atol=1e-9)
    assert model.certified


def signs(runs):
    return 2 * torch.randint(2, (runs,), dtype=torch.float64) - 1


NOISES = {
    "gaussian": lambda t, runs: 0.5 * torch.randn(runs, dtype=torch.float64),
    "bounded": lambda t, runs: 0.5 * signs(runs),
    "varying": lambda t, runs: 0.5 * abs(math.sin(t / 9)) * signs(runs),
}


@pytest.mark.parametrize(
    ("kind", "noise"), [(k, n) for k in KINDS for n in NOISES if (k, n) != (LOFAV, "gaussian")]
)
def test_theta_rarely_leaves_the_set_but_often_leaves_a_shrunken_one(kind, noise):
    runs, delta = 400, 0.1
    theta = normalize(torch.randn(runs, 3, dtype=torch.float64))
    arms = normalize(torch.randn(runs, 12, 3, dtype=torch.float64), dim=-1)
    model, worst = empty(kind, 3, noise_bound=0.5, delta=delta), torch.zeros(runs)
    for t in range(150):
        x = arms[torch.arange(runs), model.confidence_bounds(arms)[1].argmax(-1)]
        y = (x * theta).sum(-1) + NOISES[noise](t, runs)
        model = model.condition_on_observations(x[:, None], y[:, None, None])
        ridge, width, *_ = model._state
        distance = torch.linalg.solve(ridge.root, theta[:, None] - ridge.theta).norm(dim=-1)
        worst = worst.maximum((distance / width).amax(-1))
    assert (worst > 1).double().mean() <= delta
    assert (worst > 0.3).double().mean() > delta


def test_a_long_run_agrees_with_a_fresh_solve_and_does_not_grow():
    X = normalize(torch.randn(8, 16, dtype=torch.float64))[torch.randint(8, (20_000,))]
    Y = X[:, :1] + 0.1 * torch.randn(len(X), 1)
    young, old = (LOSAN(X[:n], Y[:n], Identity(), 1.0, 1.0) for n in (10, len(X)))
    fresh = torch.linalg.solve(torch.eye(16) + X.T @ X, X.T @ Y[:, 0])
    torch.testing.assert_close(old.theta, fresh, rtol=0, atol=1e-8)
    assert [t.shape for t in old._state.ridge] == [t.shape for t in young._state.ridge]
    assert old._history is None


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("noise_bound", [1.0, 1e-6])
def test_arms_scored_each_round_match_arms_scored_afresh(kind, noise_bound):
    arms, model = torch.randn(20, 5, dtype=torch.float64), empty(kind, 5, noise_bound)
    for t in range(200):
        arms[3] *= -1.1 if t % 17 == 0 else 1
        arms[0] *= -1.1 if t % 29 == 0 else 1
        offered = arms[:1] if t % 29 == 1 else arms
        bounds = model.confidence_bounds(offered)
        afresh = [bound[0] for bound in model.confidence_bounds(offered[None])]
        torch.testing.assert_close(list(bounds), afresh, rtol=1e-11, atol=1e-11)
        played = arms[torch.randint(20, (2 if t % 23 == 0 else 1,))]
        model.update(played, 0.5 * played[:, 0])


@given(st.sampled_from(KINDS), st.integers(0, 30), st.integers(0, 10**6), st.floats(-6, 6))
def test_bounds_scale_with_the_outcomes_unit(kind, n, seed, exponent):
    torch.manual_seed(seed)
    X, unit = torch.randn(n + 5, 3, dtype=torch.float64), 10**exponent
    Y = 0.5 * X[:n, :1] + 0.1 * signs(n)[:, None]
    plain, scaled = (kind(X[:n], u * Y, Identity(), 0.1 * u, u) for u in (1.0, unit))
    for a, b in zip(plain.confidence_bounds(X), scaled.confidence_bounds(X)):
        torch.testing.assert_close(a, b / unit)


@pytest.mark.parametrize("kind", KINDS)
def test_calibration_works_on_raw_inputs_and_outcomes(kind):
    U = torch.rand(240, 2, dtype=torch.float64)
    X, truth = U * double([1e-6, 1e5]), 1000 + 50 * (4 * U).sin().sum(-1)
    model = kind(X[:39], truth[:39, None] + 0.5 * torch.randn(39, 1))
    model.update(X[39:40], truth[39:40])
    lower, upper = model.confidence_bounds(X[40:])
    assert not model.certified
    assert ((lower <= truth[40:]) & (truth[40:] <= upper)).double().mean() > 0.8
    assert (upper - lower).median() < 0.2 * truth.std()


def test_calibration_finds_the_one_direction_that_matters():
    X = torch.randn(250, 6, dtype=torch.float64)
    truth = X.sum(-1).mul(0.6).sin()
    mean = LOSAN(X[:60], truth[:60]).posterior(X[60:]).mean[:, 0]
    assert (mean - truth[60:]).abs().median() < 0.1 * truth.std()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("size", "noise", "blamed"), [(0.5, 2.0, "noise_bound"), (30.0, 0.05, "norm_bound")]
)
def test_contradicted_bounds_are_named(kind, size, noise, blamed):
    X = torch.randn(100, 3, dtype=torch.float64)
    with pytest.warns(BoundsWarning, match=f"Raise {blamed}"):
        kind(X, size * X[:, 0] + noise * signs(100), Identity(), 0.1, 1.0)


@pytest.mark.parametrize("kind", KINDS)
def test_tight_but_true_bounds_give_no_warning(kind):
    X = torch.randn(500, 3, dtype=torch.float64)
    model = empty(kind, 3, noise_bound=0.1)
    with warnings.catch_warnings():
        warnings.simplefilter("error", BoundsWarning)
        for x, y in zip(X, X[:, 0] + 0.1 * signs(500)):
            model.update(x, y)
    assert model.theta[0] == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "bad", [{"noise_bound": 0}, {"norm_bound": -1.0}, {"delta": 1.0}, {"delta": 0}]
)
def test_bad_settings_are_named(kind, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        empty(kind, 2, **bad)


@pytest.mark.parametrize("certified", [True, False])
@pytest.mark.parametrize(
    ("X", "Y", "message"),
    [
        ([[1, 0], [0, 1]], [[1], [math.nan]], "Y has a NaN.*row 1"),
        ([[1, 0], [math.inf, 1]], [[1], [1]], "X has a NaN or infinite"),
        ([[1, 0], [0, 1]], [[1]], "Y must be n x 1"),
        ([[1, 0, 0]], [[1]], "X must be n x 2"),
        ([[1, 0], [0, 1]], [[1], [1e200]], "too large"),
    ],
)
def test_a_failed_update_leaves_the_model_as_it_was(certified, X, Y, message):
    probes = torch.randn(6, 2, dtype=torch.float64)
    model = LOFAV(probes, probes[:, :1], *((Identity(), 1.0, 1.0) if certified else ()))
    before = model.confidence_bounds(probes)
    with pytest.raises(ValueError, match=message):
        model.update(double(X), double(Y))
    torch.testing.assert_close(model.confidence_bounds(probes), before, rtol=0, atol=0)
