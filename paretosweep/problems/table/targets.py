"""The columns that objectives name: labels and groups."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from pydantic import StrictBool, StrictFloat, StrictInt, StrictStr

from paretosweep.errors import InputError
from paretosweep.problems.table.classes import NO, YES, Classes
from paretosweep.problems.table.data_version import DataVersion
from paretosweep.problems.table.options import GAPS, Objective, Options, TargetKind
from paretosweep.problems.table.reading.columns import Rows
from paretosweep.training.settings import Section


class Target(Section):
    """What is stored about a column of labels or groups. The second class of a binary target is the positive one."""

    kind: TargetKind
    column: str
    classes: list[StrictBool | StrictInt | StrictFloat | StrictStr] = []
    mean: float = 0.0
    scale: float = 1.0


@dataclass
class Labels:
    """`targets` and `values` are by target or group id. `values` are NaN where a row has none."""

    targets: dict[str, Target] = field(default_factory=dict)
    values: dict[str, np.ndarray] = field(default_factory=dict)
    positive_classes: dict[str, int] = field(default_factory=dict)  # by the name of a gap objective
    class_names: dict[str, list[str]] = field(default_factory=dict)

    def predicted(self) -> list[str]:
        return [name for name, target in self.targets.items() if target.kind != "group"]

    def labelled_rows(self) -> np.ndarray:
        return np.any([~np.isnan(self.values[name]) for name in self.predicted()], axis=0)

    def add_classes(self, name: str, kind: TargetKind, classes: Classes) -> None:
        self.targets[name] = Target(kind=kind, column=classes.column.name, classes=classes.labels())
        self.values[name] = classes.numbers()
        self.class_names[name] = [members[0] for members in classes.members]

    def add_to(self, version: DataVersion) -> None:
        for name, values in self.values.items():
            if name not in self.class_names:
                version.add(name, values)
                continue
            names = self.class_names[name]
            if len(names) == 2 and set(names) & YES and set(names) & NO:
                names = ["1" if text in YES else "0" for text in names]
            version.add(name, pd.Categorical.from_codes(np.nan_to_num(values, nan=-1).astype(int), names))


def read_labels(rows: Rows, options: Options) -> Labels:
    labels = Labels()
    for objective in options.objectives.values():
        if objective.target_id not in labels.targets:
            _read_target(labels, rows, objective, options)
        if objective.group and objective.group_id not in labels.targets:
            labels.add_classes(objective.group_id, "group", Classes.read(rows.column(objective.group), "group"))
    return labels


def _read_target(labels: Labels, rows: Rows, objective: Objective, options: Options) -> None:
    name = objective.target_id
    kind = objective.target_kind
    column = rows.column(objective.target)
    if kind in ("regression", "ranking"):
        labels.targets[name] = Target(kind=kind, column=objective.target)
        labels.values[name] = column.read("number")
        if kind == "ranking" and (labels.values[name] < 0).any():
            raise InputError(f"The relevance {objective.target!r} has negative values. Shift it to start at 0.")
        return
    classes = Classes.read(column, kind)
    if kind == "binary":
        sharing = {other: entry for other, entry in options.objectives.items() if entry.target_id == name}
        labels.positive_classes |= _put_positive_last(classes, sharing)
    labels.add_classes(name, kind, classes)


def _put_positive_last(classes: Classes, objectives: dict[str, Objective]) -> dict[str, int]:
    """Order the classes as the binary objectives ask. Returns the class that is positive for each gap."""
    given = {
        name: classes.find(objective.positive, f"objectives.{name}.positive")
        for name, objective in objectives.items()
        if objective.positive is not None
    }
    classifiers = {name: number for name, number in given.items() if objectives[name].kind == "binary"}
    asked = set(classifiers.values())
    if len(asked) > 1:
        raise InputError(
            f"The objectives {' and '.join(classifiers)} name different `positive` classes of "
            f"{classes.column.name!r}. They share one prediction, so name one."
        )
    positive = asked.pop() if asked else classes.default_positive()
    if positive == 0:
        classes.members.reverse()
    gaps = [name for name, objective in objectives.items() if objective.kind in GAPS]
    return {name: int(given.get(name, positive) == positive) for name in gaps}


def require_in_split(options: Options, labels: Labels, split: str, rows: np.ndarray) -> None:
    """Refuse a split on which an objective would mean nothing."""
    advice = "Use more rows or another `split`, or merge rare values."
    for name, objective in options.objectives.items():
        where = f"objectives.{name}: the {split} split"
        values = labels.values[objective.target_id][rows]
        given = values[~np.isnan(values)]
        if not given.size or given.min() == given.max():
            count = "only one class or value" if given.size else "no value"
            raise InputError(f"{where} has {count} of {objective.target!r}. {advice}")
        if not objective.group:
            continue
        groups = labels.values[objective.group_id][rows]
        counted = "row"
        if objective.kind == "equal-opportunity":
            groups = groups[values == labels.positive_classes[name]]
            counted = "positive row"
        for number, group in enumerate(labels.targets[objective.group_id].classes):
            if not (groups == number).any():
                raise InputError(f"{where} has no {counted} of the group {objective.group} = {group!r}. {advice}")
