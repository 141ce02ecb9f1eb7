"""The generation node, which keeps its model in step with the experiment."""

from typing import Any

import pandas as pd
from ax.core import Data, Experiment, GeneratorRun
from ax.generation_strategy.generation_node import GenerationNode
from ax.generation_strategy.generator_spec import GeneratorSpec

from .adapter import GenPSGenerators, RecipeAdapter
from .recipe import Recipe

_LEAST_TO_PREDICT = 2


class GenPSNode(GenerationNode):
    """Never falls back to Sobol, and refits whenever the data or the goal have changed."""

    def __init__(self, name: str, recipe: Recipe, **kwargs: Any) -> None:
        spec = GeneratorSpec(generator_enum=GenPSGenerators.GENPS)
        super().__init__(name, [spec], should_deduplicate=False, fallback_specs={}, **kwargs)
        self.recipe = recipe

    def _fit(self, experiment: Experiment, data: Data | None = None, **_: Any) -> None:
        if not self.recipe.can_fit:
            self.recipe.require_code()
        spec, frame = self.generator_spec, (data or experiment.lookup_data()).df
        key = (
            id(experiment),
            id(self.recipe),
            pd.util.hash_pandas_object(frame, index=False).sum(),
            [trial.status for trial in experiment.trials.values()],
            repr([experiment.optimization_config, experiment.search_space, experiment.status_quo]),
        )
        if spec._fitted_adapter is None or spec._fitted_adapter._fitted_to != key:
            spec._fitted_adapter = None
            spec.fit(experiment=experiment, data=data, recipe=self.recipe)
            spec._fitted_adapter._fitted_to = key

    @property
    def _fitted_adapter(self) -> RecipeAdapter | None:
        """The current model, also straight after loading."""
        strategy = self._generation_strategy
        if strategy is None or strategy._experiment is None:
            return None
        self._fit(strategy.experiment)
        adapter = self.generator_spec.fitted_adapter
        return adapter if adapter.num_measured >= _LEAST_TO_PREDICT else None

    def gen(self, **kwargs: Any) -> GeneratorRun | None:
        self.recipe.require_code()
        return super().gen(**kwargs)
