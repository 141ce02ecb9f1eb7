"""Everything that a design must obey: the table's rules and the user's conditions."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from .._utils import check_finite
from .schema import Schema

LinearConstraints = Sequence[tuple[Tensor, Tensor, float]]


def _linear_rows(name: str, constraints: LinearConstraints | None, d: int) -> Tensor:
    """BoTorch's `(indices, coefficients, rhs)` triples as rows (a, b)."""
    rows = torch.zeros(len(constraints or ()), d + 1, dtype=torch.float64)
    for i, constraint in enumerate(constraints or ()):
        if not isinstance(constraint, tuple | list) or len(constraint) != 3:
            raise TypeError(f"{name}[{i}] must be a tuple (indices, coefficients, rhs).")
        indices = torch.as_tensor(constraint[0]).cpu().long()
        coefficients = torch.as_tensor(constraint[1], dtype=torch.float64).cpu()
        if indices.ndim != 1 or indices.shape != coefficients.shape:
            raise ValueError(
                f"{name}[{i}] needs one-dimensional indices and coefficients of equal length. "
                "Constraints across the points of a batch are not supported."
            )
        if ((indices < -d) | (indices >= d)).any():
            raise ValueError(f"{name}[{i}] names columns {indices.tolist()}; there are only {d}.")
        rows[i].index_add_(0, indices % d, coefficients)
        rows[i, -1] = float(constraint[2])
    check_finite(name, rows)
    return rows


class Conditions:
    """A box, equalities a'x = b and inequalities a'x >= b, on top of a schema's own rules.

    The keyword arguments mean what they do in `botorch.optim.optimize_acqf`. A fixed feature
    may also be named by its column, and given as a label.

    Args:
        dtype: The precision of the designs that the user will receive.
        levels: For some columns, the only values allowed.
    """

    def __init__(
        self,
        schema: Schema,
        dtype: torch.dtype = torch.float64,
        *,
        bounds: Tensor | None = None,
        inequality_constraints: LinearConstraints | None = None,
        equality_constraints: LinearConstraints | None = None,
        fixed_features: Mapping[Any, Any] | None = None,
        levels: Mapping[int, Sequence[float]] | None = None,
    ) -> None:
        self.schema, self.dtype = schema, dtype
        self.lower, self.upper = schema.bounds.clone()
        self.width = (self.upper - self.lower).where(self.upper > self.lower, 1.0)
        self.steps = schema.steps.clone()
        if bounds is not None:
            self._narrow(torch.as_tensor(bounds, dtype=torch.float64).cpu())
        for key, value in (fixed_features or {}).items():
            self._fix(key, value)
        self.levels = {j: self._restrict(j, values) for j, values in (levels or {}).items()}
        narrowed = (self.lower > schema.bounds[0]) | (self.upper < schema.bounds[1])
        self._shrink_to_grid()
        d = len(schema.columns)
        self.equalities = _linear_rows("equality_constraints", equality_constraints, d)
        self.inequalities = _linear_rows("inequality_constraints", inequality_constraints, d)
        self._refuse_unreachable()
        self.given = bool(
            narrowed.any() or self.levels or len(self.equalities) or len(self.inequalities)
        )

    def _range(self, j: int) -> str:
        column = self.schema.columns[j]
        return f"column {column.name!r}, which reaches from {column.lower:g} to {column.upper:g}"

    def _narrow(self, bounds: Tensor) -> None:
        if bounds.shape != (2, len(self.lower)) or bounds.isnan().any():
            raise ValueError(
                f"bounds must be 2 x {len(self.lower)} without NaN, got {tuple(bounds.shape)}."
            )
        self.lower, self.upper = self.lower.maximum(bounds[0]), self.upper.minimum(bounds[1])
        for j in (self.lower > self.upper).nonzero()[:1, 0].tolist():
            raise ValueError(
                f"bounds of {bounds[:, j].tolist()} leave nothing of {self._range(j)}."
            )

    def _fix(self, key: Any, value: Any) -> None:
        names = self.schema.names
        if key not in names and key not in range(-len(names), len(names)):
            raise ValueError(f"fixed_features names {key!r}, which is not a column of the prior.")
        j = names.index(key) if isinstance(key, str) else int(key)
        column = self.schema.columns[j]
        if isinstance(value, str) or (isinstance(key, str) and column.labels):
            if value not in column.labels:
                raise ValueError(
                    f"fixed_features gives {value!r} for column {column.name!r}, "
                    f"whose labels are {list(column.labels)}."
                )
            value = column.labels.index(value)
        value = float(value)
        slack = 1e-7 * abs(value) if self.schema.single_precision else 0.0
        if not self.lower[j] - slack <= value <= self.upper[j] + slack:
            raise ValueError(
                f"fixed_features gives {value:g}, outside the bounds or the data's reach, "
                f"for {self._range(j)}."
            )
        if column.step and not math.isclose(value, round(value / column.step) * column.step):
            raise ValueError(
                f"fixed_features gives {value:g} for column {column.name!r}, "
                f"whose values are multiples of {column.step:g}."
            )
        self.lower[j] = self.upper[j] = value
        self.steps[j] = 0.0

    def _restrict(self, j: int, values: Sequence[float]) -> Tensor:
        levels = torch.tensor(values, dtype=torch.float64)
        levels = levels[(levels >= self.lower[j]) & (levels <= self.upper[j])]
        if not len(levels):
            raise ValueError(f"The values {list(values)} all lie outside {self._range(j)}.")
        self.lower[j], self.upper[j], self.steps[j] = levels.min(), levels.max(), 0.0
        return levels

    @property
    def free(self) -> Tensor:
        """Which columns may be nudged to meet a linear rule."""
        free = self.lower < self.upper
        free[list(self.levels)] = False
        return free

    def _shrink_to_grid(self) -> None:
        gridded, step = self.steps > 0, self.steps.clamp_min(1e-300)
        low, high = (self.lower / step - 1e-7).ceil(), (self.upper / step + 1e-7).floor()
        for j in (gridded & (low > high)).nonzero()[:1, 0].tolist():
            raise ValueError(f"bounds hold no multiple of {step[j]:g} for {self._range(j)}.")
        low, high = ((ticks * step).clamp(self.lower, self.upper) for ticks in (low, high))
        self.lower, self.upper = low.where(gridded, self.lower), high.where(gridded, self.upper)

    def _refuse_unreachable(self) -> None:
        for name, rows, two_sided in (
            ("inequality_constraints[{}]", self.inequalities, False),
            ("equality_constraints[{}]", self.equalities, True),
            ("The table's fixed sum", self.schema.equalities[: len(self.schema.sums)], True),
        ):
            ends = torch.stack([rows[:, :-1] * self.lower, rows[:, :-1] * self.upper])
            least, most, b = ends.amin(0).sum(-1), ends.amax(0).sum(-1), rows[:, -1]
            slack = 1e-7 * (most.abs() + least.abs())
            for i in ((b > most + slack) | (two_sided & (b < least - slack))).nonzero()[:1, 0]:
                raise ValueError(
                    f"{name.format(int(i))} asks for {b[i]:g}, but within the bounds, fixed "
                    f"features and the data's reach it runs from {least[i]:g} to {most[i]:g}."
                )

    def excess(self, X: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """a'x - b for each design and row, and the part of that which round-off explains."""
        a, b = rows[:, :-1].to(X), rows[:, -1].to(X)
        single = self.dtype == torch.float32 or self.schema.single_precision
        size = X.abs() @ a.abs().T + b.abs() + 1e-3 * (a.abs() @ self.width.to(X))
        return X @ a.T - b, (3e-7 if single else 1e-10) * size

    def breaches(self, X: Tensor) -> dict[str, Tensor]:
        """For each rule, which of the `n x d` designs break it."""
        schema = self.schema
        lower, upper = (end.to(X.device, self.dtype) for end in (self.lower, self.upper))
        found = {"bounds or fixed features": ~((lower <= X) & (upper >= X)).all(-1)}
        for name, rows, slack in (
            ("the table's sums", schema.equalities[: len(schema.sums)], 1),
            ("the table's linear relations", schema.relations, 100),
            ("equality_constraints", self.equalities, 1),
        ):
            if len(rows):
                excess, noise = self.excess(X, rows)
                found[name] = (excess.abs() > slack * noise).any(-1)
        if len(self.inequalities):
            excess, noise = self.excess(X, self.inequalities)
            found["inequality_constraints"] = (excess < -1e-3 * noise).any(-1)
        for i, group in enumerate(schema.parts):
            count = (X[:, list(group.columns)] != 0).sum(-1)
            name = f"the number of parts (group {i})"
            found[name] = (count < group.least) | (count > group.most)
        if len(schema.orders):
            high, low, strict = schema.orders.to(X.device).T
            gap = X[:, high] - X[:, low]
            found["the table's column orders"] = ((gap < 0) | (gap == 0) & (strict > 0)).any(-1)
        return found
