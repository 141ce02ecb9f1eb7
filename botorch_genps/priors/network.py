"""Denoisers: estimates of E[z0 | z0 + sigma * noise], in a table's latent coordinates."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_FREQUENCIES = 8


class _Block(nn.Module):
    """A gated residual block, shifted by the context."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.value = nn.Linear(width, width)
        self.gate = nn.Linear(width, width)
        self.out = nn.Linear(width, width)

    def forward(self, h: Tensor, shift: Tensor) -> Tensor:
        x = F.layer_norm(h, h.shape[-1:])
        return h + self.out(self.value(x) * F.silu(self.gate(x) + shift))


class MLPDenoiser(nn.Module):
    r"""The exact denoiser of N(0, diag(variance)), plus a learned correction.

    With t = variance + sigma^2,

        D(z, sigma) = z variance / t + sigma sqrt(variance / t) F(z / sqrt(t), sigma).

    F starts at zero, and its input and target have unit scale in every direction.
    This is the preconditioning of Karras et al. (2022), applied direction by direction.
    """

    variance: Tensor
    frequencies: Tensor

    def __init__(self, variance: Tensor, width: int, depth: int) -> None:
        super().__init__()
        self.width, self.depth = width, depth
        dim = len(variance)
        self.register_buffer("variance", variance.float().clone())
        self.register_buffer("frequencies", torch.linspace(0.2, 2.0, _FREQUENCIES))
        self.level = nn.Linear(2 * _FREQUENCIES, 32)
        self.label = nn.Linear(1, 32, bias=False)
        self.context = nn.Linear(32, depth * width + 2 * dim)
        self.enter = nn.Linear(dim, width)
        self.blocks = nn.ModuleList(_Block(width) for _ in range(depth))
        self.leave = nn.Linear(width, dim)
        for layer in (self.label, self.context, self.leave):
            for parameter in layer.parameters():
                nn.init.zeros_(parameter)

    def forward(self, z: Tensor, sigma: Tensor, label: Tensor | None = None) -> Tensor:
        """Denoise `... x r` points. `sigma` and `label` broadcast to `... x 1`."""
        angles = sigma.log() * self.frequencies
        context = self.level(torch.cat([angles.sin(), angles.cos()], dim=-1))
        if label is not None:
            context = context + self.label(label)
        sizes = [self.width] * self.depth + [z.shape[-1]] * 2
        *shifts, skip, gain = self.context(F.silu(context)).split(sizes, dim=-1)

        scale = (self.variance + sigma.square()).rsqrt()
        x = z * scale
        h = self.enter(x)
        for block, shift in zip(self.blocks, shifts):
            h = block(h, shift)
        # On a thin manifold the correction is a large multiple of a small difference.
        correction = (self.leave(h) + skip * x) * gain.exp()
        return (self.variance * x + sigma * self.variance.sqrt() * correction) * scale


class EncoderDecoderDenoiser(MLPDenoiser):
    """D(z) = V psi(V'z), with a learned orthonormal V of `bottleneck` columns."""

    def __init__(self, variance: Tensor, width: int, depth: int, bottleneck: int) -> None:
        super().__init__(variance[:bottleneck], width, depth)
        self.frame = nn.Parameter(torch.eye(len(variance), bottleneck))

    def forward(self, z: Tensor, sigma: Tensor, label: Tensor | None = None) -> Tensor:
        V, triangle = torch.linalg.qr(self.frame)
        V = V * triangle.diagonal().sign()
        return super().forward(z @ V, sigma, label) @ V.T


def build_denoiser(variance: Tensor, width: int, depth: int, bottleneck: int | None) -> MLPDenoiser:
    if bottleneck is None:
        return MLPDenoiser(variance, width, depth)
    return EncoderDecoderDenoiser(variance, width, depth, min(bottleneck, len(variance)))
