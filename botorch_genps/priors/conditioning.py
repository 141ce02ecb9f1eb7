"""Generate under bounds, fixed features and linear constraints.

At each step of the reverse process the denoised estimate is moved onto the conditions, along
the directions in which it is still uncertain. The next step pulls it back to the manifold, and
so the other columns come to agree with the conditions.
"""

import torch
from torch import Tensor

from ..designs.conditions import Conditions
from ..designs.space import DesignSpace


class Projection:
    """Maps latent points to the nearest ones that meet the user's conditions."""

    def __init__(self, space: DesignSpace, conditions: Conditions) -> None:
        self.space = space
        device = space.rows.device
        low, high = space.encoding.box(conditions.lower.to(device), conditions.upper.to(device))
        table_low, table_high = space.encoding.box(*space.schema.bounds.to(device))
        boxed = (low > table_low) | (high < table_high)
        self.levels: dict[int, Tensor] = {}  # The allowed values of a feature.
        for j, levels in conditions.levels.items():
            options = space.rows[:1].repeat(len(levels), 1)
            options[:, j] = levels
            features = space.encoding.encode(options)
            for f in space.encoding.features_of(j):
                self.levels[f] = features[:, f].unique()
                boxed[f] = True
        self.boxed = boxed.nonzero()[:, 0]
        self.low, self.high = low[self.boxed], high[self.boxed]

        self.rows = torch.cat([conditions.equalities, conditions.inequalities]).to(device)
        self.is_equality = torch.arange(len(self.rows), device=device) < len(conditions.equalities)

    def _linearize(self, z: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each condition's miss (`n x k`), its gradient (`n x k x r`), and whether it binds."""
        space, encoding = self.space, self.space.encoding
        features = space.features(z)
        target = features.clone()
        for f, levels in self.levels.items():
            target[:, f] = levels[(features[:, f, None] - levels).abs().argmin(-1)]
        miss = features[:, self.boxed] - target[:, self.boxed].clamp(self.low, self.high)
        jacobian = space.to_features.T[self.boxed].expand(len(z), -1, -1)
        binds = (miss != 0) | (self.low == self.high)
        if len(self.rows):
            excess = encoding.decode(features) @ self.rows[:, :-1].T - self.rows[:, -1]
            slopes = self.rows[:, encoding.numeric] * encoding.slopes(features)[:, None]
            size = slopes.norm(dim=-1).clamp_min(1e-300)
            gradient = slopes / size[..., None] @ space.to_features.T[: len(encoding.numeric)]
            miss = torch.cat([miss, excess / size], dim=-1)
            jacobian = torch.cat([jacobian, gradient], dim=-2)
            binds = torch.cat([binds, (excess < 0) | self.is_equality], dim=-1)
        return miss, jacobian, binds

    def __call__(self, z: Tensor, sigma: float) -> Tensor:
        """Condition N(z, C) on the binding conditions, with C the uncertainty left at `sigma`."""
        variance = self.space.variance
        uncertainty = variance / (variance + sigma**2)
        point, active = z.double(), None
        for _ in range(3):
            miss, jacobian, binds = self._linearize(point)
            active = binds if active is None else active | binds
            if not (miss * active).abs().gt(1e-4).any():
                break
            used = active.any(0)
            miss, jacobian = (miss * active)[:, used], (jacobian * active[..., None])[:, used]
            gram = (jacobian * uncertainty) @ jacobian.mT
            diagonal = gram.diagonal(dim1=-2, dim2=-1)
            diagonal += 1e-6 * diagonal + 1e-9
            point = point - (torch.linalg.solve(gram, miss)[:, None] @ jacobian)[:, 0] * uncertainty
        return point.to(z)
