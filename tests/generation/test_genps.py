"""What every call promises."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from botorch_genps import (
    BayesianLinearModel,
    DiffPS,
    DiffusionPrior,
    GenPS,
    NoCandidateError,
    PoolPrior,
    fit_manifold_gp,
)
from tests.tables import PEAK, circle, height, off_circle, recipes


@pytest.mark.parametrize(
    ("scale", "offset", "unit"), [((1, 1), 0, 1), ((1e-6, 1e5), 0, 1), ((1, 1), 1000, 50)]
)
def test_it_finds_the_best_point_of_the_circle_in_any_units(ring, scale, offset, unit):
    scale = torch.tensor(scale, dtype=torch.float64)
    prior = ring if scale[0] == 1 else DiffusionPrior.fit(circle() * scale, 0, progress=False)
    generator, X = DiffPS(prior, seed=0, use_table=False), circle(4, seed=2)
    for _ in range(8):
        model = fit_manifold_gp(prior, X * scale, offset + unit * height(X))
        X = torch.cat([X, generator(model, q=2) / scale])
    assert off_circle(X).max() < 0.03
    assert (X[-2:] - PEAK).norm(dim=-1).max() < 0.12


def test_seeds_and_the_global_random_state(ring, ring_model):
    state = torch.get_rng_state()
    first, second = DiffPS(ring, seed=3), DiffPS(ring, seed=3)
    a, b = first(ring_model, q=2), first(ring_model, q=2)
    assert torch.equal(a, second(ring_model, q=2))
    assert torch.equal(b, second(ring_model, q=2))
    assert not torch.equal(a, b)
    assert torch.equal(torch.get_rng_state(), state)


def test_float32_stays_float32():
    prior = DiffusionPrior.fit(circle().float(), seed=0, steps=200, progress=False)
    X, seen = circle(12).float(), []

    def validity(X):
        seen.append(X.dtype)
        return X[:, 0] < 0.5

    found = DiffPS(prior, validity, seed=0)(fit_manifold_gp(prior, X, height(X)), q=2)
    assert {found.dtype, *seen} == {torch.float32}


@pytest.mark.parametrize("guidance", ["gradient", "likelihood", "retrain", "resample"])
def test_with_float64_as_torchs_default(guidance):
    torch.set_default_dtype(torch.float64)
    try:
        prior, X = DiffusionPrior.fit(circle(), seed=0, steps=150, progress=False), circle(12)
        model = fit_manifold_gp(prior, X, height(X))
        x = DiffPS(prior, seed=0, guidance=guidance)(model, bounds=0.9 * prior.bounds)
    finally:
        torch.set_default_dtype(torch.float32)
    assert height(x) > 0.95


def test_no_copies_of_pending_or_avoided_points(ring, ring_model):
    first = DiffPS(ring, seed=0)(ring_model, q=6)
    second = DiffPS(ring, seed=0)(ring_model, q=6, X_pending=first[:3], X_avoid=first[3:])
    assert torch.pdist(torch.cat([first, second])).min() > 1e-5


@pytest.fixture(scope="module")
def kitchen_model(kitchen):
    X = kitchen.to_tensor(recipes(30, seed=1))
    return fit_manifold_gp(kitchen, X, X[:, 0] + X[:, 5] / 100)


@given(
    q=st.integers(1, 3),
    seed=st.integers(0, 999),
    hottest=st.none() | st.floats(195, 230),
    oven=st.none() | st.integers(0, 2),
    sweetness=st.none() | st.floats(0.1, 0.6),
    butter=st.none() | st.floats(0.25, 0.4),
)
def test_candidates_obey_every_rule(
    kitchen, kitchen_model, q, seed, hottest, oven, sweetness, butter
):
    bounds = kitchen.bounds
    bounds[1, 5] = hottest or bounds[1, 5]
    X = DiffPS(kitchen, lambda X: X[:, 6] % 2 == 0, seed)(
        kitchen_model,
        q,
        bounds=bounds,
        fixed_features=None if oven is None else {7: oven},
        inequality_constraints=sweetness and [(torch.tensor([1, 3]), torch.ones(2), sweetness)],
        equality_constraints=butter and [(torch.tensor([2, 4]), torch.ones(2), butter)],
    )
    assert len(X.unique(dim=0)) == q
    assert ((bounds[0] <= X) & (bounds[1] >= X)).all()
    assert (X[:, 6] % 2 == 0).all()
    assert ((X[:, :5].sum(-1) - 1).abs() < 1e-9).all()
    assert ((X[:, :5] > 0).sum(-1) <= 3).all()
    assert oven is None or (X[:, 7] == oven).all()
    assert sweetness is None or (X[:, 1] + X[:, 3] >= sweetness - 1e-12).all()
    assert butter is None or ((X[:, 2] + X[:, 4] - butter).abs() < 1e-9).all()


@pytest.mark.parametrize(
    ("validity", "error", "message"),
    [
        (lambda X: X[:, 0] > 9, NoCandidateError, r"validity rejected \d+"),
        (lambda X: X > 0, ValueError, "validity must return one value for each design"),
        (lambda X: X[:, 0], TypeError, "booleans"),
    ],
)
def test_bad_checks(ring, ring_model, validity, error, message):
    with pytest.raises(error, match=message):
        DiffPS(ring, validity)(ring_model)


def test_bad_arguments(ring, ring_model, kitchen_model):
    for model in (kitchen_model, BayesianLinearModel(torch.zeros(0, 11), torch.zeros(0, 1))):
        with pytest.raises(ValueError, match="11"):
            DiffPS(ring)(model)
    with pytest.raises(ValueError, match="X_pending has shape"):
        DiffPS(ring)(ring_model, X_pending=torch.zeros(1, 3))
    with pytest.raises(ValueError, match="q must be at least 1"):
        DiffPS(ring)(ring_model, q=0)
    with pytest.raises(TypeError, match="Unknown options.*samples"):
        DiffPS(ring, samples=3)
    with pytest.raises(TypeError, match="use GenPS"):
        DiffPS(PoolPrior(circle()))


def test_a_cost_is_held_within_its_tolerance(ring, ring_model):
    x = GenPS(ring, seed=0, cost=lambda X: X[:, 1].abs(), tolerance=0.5)(ring_model)
    assert 0.45 < x[0, 1] <= 0.5
    impossible = {"cost": lambda X: 3 + X[:, 0], "tolerance": 0.5}
    with pytest.raises(NoCandidateError, match="cost rejected"):
        GenPS(ring, **impossible)(ring_model)
    with pytest.warns(UserWarning, match="least costly"):
        assert GenPS(ring, seed=0, least_costly=True, **impossible)(ring_model)[0, 0] < -0.98
