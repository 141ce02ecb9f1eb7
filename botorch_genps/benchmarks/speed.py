"""Time and memory, each beside its rival in one run, on one thread."""

import itertools
import multiprocessing
import resource
import statistics
import sys
import time
import timeit
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch.nn.functional import normalize

from .._utils import seeded
from ..generation.genps import DiffPS
from ..models.lofav import LOFAV
from ..models.losan import LOSAN
from ..models.manifold_gp import fit_manifold_gp
from ..priors.diffusion import DiffusionPrior
from . import baselines
from .reporting import write_table
from .runner import Settings, one_thread
from .tasks import load_task
from .tasks.base import Task
from .training import trained

Figures = dict[str, float]


def _seconds(function: Callable[[], Any], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def _peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def _in_new_process(function: Callable[..., Figures], *args: Any) -> Figures:
    """So that the peak memory is this measurement's own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(function, *args).result()


def _suggestions(settings: Settings) -> Figures:
    """At 60 measured airfoils; medians over the seeds' tables of measurements."""
    task = load_task("airfoil")
    rows = torch.tensor(task.designs.to_numpy())
    prior, _ = trained(DiffusionPrior, task.designs, rows, settings, progress=settings.progress)
    generator = DiffPS(prior, task.validity, seed=0)
    stock = baselines.in_box(Task("stock", rows, task.evaluate), rows, in_logs=False)

    def measure() -> Figures:
        X = rows[torch.randperm(len(rows))[:60]]
        Y = task.measure(X)
        model = fit_manifold_gp(prior, X, Y)
        return {
            "DiffPS, fit and suggest (s)": _seconds(
                lambda: generator(fit_manifold_gp(prior, X, Y)), 3
            ),
            "stock GP and LogEI, fit and suggest (s)": _seconds(lambda: stock(X, Y), 1),
            "DiffPS, 1 candidate (s)": _seconds(lambda: generator(model), 3),
            "DiffPS, 16 candidates (s)": _seconds(lambda: generator(model, q=16), 1),
        }

    return pd.DataFrame([measure() for _ in range(settings.seeds)]).median().to_dict()


def _rounds(settings: Settings) -> Figures:
    """Update, then score 512 arms of 128 features."""
    arms = normalize(torch.randn(512, 128, dtype=torch.float64))
    means, A = arms @ arms[0], arms.numpy()
    inverse, b, y = np.eye(128), np.zeros(128), means.numpy()

    def numpy_round() -> None:
        i = int((A @ (inverse @ b) + np.sqrt(((A @ inverse) * A).sum(1))).argmax())
        gain = inverse @ A[i]
        inverse[:] -= np.outer(gain, gain) / (1 + A[i] @ gain)
        b[:] += y[i] * A[i]

    offers = itertools.cycle([arms, -arms])

    def play(model: LOSAN | LOFAV, changing: bool = False) -> None:
        i = int(model.confidence_bounds(next(offers) if changing else arms)[1].argmax())
        model.update(arms[i : i + 1], means[i : i + 1])

    losan, lofav = (k(arms[:0], means[:0], torch.nn.Identity(), 1.0, 1.0) for k in (LOSAN, LOFAV))
    U = torch.rand(100, 4, dtype=torch.float64)
    cases = {
        "NumPy round (ms)": numpy_round,
        "LOSAN round (ms)": lambda: play(losan),
        "LOSAN round, new arms each time (ms)": lambda: play(losan, changing=True),
        "LOFAV round, 4 ellipsoids (ms)": lambda: play(lofav),
    }
    # In turns, and in blocks long enough to include each periodic refresh.
    blocks = [{n: timeit.timeit(f, number=64) / 64 for n, f in cases.items()} for _ in range(15)]
    figures = (1e3 * pd.DataFrame(blocks).median()).to_dict() | {
        "GP refit on 100 points in 4 dimensions (ms)": 1e3
        * _seconds(lambda: baselines.stock_gp(U, (3 * U).sin().sum(-1, True), in_logs=False), 3),
    }

    # With unit arms and lambda = 1 every weight is 1, so a fresh solve is plain ridge.
    model = LOSAN(arms[:0], means[:0], torch.nn.Identity(), 1.0, 1.0)
    count = settings.budget or 100_000
    played = torch.randint(512, (count,))
    outcomes = means[played] + 0.1 * torch.randn(count, dtype=torch.float64)
    for i, outcome in zip(played.tolist(), outcomes):
        model.update(arms[i], outcome)
    visits, totals = played.bincount(minlength=512), played.bincount(outcomes, minlength=512)
    fresh = torch.linalg.solve(torch.eye(128) + (arms.T * visits) @ arms, arms.T @ totals)
    figures[f"error against a fresh solve after {count} rounds"] = float(
        (model.theta - fresh).abs().max()
    )
    young = LOSAN(arms[:100], means[:100], torch.nn.Identity(), 1.0, 1.0)
    for age, case in ((100, young), (count, model)):
        figures[f"LOSAN round {age} (ms)"] = 1e3 * _seconds(lambda m=case: play(m), 200)  # type: ignore[misc]
        ridge, width, sums, _ = case._state
        figures[f"LOSAN state at round {age} (kB)"] = (
            sum(t.nbytes for t in (*ridge, width, *sums)) / 1e3
        )
    return figures


def _curved_rows(num_rows: int, num_columns: int) -> torch.Tensor:
    return (2 * torch.rand(num_rows, 6).double() @ torch.randn(6, num_columns).double()).sin()


def _wide(num_columns: int, num_measured: int) -> Figures:
    """A suggestion's cost does not depend on how long the prior trained, so that is cut short."""
    with one_thread(), seeded(0):
        rows = _curved_rows(2000, num_columns)
        prior = DiffusionPrior.fit(rows, seed=0, steps=100, progress=False)
        X, generator = rows[:num_measured], DiffPS(prior, seed=0)
        seconds = _seconds(lambda: generator(fit_manifold_gp(prior, X, X[:, :3].sum(-1))), 3)
    case = f"{num_columns} columns, {num_measured} measured"
    return {f"suggestion, {case} (s)": seconds, f"peak memory, {case} (MB)": _peak_megabytes()}


def _long(num_rows: int) -> Figures:
    with one_thread(), seeded(0):
        rows = _curved_rows(num_rows, 64)
        seconds = _seconds(
            lambda: DiffusionPrior.fit(rows, seed=0, steps=100, width=128, progress=False).report(),
            1,
        )
    return {
        f"detect, 100 steps and report, {num_rows} rows (s)": seconds,
        f"peak memory, {num_rows} rows (MB)": _peak_megabytes(),
    }


def _scaling(settings: Settings) -> Figures:
    figures: Figures = {}
    for num_columns, num_measured in ((64, 60), (64, 600), (640, 60), (640, 600)):
        figures |= _in_new_process(_wide, num_columns, num_measured)
    for num_rows in (10_000, 100_000):
        figures |= _in_new_process(_long, num_rows)
    return figures


def run_speed(settings: Settings) -> tuple[pd.DataFrame, str]:
    """The `methods` here are the parts: suggestions, rounds and scaling."""
    parts = {"suggestions": _suggestions, "rounds": _rounds, "scaling": _scaling}
    figures: Figures = {}
    settings.out.mkdir(parents=True, exist_ok=True)
    with one_thread(), seeded(0), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name in settings.choose(list(parts)):
            figures |= parts[name](settings)
    return write_table(pd.DataFrame({"value": figures}).rename_axis("figure"), settings.out)
