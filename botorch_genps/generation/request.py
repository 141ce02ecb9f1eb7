"""One call for candidates: its arguments checked, and put into the prior's terms."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from .._utils import evenly
from ..acquisition.draws import Function
from ..acquisition.reward import Reward, avoiding_failures, failure_chance
from ..designs.conditions import Conditions
from ..models.observations import example_tensor, measured_designs
from ..priors.base import Prior
from ..priors.screening import Cost, Screen, Validity
from .options import SearchOptions
from .search import History, search


class Request:
    """Everything about a call but its reward.

    Args:
        model: The model or acquisition function that will score designs. It sets the dtype and
            device of the result, and tells which designs have been measured.
        X_recent: Earlier suggestions, which a candidate copies only as a last resort.
        conditions: The keyword arguments of `Conditions`.
    """

    def __init__(
        self,
        prior: Prior,
        model: Any,
        options: SearchOptions,
        validity: Validity | None,
        cost: Cost | None,
        *,
        X_pending: Any = None,
        X_avoid: Any = None,
        X_failed: Any = None,
        X_recent: Any = None,
        **conditions: Any,
    ) -> None:
        self.prior, self.options, self.validity, self.cost = prior, options, validity, cost
        example = example_tensor(model)
        self.like = prior.bounds if example is None else example
        self.conditions = Conditions(prior._space.schema, self.like.dtype, **conditions)
        self.pending = self.designs("X_pending", X_pending)
        self.avoided = self.designs("X_avoid", X_avoid)
        self.failed = self.designs("X_failed", X_failed)
        measured = measured_designs(getattr(model, "model", None) or model, len(prior.columns))
        if measured is not None and measured.shape[-1] != len(prior.columns):
            raise ValueError(
                f"The model was fitted on {measured.shape[-1]} columns, but the prior has "
                f"{len(prior.columns)}. Fit it on designs in the order of prior.columns."
            )
        self.measured = self.designs("The model's train_X", measured)
        # A model that keeps no designs is a bandit, and may replay.
        self.recent = self.designs("X_recent", X_recent if len(self.measured) else None)
        self.reference = evenly(prior._space.rows, 256).to(self.like)

    def designs(self, name: str, X: Any) -> Tensor:
        rows = self.prior._space.rows
        if X is None or not len(X):
            return rows[:0]
        return self.prior._space.schema.check(X, name).detach().reshape(-1, rows.shape[-1]).to(rows)

    def _screen(self) -> Screen:
        return Screen(
            self.prior,
            self.conditions,
            validity=self.validity,
            cost=self.cost,
            tolerance=self.options.tolerance,
            max_distance=self.options.max_distance,
        )

    @cached_property
    def _failure_chance(self) -> Function:
        reference = self.reference.to(self.failed)
        return failure_chance(self.prior, self.failed, self.measured, reference)

    def admissible(self, X: Tensor) -> Tensor:
        """Those of the `n x d` designs that this call's rules would allow."""
        return X[self._screen()(X, from_table=True)[1]] if len(X) else X

    def solve(self, reward: Reward, chosen: Tensor | None = None, replay: bool = False) -> Tensor:
        """Candidates for a reward that takes designs like the model's, apart from `chosen`."""
        rows, function = self.prior._space.rows, reward.function
        reward = replace(reward, function=lambda X: function(X.to(self.like)).to(rows))
        if len(self.failed):
            reward = avoiding_failures(reward, self._failure_chance, self.reference.to(rows))
        excluded = [self.pending, self.avoided, self.failed, self.designs("chosen", chosen)]
        history = History(torch.cat(excluded), self.measured, self.recent, replay)
        return search(reward, self._screen(), history, self.options).to(self.like)
