"""DiffPS against its rivals on a design task."""

import os
import re
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from ..designs.space import DesignSpace
from ..generation.genps import GenPS
from ..generation.optimize import optimize_acqf_manifold
from ..models.manifold_gp import fit_manifold_gp
from ..priors.base import Prior
from ..priors.diffusion import DiffusionPrior
from ..priors.mixture import GaussianMixturePrior
from ..priors.report import NEW_BEYOND
from . import baselines
from .baselines import Suggest
from .reporting import final_rounds, mean_and_error, write_report
from .runner import Columns, Run, Settings, run_all
from .tasks.base import Task
from .training import fingerprint, trained
from .variants import VARIANTS

_PCA = ("pca-4", "pca-8", "pca-12")
DEFAULT_METHODS = ("diffps", "mixture", *_PCA, "pool", "box-ei", "box-ucb", "ax", "random")
_RIVALS: dict[str, Callable[[Task, Tensor], Suggest]] = {
    "random": baselines.random_rows,
    "pool": baselines.pool,
    "box-ei": baselines.in_box,
    "box-ei-stock": partial(baselines.in_box, in_logs=False),
    "box-ucb": partial(baselines.in_box, acquisition=baselines.ucb),
    "ax": baselines.ax_default,
}


def _seed() -> int:
    return int(torch.randint(2**31, ()))


def _genps(task: Task, rows: Tensor, prior: Prior, options: dict[str, Any]) -> Suggest:
    generator, k = GenPS(prior, task.check, _seed(), **options), task.num_objectives

    def suggest(X: Tensor, Y: Tensor) -> Tensor:
        return generator(
            fit_manifold_gp(prior, X, Y),
            objective=lambda Y, X: Y[..., :k],
            constraints=[partial(lambda j, Y: -Y[..., j], j) for j in range(k, Y.shape[-1])],
            ref_point=task.ref_point,
        )

    return suggest


def _manifold_ei(task: Task, rows: Tensor, prior: Prior) -> Suggest:
    def suggest(X: Tensor, Y: Tensor) -> Tensor:
        function = baselines.log_ei(task, fit_manifold_gp(prior, X, Y), X, Y)
        return optimize_acqf_manifold(function, prior, validity=task.check, seed=_seed())[0]

    return suggest


def _method(name: str, task: Task, rows: Tensor, settings: Settings) -> tuple[Any, float]:
    """What builds the method, and its seconds of training."""
    if name in _RIVALS:
        return _RIVALS[name], 0.0
    if name.startswith("pca-"):
        return partial(baselines.in_box, components=int(name[4:])), 0.0
    if name == "mixture":
        prior, seconds = trained(GaussianMixturePrior, task.designs, rows, settings)
    else:
        prior, seconds = trained(
            DiffusionPrior, task.designs, rows, settings, progress=settings.progress
        )
    if name == "manifold-ei":
        return partial(_manifold_ei, prior=prior), seconds
    return partial(_genps, prior=prior, options=VARIANTS.get(name, {})), seconds


def _campaign(task: Task, space: DesignSpace, build: Any, budget: int, training: float) -> Columns:
    """The seed has been set, and its first use picks the initial rows, whatever the method."""
    rows = space.rows
    X = rows[torch.randperm(len(rows))[: task.num_initial]]
    Y, initial = task.measure(X), len(X)
    suggest, seconds = build(task, rows), []
    for _ in range(budget):
        start = time.thread_time()
        x = suggest(X, task.as_feedback(Y)).to(X)
        seconds.append(time.thread_time() - start)
        X, Y = torch.cat([X, x]), torch.cat([Y, task.measure(x)])
    return {
        "round": list(range(1, budget + 1)),
        **{f"outcome_{j}": column.tolist() for j, column in enumerate(Y[initial:].T)},
        "best": [task.score(X[:n], Y[:n]) for n in range(initial + 1, len(X) + 1)],
        "valid": (Y.isfinite().all(-1) & task.check(X))[initial:].tolist(),
        "new": (space.nearest_rows(X[initial:])[1] > NEW_BEYOND).tolist(),
        "seconds": seconds,
        "training_seconds": [training] * budget,
    }


def _summary(trials: pd.DataFrame) -> pd.DataFrame:
    rounds, ends = (t.groupby("method", sort=False) for t in (trials, final_rounds(trials)))
    table = {
        "seeds": ends.size(),
        "best valid": ends["best"].agg(mean_and_error),
        "valid": rounds["valid"].mean().map("{:.0%}".format),
        "new": rounds["new"].mean().map("{:.0%}".format),
        "s / suggestion": rounds["seconds"].mean().map("{:.2f}".format),
        "s training": ends["training_seconds"].mean().map("{:.0f}".format),
    }
    return pd.DataFrame(table).loc[ends["best"].mean().sort_values(ascending=False).index]


def run_design_task(task: Task, settings: Settings) -> tuple[pd.DataFrame, str]:
    pca = [name for name in settings.methods or () if re.fullmatch(r"pca-[1-9]\d*", name)]
    methods = settings.choose(DEFAULT_METHODS, ["manifold-ei", *_RIVALS, *VARIANTS, *pca])
    space = DesignSpace.from_designs(task.designs, None, task.num_initial)
    budget = settings.budget or task.budget
    checked = task.validity is not None
    setup = f"{fingerprint(space.rows)} {task.num_initial} {budget} {checked} {task.ref_point}"
    runs = []
    for name in methods:
        build, seconds = _method(name, task, space.rows, settings)
        campaign = partial(_campaign, task, space, build, budget, seconds)
        runs += [Run(task.name, name, seed, setup, campaign) for seed in range(settings.seeds)]
    trials = run_all(runs, settings)
    label = "hypervolume" if task.ref_point else "best valid value"
    return trials, write_report(
        trials, _summary(trials), {(task.name, "best"): label}, settings.out
    )


def compare(
    task: Task,
    methods: Sequence[str] | None = None,
    *,
    seeds: int = 10,
    jobs: int = 1,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Run methods on a task, with the same initial rows and budget for each seed.

    Args:
        methods: Any of "diffps", "manifold-ei", "mixture", "pool", "pca-N", "box-ei", "box-ucb",
            "ax" and "random".
        jobs: Parallel runs, through joblib; `joblib.parallel_config` selects a cluster backend.
        out: A folder for trials.csv, summary.md, plot.png and each finished run. Calling again
            resumes, so give a new folder or task name after changing the task's functions.

    Returns:
        One row for each suggestion: its outcomes, the `best` score so far, whether it was
        `valid` and `new`, and its `seconds` of processor time.
    """
    with tempfile.TemporaryDirectory() as scratch:
        settings = Settings(Path(out or scratch), methods, seeds, None, jobs, progress)
        return run_design_task(task, settings)[0]
