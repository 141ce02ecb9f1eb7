"""Designs in the user's units <-> features of unit scale that a network can learn."""

import torch
from torch import Tensor

from .schema import Schema

_GAP = 0.5  # Between the codes of an absent part and of the smallest present one.
_SPARSE_SCALE = 0.4
_ONE_HOT = 2.0


class Encoding:
    """One feature for each numeric column, then one for each label of each category.

    A numeric column is warped, then standardized. The warp is the identity, the logarithm,
    or for a sparse column 0 where absent and sign(x) (0.5 + sqrt(|x| / largest)) where present.
    The gap lets a smooth model learn exact zeros.

    Args:
        centre, scale: Of each warped numeric column.
    """

    def __init__(self, schema: Schema, centre: Tensor, scale: Tensor) -> None:
        self.schema, self.centre, self.scale = schema, centre, scale
        columns, device = schema.columns, centre.device
        self.categories = {
            j: len(c.labels) for j, c in enumerate(columns) if c.kind == "categorical"
        }
        numeric = [j for j in range(len(columns)) if j not in self.categories]
        self.numeric = torch.tensor(numeric, dtype=torch.long, device=device)
        self._order = torch.tensor([*numeric, *self.categories], device=device).argsort()
        self._log = torch.tensor([columns[j].log for j in numeric], device=device).bool()
        self._sparse = schema.sparse.to(device)[self.numeric]
        self._lower, upper = schema.bounds.to(device)[:, self.numeric]
        self._largest = torch.maximum(self._lower.abs(), upper.abs()).clamp_min(1e-300)
        self._any_log, self._any_sparse = bool(self._log.any()), bool(self._sparse.any())

    @classmethod
    def fit(cls, schema: Schema, rows: Tensor) -> "Encoding":
        plain = cls(schema, rows.new_zeros(()), rows.new_ones(()))
        warped = plain._warp(rows[:, plain.numeric], gaps=True)
        varies = warped.amax(0) > warped.amin(0)
        scale = warped.std(0, correction=0).where(varies, 1.0).where(~plain._sparse, _SPARSE_SCALE)
        return cls(schema, warped.mean(0).where(varies, warped[0]), scale)

    def _warp(self, x: Tensor, gaps: bool) -> Tensor:
        if self._any_log:
            positive = x.where(self._log, 1.0).maximum(self._lower.where(self._log, 1.0) * 1e-3)
            x = positive.log().where(self._log, x)
        if self._any_sparse:
            share = x / self._largest
            code = share.sign() * (_GAP + share.abs().sqrt()) if gaps else 2 * share
            x = code.where(self._sparse, x)
        return x

    def standardize(self, x: Tensor, gaps: bool = True) -> Tensor:
        """The features of the numeric columns alone."""
        return (self._warp(x, gaps) - self.centre) / self.scale

    def encode(self, X: Tensor, gaps: bool = True) -> Tensor:
        """`... x d` designs to `... x f` features. Without `gaps`, sparse columns stay linear."""
        if not self.categories:
            return self.standardize(X, gaps)
        features = [self.standardize(X[..., self.numeric], gaps)]
        for j, count in self.categories.items():
            codes = torch.arange(count, device=X.device)
            features.append(_ONE_HOT * (X[..., j, None].round() == codes).to(X))
        return torch.cat(features, dim=-1)

    def _unwarp(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The numeric columns, and the slope of each in its feature."""
        x = features * self.scale + self.centre
        slope = self.scale.expand_as(x)
        if self._any_log:
            x = x.clamp_max(700).exp().where(self._log, x)
            slope = slope * x.where(self._log, 1.0)
        if self._any_sparse:
            root = (x.abs() - _GAP).clamp_min(0.02)
            present = (x > _GAP / 2) | ((x < -_GAP / 2) & (self._lower < 0))
            amount = x.sign() * root.square() * self._largest
            # An absent part keeps a slope, so that a gradient can call it in.
            slope = slope * (2 * root.clamp_min(0.2) * self._largest).where(self._sparse, 1.0)
            x = amount.where(present, 0.0).where(self._sparse, x)
        return x, slope

    def slopes(self, features: Tensor) -> Tensor:
        return self._unwarp(features[..., : len(self.numeric)])[1]

    def decode(self, features: Tensor) -> Tensor:
        """`... x f` features to `... x d` designs; differentiable in the numeric columns."""
        numeric, *labels = features.split([len(self.numeric), *self.categories.values()], dim=-1)
        if self._any_log or self._any_sparse:
            x, slope = self._unwarp(numeric.detach())
            x = x + slope * (numeric - numeric.detach())
        else:
            x = numeric * self.scale + self.centre
        if not labels:
            return x
        codes = [block.argmax(-1, keepdim=True).to(x) for block in labels]
        return torch.cat([x, *codes], dim=-1)[..., self._order]

    def features_of(self, column: int) -> range:
        if column not in self.categories:
            start = self.numeric.tolist().index(column)
            return range(start, start + 1)
        start = len(self.numeric) + sum(n for j, n in self.categories.items() if j < column)
        return range(start, start + self.categories[column])

    def box(self, lower: Tensor, upper: Tensor) -> tuple[Tensor, Tensor]:
        """Bounds on the features that express bounds on the designs."""
        low, high = [self.standardize(lower[self.numeric])], [self.standardize(upper[self.numeric])]
        for j, count in self.categories.items():
            codes = torch.arange(count, device=lower.device)
            allowed = _ONE_HOT * ((codes >= lower[j]) & (codes <= upper[j])).to(lower)
            low.append(allowed * (lower[j] == upper[j]))
            high.append(allowed)
        return torch.cat(low), torch.cat(high)
