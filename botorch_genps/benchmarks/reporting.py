"""Tables and plots of benchmark results. A user's text stays text in all of them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._utils import write_atomically


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """A spreadsheet would run a cell that starts like a formula, so such text is quoted."""

    def as_text(cell: Any) -> Any:
        risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{cell}" if risky else cell

    text = {
        name: frame[name].map(as_text) for name in frame.select_dtypes(exclude=["number", bool])
    }
    write_atomically(
        path, frame.assign(**text).rename(columns=as_text).to_csv(index=False).encode()
    )


def markdown(table: pd.DataFrame) -> str:
    def row(cells: Any) -> str:
        escaped = (re.sub(r"([\\|<>*`\[\]$])", r"\\\1", " ".join(str(c).split())) for c in cells)
        return "| " + " | ".join(escaped) + " |"

    table = table.reset_index()
    return "\n".join(map(row, [table.columns, ["---"] * table.shape[1], *table.to_numpy()])) + "\n"


def write_table(table: pd.DataFrame, out: Path) -> tuple[pd.DataFrame, str]:
    """Write a table of numbers as figures.csv and summary.md."""
    write_csv(table.reset_index(), out / "figures.csv")
    text = markdown(table.map("{:.3g}".format))
    write_atomically(out / "summary.md", text.encode())
    return table, text


def mean_and_error(values: pd.Series) -> str:
    """The mean and its standard error, saying so if some runs have no value."""
    found = values.dropna()
    if found.empty:
        return "none"
    size = abs(found.mean())
    digits = 1 if size >= 50 else 2 if size >= 0.5 else 3
    text = f"{found.mean():.{digits}f}" + (f" ± {found.sem():.{digits}f}" if len(found) > 1 else "")
    return text if len(found) == len(values) else f"{text} ({len(found)} runs)"


def final_rounds(trials: pd.DataFrame) -> pd.DataFrame:
    return trials.groupby(["task", "method", "seed"], sort=False).tail(1)


def plot_curves(axes: Axes, trials: pd.DataFrame, column: str, label: str) -> None:
    """Each method's mean over seeds by round, in a band of one standard error."""
    for i, (method, runs) in enumerate(trials.groupby("method", sort=False)):
        by_round = runs.groupby("round")[column]
        mean, error = by_round.mean(), by_round.sem().fillna(0)
        style: dict[str, Any] = {"color": f"C{i % 10}", "linestyle": "-" if i < 10 else "--"}
        axes.plot(mean.index, mean, label=str(method), **style)
        axes.fill_between(
            mean.index, mean - error, mean + error, color=style["color"], alpha=0.15, lw=0
        )
    axes.set(xlabel="round", ylabel=label)


def write_report(
    trials: pd.DataFrame, table: pd.DataFrame, panels: Mapping[tuple[str, str], str], out: Path
) -> str:
    """Write trials.csv, summary.md and plot.png, with a panel for each (task, column): label."""
    write_csv(trials, out / "trials.csv")
    text = markdown(table)
    write_atomically(out / "summary.md", text.encode())
    columns = len(panels) if len(panels) <= 3 else -(-len(panels) // 2)
    rows = -(-len(panels) // columns)
    figure = Figure(figsize=(4.6 * columns + 1.8, 3.8 * rows), layout="constrained")
    for i, ((task, column), label) in enumerate(panels.items()):
        axes = figure.add_subplot(rows, columns, i + 1)
        plot_curves(axes, trials[trials["task"] == task], column, label)
        if column == "misgeneration":
            rounds = trials["round"].max()
            axes.plot([0, rounds], [0, 0.15 * rounds], "k:", label="0.15 t")
        axes.set_title(task, parse_math=False)
    lines = {line.get_label(): line for axes in figure.axes for line in axes.lines}
    legend = figure.legend(lines.values(), map(str, lines), loc="outside right upper")
    for entry in legend.get_texts():
        entry.set_parse_math(False)
    figure.savefig(out / "plot.png", dpi=110)
    return text
