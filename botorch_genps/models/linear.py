"""Linear models as BoTorch models: what they share, and the Bayesian one."""

import copy
import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from botorch.acquisition.objective import PosteriorTransform
from botorch.models.model import FantasizeMixin, Model
from botorch.models.transforms.input import InputTransform
from botorch.posteriors import GPyTorchPosterior
from botorch.sampling.pathwise.paths import SamplePath
from botorch.sampling.pathwise.posterior_samplers import DrawMatheronPaths
from botorch.utils.datasets import SupervisedDataset
from gpytorch.distributions import MultivariateNormal
from linear_operator.operators import DenseLinearOperator
from torch import Tensor

from .._utils import check_finite, check_positive
from .calibration import FeatureMap
from .observations import as_floats
from .ridge import Ridge, fit_for_numpy
from .warp import Warp


class State(NamedTuple):
    """What has been learned. Ellipsoid k bounds x'theta by x'theta_k +- width_k |x|_{M_k^-1}."""

    ridge: Ridge
    width: Tensor
    sums: tuple[Tensor, ...] = ()
    rows: int = 0

    def map(self, function: Callable[[Any], Any]) -> "State":
        ridge, sums = Ridge(*map(function, self.ridge)), tuple(map(function, self.sums))
        return State(ridge, function(self.width), sums, self.rows)


class LinearModel(Model, FantasizeMixin):
    """A single-output model y = features(x)'theta + noise, learned by rank-one updates.

    Like a GP's training data, what has been learned is not part of the `state_dict`.
    """

    likelihood = None  # FantasizeMixin looks for one.
    _like: Tensor
    _state: State
    _noise_variance: float

    def __init__(
        self, train_X: Tensor, features: FeatureMap | None, input_transform: InputTransform | None
    ) -> None:
        super().__init__()
        if features is not None and not callable(features):
            raise TypeError(f"features must map ... x d inputs to ... x F, got {features!r}.")
        train_X = as_floats("train_X", train_X)
        if train_X.ndim != 2:
            raise ValueError(f"train_X must be n x d (n may be 0), got {tuple(train_X.shape)}.")
        check_finite("train_X", train_X)
        self.register_buffer("_like", train_X.new_zeros(1, train_X.shape[-1]), persistent=False)
        self.features = features
        self._warp = Warp()
        if input_transform is not None:
            if len(train_X):
                input_transform(train_X)  # A transform that learns does so here, once.
            self.input_transform = input_transform
        self.eval()

    @abstractmethod
    def _observe(self, state: State, x: Tensor, y: Tensor) -> State:
        """The state after one more feature vector (`... x F`) and outcome (`... x 1`)."""

    def _central(self) -> tuple[Tensor, Tensor]:
        """The centre and the covariance's root of the Gaussian that `posterior` uses."""
        ridge, width = self._state.ridge, self._state.width
        return ridge.theta[..., 0, :], ridge.root[..., 0, :, :] * width[..., :1, None]

    def _map(self, inputs: Tensor) -> Tensor:
        return inputs if self.features is None else self.features(inputs)

    def _inputs(self, X: Tensor, name: str) -> Tensor:
        if X.ndim < 2 or X.shape[-1] != self._like.shape[-1]:
            raise ValueError(
                f"{name} must be n x {self._like.shape[-1]}, the columns that the model was built "
                f"with; got shape {tuple(X.shape)}."
            )
        X = X.to(self._like)
        return self.input_transform(X) if "input_transform" in self._modules else X

    def _featurize(self, X: Tensor) -> Tensor:
        features = self._map(self._inputs(X, "X"))
        if features.shape[:-1] != X.shape[:-1]:
            raise ValueError(
                f"features must map ... x d inputs to ... x F, but turned {tuple(X.shape)} "
                f"into {tuple(features.shape)}."
            )
        return features.double()

    def _rows(self, X: Any, Y: Any, prefix: str = "") -> tuple[Tensor, Tensor]:
        """Checked `... x n x d` inputs and `... x n x 1` outcomes."""
        X, Y = as_floats(f"{prefix}X", X), as_floats(f"{prefix}Y", Y)
        X = X[None] if X.ndim == 1 else X
        Y = Y.reshape(-1, 1) if Y.ndim < 2 else Y
        if X.ndim < 2 or Y.shape[-2:] != (X.shape[-2], 1):
            raise ValueError(
                f"{prefix}Y must be n x 1 for n x d {prefix}X; got shapes {tuple(Y.shape)} and "
                f"{tuple(X.shape)}. For several outcomes, put one model each in a ModelList."
            )
        check_finite(f"{prefix}X", X)
        check_finite(f"{prefix}Y", Y)
        return X, Y.to(self._like.device, torch.float64)

    def _absorb(self, X: Tensor, Y: Tensor) -> State:
        state, features, Y = self._state, self._featurize(X), self._warp(Y)
        if fit_for_numpy(features, Y, state.ridge.theta):
            with np.errstate(all="ignore"):
                state = self._each_row(state.map(Tensor.numpy), features.numpy(), Y.numpy())
            state = state.map(torch.from_numpy)
        else:
            state = self._each_row(state, features, Y)
        if not math.isfinite(state.ridge.loss.detach().sum()):
            raise ValueError("features(X) or Y is not finite, or too large to square.")
        return state

    def _each_row(self, state: State, features: Any, Y: Any) -> State:
        for i in range(features.shape[-2]):
            state = self._observe(state, features[..., i, :], Y[..., i, :])
        return state

    def _learn(self, X: Tensor, Y: Tensor) -> None:
        self._state = self._absorb(X, Y)

    @torch.no_grad()
    def update(self, X: Tensor, Y: Tensor) -> None:
        """Add `n x d` inputs and `n x 1` outcomes in place, in the order played.

        Each row costs O(F^2), whatever the history. After an error the model is as it was.
        """
        X, Y = self._rows(X, Y)
        if X.ndim > 2 or Y.ndim > 2:
            raise ValueError(
                "update takes n x d inputs. For batches use condition_on_observations."
            )
        self._learn(X, Y)

    def condition_on_observations(self, X: Tensor, Y: Tensor, **kwargs: Any) -> Self:
        """A new model that has also seen `batch x n x d` inputs and `batch x n x 1` outcomes."""
        state = self._absorb(*self._rows(X, Y))
        model = copy.copy(self)
        model._modules, model._buffers = dict(self._modules), dict(self._buffers)
        model._state = state
        return model

    def posterior(
        self,
        X: Tensor,
        output_indices: list[int] | None = None,
        observation_noise: bool | Tensor = False,
        posterior_transform: PosteriorTransform | None = None,
    ) -> GPyTorchPosterior:
        """The joint Gaussian over `batch x q x d` inputs."""
        if output_indices not in (None, [0]):
            raise ValueError(f"The model has one output, but output_indices is {output_indices}.")
        features, (centre, root) = self._featurize(X), self._central()
        latent, factor = (features @ centre[..., None]).squeeze(-1), features @ root
        mean, spread = self._warp.inverse(latent), factor.norm(dim=-1).clamp_min(1e-12)
        slope = torch.full_like(mean, self._warp.scale)
        if self._warp.side:  # The secant, so that mean + one sigma is still the upper bound.
            slope = (self._warp.inverse(latent + spread) - mean) / spread
        factor = factor * slope[..., None]
        noise = 1e-11 * (slope * spread).square()
        if isinstance(observation_noise, Tensor):
            noise = noise + observation_noise.squeeze(-1)
        elif observation_noise:
            noise = noise + self._noise_variance * slope.square()
        covariance = (factor @ factor.mT + noise.diag_embed()).to(X)
        posterior = GPyTorchPosterior(
            MultivariateNormal(mean.to(X), DenseLinearOperator(covariance))
        )
        return posterior if posterior_transform is None else posterior_transform(posterior, X=X)

    def _draw(self, sample_shape: torch.Size) -> Callable[[Tensor], Tensor]:
        """Functions drawn from the posterior: `... x n x d` to `sample_shape x n x 1`."""
        centre, root = self._central()
        noise = torch.randn(*sample_shape, *centre.shape, 1, dtype=root.dtype, device=root.device)
        theta, frozen = centre[..., None] + root @ noise, copy.copy(self)
        return lambda X: frozen._warp.inverse(frozen._featurize(X) @ theta).to(X)

    @property
    def num_outputs(self) -> int:
        return 1

    @property
    def batch_shape(self) -> torch.Size:
        return self._state.ridge.theta.shape[:-2]

    @classmethod
    def construct_inputs(cls, training_data: SupervisedDataset) -> dict[str, Any]:
        return {"train_X": training_data.X, "train_Y": training_data.Y}

    def subset_output(self, idcs: list[int]) -> Self:
        if list(idcs) != [0]:
            raise ValueError(f"The model has one output, but idcs is {idcs}.")
        return copy.deepcopy(self)

    def train(self, mode: bool = True) -> Self:
        """The features and the input transform stay frozen, since the state depends on them."""
        return torch.nn.Module.train(self, False)

    def eval(self) -> Self:
        return self.train(False)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        super()._apply(fn, recurse)
        self._state = self._state.map(lambda tensor: tensor.to(self._like.device))
        return self

    def _origin(self) -> tuple[Tensor, Tensor]:
        """The identity and the zero vector of the feature space."""
        with torch.no_grad():
            zero = torch.zeros_like(self._featurize(self._like)[0])
        return torch.eye(len(zero)).to(zero), zero


class _LinearPath(SamplePath):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, X: Tensor) -> Tensor:
        return self.function(X).squeeze(-1)

    def set_ensemble_as_batch(self, ensemble_as_batch: bool) -> None:
        """A linear model is not an ensemble, so there is nothing to set."""


@DrawMatheronPaths.register(LinearModel)
def _draw_paths(model: LinearModel, *, sample_shape: torch.Size, **_: Any) -> SamplePath:
    return _LinearPath(model._draw(torch.Size(sample_shape)))


class BayesianLinearModel(LinearModel):
    """Bayesian linear regression with the prior theta ~ N(0, I) and known Gaussian noise.

    Args:
        train_X: `n x d`; n may be 0.
        train_Y: `n x 1`.
        features: Maps `... x d` inputs to `... x F`. By default, the inputs themselves.
        noise_variance: Of each observation.
        input_transform: Applied before `features`.

    Example:
        >>> model = BayesianLinearModel(torch.ones(1, 1), torch.ones(1, 1), noise_variance=1.0)
        >>> model.posterior(torch.ones(1, 1)).mean
        tensor([[0.5000]])
    """

    def __init__(
        self,
        train_X: Tensor,
        train_Y: Tensor,
        features: FeatureMap | None = None,
        noise_variance: float = 1.0,
        input_transform: InputTransform | None = None,
    ) -> None:
        check_positive("noise_variance", noise_variance)
        super().__init__(train_X, features, input_transform)
        self._noise_variance = float(noise_variance)
        shape, centre = self._origin()
        self._state = State(Ridge.start(centre.new_ones(1), shape, centre), centre.new_ones(1))
        self.update(*self._rows(train_X, train_Y, "train_"))

    def _observe(self, state: State, x: Tensor, y: Tensor) -> State:
        ridge = state.ridge.updated(state.ridge.probe(x), y, 1 / self._noise_variance)
        return State(ridge, state.width, rows=state.rows + 1)
