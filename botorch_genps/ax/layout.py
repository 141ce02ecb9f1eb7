"""Translate between an Ax search space and a prior's columns."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from ax.core.parameter import (
    ChoiceParameter,
    DerivedParameter,
    FixedParameter,
    Parameter,
    ParameterType,
    RangeParameter,
)
from ax.core.search_space import SearchSpace
from torch import Tensor

from ..designs.schema import Column, Schema

_MOST_LEVELS = 10_000


def _number(column: Column, value: Any) -> float:
    """A parameter's value as it stands in a tensor."""
    if column.labels and value in column.labels:
        return float(column.labels.index(value))
    if column.labels or isinstance(value, str):
        holds = f"the labels {list(column.labels)}" if column.labels else "numbers"
        raise ValueError(
            f"Parameter {column.name!r} has the value {value!r}, "
            f"but the prior's column holds {holds}."
        )
    return float(value)


def _code(parameter: Parameter, value: Any) -> float:
    """A parameter's value as Ax passes it to a model."""
    if isinstance(parameter, ChoiceParameter) and not parameter.is_numeric:
        return float(parameter.values.index(value))
    return float(value)


class Layout:
    """Ax's models see only the tunable parameters, in Ax's order and with Ax's codes for labels."""

    def __init__(self, schema: Schema, search_space: SearchSpace) -> None:
        self.schema, self.search_space = schema, search_space
        self.tunable = list(search_space.tunable_parameters.values())
        self.index = {name: j for j, name in enumerate(schema.names)}
        self._check()
        # Columns are an affine map of Ax's numbers, once labels are looked up.
        self._matrix = torch.zeros(len(self.tunable), len(self.index), dtype=torch.float64)
        self._offset = torch.zeros(len(self.index), dtype=torch.float64)
        self._lookups: dict[int, Tensor] = {}
        for i, p in enumerate(self.tunable):
            column = schema.columns[self.index[p.name]]
            self._matrix[i, self.index[p.name]] = 1.0
            if isinstance(p, ChoiceParameter) and (column.labels or not p.is_numeric):
                pairs = [(_code(p, value), _number(column, value)) for value in p.values]
                self._lookups[i] = torch.tensor(pairs, dtype=torch.float64).T
        derived_last = sorted(schema.columns, key=lambda c: self._is_derived(c.name))
        for column in derived_last:
            j, p = self.index[column.name], search_space.parameters.get(column.name)
            if isinstance(p, DerivedParameter):
                weights, self._offset[j] = self._linear(p._parameter_names_to_weights)
                self._matrix[:, j] = self._matrix @ weights
                self._offset[j] += p._intercept + self._offset @ weights
            elif p is None or isinstance(p, FixedParameter):
                self._offset[j] = column.lower if p is None else _number(column, p.value)

    def _is_derived(self, name: str) -> bool:
        return isinstance(self.search_space.parameters.get(name), DerivedParameter)

    def _check(self) -> None:
        parameters = self.search_space.parameters
        if self.search_space.is_hierarchical:
            raise ValueError("Hierarchical search spaces (dependent_parameters) are not supported.")
        if extra := [p.name for p in self.tunable if p.name not in self.index]:
            raise ValueError(
                f"The parameters {extra} are not columns of the prior. Remove or fix them, "
                "or fit the prior on a table that has them."
            )
        varying = [c.name for c in self.schema.columns if c.lower < c.upper]
        if missing := [name for name in varying if name not in parameters]:
            raise ValueError(
                f"The search space lacks parameters for the prior's columns {missing}. "
                "parameters_from_prior(prior) lists them all."
            )
        for column in self.schema.columns:
            p = parameters.get(column.name)
            if column.labels and isinstance(p, RangeParameter | DerivedParameter):
                raise ValueError(
                    f"Parameter {column.name!r} must be a choice among {list(column.labels)}."
                )
            if getattr(p, "is_fidelity", False) or getattr(p, "is_task", False):
                raise ValueError(
                    f"Parameter {column.name!r}: fidelities and tasks are not supported."
                )
            if getattr(p, "digits", None) is not None:
                raise ValueError(
                    f"Parameter {column.name!r} sets digits, which would round a design after it "
                    "was judged. Use TableSpec(precision=...) or step_size."
                )

    def _linear(self, weights: Mapping[str, float]) -> tuple[Tensor, float]:
        """A weighted sum of parameters, as weights on the columns and a constant."""
        row, constant = torch.zeros(len(self.index), dtype=torch.float64), 0.0
        for name, weight in weights.items():
            if name not in self.index:
                constant += weight * self.search_space.parameters[name].value
            elif self.schema.columns[self.index[name]].labels:
                raise ValueError(f"Parameter {name!r} is categorical, so it cannot be in a sum.")
            else:
                row[self.index[name]] += weight
        return row, constant

    def to_columns(self, X: Tensor) -> Tensor:
        """Ax's `... x k` model inputs as `... x d` designs."""
        if self._lookups:
            X = X.clone()
            for i, lookup in self._lookups.items():
                codes, numbers = lookup.to(X)
                X[..., i] = numbers[(X[..., i, None] - codes).abs().argmin(-1)]
        return X @ self._matrix.to(X) + self._offset.to(X)

    def from_parameters(self, points: Iterable[Mapping[str, Any]]) -> Tensor:
        """The user's parameterizations as `n x d` designs."""
        rows = [
            [_number(c, point[c.name]) if c.name in point else c.lower for c in self.schema.columns]
            for point in points
        ]
        return torch.tensor(rows, dtype=torch.float64).reshape(-1, len(self.index))

    def to_ax(self, x: Tensor) -> dict[str, float]:
        """One design as Ax's model inputs."""
        values = {c.name: c.value(v) for c, v in zip(self.schema.columns, x.tolist())}
        return {p.name: _code(p, values[p.name]) for p in self.tunable}

    def conditions(self, fixed: Mapping[str, Any]) -> dict[str, Any]:
        """The search space and the fixed parameters, as keyword arguments of `Conditions`."""
        bounds = torch.tensor([[-torch.inf], [torch.inf]]).double().repeat(1, len(self.index))
        levels: dict[int, list[float]] = {}
        values, equalities, inequalities = {}, [], []
        everything = torch.arange(len(self.index))
        for name, value in fixed.items():
            p = self.search_space.parameters.get(name)
            if p is None or (not self._is_derived(name) and not p.validate(p.cast(value))):
                raise ValueError(f"fixed_parameters: {name}={value!r} is not in the search space.")
        for name, p in self.search_space.parameters.items():
            if name not in self.index:
                continue
            j, column = self.index[name], self.schema.columns[self.index[name]]
            if name in fixed or isinstance(p, FixedParameter):
                values[j] = _number(column, fixed.get(name, getattr(p, "value", None)))
            if isinstance(p, DerivedParameter):
                row, constant = self._linear(p._parameter_names_to_weights)
                row[j] -= 1
                equalities.append((everything, row, -constant - p._intercept))
            elif isinstance(p, RangeParameter):
                bounds[0, j], bounds[1, j] = p.lower, p.upper
                if p.parameter_type == ParameterType.INT and column.kind == "float":
                    if p.upper - p.lower > _MOST_LEVELS:
                        raise ValueError(
                            f"Parameter {name!r} is an int, but its column is a float."
                        )
                    levels[j] = list(range(int(p.lower), int(p.upper) + 1))
            elif isinstance(p, ChoiceParameter):
                numbers = [_number(column, value) for value in p.values]
                whole = column.kind in ("categorical", "boolean") and len(numbers) > column.upper
                if not whole:
                    levels[j] = numbers
        for constraint in self.search_space.parameter_constraints:
            row, constant = self._linear(constraint.constraint_dict)
            rule = (everything, -row, constant - constraint.bound)
            if getattr(constraint, "is_equality", False):
                equalities.append(rule)
            else:
                inequalities.append(rule)
        return {
            "bounds": bounds,
            "levels": levels,
            "fixed_features": values,
            "equality_constraints": equalities,
            "inequality_constraints": inequalities,
        }
