"""What there is to say about a sweep, for the terminal and the report alike."""

from typing import Any

import pandas as pd

from paretosweep.front.page import format_number
from paretosweep.results.sweep import SweepResults

Table = tuple[list[str], list[list[Any]]]  # column titles, and rows
UNFINISHED = {
    "running": "is running, or its driver was killed",
    "stopped": "was stopped",
    "failed": "ended in an error",
}


def sentences(sweep: SweepResults) -> list[str]:
    header = sweep.header
    lines = [_counts(sweep)]
    if len(sweep.table):
        lines.append(f"Hypervolume {sweep.hypervolume:.5g} on validation, up to {format_values(sweep.worst)}.")
    if header.state != "finished":
        lines.append(f"The sweep {UNFINISHED[header.state]}. The same command resumes it.")
    if header.stopped_by:
        lines.append(f"It ended early ({header.stopped_by}).")
    lines += _hypervolume_by_method(sweep.groups)
    if sweep.tuning and sweep.tuning["best"]:
        lines.append(f"Best of {len(sweep.tuning['settings'])} settings: {format_values(sweep.tuning['best'])}.")
    if sweep.baseline:
        lines.append(_against_baseline(sweep.trials))
    elif not sweep.conflict:
        lines.append("The objectives do not conflict: one model is best at all of them, or within noise of the best.")
    return lines + [note for note in sweep.info.notes if note.startswith("Warning")]


def format_values(values: dict[str, Any]) -> str:
    return ", ".join(f"{name} = {format_number(value)}" for name, value in values.items())


def values_table(sweep: SweepResults, rows: pd.DataFrame, max_columns: int = 8) -> Table:
    """The front's axes on validation; then on test, and the other names, while there is room for them."""
    values = sweep.columns("val")
    has_test = rows[sweep.columns("test")].notna().any(axis=None)
    if has_test and 2 * len(values) <= max_columns:
        values += sweep.columns("test")
    others = [f"val_{name}" for name in sweep.info.initial if name not in sweep.directions]
    values += others[: max(max_columns - len(values), 0)]
    varying = [name for name in ("method", "seed") if sweep.trials[name].nunique() > 1]
    columns = ["trial", *varying, *values]
    titles = [column.replace("_", " ", 1) for column in columns]
    return titles, rows[columns].astype(object).to_numpy().tolist()


def changes_table(sweep: SweepResults) -> Table:
    """Each model's change from the baseline, with its 95% interval."""
    names = sweep.info.objectives
    lines = []
    for row in sweep.trials.to_dict("records"):
        for split in ("val", "test"):
            if pd.notna(row.get(f"change_{split}_{names[0]}")):
                changes = [_change(row, f"{split}_{name}") for name in names]
                lines.append([row["trial"], split, *changes, _verdict(row) if split == "val" else ""])
    return ["trial", "split", *(f"change in {name}" for name in names), "better"], lines


def failures_table(sweep: SweepResults) -> Table:
    failed = sweep.trials[sweep.trials["status"] == "failed"]
    rows = [[" ".join(map(str, group["trial"])), cause] for cause, group in failed.groupby("error", sort=False)]
    return ["failed trials", "cause"], rows


def _counts(sweep: SweepResults) -> str:
    failed = (sweep.trials["status"] == "failed").sum()
    pruned = sweep.trials["pruned"].sum()
    parts = [f"{len(sweep.table)} of {len(sweep.trials)} trials are on the front"]
    if failed:
        parts.append(f"{failed} failed")
    if pruned:
        parts.append(f"{pruned} were pruned")
    return "; ".join(parts) + "."


def _hypervolume_by_method(groups: pd.DataFrame) -> list[str]:
    if len(groups) < 2:
        return []
    lines = []
    for method, volumes in groups.groupby("method", sort=False)["hypervolume"]:
        spread = f" ± {volumes.std():.2g} over {len(volumes)} seeds" if len(volumes) > 1 else ""
        lines.append(f"{method}: hypervolume {volumes.mean():.5g}{spread}.")
    return lines


def _against_baseline(trials: pd.DataFrame) -> str:
    if trials.empty or not trials["beats_baseline"].any():
        return "None is better than the baseline on every objective."
    better = f"{trials['beats_baseline'].sum()} of {len(trials)} models beat the baseline on every validation objective"
    if not trials["beyond_noise"].any():
        return f"{better}, but only within noise: for each of them, a 95% interval includes no change."
    return f"{better}; {trials['beyond_noise'].sum()} of them beyond noise, by paired 95% intervals."


def _change(row: dict[str, Any], column: str) -> str:
    change = f"{row[f'change_{column}']:+.3g}"
    if f"low_{column}" not in row:
        return change
    return f"{change} [{row[f'low_{column}']:+.2g}, {row[f'high_{column}']:+.2g}]"


def _verdict(row: dict[str, Any]) -> str:
    if row["beyond_noise"]:
        return "yes"
    return "within noise" if row["beats_baseline"] else "no"
