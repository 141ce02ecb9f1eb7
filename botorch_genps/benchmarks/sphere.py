"""The DiffPS paper's experiment: a linear bandit on a small sphere hidden in a large space."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import normalize

from .._utils import seeded
from ..generation.genps import GenPS
from ..models.linear import BayesianLinearModel
from ..priors.base import Prior
from ..priors.diffusion import DiffusionPrior
from .reporting import final_rounds, mean_and_error, write_report
from .runner import Columns, Run, Settings, run_all
from .training import trained
from .variants import VARIANTS

_NOISE_VARIANCE, _TOLERANCE, _INTRINSIC = 0.1, 0.15, 4
_BANDITS = ("m-bandit", "D-bandit", "pool")


@dataclass(frozen=True)
class Sphere:
    """The points V z with |z| = 1, for an orthonormal D x m matrix V."""

    V: Tensor
    rows: Tensor

    @classmethod
    def generate(cls, dim: int, num_rows: int) -> "Sphere":
        with seeded(0):
            z = normalize(torch.randn(num_rows, _INTRINSIC, dtype=torch.float64))
            V = torch.linalg.qr(torch.randn(dim, _INTRINSIC, dtype=torch.float64)).Q
        return cls(V, z @ V.T)

    def project(self, X: Tensor) -> Tensor:
        return normalize(X @ self.V, dim=-1) @ self.V.T

    def cost(self, X: Tensor) -> Tensor:
        return (X - self.project(X)).norm(dim=-1)


def _policy(
    method: str, sphere: Sphere, prior: Prior | None
) -> Callable[[BayesianLinearModel], Tensor]:
    identity = torch.eye(len(sphere.V), dtype=torch.float64)
    if prior is None:
        best: dict[str, Callable[[Tensor], Tensor]] = {
            "m-bandit": sphere.project,
            "D-bandit": normalize,
            "pool": lambda theta: sphere.rows[(theta @ sphere.rows.T).argmax(-1)],
        }
        return lambda model: best[method](model._draw(torch.Size())(identity).T)
    seed = int(torch.randint(2**31, ()))
    if method == "diffps":  # One guided sample, with no cost to select by.
        return GenPS(prior, seed=seed, **VARIANTS["gradient"], num_samples=1)
    options = VARIANTS.get(method, {})
    return GenPS(prior, seed=seed, cost=sphere.cost, tolerance=_TOLERANCE, **options)


def _play(method: str, sphere: Sphere, prior: Prior | None, rounds: int) -> Columns:
    V, dim = sphere.V, len(sphere.V)
    # Drawn first, so that a seed has the same problem for every method and every D.
    hidden = torch.randn(_INTRINSIC, dtype=torch.float64)
    noise = _NOISE_VARIANCE**0.5 * torch.randn(rounds, dtype=torch.float64)
    theta = torch.randn(dim, dtype=torch.float64)
    theta += V @ (hidden - theta @ V)
    model = BayesianLinearModel(sphere.rows[:0], theta[:0], noise_variance=_NOISE_VARIANCE)
    policy, record = _policy(method, sphere, prior), []
    for error in noise:
        start = time.thread_time()
        x = policy(model)
        seconds = time.thread_time() - start
        model.update(x, x @ theta + error)
        learned = model.posterior(V.T).mean[:, 0]
        regret = hidden.norm() - sphere.project(x)[0] @ theta
        record.append(
            [regret, sphere.cost(x)[0], (learned - hidden).norm() / hidden.norm(), seconds]
        )
    regrets, costs, errors, times = torch.tensor(record, dtype=torch.float64).T
    return {
        "round": list(range(1, rounds + 1)),
        "regret": regrets.cumsum(0).tolist(),
        "learning_error": errors.tolist(),
        "misgeneration": costs.cumsum(0).tolist(),
        "seconds": times.tolist(),
    }


def run_sphere(settings: Settings, dim: int, num_rows: int) -> tuple[pd.DataFrame, str]:
    if dim < _INTRINSIC:
        raise ValueError(f"dim must be at least {_INTRINSIC}, got {dim}.")
    sphere, rounds = Sphere.generate(dim, num_rows), settings.budget or 200
    task, runs = f"sphere (D = {dim}, {num_rows} rows)", []
    for method in settings.choose(("diffps-n", "diffps", *_BANDITS), list(VARIANTS)):
        prior = None
        if method not in _BANDITS:
            rows = sphere.rows
            prior, _ = trained(DiffusionPrior, rows, rows, settings, progress=settings.progress)
        play = partial(_play, method, sphere, prior, rounds)
        runs += [Run(task, method, seed, str(rounds), play) for seed in range(settings.seeds)]
    trials = run_all(runs, settings)
    ends = final_rounds(trials).groupby("method", sort=False)
    table = {
        "regret": ends["regret"].agg(mean_and_error),
        "mean c": (ends["misgeneration"].mean() / rounds).map("{:.3f}".format),
        "learning error": ends["learning_error"].agg(mean_and_error),
        "s / round": trials.groupby("method", sort=False)["seconds"].mean().map("{:.3f}".format),
    }
    panels = {
        (task, "regret"): "reward regret",
        (task, "learning_error"): "reward-learning error",
        (task, "misgeneration"): "misgeneration regret",
    }
    return trials, write_report(trials, pd.DataFrame(table), panels, settings.out)
