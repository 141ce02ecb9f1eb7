"""Hyperparameters and evidence of a Matern-5/2 GP, with analytic gradients.

A suggestion compares several GPs. On tens of points, `fit_gpytorch_mll` spends nearly all its
time on bookkeeping, so the search runs here and only its result goes into a BoTorch model.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, lapack
from scipy.optimize import minimize

# Normal priors, as (mean, standard deviation), on the logarithms of the shared lengthscale,
# the signal variance and the noise variance. Inputs and outcomes have unit total variance.
_PRIORS = np.array([(0.3, 1.0), (0.0, 1.0), (-5.0, 2.0)])
_LIMITS = [(-4.0, 4.0), (-5.0, 5.0), (-13.0, 1.0)]
_LENGTHSCALE_SCATTER = 0.6  # Of each coordinate's log lengthscale about the shared one.


@dataclass(frozen=True)
class Hyperparameters:
    lengthscales: np.ndarray
    signal: float
    noise: float
    mean: float
    log_evidence: float


class _Objective:
    """Minus the log posterior of (shared lengthscale, signal, noise, *offsets), all as logs."""

    def __init__(self, X: np.ndarray, y: np.ndarray, known_noise: np.ndarray, ard: bool) -> None:
        self.X, self.y, self.ard = X, y, ard
        self.known_noise, self.unknown = np.nan_to_num(known_noise), np.isnan(known_noise)
        offsets = X.shape[1] if ard else 0
        self.centre = np.append(_PRIORS[:, 0], np.zeros(offsets))
        self.scatter = np.append(_PRIORS[:, 1], np.full(offsets, _LENGTHSCALE_SCATTER))
        self.limits = _LIMITS + [(-4.0, 4.0)] * offsets

    def lengthscales(self, p: np.ndarray) -> np.ndarray:
        return np.exp(p[0] + (p[3:] if self.ard else np.zeros(self.X.shape[1])))

    def __call__(self, p: np.ndarray) -> tuple[float, np.ndarray]:
        U = self.U = self.X / self.lengthscales(p)
        norms = (U * U).sum(1)
        r = np.sqrt(5 * np.maximum(norms[:, None] + norms - 2 * U @ U.T, 0))
        decay = np.exp(p[1] - r)
        self.kernel = (1 + r + r * r / 3) * decay
        self.slope = 5 / 3 * (1 + r) * decay  # dK / d log l_i is slope * (u_i - u_i')^2.
        self.noise = np.exp(p[2]) * self.unknown
        covariance = self.kernel + np.diag(self.noise + self.known_noise + 1e-8)
        root, _ = cho_factor(covariance, lower=True)
        inverse = np.tril(lapack.dpotri(root, lower=True)[0])
        inverse = self.inverse = inverse + np.tril(inverse, -1).T
        self.mean = float(inverse.sum(0) @ self.y / inverse.sum())
        alpha = inverse @ (self.y - self.mean)

        W = (inverse - np.outer(alpha, alpha)) / 2
        G = W * self.slope
        per_axis = 2 * (G.sum(0) @ (U * U) - ((G @ U) * U).sum(0))
        gradient = [per_axis.sum(), (W * self.kernel).sum(), np.diag(W) @ self.noise]
        z = (p - self.centre) / self.scatter
        value = alpha @ (self.y - self.mean) / 2 + np.log(np.diag(root)).sum() + z @ z / 2
        return value, np.append(gradient, per_axis if self.ard else []) + z / self.scatter

    def occam_factor(self) -> float:
        """Laplace's charge for the parameters that the data pinned down, by Fisher information."""
        U = self.U.T
        if self.ard:
            axes = list(self.slope * (U[:, :, None] - U[:, None, :]) ** 2)
            shared = sum(axes)
        else:
            norms = (U * U).sum(0)
            axes, shared = [], self.slope * (norms[:, None] + norms - 2 * U.T @ U)
        changes = self.inverse @ np.stack([shared, self.kernel, np.diag(self.noise), *axes])
        count = len(changes)
        fisher = changes.reshape(count, -1) @ changes.transpose(0, 2, 1).reshape(count, -1).T / 2
        shrinkage = np.eye(count) + fisher * np.outer(self.scatter, self.scatter)
        return np.linalg.slogdet(shrinkage)[1] / 2


def fit_hyperparameters(
    X: np.ndarray, y: np.ndarray, known_noise: np.ndarray, ard: bool
) -> Hyperparameters:
    """The most probable hyperparameters. `known_noise` is NaN where the variance is unknown."""
    objective = _Objective(X, y, known_noise, ard)
    options = {"maxiter": 50, "ftol": 1e-4}
    best = minimize(
        objective, objective.centre, jac=True, bounds=objective.limits, options=options
    ).x
    log_evidence = -objective(best)[0] - objective.occam_factor()
    signal, noise = np.exp(best[1:3])
    return Hyperparameters(
        objective.lengthscales(best), signal, noise, objective.mean, log_evidence
    )
