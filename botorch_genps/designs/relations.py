"""Find the rules that tie a table's columns together: sums, linear relations and orders."""

import numpy as np
from scipy.linalg import qr

from .schema import Sum

# Shares that were rounded for print miss their total by at most this fraction of it.
_SUM_TOLERANCE = 0.035


def _standardized_spectrum(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The spread of the standardized rows along each principal direction, and the directions."""
    triangle = np.linalg.qr((X - X.mean(0)) / X.std(0), mode="r")
    _, spread, directions = np.linalg.svd(triangle / len(X) ** 0.5)
    return np.pad(spread, (0, X.shape[1] - len(spread))), directions


def group_total(parts: np.ndarray) -> float | None:
    """The roundest number that every row of `parts` adds up to, if there is one."""
    totals = parts.sum(1)
    centre, miss = float(np.median(totals)), float(np.abs(totals - np.median(totals)).max())
    if miss > _SUM_TOLERANCE * abs(centre) + 1e-9 * np.abs(parts).max():
        return None
    roundings = (float(f"{centre:.{digits}g}") for digits in range(1, 18))
    return next(total for total in roundings if abs(total - centre) <= miss)


def _settle(group: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Add and remove columns while that makes the group's sum steadier."""
    group = group.copy()
    for _ in range(len(group)):
        change = np.diag(covariance) + np.where(group, -2, 2) * (covariance @ group)
        best = change.argmin()
        if change[best] >= -0.02 * abs(group @ covariance @ group) or group.sum() < 2:
            break
        group[best] = ~group[best]
    return group


def find_sums(X: np.ndarray, candidates: list[int]) -> list[Sum]:
    """Disjoint groups of the `candidates` whose sum is fixed, up to rounding."""
    if len(candidates) < 2:
        return []
    X = X[:, candidates]
    covariance = np.cov(X.T)
    starts = [np.ones(len(candidates), dtype=bool)]
    spread, directions = _standardized_spectrum(X)
    steady = directions[spread < 0.1]
    if 0 < len(steady) <= 64:
        # In reduced echelon form, each row of the near-null space is one group's indicator.
        pivots = qr(steady, mode="r", pivoting=True)[1][: len(steady)]
        echelon = np.linalg.solve(steady[:, pivots], steady) / X.std(0)
        starts += [abs(row / row[pivot] - 1) < 0.3 for row, pivot in zip(echelon, pivots)]

    sums, taken = [], np.zeros(len(candidates), dtype=bool)
    for start in [*starts[1:], starts[0]]:
        group = _settle(start, covariance)
        if group.sum() < 2 or (group & taken).any():
            continue
        total, parts = group_total(X[:, group]), X[:, group]
        if total and _is_rounding(parts, total):
            sums.append(Sum(tuple(np.array(candidates)[group].tolist()), total))
            taken |= group
    return sums


def _is_rounding(parts: np.ndarray, total: float) -> bool:
    """Whether the sum's scatter is small beside the parts', and no more than rounding gives."""
    miss = np.abs(parts.sum(1) - total)
    if miss.std() > 0.1 * np.linalg.norm(parts.std(0)):
        return False
    for decimals in range(7):
        scaled = parts * 10**decimals
        if np.allclose(scaled, scaled.round(), rtol=2e-7, atol=1e-9):
            return bool(np.quantile(miss, 0.95) <= parts.shape[1] * 10.0**-decimals / 2)
    return bool(np.quantile(miss, 0.95) <= 1e-3 * total)


def find_relations(
    X: np.ndarray, candidates: list[int], sums: list[Sum], tolerance: float
) -> np.ndarray:
    """Rows (a, b) with a'x = b throughout the table, beyond those that the sums give."""
    none = np.zeros((0, X.shape[1] + 1))
    if len(candidates) < 2:
        return none
    spread, directions = _standardized_spectrum(X[:, candidates])
    exact, scale = directions[spread < tolerance], X[:, candidates].std(0)
    rank = len(candidates) - len(exact)
    if not len(exact) or len(np.unique(X, axis=0)) < 2 * rank + 4:  # Too few rows to tell.
        return none
    for group in sums:
        known = np.isin(candidates, group.columns) * scale
        exact = exact - np.outer(exact @ known, known) / (known @ known)
    _, weight, exact = np.linalg.svd(exact, full_matrices=False)
    exact = np.where(abs(exact) < tolerance, 0, exact)[weight > 0.5]
    relations = np.zeros((len(exact), X.shape[1] + 1))
    relations[:, candidates] = exact / scale
    relations[:, -1] = relations[:, :-1] @ X.mean(0)
    return relations


def find_orders(X: np.ndarray, candidates: list[int]) -> np.ndarray:
    """Rows (i, j, strict) with x_i >= x_j throughout the table, where that is no accident.

    It is no accident if pairing each x_i with another row's x_j breaks the order often.
    """
    columns = np.array(candidates, dtype=np.int64)
    holds = ~np.eye(len(columns), dtype=bool)
    for row in X[:32, columns]:
        holds &= row[:, None] >= row
    i, j = (columns[side] for side in holds.nonzero())
    overlap = X.min(0)[i] < X.max(0)[j]
    i, j = i[overlap], j[overlap]
    strict, broken = np.ones(len(i), dtype=bool), np.zeros(len(i))
    shuffled, start = np.random.default_rng(0).permutation(len(X)), 0
    while start < len(X) and len(i):
        rows = slice(start, start + max(1, 4_000_000 // len(i)))
        high, low = X[rows][:, i], X[rows][:, j]
        strict &= (high > low).all(0)
        broken += (high < X[shuffled[rows]][:, j]).sum(0)
        kept = (high >= low).all(0)
        i, j, strict, broken, start = i[kept], j[kept], strict[kept], broken[kept], rows.stop
    orders = np.stack([i, j, strict], axis=-1)[broken >= max(20, 0.01 * len(X))]
    # Drop each order that follows from two others.
    above = np.zeros((X.shape[1], X.shape[1]), dtype=np.float32)
    above[orders[:, 0], orders[:, 1]] = orders[:, 2]
    return orders[(above @ above)[orders[:, 0], orders[:, 1]] == 0]
