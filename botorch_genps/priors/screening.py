"""Turn proposals into final designs, judge them, and count the rejections."""

from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from .._utils import check_positive
from ..designs.conditions import Conditions
from ..designs.repair import conform, round_off

if TYPE_CHECKING:
    from .base import Prior

Validity = Callable[[Tensor], Any]
Cost = Callable[[Tensor], Any]


class NoCandidateError(ValueError):
    """Too few designs obeyed every rule. The message says which rule rejected how many."""


def _ask(name: str, function: Callable[[Tensor], Any], X: Tensor) -> Tensor:
    """Call user code on a copy of `X`, and insist on one answer for each row."""
    answer = function(X.clone())
    try:
        answer = answer.detach() if isinstance(answer, Tensor) else torch.tensor(np.array(answer))
    except TypeError as error:
        raise TypeError(f"{name} must return a tensor or array, got {answer!r}.") from error
    if answer.shape != (len(X),):
        raise ValueError(
            f"{name} must return one value for each design: shape ({len(X)},) for an input of "
            f"shape {tuple(X.shape)}. It returned shape {tuple(answer.shape)}."
        )
    return answer.to(X.device)


def ask_validity(validity: Validity, X: Tensor) -> Tensor:
    answer = _ask("validity", validity, X)
    if not ((answer == 0) | (answer == 1)).all():
        raise TypeError("validity must return booleans. Pass a real-valued penalty as cost.")
    return answer.bool()


def check_callable(name: str, function: Any) -> None:
    if function is not None and not callable(function):
        raise TypeError(f"{name} must be a function of n x d designs, got {function!r}.")


class Screen:
    """Applies every rule to the final, rounded design. User code sees only what passed the rest."""

    def __init__(
        self,
        prior: "Prior",
        conditions: Conditions,
        *,
        validity: Validity | None = None,
        cost: Cost | None = None,
        tolerance: float = 0.0,
        max_distance: float | None = None,
    ) -> None:
        check_callable("validity", validity)
        if max_distance is not None:
            check_positive("max_distance", max_distance)
        self.prior, self.conditions = prior, conditions
        self.validity, self.max_distance = validity, max_distance
        self.cost, self.tolerance = cost, tolerance
        self.seen = 0
        self.rejections: Counter[str] = Counter()
        self.too_costly: list[tuple[Tensor, Tensor]] = []

    def __call__(self, proposed: Tensor, from_table: bool = False) -> tuple[Tensor, Tensor]:
        """The final `n x d` designs, and which of them pass.

        Designs `from_table` are known to be valid, as long as the rules leave them as they are.
        """
        space, conditions = self.prior._space, self.conditions
        proposed = proposed.detach().to(space.rows)
        passed = torch.ones(len(proposed), dtype=torch.bool, device=proposed.device)
        self.seen += len(proposed)

        def reject(rule: str, rejected: Tensor) -> None:
            self.rejections[rule] += int((passed & rejected).sum())
            passed[rejected] = False

        def among_passed(answer: Tensor) -> Tensor:
            return torch.zeros_like(passed).masked_scatter(passed, answer)

        reject("not being finite", ~proposed.isfinite().all(-1))
        proposed = proposed.where(passed[:, None], space.rows[0])
        exact = conform(proposed, conditions)
        X = round_off(exact, conditions)
        for rule, broken in conditions.breaches(X).items():
            reject(rule, broken)

        # Rounding to a lab's precision is asked for, and does not count as leaving the manifold.
        coarse = [c.kind == "float" and c.step > 0 for c in space.schema.columns]
        adjusted = exact.where(passed.new_tensor(coarse), X)
        judge = self.prior._barely_moved if from_table else self.prior._supports
        reject("the prior's manifold", ~judge(proposed, adjusted))
        if conditions.given and not from_table:
            reject("the data's reach", ~self.prior._within_reach(adjusted))
        if self.max_distance is not None:
            reject("max_distance", space.nearest_rows(X)[1] > self.max_distance)
        if self.validity is not None and passed.any():
            valid = ask_validity(self.validity, X[passed].to(conditions.dtype))
            reject("validity", among_passed(~valid))
        if self.cost is not None and passed.any():
            costs = _ask("cost", self.cost, X[passed].to(conditions.dtype)).to(X)
            over = ~(costs <= self.tolerance)
            self.too_costly.append((X[passed][over], costs[over]))
            reject("cost", among_passed(over))
        return X, passed

    def failure(self, wanted: int, found: int) -> NoCandidateError:
        counts = [f"{rule} rejected {n}" for rule, n in self.rejections.most_common() if n]
        advice = (
            "The conditions may lie outside the data's reach: loosen them, or add such designs "
            "to the table."
            if self.conditions.given
            else "Loosen the rule that rejects most, or check that the table's own rows pass it."
        )
        result = f"{found} of {wanted} candidates" if wanted > 1 else "no new candidate"
        return NoCandidateError(
            f"Found {result} among {self.seen} proposals: "
            f"{'; '.join(counts) or 'they were copies of each other'}. {advice}"
        )
