"""Plotly figures of fronts, as plain dicts. Every name passes through `escape`, so it stays text."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape as _escape
from typing import Any

import numpy as np
import pandas as pd

from paretosweep.front.table import Axes

COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#8c564b"]
GREY = "#b4bac2"
Figure = dict[str, Any]


def escape(text: object) -> str:
    return _escape(str(text), quote=False)


@dataclass
class Series:
    """Rows that are drawn alike. `rows` has a `hover` column, already escaped."""

    name: str
    rows: pd.DataFrame
    marker: dict[str, Any]
    joined: bool = False


def axis_title(axes: Axes, name: str) -> str:
    return f"{escape(name)} ({'lower' if axes.directions[name] == 'min' else 'higher'} is better)"


def _scatter(series: Series, x: str, y: str, **more: Any) -> dict[str, Any]:
    rows = series.rows.reindex(columns=[*dict.fromkeys([x, y]), "hover"]).sort_values(x)
    return {
        "type": "scatter",
        "name": escape(series.name),
        "legendgroup": series.name,
        "mode": "lines+markers" if series.joined else "markers",
        "x": rows[x].tolist(),
        "y": rows[y].tolist(),
        "text": rows["hover"].tolist(),
        "hoverinfo": "text",
        "marker": series.marker,
        "line": {"color": series.marker["color"], "width": 1},
    } | more


def _figure(data: list[dict[str, Any]], x: str = "", y: str = "", height: int = 480, **layout: Any) -> Figure:
    frame = {"zeroline": False, "gridcolor": "#e8eaed", "automargin": True}
    return {
        "data": data,
        "layout": {
            "height": height,
            "margin": {"l": 70, "r": 30, "t": 50, "b": 60},
            "font": {"family": "system-ui, sans-serif", "size": 13},
            "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
            "hovermode": "closest",
            "hoverlabel": {"align": "left", "bgcolor": "white", "font": {"color": "#222"}},
            "xaxis": frame | {"title": {"text": x}},
            "yaxis": frame | {"title": {"text": y}},
        }
        | layout,
    }


def view(values: np.ndarray, beyond: float = 0.25) -> list[float]:
    """A range around these values, so that one diverged trial cannot squeeze the front into a speck."""
    low = float(np.nanmin(values))
    high = float(np.nanmax(values))
    room = beyond * (high - low or abs(high) or 1)
    return [low - room, high + room]


def _ranges(series: Sequence[Series], focus: pd.DataFrame, column: str) -> list[float]:
    low, high = view(focus[column].to_numpy(), 0.5)
    drawn = pd.concat([one.rows[column] for one in series])
    return view(drawn[drawn.between(low, high)].to_numpy(), 0.06)


def plane(axes: Axes, series: Sequence[Series], focus: pd.DataFrame, rays: Sequence[Sequence[float]] = ()) -> Figure:
    """A front of two axes. `rays` holds x0, y0, x1, y1 for each line."""
    x, y = (f"val_{name}" for name in axes.names)
    data = [_scatter(one, x, y) for one in series]
    if len(rays):
        ends = {key: [v for ray in rays for v in (ray[i], ray[i + 2], None)] for i, key in enumerate("xy")}
        style = {"mode": "lines", "hoverinfo": "skip", "line": {"color": GREY, "width": 1, "dash": "dot"}}
        data.insert(0, {"name": "rays", "visible": len(rays) <= 64 or "legendonly", **ends, **style})
    figure = _figure(data, axis_title(axes, axes.names[0]), axis_title(axes, axes.names[1]), 540)
    for key, column in (("xaxis", x), ("yaxis", y)):
        figure["layout"][key]["range"] = _ranges(series, focus, column)
    return figure


def pairs(axes: Axes, series: Sequence[Series], focus: pd.DataFrame) -> Figure:
    """Every pair of axes, as the lower triangle of a grid."""
    names = axes.names
    side = len(names) - 1
    figure = _figure([], height=min(300 * side, 150 * side + 300))
    layout = figure["layout"]
    frame = layout["xaxis"]
    ranges = {name: _ranges(series, focus, f"val_{name}") for name in names}
    for k, (i, j) in enumerate(itertools.combinations(range(side + 1), 2)):
        tag = str(k + 1) if k else ""
        for letter, other, cell, name, outer in (
            ("x", "y", i, names[i], j == side),
            ("y", "x", side - j, names[j], i == 0),
        ):
            title = axis_title(axes, name) if side < 3 else escape(name)
            layout[f"{letter}axis{tag}"] = frame | {
                "domain": [(cell + 0.04) / side, (cell + 0.96) / side],
                "anchor": f"{other}{tag}",
                "range": ranges[name],
                "showticklabels": outer,
                "nticks": 5,
                "title": {"text": title if outer else ""},
            }
        for one in series:
            marker = one.marker | {"size": one.marker["size"] * (1 if side < 3 else 0.7)}
            place = {
                "xaxis": f"x{tag}",
                "yaxis": f"y{tag}",
                "showlegend": k == 0,
                "mode": "markers",
                "marker": marker,
            }
            figure["data"].append(_scatter(one, f"val_{names[i]}", f"val_{names[j]}", **place))
    return figure


def parallel(axes: Axes, series: Sequence[Series], focus: pd.DataFrame) -> Figure:
    """A line per model across all axes, each scaled to the front's range, with better at the bottom."""
    bounds = axes.points(focus)
    low = bounds.min(axis=0)
    span = np.ptp(bounds, axis=0)
    m = len(axes.names)
    data = []
    for one in series:
        scaled = (axes.points(one.rows) - low) / np.where(span > 0, span, 1)
        few = len(scaled) == 1
        data.append({
            "name": escape(one.name),
            "mode": "lines+markers",
            "x": [*range(m), None] * len(scaled),
            "y": [value for row in scaled.tolist() for value in (*row, None)],
            "text": one.rows["hover"].repeat(m + 1).tolist(),
            "hoverinfo": "text",
            "opacity": 1 if few else max(min(4 / math.sqrt(len(scaled) + 1), 0.8), 0.2),
            "line": {"color": one.marker["color"], "width": 3 if few else 1},
            "marker": {"size": 4},
        })  # fmt: skip
    figure = _figure(data)
    ticks = {"tickvals": list(range(m)), "ticktext": list(map(escape, axes.names)), "gridcolor": "#666"}
    figure["layout"]["xaxis"] |= ticks | {"range": [-0.3, m - 0.7]}
    figure["layout"]["yaxis"] |= {"range": [-0.12, 1.12], "tickvals": [0, 1], "ticktext": ["best", "worst"]}
    figure["layout"]["annotations"] = [
        {"x": i, "y": y, "text": f"{value:.4g}", "showarrow": False, "bgcolor": "white"}
        for y, values in ((-0.07, low), (1.07, low + span))
        for i, value in enumerate(values * axes.signs)
    ]
    return figure


def against_test(name: str, series: Sequence[Series]) -> Figure:
    """Validation against test on one name. Points on the diagonal carry over exactly."""
    x = f"val_{name}"
    y = f"test_{name}"
    ends = view(pd.concat([one.rows[x] for one in series]).to_numpy(), 0.05)
    line = {"x": ends, "y": ends, "mode": "lines", "hoverinfo": "skip", "line": {"color": GREY, "width": 1}}
    data = [line, *(_scatter(one, x, y, mode="markers") for one in series)]
    return _figure(
        data, "validation", "test", 320, showlegend=False, title={"text": escape(name), "font": {"size": 14}}
    )


def history(curves: Mapping[str, pd.DataFrame]) -> Figure:
    data = [
        {
            "name": escape(name),
            "mode": "lines+markers",
            "x": curve["seconds"].tolist(),
            "y": curve["hypervolume"].tolist(),
            "text": [f"{row.trials} trials: {row.hypervolume:.5g}" for row in curve.itertuples()],
            "hoverinfo": "text",
            "line": {"shape": "hv", "color": colour},
        }
        for (name, curve), colour in zip(curves.items(), itertools.cycle(COLOURS))
    ]
    return _figure(data, "seconds of training, summed over trials", "hypervolume", 340, showlegend=len(data) > 1)


def curves(names: Sequence[str], y: str) -> Figure:
    """Empty lines, one per objective, which the page fills with the chosen trial's."""
    lines = zip(names, itertools.cycle(COLOURS))
    data = [{"name": escape(name), "mode": "lines+markers", "line": {"color": colour}} for name, colour in lines]
    return _figure(data, "step", y, 340, showlegend=True)
