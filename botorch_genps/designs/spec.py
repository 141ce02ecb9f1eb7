"""What a user can say about a table, where detection would guess otherwise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .._utils import check_choice, check_count, check_positive

KINDS = ("float", "integer", "boolean", "categorical", "constant")


@dataclass(frozen=True, kw_only=True)
class TableSpec:
    """Overrides for the rules detected in a table. Anything left out is detected.

    The columns of an array or tensor are named `x0`, `x1`, and so on.

    Args:
        ignore: Columns that are not part of a design, such as an ID or a comment.
        kinds: "float", "integer", "boolean", "categorical" or "constant", by column.
        bounds: The `(lower, upper)` limits of a column. They must contain its values.
        precision: The step that a lab can make, by column or for every float column.
        nonnegative: Whether a column must stay at or above zero.
        sparse: Whether a column has exact zeros that mean "absent".
        log: Whether a column is modelled by its logarithm.
        sums: Every group of columns with a fixed sum; `[]` for none.
        max_nonzero: The most parts that a design may have.
        relations: Whether to enforce the other exact linear relations of the rows.
        orders: Whether to keep one column above another where every row does.
        decimal: The decimal mark of numbers stored as text, "." or ",".

    Example:
        >>> spec = TableSpec(ignore=["id"], kinds={"oven": "categorical"}, precision=0.01)
    """

    ignore: Sequence[str] = ()
    kinds: Mapping[str, str] = field(default_factory=dict)
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    precision: Mapping[str, float] | float | None = None
    nonnegative: Mapping[str, bool] = field(default_factory=dict)
    sparse: Mapping[str, bool] = field(default_factory=dict)
    log: Mapping[str, bool] = field(default_factory=dict)
    sums: Sequence[Sequence[str]] | None = None
    max_nonzero: int | None = None
    relations: bool = True
    orders: bool = True
    decimal: str = "."

    def __post_init__(self) -> None:
        if isinstance(self.ignore, str):
            raise TypeError(f"ignore must be a list of names: write ignore=[{self.ignore!r}].")
        if any(isinstance(group, str) for group in self.sums or ()):
            raise TypeError("sums must be a list of groups, such as sums=[['a', 'b', 'c']].")
        check_choice("decimal", self.decimal, (".", ","))
        for name, kind in self.kinds.items():
            check_choice(f"kinds[{name!r}]", kind, KINDS)
        if isinstance(self.precision, Mapping):
            for name, step in self.precision.items():
                check_positive(f"precision[{name!r}]", step)
        elif self.precision is not None:
            check_positive("precision", self.precision)
        if self.max_nonzero is not None:
            check_count("max_nonzero", self.max_nonzero)

    def check_names(self, columns: Sequence[str]) -> None:
        """Refuse an override of a column that the table does not have."""
        named = {
            "kinds": self.kinds,
            "bounds": self.bounds,
            "precision": self.precision if isinstance(self.precision, Mapping) else (),
            "nonnegative": self.nonnegative,
            "sparse": self.sparse,
            "log": self.log,
            "sums": [name for group in self.sums or () for name in group],
        }
        for argument, names in named.items():
            if unknown := [name for name in names if name not in columns]:
                raise ValueError(f"TableSpec.{argument} names {unknown}, which the table lacks.")
