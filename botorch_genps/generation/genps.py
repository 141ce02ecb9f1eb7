"""Generative posterior sampling."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from botorch.acquisition.objective import PosteriorTransform
from botorch.models.model import Model
from torch import Tensor

from .._utils import check_count, derive_seed, evenly, seeded
from ..acquisition.draws import draw_functions
from ..acquisition.reward import Goal, build_reward
from ..designs.conditions import LinearConstraints
from ..priors.base import Prior, check_prior
from ..priors.denoising import DenoisingPrior
from ..priors.screening import Cost, Validity, check_callable
from .guidance import check_guidance
from .options import SearchOptions
from .request import Request

_MOST_IN_TURN = 4  # Each turn is a search of its own, so larger batches share one instead.


def sample_by_draws(request: Request, model: Model, q: int, goal: Goal) -> Tensor:
    """`q` designs that each maximize a reward of functions drawn from the posterior.

    A few are chosen in turn, each for its mean improvement on all the designs before it. In a
    larger batch, or with nothing measured to improve on, each follows a single draw.
    """
    rivals, num_draws = request.admissible(request.measured), request.options.num_draws
    in_turn = len(rivals) > 0 and num_draws > 1 and q <= _MOST_IN_TURN
    shape = torch.Size([num_draws, 1] if in_turn else [1, q])
    earlier = torch.cat([rivals, request.pending]).to(request.like)
    chosen = earlier[:0]
    while len(chosen) < q:
        known = torch.cat([earlier, chosen])
        anchors = torch.cat([known[-64:], evenly(request.reference, 96)])
        reward = build_reward(draw_functions(model, shape, anchors), goal, request.reference, known)
        chosen = torch.cat([chosen, request.solve(reward, chosen)])
    return chosen


class GenPS:
    """Posterior sampling over the designs of any generative model.

    Each candidate follows its own functions drawn from the model's posterior, over the designs
    that the prior can generate and that obey every rule. `num_draws=1` is Thompson sampling.

    Args:
        prior: What a valid design looks like.
        validity: Maps `n x d` designs to `n` booleans. It need not be differentiable.
        seed: Makes the sequence of calls repeatable. The global random state is not used.
        cost: Maps `n x d` designs to `n` penalties, which must not exceed `tolerance`.
        options: `guidance`, `oracle`, `sampler`, `num_samples`, `refinements`, `use_table`,
            `num_draws`, `max_distance`, `tolerance`, `least_costly`; see docs/choosing.md.
    """

    def __init__(
        self,
        prior: Prior,
        validity: Validity | None = None,
        seed: int | None = None,
        *,
        cost: Cost | None = None,
        **options: Any,
    ) -> None:
        check_prior(prior)
        check_callable("validity", validity)
        check_callable("cost", cost)
        self.prior, self.validity, self.cost = prior, validity, cost
        self._options = SearchOptions.of(options)
        check_guidance(prior, self._options)
        self._seed, self._calls = derive_seed(seed), 0
        self._recent = prior._space.rows[:0]

    @torch.inference_mode(False)
    def __call__(
        self,
        model: Model,
        q: int = 1,
        *,
        X_pending: Tensor | None = None,
        X_avoid: Tensor | None = None,
        X_failed: Tensor | None = None,
        objective: Callable[..., Tensor] | None = None,
        constraints: Sequence[Callable[[Tensor], Tensor]] | None = None,
        posterior_transform: PosteriorTransform | None = None,
        ref_point: Tensor | Sequence[float] | None = None,
        maximize: bool = True,
        bounds: Tensor | None = None,
        inequality_constraints: LinearConstraints | None = None,
        equality_constraints: LinearConstraints | None = None,
        fixed_features: Mapping[Any, Any] | None = None,
    ) -> Tensor:
        """Generate `q x d` distinct candidates, each from its own posterior draws.

        Args:
            model: Any BoTorch model of designs in the user's units.
            X_pending, X_avoid: Designs that no candidate may copy.
            X_failed: Designs whose experiment failed. Candidates keep away from them.
            objective: A BoTorch objective. With several values, or with none and a model of
                several outputs, the candidates spread along the Pareto front.
            constraints: Functions of the outcomes, met where they are at most zero.
            ref_point: The worst acceptable value of each of several objectives.
            maximize: False minimizes every objective.
            bounds, inequality_constraints, equality_constraints, fixed_features: As in
                `optimize_acqf`.

        Raises:
            NoCandidateError: If fewer than `q` designs obey every rule.
        """
        if not isinstance(model, Model):
            raise TypeError(f"model must be a BoTorch Model, got {type(model).__name__}.")
        check_count("q", q)
        request = Request(
            self.prior,
            model,
            self._options,
            self.validity,
            self.cost,
            X_pending=X_pending,
            X_avoid=X_avoid,
            X_failed=X_failed,
            X_recent=self._recent,
            bounds=bounds,
            inequality_constraints=inequality_constraints,
            equality_constraints=equality_constraints,
            fixed_features=fixed_features,
        )
        goal = Goal(objective, constraints, posterior_transform, ref_point, maximize)
        with seeded(self._seed, self._calls), torch.no_grad():
            candidates = sample_by_draws(request, model, q, goal)
        self._calls += 1
        self._recent = torch.cat([self._recent, candidates.to(self._recent)])[-256:]
        return candidates


class DiffPS(GenPS):
    """GenPS with a diffusion prior, whose reverse process each posterior draw guides.

    Example:
        >>> prior = DiffusionPrior.fit(designs, seed=0)  # doctest: +SKIP
        >>> generator = DiffPS(prior, validity=is_valid, seed=0)  # doctest: +SKIP
        >>> X = generator(fit_manifold_gp(prior, train_X, train_Y), q=4)  # doctest: +SKIP
    """

    def __init__(
        self, prior: Prior, validity: Validity | None = None, seed: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(prior, validity, seed, **kwargs)
        if not isinstance(prior, DenoisingPrior):
            raise TypeError(
                f"DiffPS guides a DiffusionPrior. For a {type(prior).__name__}, use GenPS."
            )
