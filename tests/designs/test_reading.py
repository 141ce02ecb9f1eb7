import io

import numpy as np
import pandas as pd
import pytest
import torch

from botorch_genps import DiffusionPrior, PoolPrior, TableSpec
from tests.tables import recipes

CLEAN = recipes(60)


def with_cell(column, value, row=7):
    frame = CLEAN.astype({column: object})
    frame.loc[row, column] = value
    return frame


def reread(text, **options):
    return pd.read_csv(io.StringIO(text), **options)


HARMLESS = {
    "empty row": CLEAN.reindex([*range(30), -1, *range(30, 60)]),
    "empty column": CLEAN.assign(blank=np.nan, spaces=" "),
    "padded headers": CLEAN.rename(columns=lambda name: f" {name}\u00a0"),
    "numbers as text": CLEAN.map(lambda cell: f" {cell} "),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_untidy_tables_give_the_same_prior(name):
    clean, untidy = (
        DiffusionPrior.fit(t, seed=0, steps=2, progress=False) for t in (CLEAN, HARMLESS[name])
    )
    assert untidy.columns == clean.columns
    assert torch.equal(untidy.bounds, clean.bounds)
    for a, b in zip(clean._network.parameters(), untidy._network.parameters()):
        assert torch.equal(a, b)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (with_cell("heat", np.nan), "'heat' has a missing .* row 7"),
        (with_cell("heat", np.inf), "'heat' has an infinite value in row 7"),
        (with_cell("heat", "hot"), "'heat' .* not a plain number in row 7"),
        (with_cell("minutes", "<5"), "'minutes' .* not a plain number in row 7"),
        (with_cell("oven", "Fan"), "'oven' has both 'Fan' and 'fan'"),
        (with_cell("oven", None), "'oven' has a missing label in row 7"),
        (CLEAN.assign(heat=CLEAN.heat.map("{:.1f} C".format)), "'heat' .* not a plain number"),
        (CLEAN.assign(note=[f"try {i}x" for i in range(60)]), r"ignore=\['note'\]"),
        (CLEAN.assign(sample_id=range(500, 560)), r"ignore=\['sample_id'\]"),
        (reread(CLEAN.to_csv()), "'Unnamed: 0' looks like an ID"),
        (reread(CLEAN.to_csv(sep=";", decimal=",", index=False), sep=";"), "decimal=','"),
        (reread(CLEAN.to_csv(sep=";", index=False)), "sep="),
        (reread(2 * CLEAN.to_csv(index=False)), "header repeated in row 60"),
        (CLEAN.rename(columns={"sugar": "flour"}), "two columns named 'flour'"),
        (reread(CLEAN.rename(columns={"sugar": "flour"}).to_csv(index=False)), "repeated header"),
        (CLEAN[:3], "3 rows"),
        (torch.ones(20, 2), "All rows"),
        (torch.randn(20), "n x d"),
        (np.broadcast_to(0.0, (5_000_001, 2)), "limit is 5,000,000"),
        (np.broadcast_to(0.0, (20, 2001)), "limit is 2,000"),
        (pd.DataFrame({"a": pd.Categorical(range(300)), "b": 1.5}), "300 categories"),
    ],
)
def test_what_needs_a_guess_is_refused_by_name(table, message):
    with pytest.raises(ValueError, match=message):
        DiffusionPrior.fit(table, progress=False)


def test_the_cures_work():
    text = CLEAN.assign(id=range(60)).to_csv(sep=";", decimal=",", index=False)
    prior = PoolPrior(reread(text, sep=";"), TableSpec(decimal=",", ignore=["id"]))
    assert torch.equal(prior.bounds, PoolPrior(CLEAN).bounds)


def test_frames_are_matched_by_name():
    prior = PoolPrior(CLEAN)
    shuffled = CLEAN[CLEAN.columns[::-1]].assign(taste=1.0)
    assert torch.equal(prior.to_tensor(shuffled), prior.to_tensor(CLEAN))
    with pytest.raises(ValueError, match=r"lacks .*\['heat'\]"):
        prior.to_tensor(CLEAN.drop(columns="heat"))
    with pytest.raises(ValueError, match="unknown label in row 7"):
        prior.to_tensor(with_cell("oven", "solar"))
