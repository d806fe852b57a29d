"""Records as one table. docs/results.md describes every column."""

import json
from collections.abc import Mapping
from typing import Any

import pandas as pd

from paretosweep.store.header import Header, ProblemInfo
from paretosweep.store.trial import Trial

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


def tabulate(header: Header, trials: list[Trial], mlflow_runs: Mapping[str, str]) -> pd.DataFrame:
    info = header.info
    numbers = [f"{part}_{name}" for part in ("preference", "reference", "noise") for name in info.objectives]
    numbers += [f"{split}_{name}" for split in ("train", "val", "test") for name in info.initial]
    types = TYPES | dict.fromkeys(numbers, "float64")

    table = pd.DataFrame([_row(trial, info) | {"mlflow_run_id": mlflow_runs.get(trial.uid)} for trial in trials])
    further = [name for name in table if name not in types]
    table = table.reindex(columns=[*types, *further]).astype(types).copy()
    table["finished_at"] = pd.to_datetime(table["finished_at"], unit="s", utc=True).dt.as_unit("ms")
    table["on_front"] = header.axes.on_front(table)
    if header.job["tune"]:
        table["setting"] = pd.array([trial.spec.setting for trial in trials], dtype="Int64")
        for key in header.job["tune"]["space"]:
            table[f"param_{key}"] = parquet_column([trial.spec.hyperparameters.get(key) for trial in trials])
    return table


def parquet_column(values: list[Any]) -> list[Any]:
    """The values if a Parquet column can hold them, and else each as JSON."""
    kinds = {float if type(value) is int else type(value) for value in values if value is not None}
    if len(kinds) == 1 and kinds <= {float, str, bool}:
        return values
    return [json.dumps(value) for value in values]


def _row(trial: Trial, info: ProblemInfo) -> dict[str, Any]:
    spec = trial.spec
    result = trial.result
    row = {name: value for name, value in (vars(spec) | vars(result)).items() if name in TYPES}
    row |= {
        "trial": trial.number,
        "parents": " ".join(map(str, spec.parents)),
        "finished_at": trial.finished_at,
        "on_front": False,
    }
    parts = vars(spec.ray) | {"train": result.train, "val": result.val, "test": result.test, "noise": result.noise}
    for part, values in parts.items():
        row |= {f"{part}_{name}": value for name, value in values.items()}
    if trial.has_model:
        row["miss"] = spec.ray.miss(result.val)
    return row | _baseline_columns(trial, info)


def _baseline_columns(trial: Trial, info: ProblemInfo) -> dict[str, Any]:
    if info.baseline is None:
        return {}
    if not trial.has_model:
        return {"beats_baseline": False, "beyond_noise": False}
    result = trial.result
    before = info.losses(info.baseline["val"])
    is_better = bool((info.losses(result.val) < before - ROUNDING * abs(before)).all())
    is_sure = all(high < 0 for _, high in result.intervals.get("val", {}).values())
    columns: dict[str, Any] = {"beats_baseline": is_better, "beyond_noise": is_better and is_sure}
    for split, values in (("val", result.val), ("test", result.test)):
        if split not in info.baseline:
            continue
        for name in info.objectives:
            columns[f"change_{split}_{name}"] = values[name] - info.baseline[split][name]
            if split in result.intervals:
                low, high = result.intervals[split][name]
                columns |= {f"low_{split}_{name}": low, f"high_{split}_{name}": high}
    return columns
