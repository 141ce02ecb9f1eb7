"""The confidence sets on linear bandits, and on test functions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
import torch
from botorch.acquisition import LogExpectedImprovement, UpperConfidenceBound
from botorch.test_functions import Beale, Branin, ThreeHumpCamel
from torch import Tensor
from torch.nn.functional import normalize

from ..models.features import RandomFourierFeatures
from ..models.lofav import LOFAV
from ..models.losan import LOSAN, OFUL
from .baselines import stock_gp
from .reporting import final_rounds, mean_and_error, write_report
from .runner import Columns, Run, Settings, run_all

_MODELS: dict[str, Any] = {"OFUL": OFUL, "LOSAN": LOSAN, "LOFAV": LOFAV}
_PAPER = {"noise_bound": 1.0, "norm_bound": 1.0, "delta": 0.2}

# For each variant of the linear task: the dimension, the rounds, and the noise's size by round.
_LINEAR: dict[str, dict[str, tuple[int, int, Callable[[int], float]]]] = {
    "linear": {"noise 0.01": (32, 2000, lambda t: 0.01)},
    "linear-noise": {
        "noise 0.1": (32, 2000, lambda t: 0.1),
        "noise 0.3": (32, 2000, lambda t: 0.3),
        "noise 1": (32, 2000, lambda t: 1.0),
        "noise 1 in every 20th round, else 0.01": (32, 2000, lambda t: 0.01 if t % 20 else 1.0),
    },
    "linear-long": {"noise 0.01, 20 dimensions": (20, 50_000, lambda t: 0.01)},
}
LINEAR_TASKS = tuple(_LINEAR)


def _signs(n: int) -> Tensor:
    return 2 * torch.randint(2, (n,), dtype=torch.float64) - 1


def _play_linear(method: str, dim: int, rounds: int, size: Callable[[int], float]) -> Columns:
    points = normalize(torch.randn(129, dim, dtype=torch.float64))
    arms, means = points[1:], points[1:] @ points[0]
    horizon = {"LOFAV": {"horizon": rounds}, "LOFAV-1": {"horizon": 1}}.get(method, {})
    kind = _MODELS[method.removesuffix("-1")]
    model = kind(arms[:0], means[:0], torch.nn.Identity(), **_PAPER, **horizon)
    played = []
    for t, sign in enumerate(_signs(rounds)):
        played.append(int(model.confidence_bounds(arms)[1].argmax()))
        model.update(arms[played[-1]], means[played[-1]] + size(t) * sign)
    kept = torch.linspace(1, rounds, min(rounds, 200)).round().long()
    regret = (means.max() - means[played]).cumsum(0)
    return {"round": kept.tolist(), "regret": regret[kept - 1].tolist()}


def _report(trials: pd.DataFrame, label: str, settings: Settings) -> tuple[pd.DataFrame, str]:
    ends = final_rounds(trials).groupby(["method", "task"], sort=False)["regret"]
    panels = {(task, "regret"): label for task in trials["task"].unique()}
    table = ends.agg(mean_and_error).unstack(sort=False)
    return trials, write_report(trials, table, panels, settings.out)


def run_linear(name: str, settings: Settings) -> tuple[pd.DataFrame, str]:
    """`LOFAV-1` is LOFAV with a single level."""
    runs = []
    for task, (dim, rounds, size) in _LINEAR[name].items():
        rounds = settings.budget or rounds
        for method in settings.choose((*_MODELS, "LOFAV-1")):
            play = partial(_play_linear, method, dim, rounds, size)
            runs += [Run(task, method, seed, str(rounds), play) for seed in range(settings.seeds)]
    return _report(run_all(runs, settings), "cumulative regret", settings)


def _zakharov(X: Tensor) -> Tensor:
    weighted = X @ torch.arange(1, 5).to(X) / 2
    return X.square().sum(-1) + weighted**2 + weighted**4


def _arms_and_means(function: str) -> tuple[Tensor, Tensor, Tensor]:
    """512 random arms, in the unit cube and in the function's domain, and the negated function."""
    if function == "Zakharov":
        evaluate, bounds = _zakharov, torch.tensor([[-5.0] * 4, [10.0] * 4]).double()
    else:
        problem = {"Beale": Beale, "Branin": Branin, "camel": ThreeHumpCamel}[function]()
        evaluate, bounds = problem.evaluate_true, problem.bounds
    unit = torch.rand(512, bounds.shape[-1], dtype=torch.float64)
    arms = bounds[0] + unit * (bounds[1] - bounds[0])
    return unit, arms, -evaluate(arms)


def _play_function(method: str, function: str, rounds: int) -> Columns:
    """Every method starts from the same two arms."""
    unit, arms, means = _arms_and_means(function)
    order, name = torch.randperm(len(arms)).tolist(), method.removesuffix("-paper")
    noise = 0.01 * (_signs(rounds) if name == "LOFAV" else torch.randn(rounds, dtype=torch.float64))
    model = None
    if name in _MODELS:
        options: dict[str, Any] = {}
        if name != method:
            features = RandomFourierFeatures(arms.shape[-1], seed=int(torch.randint(2**31, ())))
            options = {"features": features, **_PAPER} | (
                {"horizon": rounds} if name == "LOFAV" else {}
            )
        model = _MODELS[name](arms[:0], means[:0], **options)
    played: list[int] = []
    for t in range(rounds):
        if t < 2 or method == "random":
            played.append(order[t % len(order)])
        elif model is not None:
            played.append(int(model.confidence_bounds(arms)[1].argmax()))
        else:
            Y = (means[played] + noise[:t])[:, None]
            gp = stock_gp(unit[played], Y)
            score = (
                LogExpectedImprovement(gp, Y.max())
                if method == "EI"
                else UpperConfidenceBound(gp, 2.0)
            )
            played.append(int(score(unit[:, None]).argmax()))
        if model is not None:
            model.update(arms[played[-1]], means[played[-1]] + noise[t])
    regret = means.max() - means[played].cummax(0).values
    return {"round": list(range(1, rounds + 1)), "regret": regret.tolist()}


def run_functions(settings: Settings) -> tuple[pd.DataFrame, str]:
    rounds = settings.budget or 50
    methods = settings.choose(("random", *_MODELS, *(f"{m}-paper" for m in _MODELS), "EI", "UCB"))
    runs = [
        Run(function, method, seed, str(rounds), partial(_play_function, method, function, rounds))
        for function in ("Beale", "Branin", "camel", "Zakharov")
        for method in methods
        for seed in range(settings.seeds)
    ]
    return _report(run_all(runs, settings), "simple regret", settings)
