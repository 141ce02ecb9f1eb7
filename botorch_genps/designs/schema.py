"""The columns of a table and the rules that all its rows keep."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .._utils import check_finite
from .reading import Label, clean_text, read_numbers, refuse_cells, tidy


@dataclass(frozen=True)
class Column:
    """One column. `step` is the grid its values lie on, or 0 if they are continuous."""

    name: str
    kind: str
    lower: float
    upper: float
    labels: tuple[Label, ...] = ()
    step: float = 0.0
    sparse: bool = False
    log: bool = False

    def value(self, number: float) -> Label:
        """What a number of a tensor stands for in a frame."""
        if self.labels:
            return self.labels[round(number)]
        return round(number) if self.kind in ("integer", "boolean") else number


@dataclass(frozen=True)
class Sum:
    """Columns that add up to `total`."""

    columns: tuple[int, ...]
    total: float


@dataclass(frozen=True)
class Parts:
    """Columns of which `least` to `most` are not zero."""

    columns: tuple[int, ...]
    least: int
    most: int


@dataclass(frozen=True, eq=False)
class Schema:
    """Columns and rules.

    Args:
        relations: `k x (d + 1)`; a row (a, b) says that a'x = b.
        orders: `k x 3`; a row (i, j, strict) says that x_i >= x_j, or x_i > x_j if strict.
    """

    columns: tuple[Column, ...]
    sums: tuple[Sum, ...]
    parts: tuple[Parts, ...]
    relations: Tensor
    orders: Tensor
    single_precision: bool

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def dtype(self) -> torch.dtype:
        return torch.float32 if self.single_precision else torch.float64

    @cached_property
    def bounds(self) -> Tensor:
        return torch.tensor([(c.lower, c.upper) for c in self.columns], dtype=torch.float64).T

    @cached_property
    def steps(self) -> Tensor:
        return torch.tensor([column.step for column in self.columns], dtype=torch.float64)

    @cached_property
    def sparse(self) -> Tensor:
        return torch.tensor([column.sparse for column in self.columns])

    @cached_property
    def equalities(self) -> Tensor:
        """The sums and the relations together, in the form of `relations`."""
        sums = self.relations.new_zeros(len(self.sums), len(self.columns) + 1)
        for row, group in zip(sums, self.sums):
            row[list(group.columns)], row[-1] = 1.0, group.total
        return torch.cat([sums, self.relations])

    def to_frame(self, X: Any) -> pd.DataFrame:
        X = self.check(X, "X").reshape(-1, len(self.columns))
        frame = {}
        for column, values in zip(self.columns, X.detach().cpu().numpy().T):
            if column.labels:
                values = [column.value(v) for v in values.tolist()]
            elif column.kind in ("integer", "boolean") and (values == values.round()).all():
                values = values.astype(np.int64)
            frame[column.name] = values
        return pd.DataFrame(frame)

    def to_tensor(self, frame: pd.DataFrame, argument: str = "frame") -> Tensor:
        if not isinstance(frame, pd.DataFrame):
            raise TypeError(f"{argument} must be a DataFrame, got {type(frame).__name__}.")
        headers = [clean_text(str(header)) for header in frame.columns]
        if missing := sorted(set(self.names) - set(headers)):
            raise ValueError(f"{argument} lacks the prior's columns {missing}.")
        frame = tidy(frame.loc[:, pd.Index(headers).isin(self.names)], argument)
        frame = frame.reindex(columns=self.names)
        values = [self._read(column, frame[column.name]) for column in self.columns]
        return torch.tensor(np.stack(values, axis=-1), dtype=self.dtype)

    @staticmethod
    def _read(column: Column, cells: pd.Series) -> np.ndarray:
        if not column.labels:
            return read_numbers(cells)
        codes: dict[Label, int] = {label: i for i, label in enumerate(column.labels)}
        codes |= {str(label): i for i, label in enumerate(column.labels)}
        if column.labels == (False, True):
            codes |= {"false": 0, "FALSE": 0, "true": 1, "TRUE": 1}
        found = cells.astype(object).map(lambda cell: codes.get(cell, codes.get(str(cell), -1)))
        refuse_cells(found < 0, cells, "an unknown label", f"Use one of {list(column.labels)}.")
        return found.to_numpy(float)

    def check(self, X: Any, argument: str) -> Tensor:
        """The user's designs as a `... x d` floating-point tensor."""
        if isinstance(X, pd.DataFrame):
            return self.to_tensor(X, argument)
        if not isinstance(X, Tensor | np.ndarray | list):
            raise TypeError(f"{argument} must be a tensor or DataFrame, got {type(X).__name__}.")
        X = X if isinstance(X, Tensor) else torch.tensor(np.array(X))
        if X.ndim == 0 or X.shape[-1] != len(self.columns):
            raise ValueError(
                f"{argument} has shape {tuple(X.shape)}, but the prior has {len(self.columns)} "
                f"columns. Pass n x {len(self.columns)} designs in the order of prior.columns."
            )
        X = X if X.dtype == torch.float32 else X.double()
        check_finite(argument, X)
        for j, column in enumerate(self.columns):
            if column.labels and not torch.isin(X[..., j].cpu(), _codes(column)).all():
                raise ValueError(
                    f"{argument} must hold the codes 0 to {len(column.labels) - 1} "
                    f"in the categorical column {column.name!r}."
                )
        return X

    def to_json(self) -> dict[str, Any]:
        """Everything but the two tensors."""
        return {
            "columns": [asdict(column) for column in self.columns],
            "sums": [asdict(group) for group in self.sums],
            "parts": [asdict(group) for group in self.parts],
            "single_precision": self.single_precision,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any], relations: Tensor, orders: Tensor) -> Self:
        return cls(
            tuple(Column(**c | {"labels": tuple(c["labels"])}) for c in stored["columns"]),
            tuple(Sum(tuple(s["columns"]), s["total"]) for s in stored["sums"]),
            tuple(Parts(tuple(p["columns"]), p["least"], p["most"]) for p in stored["parts"]),
            relations,
            orders,
            stored["single_precision"],
        )


def _codes(column: Column) -> Tensor:
    return torch.arange(len(column.labels))
