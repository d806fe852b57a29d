"""report.html, and the page that compares sweeps."""

import itertools
import shlex
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from paretosweep.front import figures
from paretosweep.front.figures import COLOURS, GREY, Series, escape
from paretosweep.front.indicators import spans
from paretosweep.front.page import Page, number
from paretosweep.front.table import Axes, eligible
from paretosweep.sweep import summary
from paretosweep.sweep.results import Front

if TYPE_CHECKING:
    from paretosweep.sweep.comparison import Comparison

MOST_PAIRS = 8  # axes; beyond that, the parallel coordinates stand alone


def command(front: Front, trial: int) -> str:
    return f"paretosweep pick {shlex.quote(front.records.folder.label)} --trial {trial} --save model.safetensors"


def _with_hover(front: Front, rows: pd.DataFrame) -> pd.DataFrame:
    names = list(dict.fromkeys([*front.directions, *front.header.findings.initial]))[: max(len(front.directions), 10)]

    def hover(row: dict[str, Any]) -> str:
        lines = [f"trial {row['trial']}, {row['method']}" if "trial" in row else "baseline"]
        for name in names:
            test = number(row.get(f"test_{name}", np.nan))
            lines.append(f"{name}: {number(row[f'val_{name}'])}" + (f" (test {test})" if test else ""))
        return "<br>".join(map(escape, [*lines, *([command(front, row["trial"])] if "trial" in row else [])]))

    return rows.assign(hover=pd.Series([hover(row) for row in rows.to_dict("records")], rows.index, dtype="str"))


def _rays(front: Front, rows: pd.DataFrame) -> list[list[float]]:
    """Each trial's ray: from its reference if the job gave that, and else a short stretch through it."""
    names = front.axes.names
    if sorted(names) != sorted(front.header.findings.objectives):
        return []
    span, lines = spans(front.axes.points(front.table)), []
    for trial in map(front.by_number.__getitem__, rows["trial"]):
        r, b, reached = (np.array([part[n] for n in names]) for part in (trial.preference, trial.reference, trial.val))
        if trial.role == "ray" or (trial.role != "tune" and abs(reached - b).max() < 10 * span.max()):
            along = r[::-1] / np.linalg.norm(r[::-1] / span)
            foot = ((reached - b) / span) @ (along / span)
            near, far = (0.0, foot + np.copysign(0.1, foot)) if trial.role == "ray" else (foot - 0.07, foot + 0.07)
            lines.append([*(b + near * along), *(b + far * along)])
    return lines


def _front_figures(page: Page, axes: Axes, series: list[Series], focus: pd.DataFrame, rays: list) -> None:
    if len(axes.names) == 2:
        page.figures(front=figures.plane(axes, series, focus, rays))
        return
    page.figures(parallel=figures.parallel(axes, [one for one in series if one.marker["color"] != GREY], focus))
    if 2 < len(axes.names) <= MOST_PAIRS:
        page.figures(front=figures.pairs(axes, series, focus))


def sweep_report(front: Front) -> str:
    page = Page(front.name)
    for sentence in summary.sentences(front):
        page.text(sentence)
    if len(front.table):
        _models(page, front)
    if (failures := summary.failures_table(front))[1]:
        page.heading("Failures")
        page.table(*failures)
    return page.html()


def _models(page: Page, front: Front) -> None:
    rows, axes, knee = (
        _with_hover(front, front.trials[eligible(front.trials)]),
        front.axes,
        front.pick()["trial"],
    )
    best, size = rows[rows["on_front"]], 10 if len(front.table) <= 100 else 5
    methods = list(best.groupby("method", sort=False))
    series = [Series("dominated", rows[~rows["on_front"]], {"color": GREY, "size": size * 0.7})]
    for (method, group), colour in zip(methods, itertools.cycle(COLOURS)):
        name, alone = "front" if len(methods) == 1 else f"front: {method}", len(methods) == 1
        series.append(Series(name, group, {"color": colour, "size": size}, joined=alone))
    ring = {"color": "#d55e00", "size": 18, "symbol": "circle-open", "line": {"width": 3}}
    series.append(Series("knee", rows[rows["trial"] == knee], ring))
    if front.baseline:
        start = pd.DataFrame([{f"{s}_{name}": v for s, values in front.baseline.items() for name, v in values.items()}])
        series.append(Series("baseline", _with_hover(front, start), {"color": "#222", "size": 13, "symbol": "x"}))

    page.heading("The front, on validation")
    page.text("Hover over a model for its values and the command that fetches it. Click it for its curves.")
    focus = pd.concat([one.rows for one in series[1:]])
    _front_figures(page, axes, series, focus, _rays(front, rows) if len(axes.names) == 2 else [])
    page.table(*summary.values_table(front, front.table, most=16))
    if front.baseline:
        page.heading("Change from the baseline")
        page.table(*summary.changes_table(front))
    if tested := [name for name in axes.names if best[f"test_{name}"].notna().any()]:
        page.heading("Validation against test")
        page.figures(**{f"test{i}": figures.against_test(name, series[1:]) for i, name in enumerate(tested)})
    page.heading("Hypervolume over time")
    page.figures(history=figures.history({front.name: axes.history(front.trials, front.worst)}))

    page.heading("Each trial's curves")
    names = front.header.findings.objectives
    trials: dict[int, dict[str, Any]] = {}
    on_front = set(best["trial"])
    for n, trial in front.by_number.items():
        note = " (on the front)" if n in on_front else "" if trial.usable else " (no model)"
        trials[n] = {
            "label": f"trial {n}{note}",
            "command": command(front, n) if trial.usable else trial.error or "",
        }
        trials[n]["steps"] = [entry["step"] for entry in trial.curve]
        for key, part in (("losses", "val"), ("alpha", "alpha")):
            trials[n][key] = [[float(f"{e[part][name]:.5g}") for e in trial.curve] for name in names]
    page.chooser(trials, knee)
    page.figures(losses=figures.curves(names, "validation loss"), alpha=figures.curves(names, "α"))
    if front.tuning and (settings := front.tuning["settings"]):
        page.heading("Settings tried")
        if importances := front.tuning["importances"]:
            page.text(f"Importances: {summary.corner(importances)}.")
        page.table(
            list(settings[0]),
            [["" if value is None else value for value in row.values()] for row in settings],
        )


def comparison_report(comparison: "Comparison") -> str:
    page, axes = Page("Comparison"), comparison.axes
    for sentence in comparison.sentences:
        page.text(sentence)
    page.table([column.replace("_", " ") for column in comparison.table], comparison.table.to_numpy().tolist())
    series, curves = [], {}
    for (label, (front, rows)), colour in zip(comparison.entries.items(), itertools.cycle(COLOURS)):
        best = _with_hover(front, rows[axes.on_front(rows)])
        series.append(Series(label, best, {"color": colour, "size": 9}, joined=True))
        curves[label] = axes.history(rows, comparison.worst)
    page.heading("The fronts, on validation")
    _front_figures(page, axes, series, pd.concat([one.rows for one in series]), [])
    page.heading("Hypervolume over time")
    page.figures(history=figures.history(curves))
    return page.html()
