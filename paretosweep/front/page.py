"""One self-contained HTML page of figures and tables."""

import json
import math
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from typing import Any

from paretosweep.front.figures import Figure

LONG_TEXT = 30  # characters, from which a cell is set flush left


def format_number(value: Any) -> str:
    """A value as tables show it."""
    if not isinstance(value, float):
        return str(value)
    if math.isnan(value):
        return ""
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"


def _cell(value: Any) -> str:
    is_long = isinstance(value, str) and len(value) > LONG_TEXT
    tag = "<td class=text>" if is_long else "<td>"
    return tag + escape(format_number(value))


class Page:
    """Whatever text is added is escaped here."""

    def __init__(self, title: str) -> None:
        self.title = title
        self._parts = [f"<h1>{escape(title)}</h1>"]
        self._data: dict[str, Any] = {"figures": {}}

    def heading(self, text: str) -> None:
        self._parts.append(f"<h2>{escape(text)}</h2>")

    def text(self, text: str) -> None:
        self._parts.append(f"<p>{escape(text)}</p>")

    def figures(self, **figures: Figure) -> None:
        """Figures side by side, by the ids of their elements."""
        self._data["figures"] |= figures
        elements = "".join(f"<div id={key}></div>" for key in figures)
        self._parts.append(f"<div class=row>{elements}</div>")

    def table(self, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        head = "".join(f"<th>{escape(column)}" for column in columns)
        body = "".join(f"<tr>{''.join(map(_cell, row))}" for row in rows)
        self._parts.append(f"<div class=table><table><thead><tr>{head}<tbody>{body}</table></div>")

    def chooser(self, trials: dict[int, dict[str, Any]], first: int) -> None:
        """A menu of trials, whose `losses` and `alpha` fill the figures with those ids."""
        self._data["trials"] = trials
        options = []
        for number, trial in trials.items():
            selected = " selected" if number == first else ""
            options.append(f"<option value={number}{selected}>{escape(trial['label'])}")
        self._parts.append(f"<p><select id=trial aria-label=Trial>{''.join(options)}</select> <code id=command></code>")

    def html(self) -> str:
        own = files("paretosweep.front")
        plotly = files("plotly").joinpath("package_data/plotly.min.js")
        data = json.dumps(self._data).replace("<", "\\u003c")
        return (
            f"<!doctype html><html lang=en><meta charset=utf-8><title>{escape(self.title)}</title>"
            "<meta name=viewport content='width=device-width'><link rel=icon href='data:,'>"
            f"<style>{own.joinpath('page.css').read_text('utf-8')}</style>{''.join(self._parts)}"
            f"<script>{plotly.read_text('utf-8')}</script>"
            f"<script>const page = {data};{own.joinpath('page.js').read_text('utf-8')}</script></html>"
        )
