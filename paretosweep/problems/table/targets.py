"""The columns that objectives name: labels and groups."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field, StrictBool, StrictFloat, StrictInt, StrictStr

from paretosweep.errors import InputError
from paretosweep.problems.table.classes import MAX_GROUPS, NO, YES, Classes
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
    threshold: float = Field(default=0.5, gt=0, lt=1)

    @property
    def logit_threshold(self) -> float:
        """The decision is positive above this output."""
        return math.log(self.threshold / (1 - self.threshold))


@dataclass
class Labels:
    """`targets` and `values` are by target or group id. `values` are NaN where a row has none."""

    targets: dict[str, Target] = field(default_factory=dict)
    values: dict[str, np.ndarray] = field(default_factory=dict)
    positive_classes: dict[str, int] = field(default_factory=dict)  # by the name of a gap objective
    class_names: dict[str, list[str]] = field(default_factory=dict)
    weights: np.ndarray | None = None

    def predicted(self) -> list[str]:
        return [name for name, target in self.targets.items() if target.kind != "group"]

    def labelled_rows(self) -> np.ndarray:
        return np.any([~np.isnan(self.values[name]) for name in self.predicted()], axis=0)

    def used_rows(self) -> np.ndarray:
        return self.labelled_rows() if self.weights is None else self.labelled_rows() & (self.weights > 0)

    def add_classes(self, name: str, kind: TargetKind, classes: Classes) -> None:
        self.targets[name] = Target(kind=kind, column=classes.column.name, classes=classes.labels())
        self.values[name] = classes.numbers()
        self.class_names[name] = [members[0] for members in classes.members]

    def add_intersections(self, name: str, parts: list[Classes]) -> None:
        """A group for each combination of values that occurs. A row that lacks one of them has no group."""
        column = " and ".join(part.column.name for part in parts)
        numbers = np.column_stack([part.numbers() for part in parts])
        complete = ~np.isnan(numbers).any(axis=1)
        combinations, groups = np.unique(numbers[complete].astype(int), axis=0, return_inverse=True)
        if not 2 <= len(combinations) <= MAX_GROUPS:
            raise InputError(
                f"group: the values of {column} occur in {len(combinations):,} combinations, "
                f"and a gap takes from 2 to {MAX_GROUPS}. Name other columns, or put their values into bands."
            )

        def joined(by_part: list[list[Any]]) -> list[Any]:
            return [" & ".join(str(names[i]) for names, i in zip(by_part, row, strict=True)) for row in combinations]

        self.targets[name] = Target(kind="group", column=column, classes=joined([part.labels() for part in parts]))
        self.values[name] = np.full(len(numbers), np.nan)
        self.values[name][complete] = groups.ravel()
        self.class_names[name] = joined([[members[0] for members in part.members] for part in parts])

    def add_to(self, version: DataVersion) -> None:
        if self.weights is not None:
            version.add("weight", self.weights)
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
            parts = [Classes.read(rows.column(name), "group") for name in objective.group]
            if len(parts) == 1:
                labels.add_classes(objective.group_id, "group", parts[0])
            else:
                labels.add_intersections(objective.group_id, parts)
    if options.weight:
        labels.weights = _read_weights(rows, options.weight, labels.labelled_rows())
    return labels


def _read_weights(rows: Rows, name: str, labelled: np.ndarray) -> np.ndarray:
    weights = rows.column(name).read("number")
    wrong = labelled & ~(weights >= 0)
    if wrong.any():
        row = wrong.argmax()
        cell = "missing" if np.isnan(weights[row]) else f"{weights[row]:g}"
        raise InputError(f"weight: {name!r} is {cell} in data row {row + 1}. Give a weight of 0 or more.")
    if not weights[labelled].any():
        raise InputError(f"weight: {name!r} is 0 in every row that has a label. Name another column.")
    return weights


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
    sharing = {other: entry for other, entry in options.objectives.items() if entry.target_id == name}
    if kind == "binary":
        labels.positive_classes |= _put_positive_last(classes, sharing)
    labels.add_classes(name, kind, classes)
    thresholds = {other: entry.threshold for other, entry in sharing.items() if entry.threshold is not None}
    if len(set(thresholds.values())) > 1:
        names = " and ".join(thresholds)
        raise InputError(f"The objectives {names} name different thresholds. They share one decision, so name one.")
    if thresholds:
        labels.targets[name].threshold = thresholds.popitem()[1]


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
