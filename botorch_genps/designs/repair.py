"""The last, small step from a generated point to a design that can be made.

Generation does the steering. This module only rounds, and restores what rounding and a
network's imprecision break; the prior then judges whether the result is still on its manifold.
"""

import torch
from torch import Tensor

from .conditions import Conditions


def _least_change(A: Tensor, weights: Tensor, residual: Tensor) -> Tensor:
    """For each row, the dx of least sum(dx^2 / weights) with A dx = residual.

    Conjugate gradients, so that no k x k matrix is formed for each row. A NaN in `residual`
    switches that equation off.
    """
    active = ~residual.isnan()
    diagonal = weights @ A.square().T
    inverse = (active / diagonal).where(diagonal > 0, 0.0)
    r = residual.nan_to_num()
    step, direction = torch.zeros_like(weights), r * inverse
    size = (r * direction).sum(-1, keepdim=True)
    goal = 1e-26 * size
    for _ in range(min(2 * len(A), 60)):
        move = (direction @ A) * weights
        response = (move @ A.T) * active
        curvature = (direction * response).sum(-1, keepdim=True)
        length = (size / curvature).where((size > goal) & (curvature > 0), 0.0)
        step, r = step + length * move, r - length * response
        size, previous = (r.square() * inverse).sum(-1, keepdim=True), size
        if (size <= goal).all():
            break
        direction = r * inverse + (size / previous).nan_to_num() * direction
    return step


def _balance(X: Tensor, movable: Tensor, conditions: Conditions) -> Tensor:
    """Meet the linear rules by moving the `movable` cells, within the box."""
    equalities = torch.cat([conditions.schema.equalities, conditions.equalities])
    rows = torch.cat([equalities, conditions.inequalities]).to(X)
    lower, upper, width = (t.to(X) for t in (conditions.lower, conditions.upper, conditions.width))
    # A part moves in proportion to its amount, so an absent one stays absent.
    weights = (X.abs() * width).where(conditions.schema.sparse.to(X.device), width**2) * movable
    active = (torch.arange(len(rows), device=X.device) < len(equalities)).expand(len(X), -1)
    one_sided = ~active
    for _ in range(8 if len(rows) else 0):
        excess, noise = conditions.excess(X, rows)
        broken = (excess < 0).where(one_sided, excess.abs() > noise / 8)
        unmet = broken.any(-1, keepdim=True)
        if not unmet.any():
            break
        active = active | broken
        residual = (noise * one_sided - excess).where(active & unmet, torch.nan)
        moved = X + _least_change(rows[:, :-1], weights, residual)
        X = moved.clamp(lower, upper)
        weights = weights * (moved == X)
    return X


def _round(X: Tensor, conditions: Conditions) -> Tensor:
    """Round to the grid, then give each sum's missing steps to the largest remainders."""
    steps, lower, upper = (t.to(X) for t in (conditions.steps, conditions.lower, conditions.upper))
    gridded, unit = steps > 0, steps.where(steps > 0, 1.0)
    ticks = (X / unit).round()
    rows = torch.cat([conditions.schema.equalities, conditions.equalities]).to(X)
    for a, b in zip(rows[:, :-1], rows[:, -1]):
        if ((a != 0) & ~gridded & conditions.free.to(X.device)).any():
            continue  # A continuous column can absorb the error.
        for _ in range(int((a != 0).sum())):
            miss = (b - (ticks * unit).where(gridded, X) @ a)[:, None]
            move = (miss * a).sign()
            value = (ticks + move) * unit
            allowed = gridded & (a != 0) & ((a * unit).abs() < 1.5 * miss.abs())
            allowed &= (value > lower - unit / 2) & (value < upper + unit / 2)
            allowed &= (X != 0) | ~conditions.schema.sparse.to(X.device)
            if not allowed.any():
                break
            best = ((X / unit - ticks) * move).where(allowed, -torch.inf).argmax(-1, keepdim=True)
            ticks = ticks.scatter_add(-1, best, (move * allowed).gather(-1, best))
    # Dividing by 100 gives the float that prints as 0.07; multiplying by 0.01 may not.
    rounded = (ticks / (1 / unit)).where(unit < 1, ticks * unit)
    return rounded.where(gridded, X).clamp(lower, upper)


def conform(X: Tensor, conditions: Conditions) -> Tensor:
    """The nearest designs within the box, the part counts and the linear rules."""
    lower, upper = conditions.lower.to(X), conditions.upper.to(X)
    X = X.clamp(lower, upper)
    for j, levels in conditions.levels.items():
        X[:, j] = levels.to(X)[(X[:, j, None] - levels.to(X)).abs().argmin(-1)]
    for group in conditions.schema.parts:
        columns = list(group.columns)
        required = ((lower > 0) | (upper < 0))[columns]
        size = X[:, columns].abs().where(~required, torch.inf)
        X[:, columns] *= size.argsort(-1, descending=True).argsort(-1) < group.most
    return _balance(X, conditions.free.to(X.device), conditions)


def round_off(X: Tensor, conditions: Conditions) -> Tensor:
    """Conforming designs, rounded to their grids and to the precision of the result."""
    if (conditions.steps > 0).any():
        continuous = conditions.free & (conditions.steps == 0)
        X = _balance(_round(X, conditions), continuous.to(X.device), conditions)
    return X.to(conditions.dtype).to(X) + 0.0  # No negative zeros.
