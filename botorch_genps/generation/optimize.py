"""Maximize any acquisition function over a prior."""

from collections.abc import Mapping
from typing import Any

import torch
from botorch.acquisition import AcquisitionFunction, AnalyticAcquisitionFunction
from botorch.acquisition.acquisition import OneShotAcquisitionFunction
from torch import Tensor

from .._utils import check_count, seeded
from ..acquisition.confidence import ConfidenceBound
from ..acquisition.draws import has_gradient
from ..acquisition.reward import Reward
from ..designs.conditions import LinearConstraints
from ..priors.base import Prior, check_prior
from ..priors.screening import Cost, Validity, check_callable
from .guidance import check_guidance
from .options import SearchOptions
from .request import Request

_CHUNK = 256


def as_reward(acq_function: AcquisitionFunction, example: Tensor) -> Reward:
    def values(X: Tensor) -> Tensor:
        points = X.reshape(-1, 1, X.shape[-1])
        return torch.cat([acq_function(chunk).reshape(-1) for chunk in points.split(_CHUNK)])[None]

    return Reward(values, 1, has_gradient(values, example))


@torch.inference_mode(False)
def optimize_acqf_manifold(
    acq_function: AcquisitionFunction,
    prior: Prior,
    q: int = 1,
    num_restarts: int | None = None,
    raw_samples: int | None = None,
    options: Mapping[str, Any] | None = None,
    *,
    validity: Validity | None = None,
    cost: Cost | None = None,
    seed: int | None = None,
    X_pending: Tensor | None = None,
    X_avoid: Tensor | None = None,
    X_failed: Tensor | None = None,
    bounds: Tensor | None = None,
    inequality_constraints: LinearConstraints | None = None,
    equality_constraints: LinearConstraints | None = None,
    fixed_features: Mapping[Any, Any] | None = None,
    sequential: bool = False,
    **search: Any,
) -> tuple[Tensor, Tensor]:
    """`optimize_acqf`, with a prior in place of the box.

    A batch is built one point at a time, each pending for the next. Arguments not listed here
    are those of `GenPS` and of calling it.

    Args:
        num_restarts: If given, the search follows at least this many proposals in each round.
        raw_samples, options: Ignored, so that a call to `optimize_acqf` carries over. The table's
            rows take the place of raw samples, and there is no L-BFGS to set.
        sequential: Whether to return each point's value, as `optimize_acqf` then does.

    Returns:
        `q x d` candidates, and their joint acquisition value.
    """
    if not isinstance(acq_function, AcquisitionFunction):
        raise TypeError(f"acq_function must be an AcquisitionFunction, got {type(acq_function)}.")
    if isinstance(acq_function, OneShotAcquisitionFunction):
        raise TypeError("acq_function is one-shot, which needs a box. Use qLogNEI or qLogEI.")
    check_prior(prior)
    check_count("q", q)
    check_callable("cost", cost)
    if num_restarts is not None:
        search.setdefault("num_samples", max(num_restarts, SearchOptions.num_samples))
    settings = SearchOptions.of(search)
    check_guidance(prior, settings)
    analytic = isinstance(acq_function, AnalyticAcquisitionFunction)
    if analytic and q > 1:
        raise ValueError(
            f"{type(acq_function).__name__} scores one point at a time, so q must be 1. "
            "For a batch, use its Monte Carlo form, such as qLogNEI."
        )
    request = Request(
        prior,
        acq_function,
        settings,
        validity,
        cost,
        X_pending=X_pending,
        X_avoid=X_avoid,
        X_failed=X_failed,
        bounds=bounds,
        inequality_constraints=inequality_constraints,
        equality_constraints=equality_constraints,
        fixed_features=fixed_features,
    )
    original = getattr(acq_function, "X_pending", None)
    pending = torch.cat([request.designs("X_pending", original), request.pending]).to(request.like)
    replay = isinstance(acq_function, ConfidenceBound)
    chosen, values, changed = pending[:0], [], False
    with seeded(seed), torch.no_grad():
        try:
            for _ in range(q):
                taken = torch.cat([pending, chosen])
                if not analytic and (len(chosen) or len(request.pending)):
                    acq_function.set_X_pending(taken)
                    changed = True
                reward = as_reward(acq_function, request.reference[:1])
                chosen = torch.cat([chosen, request.solve(reward, taken, replay)])
                values.append(acq_function(chosen[None, -1:]).reshape(()))
        finally:
            if changed:
                acq_function.set_X_pending(original)
        if q == 1:
            return chosen, values[0]
        return chosen, torch.stack(values) if sequential else acq_function(chosen[None]).reshape(())
