"""Score the same arms round after round in O(n F), where scoring afresh takes O(n F^2)."""

from typing import NamedTuple

import numpy as np

from .linear import State

# Subtraction loses digits, so leverages are recomputed once any has fallen this far, or this often.
_DEEPEST_FALL, _MOST_ROUNDS = 0.01, 64


class ScoredArms(NamedTuple):
    """The leverages x'M^-1 x of n arms, as `K x n`, after `rows` observations.

    Copying all the arms is worth it only if they recur, so `features` waits until `first` has.
    """

    first: np.ndarray
    features: np.ndarray | None
    leverage: np.ndarray
    floor: np.ndarray
    rows: int


def score_arms(features: np.ndarray, state: State, last: ScoredArms | None) -> ScoredArms:
    """Build on `last` if it holds the same arms, and is one observation behind `state`."""
    follows = last and last.rows + 1 == state.rows and state.rows % _MOST_ROUNDS
    if last and follows and last.features is not None and np.array_equal(last.features, features):
        leverage = last.leverage - (state.ridge.downdate.numpy() @ features.T) ** 2
        if (leverage >= last.floor).all():
            return last._replace(leverage=leverage, rows=state.rows)
    whitened = features @ state.ridge.root.numpy()
    leverage = np.vecdot(whitened, whitened)
    first = features[:1].copy()
    kept = features.copy() if last is None or np.array_equal(last.first, first) else None
    return ScoredArms(first, kept, leverage, _DEEPEST_FALL * leverage, state.rows)
