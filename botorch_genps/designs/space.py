"""A table with its schema and its geometry."""

from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from .._utils import evenly
from .detection import detect_schema
from .encoding import Encoding
from .reading import read_table
from .schema import Schema
from .spec import TableSpec

_CHUNK = 8192


def nearest(queries: Tensor, points: Tensor, k: int = 1) -> tuple[Tensor, Tensor]:
    """Distances to, and indices of, each query's `k` nearest points, in bounded memory."""
    distances, indices = [], []
    for block in queries.split(1024):
        found = [
            torch.cdist(block, chunk).topk(min(k, len(chunk)), largest=False)
            for chunk in points.split(_CHUNK)
        ]
        best = torch.cat([f.values for f in found], dim=-1).topk(k, largest=False)
        where = torch.cat([f.indices + i * _CHUNK for i, f in enumerate(found)], dim=-1)
        distances.append(best.values)
        indices.append(where.gather(-1, best.indices))
    return torch.cat(distances), torch.cat(indices)


def _neighbour_distances(points: Tensor) -> Tensor:
    """From up to 1,000 points to their ten nearest distinct points."""
    points = points.unique(dim=0)
    return nearest(evenly(points, 1000), points, min(11, len(points)))[0][:, 1:].clamp_min(1e-9)


class DesignSpace:
    """The rows of a table, and the latent coordinates in which priors model them.

    Latent coordinates are the principal components of the features, without the directions
    that have no variance, and partly whitened: thin directions are enlarged so that they
    are learned, but stay thinner than the main ones.

    Args:
        rows: `n x d`, float64, in the user's units.
        mean: Of the features.
        axes: `r x f` principal directions of the features.
        spread: The features' standard deviation along each axis.
    """

    def __init__(
        self, encoding: Encoding, rows: Tensor, mean: Tensor, axes: Tensor, spread: Tensor
    ) -> None:
        self.schema, self.encoding, self.rows = encoding.schema, encoding, rows
        self.mean, self.axes, self.spread = mean, axes, spread
        self.variance = spread**1.5 / (spread**1.5).mean()
        stretch = (spread / self.variance.sqrt())[:, None]
        self.to_features, self._to_latent = axes * stretch, (axes / stretch).T

    @classmethod
    def from_designs(cls, designs: Any, spec: TableSpec | None, min_rows: int) -> Self:
        if not isinstance(spec, TableSpec | None):
            raise TypeError(f"spec must be a TableSpec, got {type(spec).__name__}.")
        table = read_table(designs, spec or TableSpec(), min_rows)
        schema = detect_schema(table, spec or TableSpec())
        rows = torch.as_tensor(table.values, device=getattr(designs, "device", None))
        if (rows == rows[0]).all():
            raise ValueError("All rows of designs are the same. Give a table of distinct designs.")
        encoding = Encoding.fit(schema, rows)
        sums = [encoding.encode(chunk).sum(0) for chunk in rows.split(_CHUNK)]
        mean = torch.stack(sums).sum(0) / len(rows)
        covariance = mean.new_zeros(len(mean), len(mean))
        for chunk in rows.split(_CHUNK):
            centred = encoding.encode(chunk) - mean
            covariance.addmm_(centred.T, centred, alpha=1 / len(rows))
        variance, axes = (t.flip(-1) for t in torch.linalg.eigh(covariance))
        kept = variance > 1e-10 * variance[0]
        return cls(encoding, rows, mean, axes.T[kept].contiguous(), variance[kept].sqrt())

    def encode(self, X: Tensor) -> Tensor:
        return (self.encoding.encode(X.to(self.rows)) - self.mean) @ self._to_latent

    def features(self, z: Tensor) -> Tensor:
        return z.to(self.mean) @ self.to_features + self.mean

    def decode(self, z: Tensor) -> Tensor:
        return self.encoding.decode(self.features(z))

    @cached_property
    def latent_rows(self) -> Tensor:
        return torch.cat([self.encode(chunk).float() for chunk in self.rows.split(_CHUNK)])

    @cached_property
    def _row_features(self) -> Tensor:
        return torch.cat([self.encoding.encode(chunk) for chunk in self.rows.split(_CHUNK)])

    @cached_property
    def spacing(self) -> float:
        """The median distance from a row to the next, in feature units."""
        return float(_neighbour_distances(self._row_features)[:, 0].median())

    @cached_property
    def intrinsic_dimension(self) -> float:
        """The nearest-neighbour maximum-likelihood estimate of Levina and Bickel (2004)."""
        # The gaps around exact zeros would break the table into clusters, which read as points.
        chunks = [self.encoding.encode(chunk, gaps=False) for chunk in self.rows.split(_CHUNK)]
        distances = _neighbour_distances(torch.cat(chunks))
        growth = (distances[:, -1:] / distances[:, :-1]).log().mean().nan_to_num()
        return min(float(1 / growth), float(len(self.spread)))

    def nearest_rows(self, X: Tensor) -> tuple[Tensor, Tensor]:
        """Each design's nearest row, and the distance to it in units of `spacing`."""
        features = self.encoding.encode(X.to(self.rows))
        index = nearest(features, self._row_features)[1][:, 0]
        return index, (features - self._row_features[index]).norm(dim=-1) / self.spacing

    def state(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        return self.schema.to_json(), {
            "relations": self.schema.relations,
            "orders": self.schema.orders,
            "centre": self.encoding.centre,
            "scale": self.encoding.scale,
            "rows": self.rows,
            "mean": self.mean,
            "axes": self.axes,
            "spread": self.spread,
        }

    @classmethod
    def from_state(cls, stored: dict[str, Any], tensors: dict[str, Tensor]) -> Self:
        schema = Schema.from_json(stored, tensors["relations"].cpu(), tensors["orders"].cpu())
        encoding = Encoding(schema, tensors["centre"], tensors["scale"])
        return cls(encoding, *(tensors[name] for name in ("rows", "mean", "axes", "spread")))
