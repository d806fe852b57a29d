"""What there is to say about a sweep, for the terminal and the report alike."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from paretosweep.errors import InputError
from paretosweep.front.bounds import Bound
from paretosweep.front.page import format_number
from paretosweep.front.table import eligible
from paretosweep.results.sweep import SweepResults

Table = tuple[list[str], list[list[Any]]]  # column titles, and rows
# Fractions of the way from the untrained model to the best value:
ROUNDING = 0.005
NEGLIGIBLE = 0.05
SPLIT_TITLES = {"val": "validation", "calibration": "calibration", "test": "test"}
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
        lines.append(_against_baseline(sweep))
    else:
        lines += _about_conflict(sweep)
    lines += _about_bounds(sweep)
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
    labels = ["trial", *varying]
    titles = [column.replace("_", " ", 1) for column in labels + values]
    lines = []
    for row in rows.to_dict("records"):
        lines.append([row[label] for label in labels] + [_with_interval(row, column) for column in values])
    return titles, lines


def model_table(sweep: SweepResults, row: pd.Series) -> Table:
    """One model's values on each split that it was not trained on."""
    splits = [split for split in SPLIT_TITLES if split in sweep.info.data]
    values = row.to_dict()
    lines = [[name, *(_with_interval(values, f"{split}_{name}") for split in splits)] for name in sweep.info.initial]
    return ["", *(SPLIT_TITLES[split] for split in splits)], lines


def certificate(sweep: SweepResults, row: pd.Series, where: Sequence[str]) -> list[str]:
    """Whether the picked model's bounds are certified, with their intervals."""
    if not where:
        return []
    bounds = [Bound.parse(text) for text in where]
    if row["certified"]:
        lines = [f"Certified at {row['confidence'] * 100:g}% confidence, on calibration rows that nothing else saw:"]
        prefix = "certified_{}_"
    else:
        reason = "--confidence is 0" if "calibration" in sweep.info.data else "the problem has no calibration rows"
        lines = [f"Not certified, since {reason}. On the validation rows, which chose the model:"]
        prefix = "{}_val_"
    for bound in bounds:
        value = row[f"calibration_{bound.name}" if row["certified"] else f"val_{bound.name}"]
        lower, upper = (row[prefix.format(side) + bound.name] for side in ("lower", "upper"))
        interval = "" if math.isnan(lower) else f", with the interval {lower:.4g} to {upper:.4g}"
        lines.append(f"  {bound}: it is {value:.4g}{interval}")
    return lines


def changes_table(sweep: SweepResults) -> Table:
    """Each model's change from the baseline, with its 95% interval."""
    names = sweep.info.objectives
    lines = []
    for row in sweep.trials.to_dict("records"):
        for split in SPLIT_TITLES:
            if pd.notna(row.get(f"change_{split}_{names[0]}")):
                changes = [_change(row, f"{split}_{name}") for name in names]
                lines.append([row["trial"], split, *changes, _verdict(row) if split == sweep.header.held_out else ""])
    return ["trial", "split", *(f"change in {name}" for name in names), "better"], lines


def failures_table(sweep: SweepResults) -> Table:
    failed = sweep.trials[sweep.trials["status"] == "failed"]
    rows = [[" ".join(map(str, group["trial"])), cause] for cause, group in failed.groupby("error", sort=False)]
    return ["failed trials", "cause"], rows


def _counts(sweep: SweepResults) -> str:
    failed = (sweep.trials["status"] == "failed").sum()
    pruned = sweep.trials["pruned"].sum()
    parts = [f"{len(sweep.table)} of {len(sweep.trials)} trials are on the front"]
    interpolated = (sweep.trials["role"] == "interpolated").sum()
    if interpolated:
        parts.append(f"{interpolated} are interpolated")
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


def _against_baseline(sweep: SweepResults) -> str:
    trials = sweep.trials
    if trials.empty or not trials["better_on_val"].any():
        return "None is better than the baseline on every objective."
    on_val = f"{trials['better_on_val'].sum()} of {len(trials)} models have lower validation losses than the baseline"
    held_out = sweep.header.held_out
    if held_out is None:
        return f"{on_val}. Those rows chose them, so give the problem test or calibration rows to confirm it."
    if not sweep.info.has_data:
        return f"{trials['beats_baseline'].sum()} of {len(trials)} models beat the baseline on every objective."
    sure = trials["beyond_noise"].sum()
    if sure:
        return f"{on_val}. {sure} of them beat it on the {held_out} rows too, beyond noise by paired 95% intervals."
    if trials["beats_baseline"].any():
        return f"{on_val}, but on the {held_out} rows only within noise: a paired 95% interval includes no change."
    return f"{on_val}, but none is better on the {held_out} rows."


def _about_conflict(sweep: SweepResults) -> list[str]:
    """That objectives do not conflict is said only if the intervals rule out a trade-off worth having."""
    rows = sweep.trials[eligible(sweep.trials) & ~sweep.trials["role"].isin(["tune", "interpolated"])]
    rays = rows.filter(regex="^(preference|reference)_").drop_duplicates()
    if len(rays) <= max(len(sweep.info.objectives), 2) or len(sweep.directions) < 2:
        return []
    points = sweep.axes.points(sweep.table)
    shortfall = points - points.min(axis=0)
    noise = np.nan_to_num(np.abs(sweep.axes.points(sweep.table, "noise")))
    progress = sweep.axes.point(sweep.info.initial) - points.min(axis=0)
    is_best_at_all = (shortfall <= np.maximum(noise, ROUNDING * progress)).all(axis=1)
    is_surely_close = (shortfall + 2 * noise <= NEGLIGIBLE * progress).all(axis=1)
    if (is_best_at_all & is_surely_close).any():
        return ["The objectives do not conflict: one model is close to the best at all of them, beyond noise."]
    if is_best_at_all.any():
        return ["One model is within noise of the best on every axis. The validation rows cannot show a trade-off."]
    return []


def _about_bounds(sweep: SweepResults) -> list[str]:
    texts = sweep.header.job["bounds"]
    if not texts or sweep.table.empty:
        return []
    try:
        sweep.pick(where=texts, confidence=0)
    except InputError as error:
        return [str(error)]
    return []


def _with_interval(row: dict[str, Any], column: str) -> Any:
    half_width = row[f"upper_{column}"] - row[column]
    if math.isnan(half_width):
        return row[column]
    return f"{format_number(row[column])} ± {half_width:.2g}"


def _change(row: dict[str, Any], column: str) -> str:
    change = f"{row[f'change_{column}']:+.3g}"
    if f"low_{column}" not in row:
        return change
    return f"{change} [{row[f'low_{column}']:+.2g}, {row[f'high_{column}']:+.2g}]"


def _verdict(row: dict[str, Any]) -> str:
    if row["beyond_noise"]:
        return "yes"
    return "within noise" if row["beats_baseline"] else "no"
