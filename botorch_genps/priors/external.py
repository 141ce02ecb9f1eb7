"""Priors around a user's own generative model."""

from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from .._utils import check_count, seeded
from ..designs.spec import TableSpec
from .base import Prior

_EXAMPLES = 2048


class SamplerPrior(Prior):
    """Any sampler as a prior. GenPS keeps the best of its samples.

    Args:
        sampler: Maps `n` to `n x d` designs, as a tensor, array or DataFrame. For repeatable
            runs it should draw from torch's global generator.
        columns: Names for the columns of a tensor or array.
        spec: Overrides for the columns and rules, which are detected in 2,048 samples.

    Example:
        >>> prior = SamplerPrior(lambda n: torch.rand(n, 2).double(), columns=["a", "b"])
        >>> prior.columns
        ['a', 'b']
    """

    def __init__(
        self,
        sampler: Callable[[int], Any],
        *,
        columns: Sequence[str] | None = None,
        spec: TableSpec | None = None,
    ) -> None:
        self._sampler = sampler
        with seeded(0), torch.no_grad():
            examples = sampler(_EXAMPLES)
        if len(getattr(examples, "shape", ())) != 2 or len(examples) != _EXAMPLES:
            raise ValueError(
                f"Asked for {_EXAMPLES} designs, the generative model must return shape "
                f"({_EXAMPLES}, d); it returned {getattr(examples, 'shape', type(examples))}."
            )
        if columns is not None:
            if len(columns) != examples.shape[1]:
                raise ValueError(
                    f"columns has {len(columns)} names for {examples.shape[1]} columns."
                )
            values = examples.cpu().numpy() if isinstance(examples, Tensor) else examples
            examples = pd.DataFrame(values).set_axis(list(columns), axis=1)
        super().__init__(examples, spec)

    def _as_designs(self, output: Any) -> Tensor:
        if isinstance(output, pd.DataFrame):
            output = self.to_tensor(output)
        return torch.as_tensor(output).to(self._space.rows)

    def propose(self, n: int) -> Tensor:
        return self._as_designs(self._sampler(n))


class DecoderPrior(SamplerPrior):
    """A map from standard normal codes to designs, such as a VAE's decoder or a flow.

    GenPS improves the best designs by moving their codes. The decoder need not be
    differentiable.

    Args:
        decoder: Maps `n x latent_dim` codes to `n x d` designs. Codes have the dtype and
            device of its parameters if it is a `Module`, else torch's defaults.
        columns, spec: As for `SamplerPrior`.
    """

    def __init__(
        self,
        decoder: Callable[[Tensor], Any],
        latent_dim: int,
        *,
        columns: Sequence[str] | None = None,
        spec: TableSpec | None = None,
    ) -> None:
        check_count("latent_dim", latent_dim)
        self._decoder, self._latent_dim = decoder, latent_dim
        parameters = decoder.parameters() if isinstance(decoder, torch.nn.Module) else iter(())
        self._like = next(parameters, torch.zeros(()))
        super().__init__(lambda n: decoder(self.propose(n)), columns=columns, spec=spec)

    def propose(self, n: int) -> Tensor:
        return torch.randn(n, self._latent_dim).to(self._like)

    def perturb(self, states: Tensor, scale: float) -> Tensor:
        # This move leaves N(0, I) unchanged, and the cap keeps selection from walking codes
        # out to where the decoder was never trained.
        codes = (1 - scale**2) ** 0.5 * states + scale * torch.randn_like(states)
        return codes.renorm(2, 0, self._latent_dim**0.5 + 2)

    def decode(self, states: Tensor) -> Tensor:
        return self._as_designs(self._decoder(states))
