"""One self-contained HTML page of figures and tables."""

import json
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from typing import Any

from paretosweep.front.figures import Figure


def number(value: Any) -> str:
    """A value as tables show it."""
    if isinstance(value, float):
        return "" if value != value else f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"
    return str(value)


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
        self._parts.append(f"<div class=row>{''.join(f'<div id={key}></div>' for key in figures)}</div>")

    def table(self, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        def cell(value: Any) -> str:
            return f"<td{' class=text' if isinstance(value, str) and len(value) > 30 else ''}>{escape(number(value))}"

        head = "".join(f"<th>{escape(column)}" for column in columns)
        body = "".join(f"<tr>{''.join(map(cell, row))}" for row in rows)
        self._parts.append(f"<div class=table><table><thead><tr>{head}<tbody>{body}</table></div>")

    def chooser(self, trials: dict[int, dict[str, Any]], first: int) -> None:
        """A menu of trials, whose `losses` and `alpha` fill the figures with those ids."""
        self._data["trials"] = trials
        options = (
            f"<option value={n}{' selected' if n == first else ''}>{escape(t['label'])}" for n, t in trials.items()
        )
        self._parts.append(f"<p><select id=trial aria-label=Trial>{''.join(options)}</select> <code id=command></code>")

    def html(self) -> str:
        own, plotly = files("paretosweep.front"), files("plotly").joinpath("package_data/plotly.min.js")
        data = json.dumps(self._data).replace("<", "\\u003c")
        return (
            f"<!doctype html><html lang=en><meta charset=utf-8><title>{escape(self.title)}</title>"
            "<meta name=viewport content='width=device-width'><link rel=icon href='data:,'>"
            f"<style>{own.joinpath('page.css').read_text('utf-8')}</style>{''.join(self._parts)}"
            f"<script>{plotly.read_text('utf-8')}</script>"
            f"<script>const page = {data};{own.joinpath('page.js').read_text('utf-8')}</script></html>"
        )
