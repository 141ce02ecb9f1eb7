"""Find the highest reward that the manifold can reach, as a target for guidance."""

import torch
from torch import Tensor

from .archive import Archive
from .guidance import Guide

# In units of the reward's spread over the table.
_HEADROOM, _RESOLUTION, _ALLOWED_MISS = 2.0, 0.05, 0.05


def bisect_target(guide: Guide, archive: Archive, reached: Tensor, n: int) -> Tensor:
    """Bisect between a value known to be `reached` and an upper bound, for each reward.

    A target counts as reachable if a sample aimed at it passes the screen and comes close.
    All samples go to the archive.
    """
    q = guide.reward.q
    low, high, own = reached, reached + _HEADROOM, torch.arange(q)
    while (high - low).max() >= _RESOLUTION:
        guide.target = (low + high) / 2
        states = guide.propose(n)
        values, passed = archive.add(guide.prior.decode(states), states)
        close = values.view(q, q, n)[own, own] >= guide.target[:, None] - _ALLOWED_MISS
        accepted = (close & passed.view(q, n)).any(-1)
        low, high = guide.target.where(accepted, low), high.where(accepted, guide.target)
    return low
