"""Fit the user's choice of model, and show it to Ax as one of its own."""

import inspect
import json
from collections.abc import Sequence
from typing import Any

import pandas as pd
import torch
from ax.core.search_space import SearchSpaceDigest
from ax.generators.torch.botorch_modular.generator import BoTorchGenerator
from ax.generators.torch.botorch_modular.surrogate import Surrogate
from ax.generators.torch.botorch_modular.utils import fit_botorch_model
from botorch.models.model import Model, ModelList
from botorch.models.transforms.input import Normalize
from botorch.posteriors import GPyTorchPosterior, Posterior
from botorch.utils.datasets import SupervisedDataset
from gpytorch.distributions import MultivariateNormal
from gpytorch.mlls import ExactMarginalLogLikelihood
from linear_operator.operators import DiagLinearOperator
from torch import Tensor

from .._utils import seeded
from ..models.confidence import ConfidenceModel
from ..models.linear import LinearModel
from ..models.manifold_gp import ManifoldFeatures, all_features, fit_manifold_gp
from ..priors.base import Prior
from .layout import Layout
from .recipe import Recipe

_MOST_JOINT_POINTS = 256


def _as_stored(Y: Tensor) -> Tensor:
    """Outcomes to the ten decimals that Ax stores, so that a reloaded run sees the same ones."""
    if Y.nan_to_num().abs().max() < 1e-5:
        return Y  # Rounding would cost more than repeatability is worth.
    stored = json.loads(pd.Series(Y.flatten().tolist()).to_json(orient="values"))
    return Y.new_tensor([torch.nan if y is None else float(f"{y:.14g}") for y in stored]).view_as(Y)


def fit_outcome(recipe: Recipe, prior: Prior, X: Tensor, Y: Tensor, Yvar: Tensor | None) -> Model:
    """A model of one outcome, in the prior's columns and the user's units."""
    choice, options = recipe.surrogate, dict(recipe.surrogate_options)
    if choice is None:
        return fit_manifold_gp(prior, X, Y, Yvar)
    if not inspect.isclass(choice):
        model = choice(X, Y, **options)
        if not isinstance(model, Model):
            raise TypeError(f"surrogate must return a fitted BoTorch Model, got {model!r}.")
        return model
    if issubclass(choice, ConfidenceModel) and options.get("features") is None:
        projection = all_features(prior._space)
        options.setdefault("input_transform", ManifoldFeatures(prior._space, projection))
    if issubclass(choice, LinearModel):
        return choice(X, Y, **options)
    accepted = inspect.signature(choice).parameters
    if "input_transform" in accepted:
        lower, upper = prior.bounds.to(X)
        bounds = torch.stack([lower, upper.where(upper > lower, lower + 1)])
        options.setdefault("input_transform", Normalize(X.shape[-1], bounds=bounds))
    if "train_Yvar" in accepted and Yvar is not None and not Yvar.isnan().any():
        options["train_Yvar"] = Yvar
    model = choice(train_X=X, train_Y=Y, **options)
    fit_botorch_model(model, mll_class=ExactMarginalLogLikelihood)
    return model


class _OnAxInputs(Model):
    """Models of the prior's columns, as a model of Ax's inputs."""

    def __init__(self, models: Sequence[Model], layout: Layout) -> None:
        super().__init__()
        self.outcomes, self.layout = ModelList(*models), layout
        # Ax finds a model's device from its parameters.
        self.anchor = torch.nn.Parameter(torch.zeros((), dtype=torch.float64))

    @property
    def num_outputs(self) -> int:
        return len(self.outcomes.models)

    @property
    def batch_shape(self) -> torch.Size:
        return torch.Size()

    def posterior(self, X: Tensor, output_indices: Any = None, **kwargs: Any) -> Posterior:
        model = self.outcomes if self.num_outputs > 1 else self.outcomes.models[0]
        X = self.layout.to_columns(X)
        if self.num_outputs > 1 or X.ndim > 2 or len(X) <= _MOST_JOINT_POINTS:
            return model.posterior(X, output_indices=output_indices, **kwargs)
        # Ax's sensitivity analysis passes thousands of points at once, and reads only marginals.
        parts = [model.posterior(chunk, **kwargs) for chunk in X.split(_MOST_JOINT_POINTS)]
        mean = torch.cat([part.mean for part in parts], dim=-2)[..., 0]
        variance = torch.cat([part.variance for part in parts], dim=-2)[..., 0]
        return GPyTorchPosterior(MultivariateNormal(mean, DiagLinearOperator(variance)))

    def subset_output(self, idcs: list[int]) -> Model:
        return _OnAxInputs([self.outcomes.models[i] for i in idcs], self.layout)


class RecipeGenerator(BoTorchGenerator):
    """Fits and predicts. Each fold of a cross-validation is fitted from nothing."""

    prior: Prior
    layout: Layout

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(refit_on_cv=True, warm_start_refit=False)
        self.recipe = recipe

    def data(self, dataset: SupervisedDataset) -> tuple[Tensor, Tensor, Tensor | None]:
        Yvar = None if dataset.Yvar is None else _as_stored(dataset.Yvar.sqrt()).square()
        return self.layout.to_columns(dataset.X), _as_stored(dataset.Y), Yvar

    def _surrogate_of(self, datasets: Sequence[SupervisedDataset], digest: Any) -> Surrogate:
        with seeded(self.recipe.seed):
            models = [fit_outcome(self.recipe, self.prior, *self.data(d)) for d in datasets]
        surrogate = Surrogate(refit_on_cv=True, warm_start_refit=False)
        surrogate._model = _OnAxInputs(models, self.layout)
        surrogate._training_data = list(datasets)
        surrogate._outcomes = [name for dataset in datasets for name in dataset.outcome_names]
        surrogate._last_search_space_digest = digest
        return surrogate

    def fit(
        self,
        datasets: Sequence[SupervisedDataset],
        search_space_digest: SearchSpaceDigest,
        **_: Any,
    ) -> None:
        self._surrogate = self._surrogate_of(datasets, search_space_digest)

    def cross_validate(
        self,
        datasets: Sequence[SupervisedDataset],
        X_test: Tensor,
        search_space_digest: SearchSpaceDigest,
        use_posterior_predictive: bool = False,
    ) -> tuple[Tensor, Tensor]:
        surrogate = self._surrogate_of(datasets, search_space_digest)
        return surrogate.predict(X_test, use_posterior_predictive)

    @property
    def models(self) -> list[Model]:
        """One for each outcome, on the prior's columns."""
        return list(self.surrogate.model.outcomes.models)


@fit_botorch_model.register(LinearModel)
def _already_fitted(model: LinearModel, mll_class: Any = None, mll_options: Any = None) -> None:
    """Lets Ax's own `BoTorchGenerator` use the linear models, which fit as they are built."""
