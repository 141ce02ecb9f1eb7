"""Score the same arms round after round in O(n F), where scoring afresh takes O(n F^2)."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .linear import State

# Subtraction loses digits, so leverages are recomputed once any has fallen this far, or this often.
_DEEPEST_FALL, _MOST_ROUNDS = 0.01, 64


class ScoredArms(NamedTuple):
    """The leverages x'M^-1 x of `n x F` arms, as `K x n`, after `rows` observations."""

    features: np.ndarray
    leverage: np.ndarray
    floor: np.ndarray
    rows: int

    def bounds(self, state: State) -> tuple[Tensor, Tensor]:
        centre = state.ridge.theta.numpy() @ self.features.T
        reach = state.width.numpy()[:, None] * np.sqrt(self.leverage)
        return torch.from_numpy((centre - reach).max(0)), torch.from_numpy((centre + reach).min(0))


def score_arms(features: np.ndarray, state: State, last: ScoredArms | None) -> ScoredArms:
    """Build on `last` if it holds the same arms, and is one observation behind `state`."""
    follows = last and last.rows + 1 == state.rows and state.rows % _MOST_ROUNDS
    if last and follows and np.array_equal(last.features, features):
        leverage = last.leverage - (state.ridge.downdate.numpy() @ last.features.T) ** 2
        if (leverage >= last.floor).all():
            return ScoredArms(last.features, leverage, last.floor, state.rows)
    whitened = features @ state.ridge.root.numpy()
    leverage = np.vecdot(whitened, whitened)
    return ScoredArms(features.copy(), leverage, _DEEPEST_FALL * leverage, state.rows)
