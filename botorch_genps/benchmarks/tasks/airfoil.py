"""Airfoils of the UIUC database, as AeroSandbox ships it, scored by NeuralFoil.

A design is y/c at 31 cosine-spaced stations of the upper surface, then of the lower one.
"""

from functools import cache
from math import comb
from pathlib import Path

import aerosandbox
import neuralfoil
import numpy as np
import pandas as pd
import torch
from scipy.interpolate import PchipInterpolator
from torch import Tensor

from .base import Task

STATIONS = (1 - np.cos(np.linspace(0, np.pi, 33)[1:-1])) / 2
COLUMNS = [f"{side}_{i:02d}" for side in ("upper", "lower") for i in range(1, 32)]
_WEIGHTS = 8


def is_airfoil(X: Tensor) -> Tensor:
    """The geometric check: the surfaces are smooth and do not cross."""
    surfaces = X.unflatten(-1, (2, -1))
    roughness = surfaces.diff(n=4).square().mean((-2, -1)).sqrt()
    return (surfaces[..., 0, :] > surfaces[..., 1, :]).all(-1) & (roughness < 2e-3)


def thickness(X: Tensor) -> Tensor:
    upper, lower = X.chunk(2, dim=-1)
    return (upper - lower).amax(-1)


@cache
def _kulfan_fits() -> tuple[np.ndarray, np.ndarray]:
    """Matrices from a design to its Kulfan parameters, with a free and a closed trailing edge."""
    x, n = STATIONS[:, None], _WEIGHTS - 1
    modes = np.hstack([comb(n, k) * x ** (k + 0.5) * (1 - x) ** (n - k + 1) for k in range(n + 1)])
    nose, empty = x * (1 - x) ** (_WEIGHTS + 0.5), np.zeros_like(modes)
    basis = np.block([[modes, empty, nose, x / 2], [empty, modes, nose, -x / 2]])
    return np.linalg.pinv(basis), np.pad(np.linalg.pinv(basis[:, :-1]), ((0, 1), (0, 0)))


def aerodynamics(X: Tensor) -> Tensor:
    """`n x 2`: L/D and CM at Re 1e6 and 4 degrees; NaN if the shape is invalid."""
    free, closed = (matrix @ X.double().numpy().T for matrix in _kulfan_fits())
    fit = np.where(free[-1] < 0, closed, free)
    shape = {
        "upper_weights": fit[:_WEIGHTS],
        "lower_weights": fit[_WEIGHTS:-2],
        "leading_edge_weight": fit[-2],
        "TE_thickness": fit[-1],
    }
    with np.errstate(over="ignore"):
        aero = neuralfoil.get_aero_from_kulfan_parameters(shape, 4.0, 1e6, model_size="large")
    Y = torch.as_tensor(np.stack([aero["CL"] / aero["CD"], aero["CM"]], axis=-1))
    valid = is_airfoil(X) & torch.as_tensor(aero["analysis_confidence"] > 0.8)
    return Y.where(valid[:, None], torch.nan)


def _resample(airfoil: aerosandbox.Airfoil) -> np.ndarray:
    points = airfoil.normalize().coordinates
    nose = points[:, 0].argmin()
    points = (points - points[nose]) / np.ptp(points[:, 0])
    surfaces = []
    for side in (points[nose::-1], points[nose:]):
        x, first = np.unique(side[:, 0], return_index=True)
        surfaces.append(PchipInterpolator(x**0.5, side[first, 1])(STATIONS**0.5))
    return np.concatenate(surfaces)


@cache
def airfoil_table() -> pd.DataFrame:
    """The distinct valid airfoils, indexed by name."""
    folder = Path(aerosandbox.__file__).parent / "geometry" / "airfoil" / "airfoil_database"
    names = sorted(path.stem for path in folder.glob("*.dat"))
    rows = {name: _resample(aerosandbox.Airfoil(name)) for name in names}
    table = pd.DataFrame.from_dict(rows, orient="index", columns=COLUMNS).dropna()
    table = table[~table.round(6).duplicated()]
    return table[aerodynamics(torch.tensor(table.to_numpy())).isfinite().all(-1).numpy()]


def _lift_to_drag(X: Tensor) -> Tensor:
    return aerodynamics(X)[:, 0]


def _with_moment_margin(X: Tensor) -> Tensor:
    return aerodynamics(X) + torch.tensor([0.0, 0.10], dtype=torch.float64)


def _with_thickness(X: Tensor) -> Tensor:
    return torch.stack([_lift_to_drag(X), thickness(X)], dim=-1)


def _is_thick(X: Tensor) -> Tensor:
    return thickness(X) >= 0.12


def airfoil_task(name: str) -> Task:
    table = airfoil_table()
    return {
        "airfoil": Task(name, table, _lift_to_drag, is_airfoil),
        "airfoil-unchecked": Task(name, table, _lift_to_drag),
        "airfoil-constrained": Task(
            name, table, _with_moment_margin, is_airfoil, requirement=_is_thick
        ),
        "airfoil-pareto": Task(name, table, _with_thickness, is_airfoil, ref_point=(50.0, 0.05)),
    }[name]
