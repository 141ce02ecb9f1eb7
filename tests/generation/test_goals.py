import pytest
import torch
from botorch.acquisition.multi_objective import IdentityMCMultiOutputObjective
from botorch.acquisition.objective import (
    GenericMCObjective,
    LinearMCObjective,
    ScalarizedPosteriorTransform,
)

from botorch_genps import DiffPS, fit_manifold_gp
from tests.tables import PEAK, circle, height, off_circle

FIRST = GenericMCObjective(lambda Y, X: Y[..., 0])


@pytest.fixture(scope="module")
def coordinates(ring):
    """A model whose two outcomes are the design itself."""
    return fit_manifold_gp(ring, circle(30, seed=1), circle(30, seed=1))


def near(X, *point):
    return (X - X.new_tensor(point)).norm(dim=-1).max() < 0.12


def test_a_settled_local_optimum_is_left(ring):
    """The right half is known closely, and peaks at (1, 0). The left half is unknown."""
    X = circle(120)[circle(120)[:, 0] > 0.3]
    X = torch.cat([X, X.new_tensor([[1.0, 0.0]])])
    model = fit_manifold_gp(ring, X, (7 * torch.atan2(X[:, 1], X[:, 0])).cos())
    generator = DiffPS(ring, seed=0)
    assert torch.cat([generator(model) for _ in range(4)])[:, 0].median() < 0.3


def test_a_pair_of_candidates_covers_two_equal_peaks(ring):
    """Chosen independently, half of all pairs would land on one peak."""
    X = circle(30)[circle(30)[:, 0].abs() < 0.8]
    X = torch.cat([X, -X])
    model = fit_manifold_gp(ring, X, X[:, :1] ** 2 + 0.05 * torch.randn(len(X), 1))
    for seed in range(6):
        left, right = DiffPS(ring, seed=seed)(model, q=2)[:, 0].sort().values
        assert left < -0.8 < 0.8 < right


def test_minimizing(ring, ring_model):
    assert near(DiffPS(ring, seed=0)(ring_model, maximize=False), -0.6, -0.8)


@pytest.mark.parametrize(
    "goal",
    [
        {"objective": LinearMCObjective(PEAK)},
        {"posterior_transform": ScalarizedPosteriorTransform(PEAK)},
    ],
)
def test_botorch_objectives(ring, coordinates, goal):
    assert near(DiffPS(ring, seed=0)(coordinates, q=2, **goal), *PEAK)


def test_an_outcome_constraint(ring, coordinates):
    limit = [lambda Y: 0.8 - Y[..., 1]]
    assert near(DiffPS(ring, seed=0)(coordinates, 3, objective=FIRST, constraints=limit), *PEAK)
    with pytest.raises(ValueError, match="objective must say"):
        DiffPS(ring)(coordinates, constraints=limit)


def test_feasibility_is_sought_before_any_feasible_point_is_known(ring):
    X = circle(40)[circle(40)[:, 1] < 0][:6]
    generator, limit = DiffPS(ring, seed=0), [lambda Y: 0.95 - Y[..., 1]]
    for _ in range(6):
        model = fit_manifold_gp(ring, X, X)
        X = torch.cat([X, generator(model, objective=FIRST, constraints=limit)])
    assert X[:, 1].max() >= 0.95


@pytest.mark.parametrize(
    "goal", [{}, {"objective": IdentityMCMultiOutputObjective(), "ref_point": [0.0, 0.0]}]
)
def test_a_batch_spreads_along_the_pareto_front(ring, coordinates, goal):
    X = DiffPS(ring, seed=0)(coordinates, q=5, **goal)
    angles = torch.atan2(*X.T).sort().values
    assert X.min() > -0.1
    assert angles[-1] - angles[0] > 0.8


def test_failures_steer_candidates_away(ring, ring_model):
    failed = circle(200)[height(circle(200))[:, 0] > 0.95]
    X = DiffPS(ring, seed=0)(ring_model, q=4, X_failed=failed)
    assert 0.5 < height(X).min() <= height(X).max() < 0.96


@pytest.mark.parametrize(
    ("conditions", "best"),
    [
        ({"fixed_features": {0: -0.6}}, (-0.6, 0.8)),
        ({"bounds": torch.tensor([[-1.0, -1.0], [1.0, 0.0]])}, (1, 0)),
        ({"inequality_constraints": [([0], [-1.0], 0.0)]}, (0, 1)),
        ({"equality_constraints": [([0, 1], [1.0, 1.0], 0.0)]}, (-0.707, 0.707)),
    ],
)
def test_the_best_design_under_a_condition(ring, ring_model, conditions, best):
    X = DiffPS(ring, seed=0)(ring_model, **conditions)
    assert near(X, *best)
    assert off_circle(X) < 0.03
