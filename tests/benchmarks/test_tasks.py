import pytest
import torch

from botorch_genps.benchmarks.tasks import load_task
from botorch_genps.benchmarks.tasks.curved import CurvedManifold


@pytest.mark.parametrize(
    ("name", "best"), [("airfoil", 198.1), ("airfoil-constrained", 144.8), ("airfoil-pareto", 24.3)]
)
def test_the_airfoil_tables_best(name, best):
    task = load_task(name)
    rows = torch.tensor(task.designs.to_numpy())
    assert rows.shape == (pytest.approx(2050, abs=20), 62)
    assert task.score(rows, task.measure(rows)) == pytest.approx(best, abs=0.2)


def test_crossed_and_rough_airfoils_are_invalid():
    task = load_task("airfoil")
    rows = torch.tensor(task.designs.to_numpy()[:5])
    assert task.measure(rows.roll(31, -1)).isnan().all()
    assert task.measure(rows + 1e-3 * torch.randn_like(rows)).isnan().all()


def test_the_curved_manifold_holds_its_points_but_not_their_midpoints():
    manifold, u = CurvedManifold(), torch.rand(200, 6, dtype=torch.float64)
    X = manifold.embed(u)
    torch.testing.assert_close(manifold.project(X), u)
    assert manifold.is_valid((X[:100] + X[100:]) / 2).double().mean() < 0.05


def test_blends_have_clashes_that_the_check_does_not_know():
    task = load_task("blend")
    rows = torch.tensor(task.designs.to_numpy())
    shuffled = rows[:, torch.randperm(20)]
    assert task.measure(rows).isfinite().all()
    assert task.check(shuffled).all()
    assert 0.3 < task.measure(shuffled).isnan().double().mean() < 0.9
