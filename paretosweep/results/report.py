"""report.html."""

import itertools
import shlex
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from paretosweep.front import figures
from paretosweep.front.figures import COLOURS, GREY, Series, escape
from paretosweep.front.indicators import spans
from paretosweep.front.page import Page, format_number
from paretosweep.front.table import Axes, eligible
from paretosweep.results import summary
from paretosweep.results.sweep import SweepResults
from paretosweep.store.trial import Trial

MAX_PAIRED_AXES = 8  # beyond that, the parallel coordinates stand alone
MAX_HOVER_NAMES = 10
KNEE_MARKER = {"color": "#d55e00", "size": 18, "symbol": "circle-open", "line": {"width": 3}}
BASELINE_MARKER = {"color": "#222", "size": 13, "symbol": "x"}


def sweep_report(sweep: SweepResults) -> str:
    page = Page(sweep.name)
    for sentence in summary.sentences(sweep):
        page.text(sentence)
    if len(sweep.table):
        knee = sweep.pick()["trial"]
        _add_front(page, sweep, knee)
        _add_curves(page, sweep, knee)
        _add_tuning(page, sweep)
    titles, failures = summary.failures_table(sweep)
    if failures:
        page.heading("Failures")
        page.table(titles, failures)
    return page.html()


def with_hover(sweep: SweepResults, rows: pd.DataFrame) -> pd.DataFrame:
    """The rows with a `hover` column."""
    names = list(dict.fromkeys([*sweep.directions, *sweep.info.initial]))
    shown = names[: max(len(sweep.directions), MAX_HOVER_NAMES)]
    texts = [_hover_text(sweep, row, shown) for row in rows.to_dict("records")]
    return rows.assign(hover=pd.Series(texts, rows.index, dtype="str"))


def add_front_figures(page: Page, axes: Axes, series: list[Series], rays: Sequence[Sequence[float]] = ()) -> None:
    """The figures fit all series but the grey one, which holds the dominated trials."""
    coloured = [one for one in series if one.marker["color"] != GREY]
    focus = pd.concat([one.rows for one in coloured])
    if len(axes.names) == 2:
        page.figures(front=figures.plane(axes, series, focus, rays))
        return
    page.figures(parallel=figures.parallel(axes, coloured, focus))
    if 2 < len(axes.names) <= MAX_PAIRED_AXES:
        page.figures(front=figures.pairs(axes, series, focus))


def _add_front(page: Page, sweep: SweepResults, knee: int) -> None:
    axes = sweep.axes
    rows = with_hover(sweep, sweep.trials[eligible(sweep.trials)])
    series = _series(sweep, rows, knee)
    page.heading("The front, on validation")
    page.text("Hover over a model for its values and the command that fetches it. Click it for its curves.")
    add_front_figures(page, axes, series, _ray_lines(sweep, rows))
    page.table(*summary.values_table(sweep, sweep.table, max_columns=16))
    if sweep.baseline:
        page.heading("Change from the baseline")
        page.table(*summary.changes_table(sweep))
    tested = [name for name in axes.names if sweep.table[f"test_{name}"].notna().any()]
    if tested:
        page.heading("Validation against test")
        page.figures(**{f"test{i}": figures.against_test(name, series[1:]) for i, name in enumerate(tested)})
    page.heading("Hypervolume over time")
    page.figures(history=figures.history({sweep.name: axes.history(sweep.trials, sweep.worst)}))


def _series(sweep: SweepResults, rows: pd.DataFrame, knee: int) -> list[Series]:
    size = 10 if len(sweep.table) <= 100 else 5
    series = [Series("dominated", rows[~rows["on_front"]], {"color": GREY, "size": size * 0.7})]
    by_method = rows[rows["on_front"]].groupby("method", sort=False)
    has_one_method = len(by_method) == 1
    for (method, group), colour in zip(by_method, itertools.cycle(COLOURS)):
        name = "front" if has_one_method else f"front: {method}"
        series.append(Series(name, group, {"color": colour, "size": size}, joined=has_one_method))
    series.append(Series("knee", rows[rows["trial"] == knee], KNEE_MARKER))
    if sweep.baseline:
        row = {f"{split}_{name}": value for split, values in sweep.baseline.items() for name, value in values.items()}
        series.append(Series("baseline", with_hover(sweep, pd.DataFrame([row])), BASELINE_MARKER))
    return series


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
        lines.append([*(reference + stretch[0] * direction), *(reference + stretch[1] * direction)])
    return lines


def _add_curves(page: Page, sweep: SweepResults, knee: int) -> None:
    names = sweep.info.objectives
    on_front = set(sweep.table["trial"])
    page.heading("Each trial's curves")
    page.chooser({number: _curves(sweep, trial, on_front) for number, trial in sweep.by_number.items()}, knee)
    page.figures(losses=figures.curves(names, "validation loss"), alpha=figures.curves(names, "α"))


def _curves(sweep: SweepResults, trial: Trial, on_front: set[int]) -> dict[str, Any]:
    curve = trial.result.curve

    def lines(part: str) -> list[list[float]]:
        return [[float(f"{entry[part][name]:.5g}") for entry in curve] for name in sweep.info.objectives]

    label = f"trial {trial.number}"
    if trial.number in on_front:
        label += " (on the front)"
    elif not trial.has_model:
        label += " (no model)"
    return {
        "label": label,
        "command": _pick_command(sweep, trial.number) if trial.has_model else trial.result.error or "",
        "steps": [entry["step"] for entry in curve],
        "losses": lines("val"),
        "alpha": lines("alpha"),
    }


def _add_tuning(page: Page, sweep: SweepResults) -> None:
    if not sweep.tuning or not sweep.tuning["settings"]:
        return
    settings = sweep.tuning["settings"]
    page.heading("Hyperparameters tried")
    if sweep.tuning["importances"]:
        page.text(f"Importances: {summary.format_values(sweep.tuning['importances'])}.")
    page.table(list(settings[0]), [["" if value is None else value for value in row.values()] for row in settings])


def _hover_text(sweep: SweepResults, row: dict[str, Any], names: list[str]) -> str:
    is_trial = "trial" in row
    lines = [f"trial {row['trial']}, {row['method']}" if is_trial else "baseline"]
    for name in names:
        line = f"{name}: {format_number(row[f'val_{name}'])}"
        test = format_number(row.get(f"test_{name}", np.nan))
        lines.append(f"{line} (test {test})" if test else line)
    if is_trial:
        lines.append(_pick_command(sweep, row["trial"]))
    return "<br>".join(map(escape, lines))


def _pick_command(sweep: SweepResults, trial: int) -> str:
    return f"paretosweep pick {shlex.quote(sweep.records.folder.label)} --trial {trial} --save model.safetensors"
