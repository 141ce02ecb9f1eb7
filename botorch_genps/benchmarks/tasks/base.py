"""What a design benchmark consists of."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from botorch.utils.multi_objective.box_decompositions.dominated import DominatedPartitioning
from torch import Tensor


@dataclass(frozen=True)
class Task:
    """A table of valid designs and an experiment whose outcomes are maximized.

    Args:
        name: Names the task in results.
        designs: The table: a DataFrame, array or tensor.
        evaluate: Maps `n x d` designs to `n` or `n x m` outcomes; NaN marks an invalid design.
            Objectives come first. Any further outcome is a constraint, met where it is >= 0.
        validity: A cheap check, given to every method.
        budget: Evaluations after the initial rows.
        num_initial: Random rows measured first.
        ref_point: One value for each objective if there are several; the score is then the
            hypervolume above it.
        requirement: A constraint that is known from the design, and so is part of the check.
            An initial row that breaks it is measured like any other, but does not score.
        repair: Moves `n x d` points of a box towards passing the check, for the box baselines.
    """

    name: str
    designs: Any
    evaluate: Callable[[Tensor], Tensor]
    validity: Callable[[Tensor], Tensor] | None = None
    budget: int = 50
    num_initial: int = 10
    ref_point: tuple[float, ...] | None = None
    requirement: Callable[[Tensor], Tensor] | None = None
    repair: Callable[[Tensor], Tensor] | None = None

    @property
    def num_objectives(self) -> int:
        return len(self.ref_point) if self.ref_point else 1

    def check(self, X: Tensor) -> Tensor:
        """What a method may know of `n x d` designs without an experiment."""
        passed = torch.ones(len(X), dtype=torch.bool)
        for rule in filter(None, (self.validity, self.requirement)):
            passed &= torch.as_tensor(rule(X))
        return passed

    def measure(self, X: Tensor) -> Tensor:
        """`n x m` outcomes, all NaN for a design that is invalid."""
        Y = torch.as_tensor(self.evaluate(X), dtype=torch.float64).reshape(len(X), -1)
        valid = Y.isfinite().all(-1)
        if self.validity is not None:
            valid &= torch.as_tensor(self.validity(X))
        return Y.where(valid[:, None], torch.nan)

    def as_feedback(self, Y: Tensor) -> Tensor:
        """What a method is told: an invalid result counts as the worst valid one so far."""
        worst = Y.nan_to_num(torch.inf).amin(0)
        return Y.where(~Y.isnan(), worst.where(~Y.isnan().all(0), 0.0))

    def score(self, X: Tensor, Y: Tensor) -> float:
        """The best objective, or the hypervolume, of the valid and feasible rows of `Y`."""
        k = self.num_objectives
        good = Y[self.check(X) & Y.isfinite().all(-1) & (Y[:, k:] >= 0).all(-1), :k]
        if self.ref_point is not None:
            partition = DominatedPartitioning(Y.new_tensor(self.ref_point), good)
            return float(partition.compute_hypervolume())
        return float(good.max()) if len(good) else float("nan")
