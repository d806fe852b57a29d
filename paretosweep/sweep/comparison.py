"""Sweeps or methods side by side, against one `worst` corner."""

import os
from collections.abc import Mapping

import pandas as pd

from paretosweep.errors import InputError, suggest
from paretosweep.sweep.continuation import data_differences
from paretosweep.sweep.results import Front, load
from paretosweep.sweep.storage import write_output
from paretosweep.sweep.summary import corner


class Comparison:
    """`table` has a row per sweep and method, best first, with means over its seeds."""

    def __init__(self, fronts: list[Front], worst: Mapping[str, float]) -> None:
        first, self.axes = fronts[0], fronts[0].axes
        for front in fronts:
            label = front.records.folder.label
            if _judged_by(front) != _judged_by(first):
                raise InputError(
                    f"Sweeps with different objectives cannot be compared: {first.records.folder.label} has "
                    f"{_judged_by(first)}, but {label} has {_judged_by(front)}."
                )
            if front.table.empty:
                raise InputError(f"{label} has no finished trial to compare. Leave it out.")
        for name in worst.keys() - first.directions.keys():
            raise InputError(f"--worst: {name!r} is not an axis of the front. {suggest(name, first.directions)}")
        self.entries = {
            f"{front.records.folder.label} ({method})": (front, rows)
            for front in fronts
            for method, rows in front.comparable.groupby("method", sort=False)
        }
        groups = [group for _, rows in self.entries.values() for _, group in rows.groupby("seed")]
        agreed = {n: v for n, v in first.header.job["worst"].items() if all(f.worst[n] == v for f in fronts)}
        self.worst = self.axes.worst(pd.concat([g[self.axes.on_front(g)] for g in groups]), agreed | dict(worst))
        table = pd.DataFrame([self._row(front, rows, first) for front, rows in self.entries.values()])
        self.table = table.dropna(axis=1, how="all").sort_values("hypervolume", ascending=False, ignore_index=True)

    def _row(self, front: Front, rows: pd.DataFrame, first: Front) -> dict:
        seeds = [group for _, group in rows.groupby("seed")]
        val, test = (
            pd.Series([self.axes.hypervolume(g, self.worst, split) for g in seeds]) for split in ("val", "test")
        )
        return {
            "sweep": front.records.folder.label,
            "method": rows["method"].iloc[0],
            "trials": len(rows),
            "front": int(self.axes.on_front(rows).sum()),
            "hypervolume": val.mean(),
            "spread": val.std(),
            "test_hypervolume": test.mean(),
            "seconds": rows["seconds"].sum(),
            "same_data": not data_differences(first.header.findings.data, front.header.findings.data),
        }

    @property
    def sentences(self) -> list[str]:
        lines = [f"All hypervolumes reach up to the worst corner {corner(self.worst)}."]
        if others := list(dict.fromkeys(self.table["sweep"][~self.table["same_data"]])):
            lines.append(f"Different data from the first sweep's, so not like for like: {', '.join(others)}.")
        return lines

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the overlaid fronts as one HTML page."""
        from paretosweep.sweep.report import comparison_report

        write_output(path, comparison_report(self).encode())


def _judged_by(front: Front) -> str:
    axes = ", ".join(f"{name}: {direction}" for name, direction in sorted(front.directions.items()))
    return f"the objectives {sorted(front.header.findings.objectives)} and the front {{{axes}}}"


def compare(*sweeps: Front | str | os.PathLike[str], worst: Mapping[str, float] | None = None) -> Comparison:
    """Score sweeps, and the methods within them, against one common corner."""
    if not sweeps:
        raise InputError("Name at least one sweep to compare.")
    return Comparison([sweep if isinstance(sweep, Front) else load(sweep) for sweep in sweeps], worst or {})
