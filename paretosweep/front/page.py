"""Self-contained HTML pages, from the templates and scripts in web/."""

import json
import math
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

SCRIPTS = ("dom", "selection", "state", "plot", "scatter", "parallel", "lines", "table", "panel", "main")


def format_number(value: Any) -> str:
    """A value as tables show it."""
    if not isinstance(value, float):
        return str(value)
    if math.isnan(value):
        return ""
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"


def render(template: str, data: dict[str, Any], **texts: Any) -> str:
    """The template escapes `texts`. The scripts get `data` as `page`, and put it into the page as text only."""
    web = files("paretosweep.front") / "web"
    literal = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    scripts = [(web / f"{name}.js").read_text("utf-8") for name in SCRIPTS]
    environment = Environment(
        loader=PackageLoader("paretosweep.front", "web"), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["number"] = format_number
    return environment.get_template(template).render(
        style=Markup((web / "page.css").read_text("utf-8")),
        script=Markup("\n".join(['"use strict";', f"const page = {literal};", *scripts])),
        **texts,
    )
