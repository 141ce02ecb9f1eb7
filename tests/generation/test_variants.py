"""Every way of guiding, every prior and every kind of model raises the reward and stays valid."""

import pytest
import torch
from botorch.models import MixedSingleTaskGP, MultiTaskGP
from botorch.models.deterministic import GenericDeterministicModel
from botorch.models.ensemble import EnsembleModel
from torch.nn.functional import normalize

from botorch_genps import (
    DecoderPrior,
    DiffPS,
    DiffusionPrior,
    GenPS,
    NoCandidateError,
    PoolPrior,
    Prior,
    SamplerPrior,
    fit_manifold_gp,
)
from botorch_genps.benchmarks.variants import VARIANTS
from tests.tables import circle, height, off_circle, recipes

FIRST = GenericDeterministicModel(lambda X: X[..., :1])


@pytest.fixture(scope="module")
def sphere():
    """In eight dimensions, the best of a few plain samples is far from the best point."""
    rows = normalize(torch.randn(3000, 8, generator=torch.Generator().manual_seed(0)).double())
    return DiffusionPrior.fit(rows, seed=0, steps=700, progress=False)


def mean_reward(prior, model=FIRST, **options):
    generator = DiffPS(prior, seed=0, **options | {"num_samples": 12, "use_table": False})
    X = torch.cat([generator(model) for _ in range(4)])
    assert off_circle(X).max() < 0.05
    return X[:, 0].mean().item()


@pytest.mark.parametrize("name", [name for name in VARIANTS if name != "unguided"])
def test_each_variant_beats_the_best_of_as_many_unguided_samples(sphere, name):
    assert mean_reward(sphere, **VARIANTS[name]) > mean_reward(sphere, **VARIANTS["unguided"]) + 0.1


def test_bisection_reaches_beyond_the_tables_best(sphere):
    best_row = sphere._space.rows[:, 0].max().item()
    assert mean_reward(sphere, **VARIANTS["likelihood"]) == pytest.approx(best_row, abs=0.05)
    assert mean_reward(sphere, **VARIANTS["likelihood-search"]) > best_row + 0.02


def test_the_encoder_decoder_network():
    rows = torch.cat([circle(), 1e-3 * torch.randn(400, 1) + circle()[:, :1]], dim=-1)
    prior = DiffusionPrior.fit(rows, seed=0, bottleneck=2, steps=400, progress=False)
    X = DiffPS(prior, seed=0, use_table=False)(FIRST, q=2)
    assert off_circle(X[:, :2]).max() < 0.05
    assert X[:, 0].min() > 0.95


class Ensemble(EnsembleModel):
    """Its members have no gradient."""

    _num_outputs = 1

    def forward(self, X):
        return torch.stack([X[..., :1] + 0.1 * k * X[..., 1:2] for k in range(3)], dim=-3).detach()


def test_models_without_a_gradient_still_guide(sphere):
    through_numpy = GenericDeterministicModel(lambda X: torch.tensor(X.numpy()[..., :1]))
    assert mean_reward(sphere, Ensemble()) > 0.88
    assert mean_reward(sphere, through_numpy) > 0.88
    with pytest.raises(ValueError, match="differentiable"):
        mean_reward(sphere, Ensemble(), guidance="gradient")


@pytest.mark.filterwarnings("ignore:Data .* is not contained")
def test_mixed_and_multi_task_gps_guide(ring):
    X = torch.cat([circle(400), torch.arange(400)[:, None] % 2], dim=-1)
    labelled = DiffusionPrior.fit(X, seed=0, steps=500, progress=False)
    Y = height(X[:60, :2])
    for prior, model in (
        (labelled, MixedSingleTaskGP(X[:60], Y, cat_dims=[2])),
        (ring, MultiTaskGP(X[:60], Y, task_feature=2, output_tasks=[0])),
    ):
        found = DiffPS(prior, seed=0, use_table=False)(model, q=2)[:, :2]
        assert height(found).min() > 0.7
        assert off_circle(found).max() < 0.05


class Ring(Prior):
    def propose(self, n):
        return normalize(torch.randn(n, 2).double())


def other_priors(mixture):
    return {
        "mixture": mixture,
        "pool": PoolPrior(circle()),
        "sampler": SamplerPrior(lambda n: normalize(torch.randn(n, 2).double()).numpy()),
        "decoder": DecoderPrior(lambda codes: normalize(codes.double()), latent_dim=2),
        "subclass": Ring(circle()),
    }


@pytest.mark.parametrize("name", other_priors(None))
def test_any_prior(quick_ring, name):
    prior = other_priors(quick_ring)[name]
    model = fit_manifold_gp(prior, circle(20, seed=1), height(circle(20, seed=1)))
    X = GenPS(prior, lambda X: X[:, 0] < 0.5, seed=0, use_table=False)(model, q=3)
    assert height(X).min() > 0.95
    assert X[:, 0].max() < 0.5
    assert off_circle(X).max() < 0.03


def test_a_pool_gives_exact_unmeasured_rows_until_it_is_exhausted():
    pool = PoolPrior(recipes(12))
    rows = pool.to_tensor(recipes(12))
    model = fit_manifold_gp(pool, rows[:8], rows[:8, 0])
    assert torch.equal(GenPS(pool, seed=0)(model, q=4).unique(dim=0), rows[8:].unique(dim=0))
    with pytest.raises(NoCandidateError, match="pool is exhausted"):
        GenPS(pool)(model, q=4, X_pending=rows[8:9])
