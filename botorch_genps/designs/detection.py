"""Detect a table's schema, under the user's overrides."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch

from .reading import Table
from .relations import find_orders, find_relations, find_sums, group_total
from .schema import Column, Parts, Schema, Sum
from .spec import TableSpec

_ROWS_FOR_LINEAR_ALGEBRA = 20_000


def _kind(name: str, values: np.ndarray, labels: tuple, spec: TableSpec) -> str:
    whole = bool((values == values.round()).all())
    fits = {
        "constant": values.min() == values.max(),
        "categorical": bool(labels),
        "boolean": whole and values.min() >= 0 and values.max() <= 1,
        "integer": whole,
        "float": True,
    }
    if name in spec.kinds:
        if not fits[spec.kinds[name]]:
            raise ValueError(
                f"TableSpec.kinds calls column {name!r} {spec.kinds[name]}, but its values are not."
            )
        return spec.kinds[name]
    fits["constant"] &= name not in spec.bounds
    fits["categorical"] &= labels != (False, True)
    fits["integer"] &= abs(values).max() < 2**23  # From here on, every float32 is whole.
    return next(kind for kind, fit in fits.items() if fit)


def _limits(name: str, values: np.ndarray, kind: str, spec: TableSpec) -> tuple[float, float]:
    """The column's range, extended for floats by the gap that a larger table might fill."""
    ordered = np.sort(values)
    lower, upper = float(ordered[0]), float(ordered[-1])
    if name in spec.bounds:
        low, high = map(float, spec.bounds[name])
        if not -np.inf < low <= lower <= upper <= high < np.inf:
            raise ValueError(
                f"TableSpec.bounds[{name!r}] must be finite and contain the column's values, "
                f"{lower:g} to {upper:g}. To search a narrower range, pass bounds= when generating."
            )
        return low, high
    nonnegative = spec.nonnegative.get(name, lower >= 0)
    if nonnegative and lower < 0:
        raise ValueError(f"TableSpec.nonnegative names {name!r}, which holds {lower:g}.")
    if kind != "float":
        return lower, upper
    inner, most = min(4, len(values) - 1), 0.1 * (upper - lower)
    low = lower - min(float(ordered[inner]) - lower, most)
    high = upper + min(upper - float(ordered[-1 - inner]), most)
    # Limits that users rarely state: a sign, a fraction, a percentage.
    high = min([high, *(limit for limit in (0.0, 1.0, 100.0) if upper <= limit)])
    if nonnegative:
        return max(low, lower / 2), high
    return (min(low, -most) if lower == 0 else low), high


def _has_exact_zeros(values: np.ndarray, kind: str) -> bool:
    zeros, present = (values == 0).sum(), np.abs(values[values != 0])
    if not len(present) or (kind == "integer" and (present.max() <= 10 or zeros < len(values) / 5)):
        return False
    # Rounding makes zeros too, but no more of them than of the next value.
    return bool(zeros >= 0.02 * len(values) and zeros > 3 * (present == present.min()).sum())


def _spans_magnitudes(values: np.ndarray) -> bool:
    low, middle, high = np.quantile(values, [0.05, 0.5, 0.95])
    return bool(values.min() > 0 and high > 50 * low and middle < 0.17 * high)


def _column(name: str, values: np.ndarray, table: Table, spec: TableSpec) -> Column:
    labels = table.labels.get(name, ())
    kind = _kind(name, values, labels, spec)
    lower, upper = _limits(name, values, kind, spec)
    if table.single_precision:
        lower, upper = float(np.float32(lower)), float(np.float32(upper))
    if kind not in ("float", "integer"):
        return Column(name, kind, lower, upper, labels, step=float(kind != "constant"))
    if isinstance(spec.precision, Mapping):
        step = spec.precision.get(name, float(kind == "integer"))
    else:
        step = 1.0 if kind == "integer" else spec.precision or 0.0
    if step and (np.floor(upper / step + 1e-9) * step < lower or (kind == "integer" and step % 1)):
        raise ValueError(f"TableSpec.precision of {step:g} leaves no value for column {name!r}.")
    if spec.log.get(name) and lower <= 0:
        raise ValueError(f"TableSpec.log names {name!r}, whose values are not all positive.")
    log = spec.log.get(name, lower > 0 and _spans_magnitudes(values))
    sparse = not log and spec.sparse.get(name, _has_exact_zeros(values, kind))
    return Column(name, kind, lower, upper, step=float(step), sparse=sparse, log=log)


def _sums(table: Table, sample: np.ndarray, numeric: list[int], spec: TableSpec) -> list[Sum]:
    X = table.values
    if spec.sums is None:
        found = find_sums(sample, [j for j in numeric if X[:, j].min() >= 0])
        return [group for group in found if group_total(X[:, group.columns]) is not None]
    sums = []
    for names in spec.sums:
        columns = tuple(table.names.index(name) for name in names)
        total = group_total(X[:, columns])
        if total is None:
            totals = X[:, columns].sum(1)
            row = int(abs(totals - np.median(totals)).argmax())
            raise ValueError(
                f"TableSpec.sums: {list(names)} add up to {np.median(totals):g} in a typical "
                f"row, but to {totals[row]:g} in row {row}. Correct or drop such rows."
            )
        sums.append(Sum(columns, total))
    return sums


def _parts(X: np.ndarray, columns: list[Column], sums: list[Sum], spec: TableSpec) -> list[Parts]:
    groups = [s.columns for s in sums if any(columns[j].sparse for j in s.columns)]
    grouped = {j for group in groups for j in group}
    loose = tuple(j for j, column in enumerate(columns) if column.sparse and j not in grouped)
    groups += [loose] if len(loose) > 1 else []
    if spec.max_nonzero is not None and not groups:
        raise ValueError("TableSpec.max_nonzero needs columns with exact zeros; none were found.")
    parts = []
    for group in groups:
        counts = (X[:, group] != 0).sum(1)
        most = spec.max_nonzero or int(counts.max())
        parts.append(Parts(group, min(int(counts.min()), most), most))
    return parts


def detect_schema(table: Table, spec: TableSpec) -> Schema:
    X = table.values
    columns = [_column(name, X[:, j], table, spec) for j, name in enumerate(table.names)]
    sample = X
    if len(X) > _ROWS_FOR_LINEAR_ALGEBRA:
        # The extreme rows make sure that a rarely used column still varies.
        rows = np.random.default_rng(0).choice(len(X), _ROWS_FOR_LINEAR_ALGEBRA, replace=False)
        sample = X[np.unique(np.concatenate([rows, X.argmin(0), X.argmax(0)]))]
    numeric = [j for j, c in enumerate(columns) if not c.labels and np.ptp(X[:, j]) > 0]

    sums = _sums(table, sample, numeric, spec)
    exact = sample.copy()
    for group in sums:
        if group.total:
            exact[:, group.columns] *= group.total / exact[:, group.columns].sum(1, keepdims=True)
        for j in group.columns:
            column = columns[j]
            if column.kind == "float" and X[:, j].min() >= 0:
                columns[j] = replace(
                    column,
                    upper=max(min(column.upper, group.total), float(X[:, j].max())),
                    sparse=spec.sparse.get(column.name, column.lower == 0),
                    log=spec.log.get(column.name, False),
                )

    tolerance = 2e-6 if table.single_precision else 1e-9
    relations = find_relations(exact, numeric if spec.relations else [], sums, tolerance)
    if len(relations) and abs(X @ relations[:, :-1].T - relations[:, -1]).max() > 1e3 * tolerance:
        relations = relations[:0]
    for j in np.flatnonzero(relations[:, :-1].any(0)).tolist():
        columns[j] = replace(columns[j], log=spec.log.get(columns[j].name, False))
    dense = [j for j in numeric if not columns[j].sparse and spec.orders]
    return Schema(
        tuple(columns),
        tuple(sums),
        tuple(_parts(X, columns, sums, spec)),
        torch.tensor(relations),
        torch.tensor(find_orders(X, dense)),
        table.single_precision,
    )
