"""A prior's columns as Ax parameters."""

from typing import Any

from ax.api.configs import ChoiceParameterConfig, RangeParameterConfig

from ..designs.schema import Column
from ..priors.base import Prior, check_prior


def _parameter(column: Column) -> RangeParameterConfig | ChoiceParameterConfig:
    if column.labels or column.kind in ("boolean", "constant") or column.lower == column.upper:
        values: list[Any] = list(column.labels) or sorted(
            {column.value(column.lower), column.value(column.upper)}
        )
        kind = type(values[0]).__name__
        return ChoiceParameterConfig(column.name, values, kind, is_ordered=len(values) == 2)
    return RangeParameterConfig(
        column.name,
        (column.lower, column.upper),
        "int" if column.kind == "integer" else "float",
        scaling="log" if column.log else None,
    )


def parameters_from_prior(prior: Prior) -> list[RangeParameterConfig | ChoiceParameterConfig]:
    """One parameter for each column, for `Client.configure_experiment`.

    A search space written by hand works too, in any order and with tighter bounds.
    """
    check_prior(prior)
    return [_parameter(column) for column in prior._space.schema.columns]
