"""From outcomes to one number to maximize: objectives, constraints and failures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from botorch.utils.multi_objective.hypervolume import infer_reference_point
from botorch.utils.multi_objective.pareto import is_non_dominated
from botorch.utils.safe_math import log_fatplus, logmeanexp
from botorch.utils.sampling import sample_hypersphere
from torch import Tensor

from .._utils import evenly
from ..models.manifold_gp import fit_manifold_gp
from ..priors.base import Prior
from .draws import Draws, Function, ManifoldPosterior

_DIRECTIONS = 128
_VIOLATION_SLOPE, _VIOLATION_STEP = 4.0, 10.0  # In units of the objective's spread,
_SOFTNESS = 0.03  # as is this, of the hinge between no improvement and some.


@dataclass(frozen=True)
class Reward:
    """q functions to maximize, one for each candidate.

    `function` maps `q x n x d` designs to `q x n` values, each function on its own designs, or
    `n x d` designs to `q x n` values, every function on them all.
    """

    function: Function
    q: int
    differentiable: bool


@dataclass(frozen=True)
class Goal:
    """What the user wants of the outcomes, in BoTorch's terms."""

    objective: Callable[..., Tensor] | None = None
    constraints: Sequence[Callable[[Tensor], Tensor]] | None = None
    posterior_transform: Any = None
    ref_point: Any = None
    maximize: bool = True

    def split(self, Y: Tensor, X: Tensor) -> tuple[Tensor, Tensor]:
        """`... x n x o` objectives, and `... x n x c` constraints that are met where <= 0."""
        shape = Y.shape[:-1]
        X = X.expand(*shape, -1)
        if self.posterior_transform is not None:
            Y = self.posterior_transform.evaluate(Y=Y, X=X).reshape(*shape, -1)
        if self.objective is None and self.constraints and Y.shape[-1] > 1:
            raise ValueError(
                f"The model has {Y.shape[-1]} outputs and there are constraints, so objective "
                "must say what to maximize, such as GenericMCObjective(lambda Y, X: Y[..., 0])."
            )
        values = Y if self.objective is None else self.objective(Y, X=X[0])
        slacks = [constraint(Y) for constraint in self.constraints or ()]
        if values.shape[: len(shape)] != shape or any(s.shape != shape for s in slacks):
            raise ValueError("objective and constraints must map ... x n x m outcomes to ... x n.")
        values = values.reshape(*shape, -1) * (1 if self.maximize else -1)
        return values, torch.stack(slacks, dim=-1) if slacks else Y[..., :0]


def _spread(values: Tensor) -> Tensor:
    """Of `k x q x n x ...` values over the n designs, averaged over the draws."""
    spread = values.std(2, correction=0).mean((0, 1))
    return spread.where(spread > 0, 1.0)


def _hypervolume_gain(reference: Tensor, known: Tensor, ref_point: Any) -> Function:
    """Each draw's gain in hypervolume over the `known` outcomes, in its own sector of the front.

    The hypervolume is the mean, over directions w, of the front's reach min_j (y_j / w_j) to
    the power k (Golovin and Zhang, 2020). Dividing the directions among the draws spreads a batch.
    """
    group, q, _, k = reference.shape
    typical = reference.mean((0, 1))
    if ref_point is None:
        origin = infer_reference_point(typical[is_non_dominated(typical)])
    else:
        origin = torch.as_tensor(ref_point).to(reference)
        if origin.shape != (k,):
            raise ValueError(f"ref_point must have one value for each of the {k} objectives.")
        origin = origin.where(origin.isfinite(), typical.amin(0))
    scale = (typical.amax(0) - origin).maximum(0.1 * _spread(reference))
    count = group * q * max(8, _DIRECTIONS // (group * q))
    seed = int(torch.randint(2**31, ()))
    directions = sample_hypersphere(k, count, qmc=True, seed=seed).abs().clamp_min(1e-3).to(scale)
    directions = directions[directions[:, 0].argsort()].view(q, 1, -1, group, k).movedim(3, 0)

    def reach(values: Tensor) -> Tensor:
        return (((values - origin) / scale)[..., None, :] / directions).amin(-1)

    at_origin = origin.expand_as(reference[..., :1, :])
    front = reach(torch.cat([known, at_origin], dim=-2)).amax(-2, keepdim=True)

    def gain(values: Tensor) -> Tensor:
        reached = reach(values)
        volume = (reached.maximum(front) ** k - front**k).mean(-1)
        # The second term leads towards the front from where nothing is gained yet.
        return volume + 0.02 * (reached - front).amax(-1)

    return gain


def build_reward(draws: Draws, goal: Goal, reference: Tensor, known: Tensor) -> Reward:
    """Rewards that rank any feasible design above any infeasible one.

    A single draw is its own reward. Several give the log of their mean improvement, each over
    its own best `known` design.

    Args:
        reference: Typical designs, which set the scales.
        known: The measured and pending designs that a candidate should improve on.
    """

    def outcomes(X: Tensor) -> tuple[Tensor, Tensor]:
        return goal.split(draws.function(X), X)

    values, slacks = outcomes(torch.cat([known, reference]))
    scalarize: Function = lambda objectives: objectives[..., 0]  # noqa: E731
    if values.shape[-1] > 1:
        feasible = (slacks <= 0).all(-1, keepdim=True)
        front = values.where(feasible, -torch.inf)[..., : len(known), :]
        ref_point = goal.ref_point
        if ref_point is not None and not goal.maximize:
            ref_point = -torch.as_tensor(ref_point)
        scalarize = _hypervolume_gain(values, front, ref_point)
    scores = scalarize(values)
    unit, slack_scale = _spread(scores), _spread(slacks) if slacks.numel() else None

    def penalized(scores: Tensor, slacks: Tensor) -> Tensor:
        if slack_scale is None:
            return scores
        violation = (slacks / slack_scale).relu().sum(-1)
        cost = _VIOLATION_SLOPE * violation + _VIOLATION_STEP * (violation > 0)
        return scores - unit * cost

    def score(X: Tensor) -> Tensor:
        values, slacks = outcomes(X)
        return penalized(scalarize(values), slacks)

    group, q = scores.shape[:2]
    if group == 1:
        return Reward(lambda X: score(X)[0], q, draws.differentiable)
    incumbents = penalized(scores, slacks)[..., : len(known)].amax(-1, keepdim=True)

    def improvement(X: Tensor) -> Tensor:
        scores = score(X)
        # The hinge sharpens where the draws agree, or it would pay for repeating the best design.
        scatter = (scores.var(0) + (1e-3 * unit) ** 2).sqrt()
        softness = scatter.clamp_max(_SOFTNESS * unit)
        return logmeanexp(log_fatplus((scores - incumbents) / softness), dim=0) + softness.log()

    return Reward(improvement, q, draws.differentiable)


def failure_chance(prior: Prior, failed: Tensor, succeeded: Tensor, reference: Tensor) -> Function:
    """Maps `... x d` designs to their `...` chances of failing.

    The chance is a GP's fit to the record, so scattered accidents are treated as noise and a
    cluster as a region. It also rises to one right beside each failure.
    """
    space = prior._space
    X = torch.cat([failed, succeeded if len(succeeded) else evenly(reference, 32)]).to(space.rows)
    record = (torch.arange(len(X)) < len(failed)).to(X)
    trend = ManifoldPosterior(fit_manifold_gp(prior, X, record, warp=False)).mean()
    centres = space.encoding.encode(X[: len(failed)], gaps=False)

    def chance(X: Tensor) -> Tensor:
        flat = X.reshape(-1, X.shape[-1]).to(centres)
        offsets = space.encoding.encode(flat, gaps=False)[:, None] - centres
        beside = (-offsets.square().sum(-1).amin(-1) / (0.5 * space.spacing**2)).exp()
        return (2 * trend(flat) - record.mean()).maximum(beside).clamp(0, 1).view(X.shape[:-1])

    return chance


def avoiding_failures(reward: Reward, chance: Function, reference: Tensor) -> Reward:
    """The reward that is expected if a design may fail, and a failure is worth the worst."""
    worst = reward.function(reference).amin(-1, keepdim=True)

    def expected(X: Tensor) -> Tensor:
        risk, value = chance(X), reward.function(X)
        return torch.lerp(value, worst.minimum(value), risk.to(value))

    return Reward(expected, reward.q, reward.differentiable)
