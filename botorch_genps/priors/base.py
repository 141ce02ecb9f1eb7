"""The interface that GenPS needs of a generative model."""

from abc import ABC, abstractmethod
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from .._utils import check_count, seeded
from ..designs.conditions import Conditions
from ..designs.space import DesignSpace
from ..designs.spec import TableSpec
from .report import PriorReport, build_report
from .screening import Screen, Validity

_LARGEST_BATCH = 4096


class Prior(ABC):
    """A distribution over valid designs.

    A subclass passes example designs to this constructor and implements `propose`; GenPS then
    keeps the best of many proposals. Implementing `perturb` lets it improve the best ones, and
    `decode` lets that happen in a latent space. These methods draw from torch's global random
    generator, which the caller seeds and restores.

    Args:
        designs: `n x d` valid designs. They set the columns, their bounds and their rules.
        spec: Overrides for what is detected in `designs`.

    Example:
        >>> class Ring(Prior):
        ...     def propose(self, n):
        ...         return torch.nn.functional.normalize(torch.randn(n, 2).double())
        >>> rows = torch.nn.functional.normalize(torch.randn(500, 2).double())
        >>> Ring(rows).sample(3, seed=0).shape
        torch.Size([3, 2])
    """

    _min_rows = 2

    def __init__(self, designs: Any, spec: TableSpec | None = None) -> None:
        self._space = (
            designs
            if isinstance(designs, DesignSpace)
            else DesignSpace.from_designs(designs, spec, self._min_rows)
        )

    @abstractmethod
    def propose(self, n: int) -> Tensor:
        """Draw `n` states, one a row. A state is a design unless `decode` says otherwise."""

    def perturb(self, states: Tensor, scale: float) -> Tensor:
        """Draw a state near each one given; `scale` runs from 0 (the same) to 1 (far)."""
        return self.propose(len(states))

    def decode(self, states: Tensor) -> Tensor:
        """The `n x d` designs that the states stand for."""
        return states

    def _encode(self, X: Tensor) -> Tensor | None:
        """States for given designs, if the prior can find them."""
        return None

    def _propose_under(self, n: int, conditions: Conditions) -> Tensor:
        return self.propose(n)

    def _supports(self, proposed: Tensor, adjusted: Tensor) -> Tensor:
        """Whether each proposal is on the manifold after being adjusted to the rules."""
        return self._barely_moved(proposed, adjusted)

    def _within_reach(self, X: Tensor) -> Tensor:
        """Whether designs that were held to conditions are also ones that the prior would make."""
        return torch.ones_like(X[:, 0], dtype=torch.bool)

    def _barely_moved(self, proposed: Tensor, adjusted: Tensor) -> Tensor:
        encode = self._space.encoding.encode
        change = (encode(proposed, gaps=False) - encode(adjusted, gaps=False)).norm(dim=-1)
        return change <= 0.02 * self._space.spread.norm()

    @property
    def columns(self) -> list[str]:
        """The column names, in the order of every tensor."""
        return list(self._space.schema.names)

    @property
    def bounds(self) -> Tensor:
        """`2 x d` limits that contain the table and every sample."""
        return self._space.schema.bounds.to(self._space.rows.device, self.dtype, copy=True)

    @property
    def dtype(self) -> torch.dtype:
        """float32 if the table was, else float64."""
        return self._space.schema.dtype

    @property
    def intrinsic_dimension(self) -> float:
        """An estimate of the number of independent ways in which the rows vary."""
        return self._space.intrinsic_dimension

    def to_frame(self, X: Tensor) -> pd.DataFrame:
        """Designs as a frame, with labels for the codes of categorical columns."""
        return self._space.schema.to_frame(X)

    def to_tensor(self, frame: pd.DataFrame) -> Tensor:
        """A frame as `n x d` designs. Columns are matched by name; others are left out."""
        return self._space.schema.to_tensor(frame).to(self._space.rows.device)

    def nearest_rows(self, X: Tensor | pd.DataFrame) -> tuple[Tensor, Tensor]:
        """For each design, the position of the table's nearest row and the distance to it.

        A distance of 1 is the median distance from a row to its own nearest row.
        """
        X = self._space.schema.check(X, "X")
        index, distance = self._space.nearest_rows(X.reshape(-1, X.shape[-1]))
        return index.reshape(X.shape[:-1]), distance.reshape(X.shape[:-1]).to(X)

    def sample(
        self,
        n: int,
        seed: int | None = None,
        *,
        validity: Validity | None = None,
        max_distance: float | None = None,
        **conditions: Any,
    ) -> Tensor:
        """Draw `n x d` designs that keep the table's rules.

        Args:
            seed: Makes the draw repeatable. The global random state is not used.
            validity: Maps `k x d` designs to `k` booleans; every sample passes it.
            max_distance: The farthest a sample may be from the table; see `nearest_rows`.
            conditions: `bounds`, `inequality_constraints`, `equality_constraints` or
                `fixed_features`, as in `optimize_acqf`.
        """
        check_count("n", n, least=0)
        rules = Conditions(self._space.schema, self.dtype, **conditions)
        screen = Screen(self, rules, validity=validity, max_distance=max_distance)
        with seeded(seed), torch.no_grad():
            return self._sample(n, screen).to(self.dtype)

    def _sample(self, n: int, screen: Screen) -> Tensor:
        kept, count, size = [self._space.rows[:0]], 0, n + n // 4 + 8
        while count < n:
            if screen.seen >= 2000 * (1 + count):
                raise screen.failure(n, count)
            states = self._propose_under(min(size, _LARGEST_BATCH), screen.conditions)
            X, passed = screen(self.decode(states))
            kept.append(X[passed])
            count += int(passed.sum())
            size = min(4 * size, 8 + int(1.2 * (n - count) * screen.seen / max(count, 1)))
        return torch.cat(kept)[:n]

    def report(
        self, validity: Validity | None = None, *, n: int = 500, seed: int | None = 0
    ) -> PriorReport:
        """Judge the prior on `n` samples, before any experiment is spent. Print the result."""
        check_count("n", n)
        return build_report(self._space, self.sample(n, seed), validity)


def check_prior(prior: Any) -> None:
    if not isinstance(prior, Prior):
        raise TypeError(
            f"prior must be a Prior, such as DiffusionPrior.fit(designs); "
            f"got {type(prior).__name__}."
        )
