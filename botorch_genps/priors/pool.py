"""A finite list of designs as a prior."""

from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor

from ..designs.space import DesignSpace
from ..designs.spec import TableSpec
from .storage import State, StorablePrior


class PoolPrior(StorablePrior, kind="pool"):
    """Candidates are exact rows of `designs` that have not been measured.

    Every row is scored, so the search is exact. When no row is left, generation raises a
    `NoCandidateError` that says the pool is exhausted.

    Args:
        designs: A DataFrame, array or tensor, `n x d`.
        spec: Overrides for how the table is read. Rows are never rounded or rebalanced.
        repeats: Whether a measured row may be chosen again, as in a noisy bandit.
    """

    def __init__(self, designs: Any, spec: TableSpec | None = None, *, repeats: bool = False):
        as_they_are = replace(
            spec or TableSpec(), precision=None, sums=[], relations=False, orders=False
        )
        super().__init__(designs, as_they_are)
        self.repeats = repeats

    def propose(self, n: int) -> Tensor:
        rows = self._space.rows
        return rows[torch.randint(len(rows), (n,))]

    def _barely_moved(self, proposed: Tensor, adjusted: Tensor) -> Tensor:
        return (proposed.float() == adjusted.float()).all(-1)

    def _state(self) -> State:
        return {"repeats": self.repeats}, {}

    @classmethod
    def _from_state(
        cls, space: DesignSpace, settings: dict[str, Any], tensors: dict[str, Tensor]
    ) -> Self:
        return cls(space, repeats=settings["repeats"])
