"""Tables and rewards whose answers are known."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch

DATA = Path(__file__).parent / "data"
PARTS = ["flour", "sugar", "butter", "cocoa", "nuts"]
PEAK = torch.tensor([0.6, 0.8], dtype=torch.float64)


def circle(n=400, seed=0):
    angle = torch.tensor(np.random.default_rng(seed).uniform(0, 2 * np.pi, n))
    return torch.stack([angle.cos(), angle.sin()], dim=-1)


def height(X):
    """A linear reward whose best point on the circle is PEAK, with value 1."""
    return X @ PEAK.to(X)[:, None]


def off_circle(X):
    return (X.norm(dim=-1) - 1).abs()


def recipes(n=600, seed=0):
    """Two or three parts that sum to one; the time follows the heat, and the heat the oven."""
    rng = np.random.default_rng(seed)
    present = rng.random((n, 5)).argsort(1) < rng.integers(2, 4, (n, 1))
    parts = present * rng.uniform(0.3, 1, (n, 5))
    oven = rng.choice(["fan", "gas", "wood"], n)
    heat = rng.uniform(150, 200, n) + 40 * (oven == "wood")
    return pd.DataFrame(parts / parts.sum(1, keepdims=True), columns=PARTS).assign(
        heat=heat,
        minutes=(130 - 0.4 * heat + rng.normal(0, 1, n)).round().astype(int),
        oven=oven,
        glazed=rng.random(n) < 0.5,
        yeast=10 ** rng.uniform(-5, -1, n),
        batch=2.5,
    )
