"""What a prior has learned, for a user to read before spending an experiment."""

import textwrap
import warnings
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from torch import Tensor

from .._utils import evenly
from ..designs.schema import Schema
from ..designs.space import DesignSpace
from .screening import Validity, ask_validity

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NEW_BEYOND = 0.1  # In units of the table's spacing; a nearer design counts as a copy of a row.


@dataclass(frozen=True)
class PriorReport:
    """The result of `prior.report()`.

    Attributes:
        detected: The table's rules, a line each.
        intrinsic_dimension: An estimate of the manifold's dimension.
        novelty: The samples' median distance to the table, in units of its own spacing.
            Fresh draws from the table's distribution would score about 1.
        share_new: The share of samples that are not near-copies of a row.
        share_valid: The share that pass the user's check, if one was given.
        memorized: Whether the samples are mostly near-copies of the rows.
    """

    detected: list[str]
    intrinsic_dimension: float
    novelty: float
    share_new: float
    share_valid: float | None
    memorized: bool
    _points: tuple[Tensor, Tensor] = field(repr=False, compare=False)

    def __str__(self) -> str:
        lines = [
            *self.detected,
            f"intrinsic dimension: about {self.intrinsic_dimension:.1f}",
            f"new samples: {self.share_new:.0%}, typically {self.novelty:.2f} spacings from a row",
        ]
        if self.share_valid is not None:
            lines.append(f"samples passing the check: {self.share_valid:.0%}")
        if self.memorized:
            lines.append("warning: the prior has memorized the rows")
        return "\n".join(textwrap.fill(line, 100, subsequent_indent="    ") for line in lines)

    def plot(self) -> "Figure":
        """Samples over the table's rows, on pairs of principal components. Needs matplotlib."""
        from matplotlib.figure import Figure

        rank = self._points[0].shape[-1]
        pairs = [(0, min(1, rank - 1))] + [(i, i + 1) for i in (2, 4) if i + 1 < rank]
        figure = Figure(figsize=(4 * len(pairs), 4), layout="constrained")
        for axes, (i, j) in zip(figure.subplots(1, len(pairs), squeeze=False)[0], pairs):
            for z, label, colour in zip(self._points, ("table", "samples"), ("0.7", "C1")):
                axes.scatter(z[:, i], z[:, j], s=6, color=colour, label=label)
            axes.set(xlabel=f"component {i + 1}", ylabel=f"component {j + 1}")
        figure.axes[0].legend()
        return figure


def _describe(schema: Schema) -> list[str]:
    def names(indices: tuple[int, ...]) -> str:
        return ", ".join(schema.names[j] for j in indices)

    groups: dict[str, tuple[int, ...]] = {}
    for j, c in enumerate(schema.columns):
        traits = {
            c.kind: True,
            "non-negative": c.lower >= 0 and c.kind in ("float", "integer"),
            "exact zeros": c.sparse,
            "log scale": c.log,
            f"in steps of {c.step:g}": c.step > 0 and c.kind == "float",
        }
        title = ", ".join(trait for trait, holds in traits.items() if holds)
        groups[title] = (*groups.get(title, ()), j)
    lines = [f"{title}: {names(indices)}" for title, indices in groups.items()]
    lines += [f"sum of {s.total:g}: {names(s.columns)}" for s in schema.sums]
    lines += [f"{p.least} to {p.most} non-zero: {names(p.columns)}" for p in schema.parts]
    if len(schema.relations):
        lines.append(f"exact linear relations: {len(schema.relations)}")
    if len(schema.orders):
        shown = [
            f"{schema.names[i]} {'>' if strict else '>='} {schema.names[j]}"
            for i, j, strict in schema.orders[:6].tolist()
        ]
        lines.append(f"column orders: {len(schema.orders)}, such as {', '.join(shown)}")
    return lines


def build_report(space: DesignSpace, samples: Tensor, validity: Validity | None) -> PriorReport:
    distance = space.nearest_rows(samples)[1]
    novelty = float(distance.median())
    memorized = novelty < 0.25
    if memorized:
        warnings.warn(
            f"The prior has memorized the table: samples lie {novelty:.2f} spacings from a row. "
            "Add rows or train for fewer steps; as it is, a PoolPrior would do as well.",
            stacklevel=3,
        )
    return PriorReport(
        [f"{len(space.rows)} rows, {len(space.schema.columns)} columns", *_describe(space.schema)],
        space.intrinsic_dimension,
        novelty,
        float((distance > NEW_BEYOND).double().mean()),
        None if validity is None else float(ask_validity(validity, samples).double().mean()),
        memorized,
        (space.encode(evenly(space.rows, 5000)).cpu(), space.encode(samples).cpu()),
    )
