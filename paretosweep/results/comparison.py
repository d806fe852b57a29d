"""Sweeps or methods side by side, against one hypervolume reference point."""

import itertools
import os
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from paretosweep.errors import InputError, suggest
from paretosweep.front import figures
from paretosweep.front.page import Page
from paretosweep.results.report import add_front_figures, with_hover
from paretosweep.results.summary import Table, format_values
from paretosweep.results.sweep import SweepResults
from paretosweep.store.fingerprints import data_differences
from paretosweep.store.folder import write_output


class Comparison:
    """`table` has a row for each sweep and method, best first, with means over its seeds."""

    def __init__(self, sweeps: Sequence[SweepResults], worst: Mapping[str, float]) -> None:
        _require_comparable(sweeps, worst)
        self._first = sweeps[0]
        self.axes = self._first.axes
        self.entries = {
            f"{sweep.records.folder.label} ({method})": (sweep, rows)
            for sweep in sweeps
            for method, rows in sweep.comparable.groupby("method", sort=False)
        }
        groups = [group for _, rows in self.entries.values() for _, group in rows.groupby("seed")]
        fronts = pd.concat([group[self.axes.on_front(group)] for group in groups])
        self.worst = self.axes.worst(fronts, _common_worst(sweeps) | dict(worst))
        table = pd.DataFrame([self._row(sweep, rows) for sweep, rows in self.entries.values()])
        self.table = table.dropna(axis=1, how="all").sort_values("hypervolume", ascending=False, ignore_index=True)

    @property
    def sentences(self) -> list[str]:
        lines = [f"All hypervolumes reach up to {format_values(self.worst)}."]
        other_data = self.table["sweep"][~self.table["same_data"]].unique()
        if len(other_data):
            lines.append(f"Different data from the first sweep's, so not like for like: {', '.join(other_data)}.")
        return lines

    @property
    def printable(self) -> Table:
        return [column.replace("_", " ") for column in self.table], self.table.to_numpy().tolist()

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the overlaid fronts as one HTML page."""
        series = []
        histories = {}
        for (label, (sweep, rows)), colour in zip(self.entries.items(), itertools.cycle(figures.COLOURS)):
            front = with_hover(sweep, rows[self.axes.on_front(rows)])
            series.append(figures.Series(label, front, {"color": colour, "size": 9}, joined=True))
            histories[label] = self.axes.history(rows, self.worst)

        page = Page("Comparison")
        for sentence in self.sentences:
            page.text(sentence)
        page.table(*self.printable)
        page.heading("The fronts, on validation")
        add_front_figures(page, self.axes, series)
        page.heading("Hypervolume over time")
        page.figures(history=figures.history(histories))
        write_output(path, page.html().encode())

    def _row(self, sweep: SweepResults, rows: pd.DataFrame) -> dict[str, Any]:
        seeds = [group for _, group in rows.groupby("seed")]
        val = pd.Series([self.axes.hypervolume(group, self.worst) for group in seeds])
        test = pd.Series([self.axes.hypervolume(group, self.worst, "test") for group in seeds])
        return {
            "sweep": sweep.records.folder.label,
            "method": rows["method"].iloc[0],
            "trials": len(rows),
            "front": int(self.axes.on_front(rows).sum()),
            "hypervolume": val.mean(),
            "spread": val.std(),
            "test_hypervolume": test.mean(),
            "seconds": rows["seconds"].sum(),
            "same_data": not data_differences(self._first.info.data, sweep.info.data),
        }


def _require_comparable(sweeps: Sequence[SweepResults], worst: Mapping[str, float]) -> None:
    if not sweeps:
        raise InputError("Name at least one sweep to compare.")
    first = sweeps[0]
    for sweep in sweeps:
        label = sweep.records.folder.label
        if _judged_by(sweep) != _judged_by(first):
            raise InputError(
                f"Sweeps with different objectives cannot be compared: {first.records.folder.label} has "
                f"{_judged_by(first)}, but {label} has {_judged_by(sweep)}."
            )
        if sweep.table.empty:
            raise InputError(f"{label} has no finished trial to compare. Leave it out.")
    for name in worst:
        if name not in first.directions:
            raise InputError(f"--worst: {name!r} is not an axis of the front. {suggest(name, first.directions)}")


def _judged_by(sweep: SweepResults) -> str:
    axes = ", ".join(f"{name}: {direction}" for name, direction in sorted(sweep.directions.items()))
    return f"the objectives {sorted(sweep.info.objectives)} and the front {{{axes}}}"


def _common_worst(sweeps: Sequence[SweepResults]) -> dict[str, float]:
    """The values of the first job's `worst` that all sweeps have."""
    given = sweeps[0].header.job["worst"]
    return {name: value for name, value in given.items() if all(sweep.worst[name] == value for sweep in sweeps)}
