"""An Ax search space as a prior, for confidence strategies that are given none."""

import math
from typing import Any

import pandas as pd
import torch
from ax.core.parameter import ChoiceParameter, Parameter, ParameterType
from ax.core.search_space import SearchSpace
from torch import Tensor

from .._utils import seeded
from ..designs.spec import TableSpec
from ..priors.base import Prior

_ROWS = 1024


def _uniform(p: Parameter, n: int) -> list[Any]:
    if isinstance(p, ChoiceParameter):
        return [p.values[i % len(p.values)] for i in torch.randperm(max(n, len(p.values)))[:n]]
    u = torch.rand(n, dtype=torch.float64)
    if p.log_scale:
        values = p.lower * (u * math.log(p.upper / p.lower)).exp()
    else:
        pad = 0.5 * (p.parameter_type == ParameterType.INT)
        values = p.lower - pad + u * (p.upper - p.lower + 2 * pad)
    return [
        p.cast(round(v) if p.parameter_type == ParameterType.INT else v) for v in values.tolist()
    ]


def _kind(p: Parameter) -> str:
    if p.parameter_type == ParameterType.BOOL:
        return "boolean"
    if not p.is_numeric:
        return "categorical"
    return "integer" if p.parameter_type == ParameterType.INT else "float"


class BoxPrior(Prior):
    """The uniform distribution on the tunable parameters. Everything in the box is valid."""

    def __init__(self, search_space: SearchSpace) -> None:
        self._parameters = search_space.tunable_parameters
        numeric = {name: p for name, p in self._parameters.items() if p.is_numeric}
        ranges = {name: p for name, p in numeric.items() if not isinstance(p, ChoiceParameter)}
        spec = TableSpec(
            kinds={name: _kind(p) for name, p in self._parameters.items()},
            bounds={name: (p.lower, p.upper) for name, p in ranges.items()},
            log={name: name in ranges and p.log_scale for name, p in numeric.items()},
            sparse=dict.fromkeys(numeric, False),
            sums=[],
            relations=False,
            orders=False,
        )
        with seeded(0):
            super().__init__(self._frame(_ROWS), spec)

    def _frame(self, n: int) -> pd.DataFrame:
        return pd.DataFrame({name: _uniform(p, n) for name, p in self._parameters.items()})

    def propose(self, n: int) -> Tensor:
        return self.to_tensor(self._frame(n))

    def perturb(self, states: Tensor, scale: float) -> Tensor:
        encoding = self._space.encoding
        features = encoding.encode(states)
        lengths = 2 * scale * torch.randn(len(states), 1).exp()
        moved = encoding.decode(features + lengths * torch.randn_like(features))
        return moved.clamp(*self._space.schema.bounds)

    def _encode(self, X: Tensor) -> Tensor:
        return X

    def _barely_moved(self, proposed: Tensor, adjusted: Tensor) -> Tensor:
        return torch.ones(len(proposed), dtype=torch.bool)
