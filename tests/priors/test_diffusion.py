import numpy as np
import pandas as pd
import pytest
import torch

from botorch_genps import DiffusionPrior, NoCandidateError, PoolPrior, TableSpec
from tests.tables import PARTS, circle, off_circle, recipes


def test_samples_cover_the_circle_and_stay_on_it(ring):
    X = ring.sample(800, seed=0)
    assert off_circle(X).max() < 0.03
    assert torch.atan2(*X.T).histc(8, -torch.pi, torch.pi).min() > 50


def test_seeds_and_the_global_random_state(capsys):
    state = torch.get_rng_state()
    a, b, c = (DiffusionPrior.fit(circle(), seed, steps=20, progress=False) for seed in (0, 0, 1))
    assert torch.equal(a.sample(5, seed=1), b.sample(5, seed=1))
    assert not torch.equal(a.sample(5, seed=1), c.sample(5, seed=1))
    assert not torch.equal(a.sample(5), a.sample(5))
    assert torch.equal(torch.get_rng_state(), state)
    assert capsys.readouterr().err == ""
    DiffusionPrior.fit(circle(), steps=2)
    assert "Training" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("convert", "dtype"),
    [(torch.Tensor.float, torch.float32), (torch.Tensor.numpy, torch.float64)],
)
def test_the_tables_precision_is_kept(convert, dtype):
    prior = DiffusionPrior.fit(convert(circle()), seed=0, steps=20, progress=False)
    assert prior.sample(3).dtype == prior.bounds.dtype == dtype


def test_samples_keep_a_mixed_tables_rules(kitchen):
    samples = kitchen.to_frame(kitchen.sample(500, seed=0))
    assert np.allclose(samples[PARTS].sum(axis=1), 1, rtol=0, atol=1e-9)
    assert (samples[PARTS] >= 0).all(axis=None)
    assert set((samples[PARTS] > 0).sum(axis=1)) == {2, 3}
    assert set(samples.oven) == {"fan", "gas", "wood"}
    assert list(samples.dtypes) == list(recipes().dtypes)
    assert (samples.batch == 2.5).all()
    assert np.log10(samples.yeast).median() == pytest.approx(-3, abs=0.4)
    assert (samples.minutes - (130 - 0.4 * samples.heat)).abs().mean() < 1.5


def test_conditions_are_generated_not_clamped(kitchen):
    heat = kitchen.columns.index("heat")
    hot = kitchen.to_frame(kitchen.sample(100, seed=0, fixed_features={heat: 230.0}))
    assert (hot.heat == 230).all()
    assert (hot.oven == "wood").mean() > 0.95
    assert hot.minutes.mean() == pytest.approx(130 - 0.4 * 230, abs=2)
    wood = kitchen.to_frame(kitchen.sample(100, seed=0, fixed_features={"oven": "wood"}))
    assert (wood.heat > 185).mean() > 0.95
    with pytest.raises(NoCandidateError, match="the data's reach rejected"):
        kitchen.sample(1, seed=0, fixed_features={"oven": "gas", "heat": 235.0})


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"fixed_features": {0: 5.0}}, "data's reach.*'x0'"),
        ({"bounds": torch.tensor([[2.0, 2.0], [3.0, 3.0]])}, "leave nothing of column 'x0'"),
        ({"inequality_constraints": [([0, 1], [1.0, 1.0], 9.0)]}, r"constraints\[0\] asks for 9"),
        ({"bounds": torch.tensor([[-0.3, -0.3], [0.3, 0.3]])}, "outside the data's reach"),
    ],
)
def test_conditions_out_of_reach_are_refused(ring, conditions, message):
    with pytest.raises(ValueError, match=message):
        ring.sample(1, seed=0, **conditions)


def test_rounding_keeps_the_sum_and_comes_before_the_check():
    spec = TableSpec(precision=0.05)
    prior = DiffusionPrior.fit(recipes()[PARTS], seed=0, spec=spec, steps=300, progress=False)
    X = prior.sample(200, seed=0, validity=lambda X: X[:, 0] != 0.5)
    assert torch.equal(X, (20 * X).round() / 20)
    assert ((X.sum(-1) - 1).abs() < 1e-9).all()
    assert (X[:, 0] != 0.5).all()


def test_at_most_five_of_fifty_parts():
    present = torch.rand(1000, 50).argsort(-1) < torch.randint(2, 6, (1000, 1))
    prior = DiffusionPrior.fit(present * (0.2 + torch.rand(1000, 50)), 0, steps=300, progress=False)
    counts = (prior.sample(200, seed=0) != 0).sum(-1)
    assert 2 <= counts.min() < counts.max() <= 5


def test_seven_increasing_integers():
    table = pd.DataFrame(torch.rand(1000, 40).argsort(-1)[:, :7].sort().values.numpy())
    X = DiffusionPrior.fit(table, seed=0, steps=300, progress=False).sample(200, seed=0)
    assert torch.equal(X, X.round())
    assert (X.diff() > 0).all()
    assert len(X.unique(dim=0)) > 190


def test_a_check_that_rejects_everything(ring):
    with pytest.raises(NoCandidateError, match=r"validity rejected \d+"):
        ring.sample(2, validity=lambda X: X[:, 0] > 9)


def test_the_report(kitchen):
    report = kitchen.report(lambda X: X[:, 0] > 0)
    assert report.share_valid == pytest.approx(0.5, abs=0.1)
    assert report.share_new > 0.9
    assert not report.memorized
    assert "sum of 1: flour, sugar, butter, cocoa, nuts" in str(report)
    assert [len(c.get_offsets()) for c in report.plot().axes[0].collections] == [600, 500]
    with pytest.warns(UserWarning, match="memorized"):
        assert PoolPrior(recipes()).report().memorized


def test_nearest_rows_and_the_limit_on_straying(kitchen):
    index, distance = kitchen.nearest_rows(recipes()[10:13])
    assert index.tolist() == [10, 11, 12]
    assert distance.max() < 1e-9
    free, near = (kitchen.sample(50, seed=0, max_distance=limit) for limit in (None, 0.8))
    assert kitchen.nearest_rows(near)[1].max() <= 0.8 < kitchen.nearest_rows(free)[1].max()
