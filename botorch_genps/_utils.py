"""Seeds, subsamples, argument checks and safe writes, shared by every layer."""

import math
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor


def derive_seed(seed: int | None, *counters: int) -> int:
    """A seed that depends on `seed` and every counter; a fresh one if `seed` is None."""
    if seed is None:
        return secrets.randbits(32)
    if not isinstance(seed, Integral):
        raise TypeError(f"seed must be an integer or None, got {seed!r}.")
    entropy = [int(seed) % 2**64, len(counters), *counters]
    return int(np.random.SeedSequence(entropy).generate_state(1)[0])


@contextmanager
def seeded(seed: int | None, *counters: int) -> Iterator[None]:
    """Seed torch inside the block, and restore its random state afterwards."""
    devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else range(0)
    value = derive_seed(seed, *counters)
    with torch.random.fork_rng(devices=devices):
        torch.default_generator.manual_seed(value)
        if devices:
            torch.cuda.manual_seed_all(value)
        yield


def evenly(rows: Tensor, most: int) -> Tensor:
    """At most `most` of the rows, evenly spaced."""
    if len(rows) <= most:
        return rows
    return rows[torch.linspace(0, len(rows) - 1, most, dtype=torch.float64).long()]


def check_count(name: str, value: Any, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, got {value!r}.")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, got {value}.")


def check_positive(name: str, value: Any) -> None:
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}.")
    if not 0 < float(value) < float("inf"):
        raise ValueError(f"{name} must be positive and finite, got {value}.")


def check_choice(name: str, value: Any, choices: Any) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, got {value!r}.")


def check_finite(name: str, values: Tensor) -> None:
    """Refuse a `... x d` tensor with a NaN or an infinity, naming the cell."""
    # The sum is the quicker test, and this runs in every round of a bandit.
    if not math.isfinite(values.detach().sum()) and not values.isfinite().all():
        *_, row, column = (~torch.atleast_2d(values).isfinite()).nonzero()[0].tolist()
        raise ValueError(
            f"{name} has a NaN or infinite value in row {row}, column {column}. "
            "Correct it or drop the row."
        )


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Replace the file at `path`, or leave it as it was if anything fails."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".genps-") as folder:
        draft = Path(folder, target.name)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
