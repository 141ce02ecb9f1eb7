import os

import pytest
import torch
from hypothesis import settings
from threadpoolctl import threadpool_limits

from botorch_genps import DiffusionPrior, GaussianMixturePrior, fit_manifold_gp
from tests.tables import circle, height, recipes

os.environ["OMP_NUM_THREADS"] = "1"  # For the processes that tests start.
threadpool_limits(1)
torch.set_num_threads(1)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def ring():
    """A diffusion prior of 400 points on the unit circle."""
    return DiffusionPrior.fit(circle(), seed=0, progress=False)


@pytest.fixture(scope="session")
def ring_model(ring):
    X = circle(20, seed=1)
    return fit_manifold_gp(ring, X, height(X))


@pytest.fixture(scope="session")
def kitchen():
    """A diffusion prior of a table with every kind of column."""
    return DiffusionPrior.fit(recipes(), seed=0, steps=800, progress=False)


@pytest.fixture(scope="session")
def quick_ring():
    return GaussianMixturePrior.fit(circle(), seed=0, num_components=24)
