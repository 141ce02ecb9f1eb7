"""Read a table as people save it, and refuse what cannot be read without guessing."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from pandas.api import types

from .spec import TableSpec

MAX_ROWS, MAX_COLUMNS, MAX_LABELS = 5_000_000, 2_000, 200

_MISSING = {"", "na", "n/a", "nan", "null", "-", "--", "?", "#n/a"}
_NUMBER_LIKE = r"[<>~=$€£(']*\s*[-+]?\d[\d\s.,']*\s*[%$€£)-]?"
_NUMBER_WITH_UNIT = r"[-+]?\d*[.,]\d+\s*[^\d\s]{1,6}|[-+]?\d+\s+[^\d\s]{1,6}"
_ID_NAME = re.compile(r"(?i)(^|[\W_])(id|index|identifier)($|[\W_])|^Unnamed: \d+$")

Label = str | int | float | bool


@dataclass(frozen=True)
class Table:
    """`n x d` float64 values. A column with labels holds indices into them."""

    names: list[str]
    values: np.ndarray
    labels: dict[str, tuple[Label, ...]]
    single_precision: bool


def clean_text(value: Any) -> Any:
    """Text without padding or invisible marks; other values as they are."""
    if not isinstance(value, str):
        return value
    return unicodedata.normalize("NFC", re.sub("[\ufeff\u200b]", "", value)).strip()


def tidy(frame: pd.DataFrame, argument: str) -> pd.DataFrame:
    """The frame without padding, empty rows or empty columns."""
    columns: dict[str, pd.Series] = {}
    for position, header in enumerate(frame.columns):
        cells = frame.iloc[:, position]
        if not types.is_numeric_dtype(cells):
            declared = isinstance(cells.dtype, pd.CategoricalDtype)
            cells = cells.astype(object).map(clean_text).astype(object)
            cells = cells.mask(cells.isin([""]))
            cells = cells.astype("category") if declared else cells
        if cells.isna().all():
            continue
        name = clean_text(str(header))
        if name in columns:
            raise ValueError(f"{argument} has two columns named {name!r}. Rename or drop one.")
        columns[name] = cells.reset_index(drop=True)
    tidied = pd.DataFrame(columns, copy=False)
    if columns:
        tidied.index = frame.index
    empty = tidied.isna().all(axis=1)
    return tidied[~empty.to_numpy()] if empty.any() else tidied


def refuse_cells(bad: Any, cells: pd.Series, problem: str, cure: str) -> None:
    """Raise an error that names the first of the `bad` cells, if there is one."""
    bad = np.asarray(bad, dtype=bool)
    if bad.any():
        at = int(bad.argmax())
        raise ValueError(
            f"Column {cells.name!r} has {problem} in row {cells.index[at]} "
            f"({str(cells.iloc[at])!r}; {bad.sum()} in all). {cure}"
        )


def _parse(cells: pd.Series, decimal: str) -> pd.Series:
    """The cells as floats, with NaN where they are not numbers."""
    if types.is_numeric_dtype(cells):
        return cells.astype(float)

    def number(cell: Any) -> float:
        if isinstance(cell, str):
            if "_" in cell or (decimal == "," and "." in cell):
                return np.nan
            cell = cell.replace("\u2212", "-").replace(decimal, ".")
        try:
            return float(cell)
        except (TypeError, ValueError):
            return np.nan

    return cells.astype(object).map(number).astype(float)


def read_numbers(cells: pd.Series, decimal: str = ".") -> np.ndarray:
    refuse_cells(cells.isna(), cells, "a missing (NaN) value", "Fill it in or drop the row.")
    numbers = _parse(cells, decimal)
    if numbers.isna().any():
        text = cells.astype(str)
        refuse_cells(
            numbers.isna() & text.str.fullmatch(r"[-+]?\d*,\d+([eE][-+]?\d+)?"),
            cells,
            "a comma in a number",
            "If it is a decimal comma, read the file with decimal=',' or pass "
            "TableSpec(decimal=','). If it separates thousands, read it with thousands=','.",
        )
        refuse_cells(
            numbers.isna(),
            cells,
            "a value that is not a plain number",
            "Correct it or drop the row. If the column holds labels, pass "
            f"TableSpec(kinds={{{cells.name!r}: 'categorical'}}).",
        )
    refuse_cells(np.isinf(numbers), cells, "an infinite value", "Correct it or drop the row.")
    return numbers.to_numpy()


def _is_numeric(cells: pd.Series, decimal: str) -> bool:
    """Whether a column is meant as numbers, however badly they were typed."""
    if types.is_numeric_dtype(cells):
        return True
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return False
    text = cells.dropna().astype(str)
    text = text[~text.str.lower().isin(_MISSING)]
    numeric = _parse(text, decimal).notna()
    numeric |= text.str.fullmatch(_NUMBER_LIKE) | text.str.fullmatch(_NUMBER_WITH_UNIT)
    return bool(numeric.mean() >= 0.5 or text[numeric].nunique() > max(5, text.nunique() / 2))


def _refuse_identifier(name: str, kind: str) -> None:
    raise ValueError(
        f"Column {name!r} looks like an ID, a date or free text, not part of a design. Drop it "
        f"or pass TableSpec(ignore=[{name!r}]). To keep it, pass "
        f"TableSpec(kinds={{{name!r}: {kind!r}}})."
    )


def _read_labels(cells: pd.Series, declared: bool) -> tuple[np.ndarray, tuple[Label, ...]]:
    name = str(cells.name)
    if not declared and cells.nunique() > max(8, len(cells) / 3):
        _refuse_identifier(name, "categorical")
    refuse_cells(cells.isna(), cells, "a missing label", "Fill it in or drop the row.")
    cells = cells.astype(object).infer_objects()
    codes, labels = pd.factorize(cells if types.is_numeric_dtype(cells) else cells.map(str), True)
    if len(labels) > MAX_LABELS:
        raise ValueError(
            f"Column {name!r} has {len(labels)} categories; the limit is {MAX_LABELS}. "
            f"Merge the rare ones, or pass TableSpec(ignore=[{name!r}])."
        )
    spellings: dict[str, Label] = {}
    for label in () if declared else labels:
        plain = unicodedata.normalize("NFKC", str(label)).casefold().rstrip(".")
        if (other := spellings.setdefault(plain, label)) != label:
            raise ValueError(
                f"Column {name!r} has both {other!r} and {label!r}. Spell them alike, or if they "
                f"differ, pass TableSpec(kinds={{{name!r}: 'categorical'}})."
            )
    return codes.astype(float), tuple(labels.tolist())


def _read_column(cells: pd.Series, spec: TableSpec) -> tuple[np.ndarray, tuple[Label, ...]]:
    name = str(cells.name)
    kind = spec.kinds.get(name)
    if types.is_bool_dtype(cells) or not types.is_numeric_dtype(cells):
        words = cells.astype(str).str.lower()
        if kind in (None, "boolean") and words.isin(["true", "false"]).all():
            return (words == "true").to_numpy(float), (False, True)
    if kind in ("float", "integer") or (kind != "categorical" and _is_numeric(cells, spec.decimal)):
        return read_numbers(cells, spec.decimal), ()
    return _read_labels(cells, kind is not None or isinstance(cells.dtype, pd.CategoricalDtype))


def _counts_rows(name: str, values: np.ndarray) -> bool:
    if len(values) < 10 or (values != values.round()).any():
        return False
    if _ID_NAME.search(name):
        return len(np.unique(values)) > len(values) / 3
    return values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _refuse_misread_header(frame: pd.DataFrame) -> None:
    names = list(frame.columns)
    if len(names) == 1 and re.search(r"[;\t|]", names[0]):
        raise ValueError(f"designs has the single column {names[0]!r}. Set sep= when reading it.")
    if sum(name.startswith("Unnamed: ") for name in names) > max(1, len(names) / 2):
        raise ValueError(
            "Most columns of designs have no header. If a title stands above the header, "
            "skip it with skiprows= when reading the file."
        )
    for name in names:
        stem, _, suffix = name.rpartition(".")
        if suffix == "1" and stem in names and not stem.isdigit():
            raise ValueError(
                f"Columns {stem!r} and {name!r} look like a repeated header. Rename or drop one."
            )
    if not any(map(types.is_numeric_dtype, frame.dtypes)) and len(names) > 1:
        repeats = np.all([frame[name].astype(str) == name for name in names], axis=0)
        refuse_cells(repeats, frame[names[0]], "the header repeated", "Drop that row.")


def _check_size(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(f"designs must be n x d, one design a row; got shape {shape}.")
    for count, limit, unit in zip(shape, (MAX_ROWS, MAX_COLUMNS), ("rows", "columns")):
        if count > limit:
            raise ValueError(f"designs has {count:,} {unit}; the limit is {limit:,}. Use fewer.")


def read_table(designs: Any, spec: TableSpec, min_rows: int) -> Table:
    """Turn a DataFrame, array or tensor into numbers and labels."""
    if not isinstance(designs, pd.DataFrame | np.ndarray | torch.Tensor | list):
        raise TypeError(
            f"designs must be a DataFrame, array or tensor, got {type(designs).__name__}. "
            "Read a file with pandas.read_csv first."
        )
    _check_size(tuple(np.shape(designs)))
    named = isinstance(designs, pd.DataFrame)
    if isinstance(designs, pd.DataFrame):
        headers = [clean_text(str(header)) for header in designs.columns]
        if unknown := [name for name in spec.ignore if name not in headers]:
            raise ValueError(f"TableSpec.ignore names {unknown}, which the table lacks.")
        frame = tidy(designs.loc[:, [name not in spec.ignore for name in headers]], "designs")
        _refuse_misread_header(frame)
    else:
        array = designs.detach().cpu().numpy() if torch.is_tensor(designs) else designs
        frame = pd.DataFrame(array).add_prefix("x").drop(columns=list(spec.ignore))
    if len(frame) < min_rows or frame.shape[1] == 0:
        raise ValueError(
            f"designs has {len(frame)} rows and {frame.shape[1]} columns with data; "
            f"at least {min_rows} rows and one column are needed."
        )
    names = list(frame.columns)
    spec.check_names(names)

    values, labels = np.empty(frame.shape), {}
    for j, name in enumerate(names):
        if types.is_complex_dtype(frame[name]):
            raise TypeError(f"Column {name!r} is complex. Split it into two real columns.")
        if types.is_datetime64_any_dtype(frame[name]):
            _refuse_identifier(name, "categorical")
        values[:, j], found = _read_column(frame[name], spec)
        if found:
            labels[name] = found
        elif named and name not in spec.kinds and _counts_rows(name, values[:, j]):
            _refuse_identifier(name, "integer")
    floats = [dtype for dtype in frame.dtypes if types.is_float_dtype(dtype)]
    return Table(names, values, labels, bool(floats) and all(d == np.float32 for d in floats))
