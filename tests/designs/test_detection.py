import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from botorch_genps import TableSpec
from botorch_genps.designs.schema import Parts, Sum
from botorch_genps.designs.space import DesignSpace
from tests.tables import PARTS, recipes


def space_of(table, **spec):
    return DesignSpace.from_designs(table, TableSpec(**spec), 2)


def test_every_kind_of_column():
    schema = space_of(recipes()).schema
    kinds = ["float"] * 6 + ["integer", "categorical", "boolean", "float", "constant"]
    assert [c.kind for c in schema.columns] == kinds
    assert [c.name for c in schema.columns if c.sparse] == PARTS
    assert [c.name for c in schema.columns if c.log] == ["yeast"]
    assert schema.sums == (Sum((0, 1, 2, 3, 4), 1.0),)
    assert schema.parts == (Parts((0, 1, 2, 3, 4), 2, 3),)
    assert (schema.bounds[0] >= 0).all()


def test_a_sum_survives_the_rounding_of_real_files():
    table = recipes()
    table[PARTS] = (100 * table[PARTS]).round(1)
    assert table[PARTS].sum(axis=1).std() > 0.01
    assert space_of(table).schema.sums == (Sum((0, 1, 2, 3, 4), 100.0),)


def test_a_linear_relation_is_found_and_none_is_invented():
    X = torch.randn(200, 4, dtype=torch.float64)
    plain = space_of(X).schema
    assert (len(plain.sums), len(plain.relations), len(plain.orders)) == (0, 0, 0)
    X[:, 3] = 2 * X[:, 0] - 5 * X[:, 1] + 7
    (relation,) = space_of(X).schema.relations
    assert (relation / relation[3]).tolist() == pytest.approx([-2, 5, 0, 1, 7], abs=1e-8)


def test_overrides():
    schema = space_of(
        recipes(),
        ignore=["batch"],
        kinds={"minutes": "float"},
        log={"yeast": False},
        bounds={"heat": (0, 300)},
        sums=[],
        max_nonzero=2,
    ).schema
    columns = dict(zip(schema.names, schema.columns))
    assert "batch" not in columns
    assert (columns["minutes"].kind, columns["yeast"].log) == ("float", False)
    assert (columns["heat"].upper, schema.sums, schema.parts[0].most) == (300, (), 2)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"kinds": {"heat": "integer"}}, "'heat' integer"),
        ({"log": {"salt": True}}, "salt"),
        ({"log": {"flour": True}}, "not all positive"),
        ({"bounds": {"heat": (0, 100)}}, "contain the column's values"),
        ({"sums": [["flour", "sugar"]]}, "add up to"),
    ],
)
def test_overrides_that_contradict_the_table(spec, message):
    with pytest.raises(ValueError, match=message):
        space_of(recipes(), **spec)


COLUMNS = {
    "float": lambda rng, n: 10.0 ** rng.integers(-6, 7) * rng.normal(size=n),
    "integer": lambda rng, n: rng.integers(-5, 50, n),
    "boolean": lambda rng, n: rng.random(n) < 0.5,
    "label": lambda rng, n: rng.choice(["=a", "b c", "é"], n),
    "log": lambda rng, n: 10 ** rng.uniform(-8, 2, n),
    "sparse": lambda rng, n: rng.uniform(0.1, 5, n) * (rng.random(n) < 0.4),
    "constant": lambda rng, n: np.full(n, 0.3),
}


@given(
    st.lists(st.sampled_from(list(COLUMNS)), max_size=6), st.integers(20, 80), st.integers(0, 999)
)
def test_a_table_survives_the_round_trip(kinds, n, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({f"c{j}": COLUMNS[k](rng, n) for j, k in enumerate(["float", *kinds])})
    space = space_of(table)
    X = space.schema.to_tensor(table)
    pd.testing.assert_frame_equal(space.schema.to_frame(X), table, check_exact=True)
    back = space.decode(space.encode(X))
    assert ((back - X).abs() <= 1e-7 * X.abs().amax(0) + 1e-12).all()


@pytest.mark.parametrize("dim", [1, 3, 6])
def test_intrinsic_dimension(dim):
    X = (2 * torch.rand(2000, dim) @ torch.randn(dim, 40)).double().sin()
    assert space_of(X).intrinsic_dimension == pytest.approx(dim, rel=0.2)
