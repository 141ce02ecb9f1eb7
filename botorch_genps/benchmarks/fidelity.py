"""How well a prior keeps a table's rules when it is given no check."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from .._utils import seeded
from ..designs.space import DesignSpace
from ..priors.diffusion import DiffusionPrior
from .reporting import write_table
from .runner import Settings
from .tasks import load_task
from .training import trained

# A table, and the rule that its rows keep.
Case = tuple[Any, Callable[[Tensor], Tensor]]


def _of_task(name: str) -> Case:
    task = load_task(name)
    return task.designs, lambda X: task.measure(X).isfinite().all(-1)


def _five_of_fifty() -> Case:
    present = torch.rand(2000, 50).argsort(-1) < torch.randint(2, 6, (2000, 1))
    return present * (0.1 + torch.rand(2000, 50).double()), lambda X: (X != 0).sum(-1) <= 5


def _increasing() -> Case:
    rows = torch.rand(2000, 40).argsort(-1)[:, :7].sort().values.double()
    return rows, lambda X: (X.diff() > 0).all(-1) & (X % 1 == 0).all(-1)


def _is_alloy(X: Tensor) -> Tensor:
    elements = (X > 0).sum(-1)
    return (X >= 0).all(-1) & ((X.sum(-1) - 1).abs() < 1e-9) & (elements >= 3) & (elements <= 7)


def _alloys(path: Path, processed: bool) -> Case:
    """Atomic fractions from formulas such as "Al0.5 Co1", with or without the processing method."""
    source = pd.read_csv(path)
    if missing := {"FORMULA", "PROPERTY: Processing method"} - set(source):
        raise ValueError(f"{path} is not the MPEA dataset: it lacks the columns {sorted(missing)}.")
    parsed = (re.findall(r"([A-Z][a-z]?)([\d.]*)", formula) for formula in source["FORMULA"])
    amounts = pd.DataFrame([{e: float(n or 1) for e, n in parts} for parts in parsed]).fillna(0)
    table = amounts.div(amounts.sum(axis=1), axis=0)
    if processed:
        table = table.assign(processing=source["PROPERTY: Processing method"]).dropna()
    return table.drop_duplicates(), lambda X: _is_alloy(X[:, : amounts.shape[1]])


def run_priors(settings: Settings, alloys: Path | None) -> tuple[pd.DataFrame, str]:
    """The `methods` here are the tables."""
    cases: dict[str, Callable[[], Case]] = {
        **{name: partial(_of_task, name) for name in ("airfoil", "curved", "blend")},
        "five-of-fifty": _five_of_fifty,
        "increasing": _increasing,
    }
    if alloys is not None:
        cases["alloys"] = partial(_alloys, alloys, processed=False)
        cases["alloys-processed"] = partial(_alloys, alloys, processed=True)
    results = {}
    for name in settings.choose(list(cases)):
        with seeded(0):
            table, rule = cases[name]()
        rows = DesignSpace.from_designs(table, None, 2).rows
        prior, seconds = trained(DiffusionPrior, table, rows, settings, progress=settings.progress)
        report = prior.report(rule, n=2000)
        results[name] = {
            "valid": report.share_valid,
            "new": report.share_new,
            "intrinsic dimension": report.intrinsic_dimension,
            "s training": seconds,
        }
    return write_table(pd.DataFrame(results).T.rename_axis("table"), settings.out)
