"""Records as one table. docs/results.md describes every column."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from paretosweep.front.estimates import Estimates
from paretosweep.store.header import Header
from paretosweep.store.trial import Trial, as_matrix

ROUNDING = 1e-6  # a smaller relative change from the baseline is no change
SPLITS = ("train", "val", "test")  # which have columns even where the problem lacks them
TAIL = 0.025  # on each side of an interval
TEXT = pd.StringDtype("pyarrow", na_value=np.nan)  # which is what "str" means from pandas 3 on
TYPES = {
    "trial": "int64",
    "status": TEXT,
    "error": TEXT,
    "method": TEXT,
    "seed": "int64",
    "on_front": "bool",
    "pruned": "bool",
    "role": TEXT,
    "start": TEXT,
    "parents": TEXT,
    "steps": "int64",
    "best_step": "int64",
    "resumed_from": "int64",
    "seconds": "float64",
    "finished_at": "float64",
    "device": TEXT,
    "miss": "float64",
    "mlflow_run_id": TEXT,
}


def tabulate(header: Header, trials: list[Trial], mlflow_runs: Mapping[str, str]) -> pd.DataFrame:
    info = header.info
    splits = [*SPLITS, *info.data.keys() - set(SPLITS)]
    numbers = [f"{part}_{name}" for part in ("preference", "reference") for name in info.objectives]
    numbers += [f"{part}_{name}" for part in (*splits, "noise") for name in info.initial]
    types = TYPES | dict.fromkeys(numbers, "float64")

    table = pd.DataFrame([_row(trial, header) | {"mlflow_run_id": mlflow_runs.get(trial.uid)} for trial in trials])
    further = [name for name in table if name not in types]
    table = table.reindex(columns=[*types, *further]).astype(types)
    table = pd.concat([table, _intervals(trials, splits[1:], list(info.initial))], axis=1).copy()
    table["finished_at"] = pd.to_datetime(table["finished_at"], unit="s", utc=True).dt.as_unit("ms")
    table["on_front"] = header.axes.on_front(table)
    if header.job["tune"]:
        table["setting"] = pd.array([trial.spec.setting for trial in trials], dtype="Int64")
        for key in header.job["tune"]["space"]:
            table[f"param_{key}"] = parquet_column([trial.spec.hyperparameters.get(key) for trial in trials])
    return table


def estimates(trials: list[Trial], split: str, names: list[str]) -> Estimates:
    """These values of the trials on one split, a row for each trial; NaN where one is missing."""
    return Estimates(
        values=as_matrix([trial.result.values(split) for trial in trials], names),
        errors=as_matrix([trial.result.standard_errors.get(split, {}) for trial in trials], names),
        units=min((trial.result.units[split] for trial in trials if split in trial.result.units), default=np.nan),
    )


def parquet_column(values: list[Any]) -> list[Any]:
    """The values if a Parquet column can hold them, and else each as JSON."""
    kinds = {float if type(value) is int else type(value) for value in values if value is not None}
    if len(kinds) == 1 and kinds <= {float, str, bool}:
        return values
    return [json.dumps(value) for value in values]


def _intervals(trials: list[Trial], splits: list[str], names: list[str]) -> pd.DataFrame:
    columns = {}
    for split in splits:
        lower, upper = estimates(trials, split, names).interval(TAIL)
        for i, name in enumerate(names):
            columns[f"lower_{split}_{name}"] = lower[:, i]
            columns[f"upper_{split}_{name}"] = upper[:, i]
    return pd.DataFrame(columns)


def _row(trial: Trial, header: Header) -> dict[str, Any]:
    spec = trial.spec
    result = trial.result
    row = {name: value for name, value in (vars(spec) | vars(result)).items() if name in TYPES}
    row |= {
        "trial": trial.number,
        "parents": " ".join(map(str, spec.parents)),
        "finished_at": trial.finished_at,
        "on_front": False,
    }
    parts = vars(spec.ray) | {split: result.values(split) for split in (*SPLITS, "calibration")}
    parts["noise"] = result.standard_errors.get("val", {})
    for part, values in parts.items():
        row |= {f"{part}_{name}": value for name, value in values.items()}
    if trial.has_model:
        row["miss"] = spec.ray.miss(result.val)
    return row | _baseline_columns(trial, header)


def _baseline_columns(trial: Trial, header: Header) -> dict[str, Any]:
    info = header.info
    if info.baseline is None:
        return {}
    columns: dict[str, Any] = dict.fromkeys(["better_on_val", "beats_baseline", "beyond_noise"], False)
    if not trial.has_model:
        return columns
    result = trial.result
    is_better = {}
    for split in info.baseline.keys() - {"train"}:
        before = info.losses(info.baseline[split])
        changes = info.losses(result.values(split)) - before
        is_better[split] = bool((changes < -ROUNDING * abs(before)).all())
        columns |= {f"change_{split}_{name}": change for name, change in info.named(changes).items()}
        for name, (low, high) in result.intervals.get(split, {}).items():
            columns |= {f"low_{split}_{name}": low, f"high_{split}_{name}": high}

    columns["better_on_val"] = is_better["val"]
    if header.held_out is not None and is_better["val"] and is_better[header.held_out]:
        columns["beats_baseline"] = True
        columns["beyond_noise"] = all(high < 0 for _, high in result.intervals.get(header.held_out, {}).values())
    return dict(sorted(columns.items()))
