import os

import pytest
import safetensors.torch
import torch

from botorch_genps import DiffusionPrior, GaussianMixturePrior, PoolPrior
from botorch_genps.priors import storage
from tests.tables import DATA, PARTS, recipes


def test_round_trips(kitchen, quick_ring, tmp_path):
    for prior in (kitchen, quick_ring, PoolPrior(recipes())):
        prior.save(tmp_path / "prior")
        loaded = type(prior).load(tmp_path / "prior")
        assert loaded.to_frame(loaded.sample(9, seed=0)).equals(
            prior.to_frame(prior.sample(9, seed=0))
        )
    assert os.listdir(tmp_path) == ["prior"]


@pytest.mark.parametrize("kind", [DiffusionPrior, GaussianMixturePrior, PoolPrior])
def test_format_version_1_opens(kind):
    prior = kind.load(DATA / f"v1-{kind.__name__}.safetensors")
    samples = prior.to_frame(prior.sample(100, seed=0))
    assert prior.nearest_rows(recipes(120))[1].max() < 1e-6
    assert samples[PARTS].sum(axis=1).tolist() == pytest.approx([1] * 100)
    assert (
        samples.heat[samples.oven == "wood"].mean()
        > samples.heat[samples.oven == "gas"].mean() + 20
    )


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[: len(content) // 2], "truncated"),
        (lambda content: b"", "truncated"),
        (lambda content: b"a,b\n1,2\n", "not a prior file"),
        (lambda content: content[:-1] + bytes([content[-1] ^ 1]), "checksum"),
        (lambda content: safetensors.torch.save({"w": torch.ones(1)}), "not a prior of"),
    ],
)
def test_bad_files_are_named(ring, tmp_path, damage, message):
    path = tmp_path / "prior"
    ring.save(path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        DiffusionPrior.load(path)


def test_a_newer_file_or_another_kind_is_named(quick_ring, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT_VERSION", 99)
        quick_ring.save(tmp_path / "newer")
    with pytest.raises(ValueError, match="version 99.*Upgrade"):
        GaussianMixturePrior.load(tmp_path / "newer")
    with pytest.raises(ValueError, match="holds a PoolPrior"):
        DiffusionPrior.load(DATA / "v1-PoolPrior.safetensors")


def test_a_failed_save_leaves_the_old_file(ring, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError("No space left on device")

    (tmp_path / "prior").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        ring.save(tmp_path / "prior")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
