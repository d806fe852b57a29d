"""The columns that objectives name: labels, groups and queries."""

from typing import Any

import numpy as np
import pandas as pd

from paretosweep.errors import InputError, suggest
from paretosweep.problems.table.cells import NO_VALUE, Rows
from paretosweep.problems.table.files import key
from paretosweep.problems.table.options import GAPS, Objective, Options

YES, NO = {"1", "yes", "y", "true", "t"}, {"0", "-1", "no", "n", "false", "f"}
MOST_CLASSES, MOST_GROUPS = 1000, 100
Target = dict[str, Any]


def label_id(objective: Objective) -> str:
    """Objectives with the same id share a column of labels and, but for rankings, the model's outputs."""
    return f"{'binary' if objective.kind in GAPS else objective.kind}:{key(objective.target)}"


def read_targets(rows: Rows, options: Options) -> tuple[dict[str, Target], dict[str, np.ndarray]]:
    """A description of each labelled column, and its values as numbers, with NaN where a row has none."""
    described: dict[str, Target] = {}
    values: dict[str, np.ndarray] = {}
    for objective in options.objectives.values():
        if (name := label_id(objective)) not in described:
            kind = name.partition(":")[0]
            target = described.setdefault(name, {"kind": kind, "column": objective.target})
            if kind in ("regression", "ranking"):
                values[name] = rows.numbers(objective.target)
                if kind == "ranking" and np.nanmin(values[name], initial=0) < 0:
                    raise InputError(f"The relevance {objective.target!r} has negative values. Shift it to start at 0.")
            else:
                given = (
                    o.positive for o in options.objectives.values() if label_id(o) == name and o.positive is not None
                )
                values[name], target["classes"] = _classes(rows, objective.target, kind, next(given, None))
        if objective.group and (name := f"group:{key(objective.group)}") not in described:
            values[name], groups = _classes(rows, objective.group, "group", None)
            described[name] = {"kind": "group", "column": objective.group, "classes": groups}
    return described, values


def _classes(rows: Rows, column: str, kind: str, positive: bool | str | None) -> tuple[np.ndarray, list[str]]:
    labels = pd.Series(rows.categories(column, labels=True))
    spelt = {label: text for part in reversed(rows.parts) for label, text in part.spellings(column).items()}
    names = list(labels.cat.categories)
    real = [name for name in names if name not in NO_VALUE]
    if real and set(real) <= YES | NO and kind == "binary":
        sides = [[name for name in real if name in side] for side in (NO, YES)]
        sides = [side for side in sides if side] if all(sides) else [[name] for name in real]
    else:
        numeric = real and all(name.lstrip("-").isdigit() for name in real)
        sides = [[name] for name in (sorted(real, key=int) if numeric else names)]
    shown, most = (
        ", ".join(repr(spelt[side[0]]) for side in sides[:8]),
        MOST_GROUPS if kind == "group" else MOST_CLASSES,
    )
    if len(sides) < 2:
        what = "group" if kind == "group" else "class"
        raise InputError(f"The column {column!r} has only one {what} ({shown or 'none'}). It needs at least two.")
    if kind == "binary" and len(sides) > 2:
        advice = "Use kind multiclass, or list in `missing` what marks a missing label."
        raise InputError(f"The binary target {column!r} has {len(sides)} classes: {shown}. {advice}")
    if len(sides) > most:
        advice = "Put its values into bands first." if kind == "group" else "For numbers, use kind regression."
        raise InputError(f"The column {column!r} has {len(sides):,} values, and the limit is {most:,}. {advice}")
    if kind == "binary" and _is_positive(sides[0], sides[1], positive, labels, column):
        sides.reverse()
    numbers = {name: float(i) for i, side in enumerate(sides) for name in side}
    return np.append([numbers.get(name, np.nan) for name in names], np.nan)[labels.cat.codes], [
        spelt[s[0]] for s in sides
    ]


def _is_positive(first: list[str], second: list[str], given: bool | str | None, labels: pd.Series, column: str) -> bool:
    """Whether `first` is the positive class: the one that is given, else yes or the higher number, else the rarer."""
    if given is None:
        ordered = second[0] in YES or second[0].lstrip("-").isdigit()
        return not ordered and labels.isin(first).sum() < labels.isin(second).sum()
    text = str(given).strip().lower().removesuffix(".")
    wanted = {text} if text in first + second else YES if text in YES else NO if text in NO else {text}
    if not wanted & {*first, *second}:
        raise InputError(f"positive: {given!r} is no class of {column!r}. {suggest(given, first + second)}")
    return bool(wanted & set(first))


def require_in_splits(options: Options, described: dict[str, Target], splits: dict[str, dict[str, np.ndarray]]) -> None:
    """Refuse a split on which an objective would mean nothing."""
    advice = "Use more rows or another `split`, or merge rare values."
    for split, values in splits.items():
        for name, objective in options.objectives.items():
            labels, where = values[label_id(objective)], f"objectives.{name}: the {split} split"
            if (seen := np.unique(labels[~np.isnan(labels)])).size < 2:
                count = "only one class or value" if seen.size else "no value"
                raise InputError(f"{where} has {count} of {objective.target!r}. {advice}")
            if objective.group:
                counted = labels == 1 if objective.kind == "equal-opportunity" else slice(None)
                groups = values[group := f"group:{key(objective.group)}"][counted]
                for i, spelt in enumerate(described[group]["classes"]):
                    if not (groups == i).any():
                        which = "positive row" if objective.kind == "equal-opportunity" else "row"
                        raise InputError(f"{where} has no {which} of the group {objective.group} = {spelt!r}. {advice}")
