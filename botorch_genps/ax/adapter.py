"""The adapter between an Ax experiment and a recipe."""

from typing import Any

import torch
from ax.adapter.base import GenResults
from ax.adapter.data_utils import DataLoaderConfig, ExperimentData
from ax.adapter.registry import GeneratorRegistryBase, GeneratorSetup
from ax.adapter.torch import TorchAdapter
from ax.adapter.transforms.base import Transform
from ax.adapter.transforms.choice_encode import ChoiceToNumericChoice
from ax.adapter.transforms.derelativize import Derelativize
from ax.adapter.transforms.remove_fixed import RemoveFixed
from ax.core import Data, Experiment, GeneratorRun, ObservationFeatures, SearchSpace
from ax.core.parameter import ParameterType, RangeParameter
from ax.core.trial_status import TrialStatus

from .._utils import seeded
from ..acquisition.confidence import ConfidenceBound
from ..priors.pool import PoolPrior
from .box import BoxPrior
from .layout import Layout
from .policies import Round, at_random, by_model
from .surrogate import RecipeGenerator


class KeepUnits(Transform):
    """Clears log scales, which Ax would refuse, and stops it listing every value of an integer."""

    def transform_search_space(self, search_space: SearchSpace) -> SearchSpace:
        for p in search_space.parameters.values():
            if isinstance(p, RangeParameter):
                p._log_scale = p._logit_scale = False
                p._parameter_type = ParameterType.FLOAT
        return search_space

    def transform_experiment_data(self, experiment_data: ExperimentData) -> ExperimentData:
        return experiment_data


class RecipeAdapter(TorchAdapter):
    """Generates from the prior until enough trials have data, then from the model.

    No transform touches the outcomes, so a certified confidence set stays certified.
    """

    generator: RecipeGenerator

    def __init__(
        self,
        *,
        experiment: Experiment,
        generator: RecipeGenerator,
        search_space: SearchSpace,
        data: Data | None = None,
    ) -> None:
        generator.prior = generator.recipe.prior or BoxPrior(search_space)
        generator.layout = Layout(generator.prior._space.schema, search_space)
        super().__init__(
            experiment=experiment,
            generator=generator,
            search_space=search_space,
            data=data,
            transforms=[RemoveFixed, ChoiceToNumericChoice, KeepUnits, Derelativize],
            data_loader_config=DataLoaderConfig(fit_only_completed_map_metrics=True),
        )

    def _fit(self, search_space: SearchSpace, experiment_data: ExperimentData, **_: Any) -> None:
        if len(experiment_data.observation_data):
            super()._fit(search_space=search_space, experiment_data=experiment_data)

    @property
    def num_measured(self) -> int:
        """The number of rows of the metric that has fewest, among those being optimized."""
        if self.generator._surrogate is None:
            return 0
        counts = dict(zip(self.outcomes, map(len, self.generator.Xs)))
        config = self._optimization_config
        metrics = self._experiment.metrics
        needed = [metrics[name].signature for name in config.metric_names] if config else counts
        return min(counts.get(name, 0) for name in needed)

    def gen(
        self,
        n: int,
        search_space: SearchSpace | None = None,
        optimization_config: Any = None,
        pending_observations: dict[str, list[ObservationFeatures]] | None = None,
        fixed_features: ObservationFeatures | None = None,
        model_gen_options: Any = None,
    ) -> GeneratorRun:
        """Note the call's rules while they are still in the user's terms."""
        layout, recipe = self.generator.layout, self.generator.recipe
        trials = self._experiment.trials.values()

        def arms(*statuses: TrialStatus) -> torch.Tensor:
            chosen = [t for t in trials if not statuses or t.status in statuses]
            return layout.from_parameters(arm.parameters for t in chosen for arm in t.arms)

        waiting = [f.parameters for group in (pending_observations or {}).values() for f in group]
        abandoned = arms(TrialStatus.ABANDONED)
        pending = layout.from_parameters(waiting).unique(dim=0)
        prior = self.generator.prior
        repeats = (
            prior.repeats if isinstance(prior, PoolPrior) else recipe.acquisition is ConfidenceBound
        )
        fixed = self._search_space.get_disabled_parameter_fixed_features(fixed_features)
        rules = {
            "X_pending": pending[~(pending[:, None] == abandoned).all(-1).any(-1)],
            "X_avoid": abandoned if repeats else arms(),
            "X_failed": arms(TrialStatus.FAILED),
            **layout.conditions(fixed.parameters if fixed else {}),
        }
        self._round = Round(self.generator, rules)
        # Ax reseeds at every call, and a reloaded run must go on as it would have.
        with seeded(recipe.seed, len(trials), len(pending)), torch.no_grad():
            return super().gen(n, search_space, optimization_config, {}, fixed_features)

    def _gen(self, n: int, search_space: SearchSpace, **kwargs: Any) -> GenResults:
        if self.num_measured < self.generator.recipe.num_initial:
            X = at_random(self._round, n)
        else:
            _, config = self._get_transformed_model_gen_args(search_space=search_space, **kwargs)
            X = by_model(self._round, n, config)
        points = [ObservationFeatures(self.generator.layout.to_ax(x)) for x in X]
        return GenResults(points, [1.0] * n)


class GenPSGenerators(GeneratorRegistryBase):
    GENPS = "GenPS"

    @property
    def GENERATOR_KEY_TO_GENERATOR_SETUP(self) -> dict[str, GeneratorSetup]:
        setup = GeneratorSetup(
            RecipeAdapter, RecipeGenerator, [], not_saved_generator_kwargs=["recipe"]
        )
        return {self.value: setup}
