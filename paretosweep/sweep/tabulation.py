"""Records as one table. docs/results.md describes every column."""

import json
from collections.abc import Mapping
from typing import Any

import pandas as pd

from paretosweep.sweep.records import Header, Trial

ROUNDING = 1e-6  # a smaller relative change from the baseline is no change
TYPES = {
    "trial": "int64",
    "status": "str",
    "error": "str",
    "method": "str",
    "seed": "int64",
    "on_front": "bool",
    "pruned": "bool",
    "role": "str",
    "start": "str",
    "parents": "str",
    "steps": "int64",
    "best_step": "int64",
    "resumed_from": "int64",
    "seconds": "float64",
    "finished_at": "float64",
    "device": "str",
    "miss": "float64",
    "mlflow_run_id": "str",
}


def tabulate(header: Header, trials: list[Trial], runs: Mapping[str, str]) -> pd.DataFrame:
    findings, axes = header.findings, header.axes
    rows = [_row(header, trial) | {"mlflow_run_id": runs.get(trial.uid)} for trial in trials]
    numbers = [f"{part}_{name}" for part in ("preference", "reference", "noise") for name in findings.objectives]
    numbers += [f"{split}_{name}" for split in ("train", "val", "test") for name in findings.initial]
    types = TYPES | dict.fromkeys(numbers, "float64")
    table = pd.DataFrame(rows)
    table = table.reindex(columns=[*types, *(name for name in table if name not in types)]).astype(types)
    table["finished_at"] = pd.to_datetime(table["finished_at"], unit="s", utc=True).dt.as_unit("ms")
    table["on_front"] = axes.on_front(table)
    if header.job["tune"]:
        table["setting"] = pd.array([trial.setting for trial in trials], dtype="Int64")
        for key in header.job["tune"]["space"]:
            table[f"param_{key}"] = one_type([trial.changes.get(key) for trial in trials])
    return table


def one_type(values: list[Any]) -> list[Any]:
    """The values if a Parquet column can hold them, and else each as JSON."""
    kinds = {float if type(value) is int else type(value) for value in values if value is not None}
    return values if len(kinds) == 1 and kinds <= {float, str, bool} else [json.dumps(value) for value in values]


def _row(header: Header, trial: Trial) -> dict[str, Any]:
    row = {name: getattr(trial, name, None) for name in TYPES}
    row |= {"parents": " ".join(map(str, trial.parents)), "on_front": False}
    for part in ("preference", "reference", "train", "val", "test", "noise"):
        row |= {f"{part}_{name}": value for name, value in getattr(trial, part).items()}
    if trial.usable:
        row["miss"] = trial.ray.miss(trial.val)
    if baseline := header.findings.baseline:
        objectives, before = header.findings.objectives, baseline["val"]
        better = trial.usable and all(trial.val[n] < before[n] - ROUNDING * abs(before[n]) for n in objectives)
        sure = all(high < 0 for _, high in trial.intervals.get("val", {}).values())
        row |= {"beats_baseline": better, "beyond_noise": better and sure}
        for split in ("val", "test"):
            for name in objectives if trial.usable and split in baseline else ():
                row[f"change_{split}_{name}"] = getattr(trial, split)[name] - baseline[split][name]
                for side, bound in zip(("low", "high"), trial.intervals.get(split, {}).get(name, ()), strict=False):
                    row[f"{side}_{split}_{name}"] = bound
    return row
