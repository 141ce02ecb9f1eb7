import pytest
import torch
from botorch.optim import optimize_acqf, optimize_acqf_discrete
from torch.nn import Identity

from botorch_genps import LOFAV, LOSAN, OFUL, ConfidenceBound
from tests.tables import circle, height

KINDS = [LOSAN, LOFAV, OFUL]


@pytest.mark.parametrize("kind", KINDS)
def test_it_is_the_exact_bound(kind):
    model, X = kind(circle(9), height(circle(9)), Identity(), 0.1, 1.0), circle(20, seed=1)
    lower, upper = model.confidence_bounds(X)
    torch.testing.assert_close(ConfidenceBound(model)(X[:, None]), upper)
    torch.testing.assert_close(ConfidenceBound(model, maximize=False)(X[:, None]), -lower)


@pytest.mark.parametrize("kind", KINDS)
def test_a_batch_explores_different_directions(kind):
    axes = torch.eye(4, dtype=torch.float64)
    arms = torch.cat([axes, 0.99 * axes[:1], 0.98 * axes[:1]]) * torch.tensor([1, 0.5, 0.5, 0.5])
    model = kind(arms[:0], arms[:0, :1], Identity(), 1.0, 1.0)
    batch, _ = optimize_acqf_discrete(ConfidenceBound(model), 4, arms)
    assert sorted(batch.argmax(-1).tolist()) == [0, 1, 2, 3]
    assert ConfidenceBound(model, X_pending=arms[:1])(arms[:, None]).argmax() in (1, 2, 3)


def test_a_context_enters_as_a_fixed_feature():
    """The best action is the sign of the context."""
    box = torch.tensor([[-1.0, -1.0], [1.0, 1.0]], dtype=torch.float64)
    X = 2 * torch.rand(40, 2, dtype=torch.float64) - 1

    def features(X):
        return torch.cat([X, X.prod(-1, keepdim=True)], dim=-1)

    bound = ConfidenceBound(LOSAN(X, X.prod(-1), features, 0.1, 1.0))
    for context in (-0.8, 0.8):
        x, _ = optimize_acqf(bound, box, 1, 2, 16, fixed_features={0: context})
        assert x[0].tolist() == pytest.approx([context, context / 0.8])


def test_other_models_are_refused(ring_model):
    with pytest.raises(TypeError, match="UpperConfidenceBound"):
        ConfidenceBound(ring_model)
