"""The one loop behind every generator: score the table, sample, refine, and select."""

import math
import warnings
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..acquisition.reward import Reward
from ..priors.pool import PoolPrior
from ..priors.samplers import geometric_levels
from ..priors.screening import NoCandidateError, Screen
from .archive import Archive
from .guidance import build_guide
from .options import SearchOptions
from .oracles import bisect_target

_MOST_ROWS = 4096
_SCALES = (0.35, 0.03)  # Of the first and the last refinement.
_RETRIES = (128, 512, 2048)


@dataclass(frozen=True)
class History:
    """`k x d` designs that no candidate may copy, that were measured, and that were suggested."""

    excluded: Tensor
    measured: Tensor
    recent: Tensor
    replay: bool = False


def _standardized(reward: Reward, rows: Tensor) -> tuple[Reward, Tensor]:
    """The reward shifted and scaled to a median of 0 and a top of about 2, and its values."""
    values = torch.cat([reward.function(chunk) for chunk in rows.split(1024)], dim=1)
    if values.isnan().all():
        raise ValueError("The model, objective or acquisition function gives NaN for every design.")
    values = values.double().nan_to_num(-1e30, 1e30, -1e30)
    centre = values.median(-1, keepdim=True).values
    spread = (values.amax(-1, keepdim=True) - centre) / 2
    spread = spread.where(spread > 0, 1.0)
    scaled = replace(reward, function=lambda X: (reward.function(X) - centre) / spread)
    return scaled, (values - centre) / spread


def _add_best_rows(archive: Archive, rows: Tensor, values: Tensor, limit: int) -> None:
    """Screen rows from the best down, until each reward has one or `limit` is reached."""
    rank = values.argsort(dim=1, descending=True, stable=True).argsort(dim=1).amin(0)
    start, stop = 0, 8
    while start < min(len(rows), limit):
        if len(batch := rows[(rank >= start) & (rank < stop)]):
            archive.add(batch, archive.screen.prior._encode(batch), from_table=True)
        if len(archive.winners()) == len(values):
            return
        start, stop = stop, 4 * stop


def _search_pool(reward: Reward, screen: Screen, history: History, pool: PoolPrior) -> Tensor:
    rows = pool._space.rows
    replay = pool.repeats or history.replay
    excluded = history.excluded if replay else torch.cat([history.excluded, history.measured])
    reward, values = _standardized(reward, rows)
    archive = Archive(reward, screen, excluded, rows[:0], replay)
    _add_best_rows(archive, rows, values, len(rows))
    winners = archive.winners()
    if len(winners) < reward.q:
        raise NoCandidateError(f"The pool is exhausted. {screen.failure(reward.q, len(winners))}")
    return winners


def _least_costly(archive: Archive, winners: Tensor) -> Tensor:
    """Fill the batch with the cheapest designs that broke no rule but the tolerance."""
    X, costs = (torch.cat(parts) for parts in zip(*archive.screen.too_costly))
    for x in X[costs.argsort()].split(1):
        taken = torch.cat([archive.excluded, archive.encode(winners)])
        if len(winners) < archive.reward.q and not archive.copies(x, taken):
            winners = torch.cat([winners, x])
    warnings.warn("Too few designs were within tolerance; using the least costly.", stacklevel=4)
    return winners


@torch.no_grad()
def search(reward: Reward, screen: Screen, history: History, options: SearchOptions) -> Tensor:
    """`q x d` distinct designs that pass the screen, each maximizing its own reward."""
    prior, q = screen.prior, reward.q
    if isinstance(prior, PoolPrior):
        return _search_pool(reward, screen, history, prior)
    rows = prior._space.rows
    if len(rows) > _MOST_ROWS:
        rows = rows[torch.randint(len(rows), (_MOST_ROWS,))]
    reward, values = _standardized(reward, rows)
    familiar = torch.cat([history.measured, history.recent])
    archive = Archive(reward, screen, history.excluded, familiar, history.replay)
    guide = build_guide(prior, reward, screen.conditions, options)
    n = math.ceil(options.num_samples / math.sqrt(q))

    def offer(states: Tensor) -> None:
        archive.add(prior.decode(states), states)

    if options.use_table:
        _add_best_rows(archive, rows, values, limit=128)
    if options.refinements and len(history.measured):
        best = reward.function(history.measured).topk(min(4, len(history.measured))).indices
        starts = history.measured[best.unique()]
        archive.add(starts, prior._encode(starts), compete=history.replay)
    guide.target = values.amax(-1)
    if options.oracle == "search":
        guide.target = bisect_target(guide, archive, guide.target, n)
    offer(guide.propose(n))
    for scale in geometric_levels(*_SCALES, options.refinements):
        offer(guide.perturb(archive.parents(n), scale))

    # If guidance led only to rejected designs, look more widely, and without it.
    for size in _RETRIES:
        if len(winners := archive.winners()) == q:
            return winners
        offer(prior._propose_under(max(size, 2 * q), screen.conditions))
        offer(guide.perturb(archive.parents(max(n, 2)), _SCALES[0]))
    if options.use_table:
        _add_best_rows(archive, rows, values, len(rows))
    winners = archive.winners(allow_measured=True)
    if len(winners) < q and options.least_costly and screen.too_costly:
        winners = _least_costly(archive, winners)
    if len(winners) < q:
        raise screen.failure(q, len(winners))
    return winners
