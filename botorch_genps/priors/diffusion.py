"""A diffusion model of a table of valid designs."""

import copy
from typing import Any, Self

import torch
from torch import Tensor
from tqdm.auto import tqdm

from .._utils import check_count, seeded
from ..designs.space import DesignSpace
from ..designs.spec import TableSpec
from .denoising import LAST_LEVEL, DenoisingPrior
from .network import MLPDenoiser, build_denoiser
from .storage import State, StorablePrior
from .training import Trainer, split_rows, train_until_plateau

_DEPTH = 3
_RETRAINING_STEPS = 100


def _width(num_rows: int, rank: int) -> int:
    """Wide enough to carry every latent coordinate, and wider where rows are plenty."""
    width = 64 if rank <= 6 else 128 if rank <= 96 else 256
    return 2 * width if num_rows >= 20_000 and width < 256 else width


class DiffusionPrior(DenoisingPrior, StorablePrior, kind="diffusion"):
    """The valid designs, as learned by a diffusion model. Build one with `fit` or `load`.

    Example:
        >>> angle = torch.linspace(0, 6.28, 400, dtype=torch.float64)
        >>> circle = torch.stack([angle.cos(), angle.sin()], dim=-1)
        >>> prior = DiffusionPrior.fit(circle, seed=0, progress=False)
        >>> bool((prior.sample(100, seed=1).norm(dim=-1) - 1).abs().max() < 0.03)
        True
    """

    _min_rows = 10

    def __init__(self, space: DesignSpace, width: int, depth: int, bottleneck: int | None) -> None:
        super().__init__(space)
        self._size = {"width": width, "depth": depth, "bottleneck": bottleneck}
        with seeded(0):
            network = build_denoiser(space.variance.cpu(), width, depth, bottleneck)
        self._network = network.to(space.rows.device, torch.float32).requires_grad_(False)

    @classmethod
    def fit(
        cls,
        designs: Any,
        seed: int | None = None,
        *,
        spec: TableSpec | None = None,
        progress: bool = True,
        steps: int | None = None,
        width: int | None = None,
        bottleneck: int | None = None,
    ) -> Self:
        """Learn a table.

        Args:
            designs: `n x d` valid designs, at least 10: a DataFrame, array or tensor.
            seed: Makes training repeatable. The global random state is not used.
            spec: Overrides for the detected column types and rules.
            progress: Whether to show a progress bar.
            steps: Training steps. By default training ends when held-out error levels off.
            width: Of the network. By default it follows the table's rank and length.
            bottleneck: If given, use an encoder-decoder network, whose samples lie in a learned
                subspace of this dimension.
        """
        for name, value in (("steps", steps), ("width", width), ("bottleneck", bottleneck)):
            if value is not None:
                check_count(name, value)
        space = DesignSpace.from_designs(designs, spec, cls._min_rows)
        prior = cls(space, width or _width(len(space.rows), len(space.spread)), _DEPTH, bottleneck)
        with (
            seeded(seed),
            tqdm(total=steps, desc="Training the prior", disable=not progress) as bar,
        ):
            rows, held_out = split_rows(space.latent_rows)
            trainer = prior._trainer(prior._network, rows)
            prior._network = (
                trainer.anneal(steps, bar) if steps else train_until_plateau(trainer, held_out, bar)
            )
        prior._calibrate(held_out)
        return prior

    def _trainer(self, network: MLPDenoiser, rows: Tensor, labels: Tensor | None = None) -> Trainer:
        return Trainer(network, rows, self._space.variance, (LAST_LEVEL, self._first_level), labels)

    def _denoise(self, z: Tensor, sigma: float) -> Tensor:
        return self._network(z, z.new_full((1,), sigma))

    def _retrained(self, rows: Tensor, labels: Tensor) -> MLPDenoiser:
        """A denoiser of latent `rows` given their `n x 1` labels, started from this one."""
        return self._trainer(copy.deepcopy(self._network), rows, labels).anneal(_RETRAINING_STEPS)

    def _state(self) -> State:
        return {**self._size, "tolerance": self._tolerance}, self._network.state_dict()

    @classmethod
    def _from_state(
        cls, space: DesignSpace, settings: dict[str, Any], tensors: dict[str, Tensor]
    ) -> Self:
        prior = cls(space, settings["width"], settings["depth"], settings["bottleneck"])
        prior._network.load_state_dict(tensors)
        prior._tolerance = settings["tolerance"]
        return prior
