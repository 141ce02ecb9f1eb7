"""How a node chooses candidates: at random, by draws, by optimism, or by acquisition value."""

import inspect
from dataclasses import dataclass
from typing import Any

import torch
from ax.exceptions.core import UnsupportedError
from ax.generators.torch.utils import get_botorch_objective_and_transform
from ax.generators.torch_base import TorchOptConfig
from botorch.acquisition import AcquisitionFunction, AnalyticAcquisitionFunction
from botorch.acquisition.input_constructors import get_acqf_input_constructor
from botorch.models import ModelListGP
from botorch.models.gpytorch import GPyTorchModel
from botorch.models.model import Model, ModelList
from botorch.utils.constraints import get_outcome_constraint_transforms
from botorch.utils.datasets import SupervisedDataset
from torch import Tensor

from ..acquisition.confidence import ConfidenceBound, bounds_in_turn
from ..acquisition.draws import Draws
from ..acquisition.reward import Goal, Reward, build_reward
from ..generation.genps import sample_by_draws
from ..generation.optimize import as_reward
from ..generation.options import SearchOptions
from ..generation.request import Request
from .surrogate import RecipeGenerator, fit_outcome


@dataclass(frozen=True)
class Round:
    """One call to generate. `rules` are keyword arguments of `Request`."""

    generator: RecipeGenerator
    rules: dict[str, Any]

    def request(self, model: Model | None, **options: Any) -> Request:
        recipe = self.generator.recipe
        settings = SearchOptions.of(recipe.options | options)
        return Request(
            self.generator.prior, model, settings, recipe.validity, recipe.cost, **self.rules
        )


def _joined(models: list[Model]) -> Model:
    if len(models) == 1:
        return models[0]
    only_gps = all(isinstance(model, GPyTorchModel) for model in models)
    return ModelListGP(*models) if only_gps else ModelList(*models)


def _goal(weights: Tensor, limits: tuple[Tensor, Tensor] | None, config: TorchOptConfig) -> Goal:
    return Goal(
        objective=lambda Y, X: Y @ weights.T.to(Y),
        constraints=get_outcome_constraint_transforms(limits),
        ref_point=config.objective_thresholds,
    )


def at_random(call: Round, n: int) -> Tensor:
    """Plain samples of the prior, through the same rules as any other candidate."""
    request = call.request(None, guidance="none", oracle="dataset", refinements=0, use_table=False)
    return request.solve(Reward(lambda X: torch.rand(n, X.shape[-2]), n, False))


def _by_optimism(
    call: Round, models: list[Model], config: TorchOptConfig, chosen: Tensor
) -> Tensor:
    """Maximize the objectives' upper bounds, among designs that may yet meet the constraints."""
    request = call.request(_joined(models))
    pending = torch.cat([request.pending, chosen])

    def bounds(X: Tensor) -> Tensor:
        pairs = [bounds_in_turn(model, X.reshape(-1, 1, X.shape[-1]), pending) for model in models]
        return torch.cat([pair[side] for side in (0, 1) for pair in pairs], dim=-1)[None, None]

    W, limits = config.objective_weights, config.outcome_constraints
    if limits is not None:
        limits = torch.cat([limits[0].clamp_min(0), limits[0].clamp_max(0)], dim=-1), limits[1]
    goal = _goal(torch.cat([W.clamp_max(0), W.clamp_min(0)], dim=-1), limits, config)
    measured = call.generator.data(call.generator.surrogate.training_data[0])[0]
    reward = build_reward(
        Draws(bounds, True), goal, request.reference, torch.cat([measured, pending])
    )
    return request.solve(reward, chosen, replay=True)


def _acquisition(call: Round, config: TorchOptConfig, pending: Tensor) -> AcquisitionFunction:
    generator = call.generator
    kind, models = generator.recipe.acquisition, generator.models
    data = [generator.data(dataset) for dataset in generator.surrogate.training_data]
    analytic = issubclass(kind, AnalyticAcquisitionFunction)
    if len(pending) and analytic:
        # An analytic function takes no pending points, so its model believes its own predictions.
        for i, (X, Y, Yvar) in enumerate(data):
            believed = models[i].posterior(pending).mean.reshape(-1, len(pending), 1).mean(0)
            if Yvar is not None:
                Yvar = torch.cat([Yvar, Yvar.nanmean().expand_as(believed)])
            data[i] = torch.cat([X, pending]), torch.cat([Y, believed]), Yvar
            with torch.enable_grad():
                models[i] = fit_outcome(generator.recipe, generator.prior, *data[i])
    model, X = _joined(models), data[0][0]
    objective, transform = get_botorch_objective_and_transform(
        kind, model, config.objective_weights, config.outcome_constraints, X
    )
    names = generator.prior.columns
    datasets = [
        SupervisedDataset(X, Y, feature_names=names, outcome_names=[str(i)])
        for i, (X, Y, _) in enumerate(data)
    ]
    offered = {
        "model": model,
        "training_data": datasets[0] if len(datasets) == 1 else dict(enumerate(datasets)),
        "objective": objective,
        "posterior_transform": transform,
        "constraints": get_outcome_constraint_transforms(config.outcome_constraints),
        "ref_point": _thresholds(config, data),
        "X_baseline": X,
        "bounds": generator.prior.bounds.T.tolist(),
    }
    if len(pending) and not analytic:
        offered["X_pending"] = pending
    accepted = inspect.signature(kind).parameters
    for name, needed, instead in (
        ("constraints", config.outcome_constraints is not None, "outcome constraints"),
        ("ref_point", config.is_moo, "several objectives"),
    ):
        if needed and name not in accepted:
            raise UnsupportedError(
                f"{kind.__name__} cannot handle {instead}. Use qLogNEI (qLogNEHVI for several "
                "objectives), or leave acquisition unset."
            )
    constructor = get_acqf_input_constructor(kind)
    return kind(**constructor(**offered | generator.recipe.acquisition_options))


def _thresholds(config: TorchOptConfig, data: list[tuple[Tensor, Tensor, Any]]) -> Tensor:
    """The user's objective thresholds, or else the worst that has been seen."""
    ends = torch.stack([torch.stack([Y.min(), Y.max()]) for _, Y, _ in data])
    worst = (config.objective_weights[..., None] * ends).amin(-1).sum(-1)
    given = config.objective_thresholds
    return worst if given is None else given.where(given.isfinite(), worst)


def by_model(call: Round, n: int, config: TorchOptConfig) -> Tensor:
    models, kind = call.generator.models, call.generator.recipe.acquisition
    request = call.request(_joined(models))
    if kind is None:
        goal = _goal(config.objective_weights, config.outcome_constraints, config)
        return sample_by_draws(request, _joined(models), n, goal)
    chosen = request.pending[:0]
    for _ in range(n):
        if kind is ConfidenceBound:
            x = _by_optimism(call, models, config, chosen)
        else:
            function = _acquisition(call, config, torch.cat([request.pending, chosen]))
            x = request.solve(as_reward(function, request.reference[:1]), chosen)
        chosen = torch.cat([chosen, x])
    return chosen
