"""Sweeps or methods side by side, against one hypervolume reference point."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from paretosweep.errors import InputError, suggest
from paretosweep.front.page import render
from paretosweep.results import page_data
from paretosweep.results.scores import common_worst, method_scores
from paretosweep.results.summary import Table, format_values
from paretosweep.results.sweep import SweepResults
from paretosweep.store.fingerprints import data_differences
from paretosweep.store.folder import write_output


class Comparison:
    """`table` has a row for each sweep and method, best first, with means over its seeds."""

    def __init__(self, sweeps: Sequence[SweepResults], worst: Mapping[str, float]) -> None:
        _require_comparable(sweeps, worst)
        self._sweeps = sweeps
        self._first = sweeps[0]
        self.axes = self._first.axes
        self.entries = {
            f"{sweep.records.folder.label} ({method})": (sweep, rows)
            for sweep in sweeps
            for method, rows in sweep.comparable.groupby("method", sort=False)
        }
        given = [sweep.header.job["worst"] for sweep in sweeps]
        self.worst = common_worst(self.axes, [sweep.trials for sweep in sweeps], given) | dict(worst)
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
        titles, rows = self.printable
        labels = {sweep.records.folder.label: page_data.short_label(sweep.records.folder) for sweep in self._sweeps}
        ranking = [[labels[row[0]], *row[1:]] for row in rows]
        page = render(
            "comparison.html",
            self._page_data(),
            title="Comparison",
            headline=f"{ranking[0][0]} ({ranking[0][1]}) has the largest hypervolume on validation.",
            sentences=[*self._caveats(), *map(page_data.without_paths, self.sentences)],
            ranking=(titles, ranking),
        )
        write_output(path, page.encode())

    def _caveats(self) -> list[str]:
        """How far the lead can be trusted."""
        table = self.table
        if len(table) < 2:
            return []
        lines = []
        if "test_hypervolume" in table and table["test_hypervolume"].idxmax() != 0:
            lines.append("On test, another one leads.")
        spreads = table.reindex(columns=["spread"])["spread"][:2]
        if spreads.isna().any():
            lines.append("Its lead may be luck: it or the runner-up has only one seed.")
        elif table["hypervolume"][0] - table["hypervolume"][1] <= spreads.sum():
            lines.append("Its lead is within the spread between seeds.")
        if "spread" in table:
            lines.append("The table gives means over seeds, while the plots pool the seeds' models.")
        return lines

    def _page_data(self) -> dict[str, Any]:
        names = [
            name for name in page_data.names_of(self._first) if all(name in one.info.initial for one in self._sweeps)
        ]
        splits = ["val", "test"] if "test_hypervolume" in self.table else ["val"]
        groups = {}
        fronts = []
        models = []
        for group, (sweep, rows) in enumerate(self.entries.values()):
            folder = page_data.short_label(sweep.records.folder)
            label = f"{folder} ({rows['method'].iloc[0]})"
            if label in groups:
                label += f" {group + 1}"
            groups[label] = rows
            front = rows[self.axes.on_front(rows)]
            fronts.append(front)
            trials = front["trial"].tolist()
            cells = [[label, seed] for seed in front["seed"].tolist()]
            models += page_data.models(
                front, names, splits, trial=trials, folder=folder, front=True, group=group, cells=cells
            )
        return page_data.frame(self._first, names, pd.concat(fronts)) | {
            "splits": splits,
            "groups": list(groups),
            "columns": ["sweep", "seed"],
            "leadingColumns": 1,
            "models": models,
            "history": page_data.history(self.axes, groups, self.worst),
        }

    def _row(self, sweep: SweepResults, rows: pd.DataFrame) -> dict[str, Any]:
        return {
            "sweep": sweep.records.folder.label,
            "method": rows["method"].iloc[0],
            "trials": len(rows),
            "front": int(self.axes.on_front(rows).sum()),
            **method_scores(self.axes, rows, self.worst),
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
