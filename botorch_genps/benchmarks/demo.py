"""Design an airfoil through Ax."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from ax.api.client import Client
from matplotlib.figure import Figure
from torch import Tensor
from tqdm.auto import trange

from .._utils import seeded
from ..ax import diffps_strategy, parameters_from_prior
from ..priors.diffusion import DiffusionPrior
from .reporting import write_csv
from .tasks.airfoil import STATIONS, airfoil_task, thickness
from .tasks.base import Task


def _campaign(
    task: Task, prior: DiffusionPrior, budget: int, seed: int, progress: bool
) -> tuple[Tensor, Tensor]:
    client = Client()
    client.configure_experiment(parameters=parameters_from_prior(prior))
    client.configure_optimization(objective="lift_to_drag")
    client.set_generation_strategy(diffps_strategy(prior, validity=task.validity, seed=seed))
    with seeded(seed):
        start = task.designs.iloc[torch.randperm(len(task.designs))[: task.num_initial].tolist()]
    X, Y = prior.bounds[:0], prior.bounds[:0, :1]
    for i in trange(len(start) + budget, desc="Trials", disable=not progress):
        if i < len(start):
            design = start.iloc[i].to_dict()
            index = client.attach_trial(design)
        else:
            ((index, design),) = client.get_next_trials(max_trials=1).items()
        x = prior.to_tensor(pd.DataFrame([design]))
        X, Y = torch.cat([X, x]), torch.cat([Y, task.measure(x)])
        client.complete_trial(index, {"lift_to_drag": float(task.as_feedback(Y)[-1])})
    return X, Y[:, 0]


def _picture(shapes: dict[str, Tensor], values: Tensor, record: float, num_initial: int) -> Figure:
    figure = Figure(figsize=(8, 6.2), layout="constrained")
    top, bottom = figure.subplots(2, height_ratios=(1, 1.25))
    for (label, shape), colour in zip(shapes.items(), ("0.45", "C1")):
        upper, lower = shape.view(2, -1).numpy()
        x, y = np.r_[STATIONS[::-1], 0, STATIONS], np.r_[upper[::-1], 0, lower]
        top.fill(x, y, color=colour, alpha=0.2)
        top.plot(x, y, color=colour, label=label)
    top.set(aspect="equal", xlabel="x / c", ylabel="y / c", ylim=(-0.12, 0.2))
    top.legend(loc="lower right", frameon=False)
    trials = np.arange(1, len(values) + 1)
    bottom.axvspan(0.5, num_initial + 0.5, color="0.93", label="random rows")
    bottom.scatter(trials, values, s=14, color="C1", alpha=0.5, label="trials")
    bottom.step(trials, np.fmax.accumulate(values.numpy()), "C1", where="post", label="best so far")
    bottom.axhline(record, color="0.45", linestyle="--", label="best of the table")
    bottom.set(xlabel="trial", ylabel="L/D")
    bottom.legend(loc="lower right")
    return figure


def run_demo(out: Path, budget: int | None, seed: int, progress: bool) -> str:
    logging.getLogger("ax.api.client").setLevel(logging.WARNING)
    out.mkdir(parents=True, exist_ok=True)
    task = airfoil_task("airfoil")
    prior = DiffusionPrior.fit(task.designs, seed=seed, progress=progress)
    X, values = _campaign(task, prior, budget or task.budget, seed, progress)

    rows = prior.to_tensor(task.designs)
    known = task.measure(rows)[:, 0]
    row, trial = int(known.argmax()), int(values.nan_to_num(-torch.inf).argmax())
    best = {
        f"best of {len(rows)} UIUC airfoils ({task.designs.index[row]})": (rows[row], known[row]),
        f"best design (trial {trial + 1})": (X[trial], values[trial]),
    }
    trials = {"trial": range(1, len(X) + 1), "lift_to_drag": values, "valid": values.isfinite()}
    write_csv(pd.DataFrame(trials).join(prior.to_frame(X)), out / "trials.csv")
    shapes = {f"{name}: L/D {value:.0f}": shape for name, (shape, value) in best.items()}
    _picture(shapes, values, float(known[row]), task.num_initial).savefig(
        out / "airfoil.png", dpi=110
    )
    lines = [
        f"{name:<42} L/D {v:6.1f}   thickness {thickness(x):.3f}" for name, (x, v) in best.items()
    ]
    return "\n".join([*lines, f"Wrote {out / 'trials.csv'} and {out / 'airfoil.png'}"])
