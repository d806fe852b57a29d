"""report.html."""

from typing import Any

import numpy as np
import pandas as pd

from paretosweep.front.indicators import spans
from paretosweep.front.page import render
from paretosweep.front.table import eligible
from paretosweep.results import differences, page_data, summary
from paretosweep.results.answer import answer
from paretosweep.results.page_data import rounded, without_paths
from paretosweep.results.selection import selection_data
from paretosweep.results.sweep import SweepResults
from paretosweep.store.trial import Trial

MAX_GROUPS = 8  # the page has as many colours


def sweep_report(sweep: SweepResults) -> str:
    sentences = [without_paths(sentence) for sentence in summary.sentences(sweep)]
    titles, failures = summary.failures_table(sweep)
    return render(
        "report.html",
        _data(sweep) if len(sweep.table) else {"models": []},
        title=sweep.name,
        state=sweep.header.state,
        answer=answer(sweep),
        warnings=[sentence for sentence in sentences if sentence.startswith("Warning")],
        sentences=[sentence for sentence in sentences if not sentence.startswith("Warning")],
        has_models=len(sweep.table) > 0,
        tuning=_tuning(sweep),
        failures=(titles, [[trials, without_paths(cause)] for trials, cause in failures]) if failures else None,
    )


def _data(sweep: SweepResults) -> dict[str, Any]:
    rows = sweep.trials[eligible(sweep.trials)]
    names = page_data.names_of(sweep)
    splits = [split for split in summary.SPLIT_TITLES if split in sweep.info.data]
    labels = _group_labels(sweep.trials)
    groups = list(labels[rows.index].unique())
    columns = _columns(sweep, rows)
    models = page_data.models(
        rows,
        names,
        splits,
        trial=rows["trial"].tolist(),
        folder=page_data.short_label(sweep.records.folder),
        front=rows["on_front"].tolist(),
        equal=(rows["role"] == "equal").tolist(),
        group=[groups.index(label) for label in labels[rows.index]],
        cells=[list(map(page_data.cell, cells)) for cells in zip(*columns.values(), strict=True)],
    )
    baseline = page_data.models(pd.DataFrame([differences.baseline_row(sweep)]), names, splits)
    by_group = {label: sweep.trials[labels == label] for label in groups}
    return page_data.frame(sweep, names, sweep.table) | {
        "splits": splits,
        "groups": groups,
        "columns": list(columns),
        "leadingColumns": 1 if sweep.baseline else 0,
        "models": models,
        "baseline": baseline[0] if sweep.baseline else None,
        "rays": _ray_lines(sweep, rows),
        "selection": selection_data(sweep, rows, names),
        "objectives": sweep.info.objectives,
        "trials": [_trial(sweep, trial) for trial in sweep.by_number.values()],
        "history": page_data.history(sweep.axes, by_group, sweep.worst),
    }


def _group_labels(trials: pd.DataFrame) -> pd.Series:
    """What the colours tell apart: methods, or else seeds."""
    if trials["method"].nunique() == 1 and 1 < trials["seed"].nunique() <= MAX_GROUPS:
        return "seed " + trials["seed"].astype(str)
    return trials["method"]


def _columns(sweep: SweepResults, rows: pd.DataFrame) -> dict[str, list[Any]]:
    """The table's columns beside the values."""
    columns = {}
    if sweep.baseline:
        title = f"Against the baseline, on {summary.SPLIT_TITLES[differences.judging_split(sweep)]}"
        columns[title] = [differences.baseline_verdict(sweep, row) for row in rows.to_dict("records")]
    varying = [name for name in ("method", "seed") if rows[name].nunique() > 1]
    columns |= {name: rows[name].tolist() for name in ("role", *varying)}
    for key in sweep.header.job["tune"]["space"] if sweep.header.job["tune"] else ():
        columns[key] = rows[f"param_{key}"].tolist()
    return columns


def _ray_lines(sweep: SweepResults, rows: pd.DataFrame) -> list[list[float]]:
    """Each trial's ray: from its reference point if the job gave that, and else a short stretch through it."""
    names = sweep.axes.names
    if len(names) != 2 or sorted(names) != sorted(sweep.info.objectives):
        return []
    span = spans(sweep.axes.points(sweep.table))
    lines = []
    for number in rows["trial"]:
        trial = sweep.by_number[number]
        preference = np.array([trial.spec.ray.preference[name] for name in names])
        reference = sweep.axes.point(trial.spec.ray.reference) * sweep.axes.signs
        offset = sweep.axes.point(trial.result.val) * sweep.axes.signs - reference
        direction = preference[::-1] / np.linalg.norm(preference[::-1] / span)
        nearest = (offset / span) @ (direction / span)
        if trial.spec.role == "ray":
            stretch = (0.0, nearest + np.copysign(0.1, nearest))
        elif trial.spec.role not in ("tune", "interpolated") and abs(offset).max() < 10 * span.max():
            stretch = (nearest - 0.07, nearest + 0.07)
        else:
            continue
        lines.append(rounded([*(reference + stretch[0] * direction), *(reference + stretch[1] * direction)]))
    return lines


def _trial(sweep: SweepResults, trial: Trial) -> dict[str, Any]:
    """Its curves. The stored model is given apart, since an average or interpolation of weights lies off them."""
    result = trial.result
    names = sweep.info.objectives
    stored = {"step": result.best_step, "losses": rounded(sweep.info.losses(result.val))}
    return {
        "trial": trial.number,
        "note": _note(trial),
        "steps": [entry["step"] for entry in result.curve],
        "losses": [rounded(entry["val"][name] for entry in result.curve) for name in names],
        "alpha": [rounded(entry["alpha"][name] for entry in result.curve) for name in names],
        "stored": stored if trial.has_model else None,
    }


def _note(trial: Trial) -> str:
    result = trial.result
    parents = " and ".join(map(str, trial.spec.parents))
    if trial.failed:
        return f"It failed, and has no model: {without_paths(result.error)}"
    if result.pruned:
        return "Tuning pruned it, so it has no model."
    if trial.interpolated:
        return f"It was not trained: its weights are interpolated between those of trials {parents}."
    start = f"It started from the weights of trial{'s' if len(trial.spec.parents) > 1 else ''} {parents}. "
    return f"{start if parents else ''}The rings mark the stored model, from step {result.best_step:,}."


def _tuning(sweep: SweepResults) -> dict[str, Any] | None:
    if not sweep.tuning or not sweep.tuning["settings"]:
        return None
    settings = sweep.tuning["settings"]
    rows = [["" if value is None else without_paths(value) for value in row.values()] for row in settings]
    return {"table": (list(settings[0]), rows), "importances": summary.format_values(sweep.tuning["importances"])}
