"""The rivals: stock BoTorch and Ax, set up as their own users would."""

import logging
from collections.abc import Callable

import torch
from botorch.acquisition import AcquisitionFunction, analytic, qUpperConfidenceBound
from botorch.acquisition.multi_objective import qLogExpectedHypervolumeImprovement
from botorch.acquisition.objective import GenericMCObjective
from botorch.exceptions import ModelFittingError
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.optim import optimize_acqf
from botorch.utils.multi_objective.box_decompositions import FastNondominatedPartitioning
from botorch.utils.multi_objective.scalarization import get_chebyshev_scalarization
from botorch.utils.sampling import sample_simplex
from gpytorch.constraints import GreaterThan
from gpytorch.mlls import ExactMarginalLogLikelihood
from torch import Tensor

from ..acquisition.draws import has_gradient
from .tasks.base import Task

# Maps the designs and the feedback so far to the next 1 x d design.
Suggest = Callable[[Tensor, Tensor], Tensor]

_UCB_BETA = 2.0
_RESTARTS, _RAW_SAMPLES = 10, 512
# How much of a step is kept, in backing off from a design that fails the check.
_STEPS = [*(n / 20 for n in range(20, 0, -1)), *(0.05 / 2**n for n in range(1, 6))]


def stock_gp(U: Tensor, Y: Tensor, in_logs: bool = True) -> SingleTaskGP:
    """BoTorch's default GP of inputs in the unit cube.

    Args:
        in_logs: Search the hyperparameters by their logarithms. The model and its priors are the
            same, and with many columns the fit takes a tenth of the time.
    """
    model = SingleTaskGP(U, Y)
    parts = {"lengthscale": model.covar_module, "noise": model.likelihood.noise_covar}
    for name, part in parts.items() if in_logs else ():
        value = getattr(part, name).detach().clone()
        least = getattr(part, f"raw_{name}_constraint").lower_bound
        part.register_constraint(f"raw_{name}", GreaterThan(least, torch.exp, torch.log))
        setattr(part, name, value)
    try:
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    except ModelFittingError:
        model.eval()  # It keeps its priors' modes.
    return model


def _incumbent(task: Task, X: Tensor, Y: Tensor) -> Tensor:
    """The index of the best measured design, of those that break the fewest rules."""
    broken = 2 * ~task.check(X) + (Y[:, task.num_objectives :] < 0).any(-1)
    return Y[:, 0].where(broken == broken.min(), -torch.inf).argmax()


def log_ei(task: Task, model: SingleTaskGP, X: Tensor, Y: Tensor) -> AcquisitionFunction:
    if task.ref_point is not None:
        front = FastNondominatedPartitioning(Y.new_tensor(task.ref_point), Y)
        return qLogExpectedHypervolumeImprovement(model, list(task.ref_point), front)
    best = Y[:, 0].where(task.check(X) & (Y[:, 1:] >= 0).all(-1), Y[:, 0].min()).max()
    if Y.shape[-1] == 1:
        return analytic.LogExpectedImprovement(model, best)
    limits = dict.fromkeys(range(1, Y.shape[-1]), (0.0, None))
    return analytic.LogConstrainedExpectedImprovement(model, best, 0, limits)


def ucb(task: Task, model: SingleTaskGP, X: Tensor, Y: Tensor) -> AcquisitionFunction:
    if Y.shape[-1] == 1:
        return analytic.UpperConfidenceBound(model, _UCB_BETA)
    k, scale = task.num_objectives, Y.std(0).clamp_min(1e-9)
    scalarize = get_chebyshev_scalarization(sample_simplex(k, dtype=Y.dtype)[0], Y[:, :k])

    def objective(samples: Tensor, X: Tensor | None = None) -> Tensor:
        return scalarize(samples[..., :k]) - (-samples[..., k:] / scale[k:]).relu().sum(-1)

    return qUpperConfidenceBound(model, _UCB_BETA, objective=GenericMCObjective(objective))


def _unit_box(points: Tensor) -> tuple[Tensor, Tensor]:
    lower, width = points.amin(0), points.amax(0) - points.amin(0)
    return lower, width.where(width > 0, 1.0)


def _best(function: AcquisitionFunction, U: Tensor) -> Tensor:
    with torch.no_grad():
        return torch.cat([function(chunk) for chunk in U[:, None].split(512)]).argmax()


def _open_rows(rows: Tensor, X: Tensor, passing: Tensor) -> Tensor:
    unmeasured = torch.cdist(rows, X, p=torch.inf).amin(-1) > 0
    for allowed in (passing & unmeasured, unmeasured):
        if allowed.any():
            return rows[allowed]
    return rows


def _backed_off(task: Task, targets: Tensor, X: Tensor, Y: Tensor) -> Tensor:
    """The `targets`, then points ever nearer to the best measured design."""
    start = X[_incumbent(task, X, Y)]
    return torch.cat([start.lerp(targets, step) for step in _STEPS])


def _passing(task: Task, options: Tensor) -> Tensor:
    """The repaired options that pass the check, or all of them if none does."""
    options = options if task.repair is None else task.repair(options)
    return options[passed] if (passed := task.check(options)).any() else options


def random_rows(task: Task, rows: Tensor) -> Suggest:
    passing = task.check(rows)

    def suggest(X: Tensor, Y: Tensor) -> Tensor:
        options = _open_rows(rows, X, passing)
        return options[torch.randint(len(options), (1,))]

    return suggest


def pool(task: Task, rows: Tensor) -> Suggest:
    """GP and LogEI over the unmeasured rows that pass the check."""
    passing, (lower, width) = task.check(rows), _unit_box(rows)

    def suggest(X: Tensor, Y: Tensor) -> Tensor:
        options = _open_rows(rows, X, passing)
        function = log_ei(task, stock_gp((X - lower) / width, Y), X, Y)
        return options[_best(function, (options - lower) / width)][None]

    return suggest


class _Composed(AcquisitionFunction):
    """An acquisition function of the points that `transform` maps its own to."""

    def __init__(self, function: AcquisitionFunction, transform: Callable[[Tensor], Tensor]):
        super().__init__(function.model)
        self.function, self.transform = function, transform

    def forward(self, X: Tensor) -> Tensor:
        return self.function(self.transform(X.flatten(0, -2)).view_as(X))


def in_box(
    task: Task,
    rows: Tensor,
    acquisition: Callable[..., AcquisitionFunction] = log_ei,
    components: int | None = None,
    in_logs: bool = True,
) -> Suggest:
    """GP and `optimize_acqf` in the box around the rows, or around their principal components.

    It takes the best point that passes the check, among the restarts' optima, the lines from them
    back to the best measured design, and a sample of the box. If the task's repair has a
    gradient, the optimizer climbs the value of the repaired design.
    """
    mean, axes = rows.mean(0), torch.eye(rows.shape[-1]).to(rows)
    if components is not None:
        axes = torch.linalg.svd(rows - mean, full_matrices=False).Vh[:components]
    lower, width = _unit_box((rows - mean) @ axes.T)
    cube = torch.stack([torch.zeros_like(lower), torch.ones_like(lower)])

    def to_unit(X: Tensor) -> Tensor:
        return ((X - mean) @ axes.T - lower) / width

    def from_unit(U: Tensor) -> Tensor:
        return (U * width + lower) @ axes + mean

    def repaired(U: Tensor) -> Tensor:
        return U if task.repair is None else to_unit(task.repair(from_unit(U)))

    def suggest(X: Tensor, Y: Tensor) -> Tensor:
        function = acquisition(task, stock_gp(to_unit(X), Y, in_logs), X, Y)
        climbed = function
        if task.repair is not None and has_gradient(repaired, to_unit(X)):
            climbed = _Composed(function, repaired)
        optima, _ = optimize_acqf(climbed, cube, 1, _RESTARTS, _RAW_SAMPLES, return_best_only=False)
        lines = _backed_off(task, from_unit(optima[:, 0]), X, Y)
        sample = from_unit(torch.rand(_RAW_SAMPLES, len(axes), dtype=X.dtype))
        options = _passing(task, torch.cat([lines, sample]))
        return options[_best(function, to_unit(options))][None]

    return suggest


def ax_default(task: Task, rows: Tensor) -> Suggest:
    """Ax's own strategy on the box. A suggestion that fails the check backs off until it passes."""
    from ax.api.client import Client
    from ax.api.configs import RangeParameterConfig

    logging.getLogger("ax.api.client").setLevel(logging.ERROR)
    lower, width = _unit_box(rows)
    names, k = [f"x{j}" for j in range(len(lower))], task.num_objectives
    client = Client(random_seed=int(torch.randint(2**31, ())))
    client.configure_experiment([RangeParameterConfig(name, (0.0, 1.0), "float") for name in names])
    told = 0
    running: list[int] = []

    def suggest(X: Tensor, Y: Tensor) -> Tensor:
        nonlocal told
        metrics = [f"y{j}" for j in range(Y.shape[-1])]
        if not told:
            limits = [*(task.ref_point or ()), *[0.0] * (len(metrics) - k)]
            bounded = [f"{m} >= {v}" for m, v in zip(metrics[len(metrics) - len(limits) :], limits)]
            client.configure_optimization(", ".join(metrics[:k]), bounded or None)
            client.configure_generation_strategy(initialize_with_center=False)
        for x, y in zip(((X[told:] - lower) / width).clamp(0, 1), Y[told:]):
            trial = running.pop() if running else client.attach_trial(dict(zip(names, x.tolist())))
            client.complete_trial(trial, dict(zip(metrics, y.tolist())))
        told = len(X)
        ((trial, point),) = client.get_next_trials(1).items()
        target = lower + width * X.new_tensor([[point[name] for name in names]])
        if task.check(_passing(task, target)):
            running.append(trial)  # To Ax, a repair is part of the experiment.
        else:
            client.mark_trial_failed(trial)  # The design that is measured is attached instead.
        return _passing(task, _backed_off(task, target, X, Y))[:1]

    return suggest
