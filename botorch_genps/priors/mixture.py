"""A Gaussian mixture as a prior."""

from typing import Any, Self

import torch
from sklearn.mixture import GaussianMixture
from torch import Tensor

from .._utils import check_count, derive_seed, seeded
from ..designs.space import DesignSpace
from ..designs.spec import TableSpec
from .denoising import DenoisingPrior
from .storage import State, StorablePrior
from .training import split_rows


class GaussianMixturePrior(DenoisingPrior, StorablePrior, kind="gaussian-mixture"):
    """A mixture of Gaussians with full covariances. Build one with `fit` or `load`.

    It trains in seconds and suits flat or gently curved sets. Its denoiser is exact, so it is
    guided and conditioned just as a diffusion prior is.
    """

    _min_rows = 10

    def __init__(self, space: DesignSpace, components: dict[str, Tensor]) -> None:
        super().__init__(space)
        self._components = components

    @classmethod
    def fit(
        cls,
        designs: Any,
        seed: int | None = None,
        *,
        spec: TableSpec | None = None,
        num_components: int | None = None,
    ) -> Self:
        """Fit to a table. By default, held-out likelihood sets the number of components."""
        space = DesignSpace.from_designs(designs, spec, cls._min_rows)
        with seeded(seed):
            train, held_out = split_rows(space.latent_rows)
        rows, unseen = train[:20_000].double().cpu().numpy(), held_out.double().cpu().numpy()
        counts = [k for k in (1, 2, 4, 8, 16, 32, 64) if k == 1 or 8 * k <= len(rows)]
        if num_components is not None:
            check_count("num_components", num_components)
            counts = [num_components]
        fits = [
            GaussianMixture(k, reg_covar=1e-4, tol=1e-2, random_state=derive_seed(seed)).fit(rows)
            for k in counts
        ]
        best = max(fits, key=lambda fit: fit.score(unseen))
        variances, axes = torch.linalg.eigh(torch.tensor(best.covariances_))
        components = {
            "weights": torch.tensor(best.weights_),
            "means": torch.tensor(best.means_),
            "variances": variances,
            "axes": axes,
        }
        prior = cls(space, {name: t.to(train).contiguous() for name, t in components.items()})
        prior._calibrate(held_out)
        return prior

    def _denoise(self, z: Tensor, sigma: float) -> Tensor:
        weights, means, variances, axes = (
            self._components[name] for name in ("weights", "means", "variances", "axes")
        )
        offsets = (z.reshape(-1, z.shape[-1]) - means[:, None]) @ axes
        total = variances[:, None] + sigma**2
        evidence = weights.log()[:, None] - (offsets.square() / total + total.log()).sum(-1) / 2
        estimates = means[:, None] + (offsets * (variances[:, None] / total)) @ axes.mT
        return (evidence.softmax(0)[..., None] * estimates).sum(0).view_as(z)

    def _state(self) -> State:
        return {"tolerance": self._tolerance}, self._components

    @classmethod
    def _from_state(
        cls, space: DesignSpace, settings: dict[str, Any], tensors: dict[str, Tensor]
    ) -> Self:
        prior = cls(space, tensors)
        prior._tolerance = settings["tolerance"]
        return prior
