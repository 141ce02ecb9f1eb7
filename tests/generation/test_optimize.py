import pytest
import torch
from botorch.acquisition import (
    LogExpectedImprovement,
    UpperConfidenceBound,
    qKnowledgeGradient,
    qLogNoisyExpectedImprovement,
)

from botorch_genps import fit_manifold_gp, optimize_acqf_manifold
from tests.generation.test_variants import other_priors
from tests.tables import circle, height, off_circle

FUNCTIONS = {
    "LogEI": lambda model: LogExpectedImprovement(model, 0.9),
    "UCB": lambda model: UpperConfidenceBound(model, 2.0),
    "qLogNEI": lambda model: qLogNoisyExpectedImprovement(model, circle(20, seed=1)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_it_matches_a_dense_search_of_the_manifold(ring, ring_model, name):
    function = FUNCTIONS[name](ring_model)
    x, value = optimize_acqf_manifold(function, ring, seed=0, use_table=False)
    assert (x.shape, value.shape) == ((1, 2), ())
    torch.testing.assert_close(value, function(x[None])[0])
    assert value > function(circle(2000)[:, None]).quantile(0.97)
    assert off_circle(x) < 0.03


@pytest.mark.parametrize("name", other_priors(None))
def test_any_prior(quick_ring, name):
    prior = other_priors(quick_ring)[name]
    model = fit_manifold_gp(prior, circle(20, seed=1), height(circle(20, seed=1)))
    x, _ = optimize_acqf_manifold(FUNCTIONS["UCB"](model), prior, seed=0)
    assert height(x) > 0.98
    assert off_circle(x) < 0.03


def test_a_batch_is_distinct_and_valid_and_leaves_the_function_as_it_was(ring, ring_model):
    function = FUNCTIONS["qLogNEI"](ring_model)
    before = function(circle(3)[:, None])
    X, value = optimize_acqf_manifold(function, ring, 3, validity=lambda X: X[:, 0] < 0.55, seed=0)
    assert torch.pdist(X).min() > 1e-5
    assert X[:, 0].max() < 0.55
    torch.testing.assert_close(value, function(X[None])[0])
    torch.testing.assert_close(function(circle(3)[:, None]), before)


def test_what_cannot_work_is_refused(ring, ring_model):
    with pytest.raises(ValueError, match="qLogNEI"):
        optimize_acqf_manifold(FUNCTIONS["UCB"](ring_model), ring, q=2)
    with pytest.raises(TypeError, match="one-shot"):
        optimize_acqf_manifold(qKnowledgeGradient(ring_model), ring)
    with pytest.raises(TypeError, match="prior must be a Prior"):
        optimize_acqf_manifold(FUNCTIONS["UCB"](ring_model), ring.bounds)
