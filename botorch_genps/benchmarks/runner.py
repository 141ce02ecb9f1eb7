"""Run many seeded experiments in parallel, keep each result, and resume after an interruption."""

import hashlib
import json
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from .._utils import check_count, seeded, write_atomically

FORMAT_VERSION = 1

Columns = dict[str, list[Any]]


@dataclass(frozen=True)
class Settings:
    """How to run a benchmark. None leaves the methods or the budget to the task."""

    out: Path
    methods: Sequence[str] | None = None
    seeds: int = 10
    budget: int | None = None
    jobs: int = 1
    progress: bool = True

    def __post_init__(self) -> None:
        check_count("seeds", self.seeds)
        if self.budget is not None:
            check_count("budget", self.budget)

    def choose(self, default: Sequence[str], known: Sequence[str] = ()) -> list[str]:
        methods, known = list(self.methods or default), [*default, *known]
        if unknown := [method for method in methods if method not in known]:
            raise ValueError(
                f"Unknown methods {unknown}. Choose from {list(dict.fromkeys(known))}."
            )
        return methods


@dataclass(frozen=True)
class Run:
    """One method on one seed. `setup` holds whatever else the result depends on."""

    task: str
    method: str
    seed: int
    setup: str
    execute: Callable[[], Columns]

    def path(self, out: Path) -> Path:
        digest = hashlib.sha256(repr((self.task, self.method, self.setup)).encode()).hexdigest()
        stem = re.sub(r"[^\w.-]+", "_", f"{self.task}-{self.method}")[:80]
        return out / "runs" / f"{stem}-{self.seed}-{digest[:8]}.json"


@contextmanager
def one_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(threads)


def _execute(run: Run) -> tuple[Run, Columns]:
    with one_thread(), seeded(run.seed), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The baselines' optimizers warn at most rounds.
        return run, run.execute()


def read_run(path: Path) -> pd.DataFrame:
    try:
        stored = json.loads(path.read_text())
        if (version := stored["format_version"]) <= FORMAT_VERSION:
            keys = {key: stored[key] for key in ("task", "method", "seed")}
            return pd.DataFrame(keys | stored["columns"])
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged. Delete it, and that run will be repeated.") from error
    raise ValueError(f"{path} has the newer format version {version}. Upgrade botorch_genps.")


def run_all(runs: Sequence[Run], settings: Settings) -> pd.DataFrame:
    """One row for each round of each run. Runs already in the folder are not repeated."""
    out = settings.out
    (out / "runs").mkdir(parents=True, exist_ok=True)
    todo = [run for run in runs if not run.path(out).exists()]
    parallel = Parallel(settings.jobs, return_as="generator_unordered", batch_size=1)
    done = len(runs) - len(todo)
    finished = parallel(delayed(_execute)(run) for run in todo)
    for run, columns in tqdm(
        finished, "Runs", len(runs), initial=done, disable=not settings.progress
    ):
        stored = {"task": run.task, "method": run.method, "seed": run.seed, "columns": columns}
        write_atomically(
            run.path(out), json.dumps({"format_version": FORMAT_VERSION} | stored).encode()
        )
    return pd.concat([read_run(run.path(out)) for run in runs], ignore_index=True)
