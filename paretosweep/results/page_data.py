"""Models as the scripts in front/web/ take them, for the report and the comparison alike."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from paretosweep.front.page import format_number
from paretosweep.front.table import Axes
from paretosweep.results.choosing import Chooser
from paretosweep.results.sweep import SweepResults
from paretosweep.store.folder import Folder

MIN_WIDTH = 1e-7  # of an interval that is more than rounding
_FOLDERS = re.compile(r"""(?<![^\s'"(=\[,])(?:file://)?(?:/[^\s/'"]+)+/""")


def short_label(folder: Folder) -> str:
    """The folder as a command can name it, without saying where it lies on this machine."""
    if folder.remote is not None or not folder.label.startswith(("/", "~", "file:")):
        return folder.label
    path = Path(folder.root)
    is_below_here = path.is_relative_to(Path.cwd()) and Path.cwd() != Path(path.anchor)
    return str(path.relative_to(Path.cwd())) if is_below_here else path.name


def without_paths(value: Any) -> Any:
    """In a text, an absolute path keeps only its last part."""
    return _FOLDERS.sub("…/", value) if isinstance(value, str) else value


def names_of(sweep: SweepResults) -> list[str]:
    """The front's axes, and then the other objectives and metrics."""
    return list(dict.fromkeys([*sweep.directions, *sweep.info.objectives, *sweep.info.metrics]))


def frame(sweep: SweepResults, names: list[str], front: pd.DataFrame) -> dict[str, Any]:
    """What the plots show the models against."""
    directions = Chooser(sweep.header, sweep.trials, sweep.by_number).directions()
    described = [
        {
            "name": name,
            "direction": directions[name],
            "decimals": decimals(front, name),
            "rival": _rival(sweep.axes, front, name, directions[name]),
        }
        for name in names
    ]
    return {"names": described, "axes": len(sweep.directions)}


def decimals(front: pd.DataFrame, name: str) -> int | None:
    """As many as a typical interval warrants; None if there is none to go by."""
    widths = front[f"upper_val_{name}"] - front[f"val_{name}"]
    typical = widths[widths.between(MIN_WIDTH, math.inf, inclusive="neither")].median()
    return None if math.isnan(typical) else max(-math.floor(math.log10(typical / 8)), 0)


def models(rows: pd.DataFrame, names: list[str], splits: Sequence[str], **shared: Any) -> list[dict[str, Any]]:
    """`widths` are half of the 95% intervals. Values keep every digit, so that bounds cut where `pick` cuts."""
    values = {split: _matrix(rows, split, names) for split in splits}
    widths = {split: _matrix(rows, f"upper_{split}", names) - values[split] for split in splits}
    return [
        {
            "values": {split: values[split][i].tolist() for split in splits},
            "widths": {split: rounded(widths[split][i]) for split in splits},
            **{key: value[i] if isinstance(value, list) else value for key, value in shared.items()},
        }
        for i in range(len(rows))
    ]


def history(axes: Axes, groups: Mapping[str, pd.DataFrame], worst: Mapping[str, float]) -> list[dict[str, Any]]:
    curves = {name: axes.history(rows, worst) for name, rows in groups.items()}
    return [
        {"name": name, "x": rounded(curve["seconds"]), "y": rounded(curve["hypervolume"])}
        for name, curve in curves.items()
    ]


def cell(value: Any) -> float | str:
    """For the sortable table."""
    if pd.isna(value):
        return ""
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return value if is_number else without_paths(format_number(value))


def rounded(numbers: Any) -> list[float]:
    return [float(f"{number:.5g}") for number in numbers]


def _matrix(rows: pd.DataFrame, prefix: str, names: list[str]) -> np.ndarray:
    return rows.reindex(columns=[f"{prefix}_{name}" for name in names]).to_numpy(float)


def _rival(axes: Axes, front: pd.DataFrame, name: str, direction: str | None) -> int:
    """The axis that a bound on this name costs most, which the page then offers to be best at."""
    own = Axes({name: direction or "min"}).points(front)[:, 0]
    with np.errstate(all="ignore"):
        points = axes.points(front)
        agreement = (own - own.mean()) @ (points - points.mean(axis=0)) / points.std(axis=0)
    is_itself = np.array(axes.names) == name
    return int(np.lexsort((np.nan_to_num(agreement), is_itself))[0])
