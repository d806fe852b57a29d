"""Hypervolumes that can be compared between sweeps, for `compare` and MLflow alike."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from paretosweep.front.table import Axes


def comparable(trials: pd.DataFrame) -> pd.DataFrame:
    """The trials by which methods and seeds are compared: a search adds models to the first alone."""
    if len(trials[["method", "seed"]].drop_duplicates()) <= 1:
        return trials
    return trials[trials["role"] != "tune"]


def common_worst(axes: Axes, tables: Sequence[pd.DataFrame], given: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """A reference point just beyond the front of every method and seed, but for what all jobs' `worst` agree on."""
    groups = [group for trials in tables for _, group in comparable(trials).groupby(["method", "seed"])]
    fronts = pd.concat([group[axes.on_front(group)] for group in groups])
    agreed = {name: value for name, value in given[0].items() if all(one.get(name) == value for one in given)}
    return axes.worst(fronts, agreed)


def method_scores(axes: Axes, rows: pd.DataFrame, worst: Mapping[str, float]) -> dict[str, Any]:
    """Of one method's trials, as means over its seeds."""
    seeds = [group for _, group in rows.groupby("seed")]
    val = pd.Series([axes.hypervolume(group, worst) for group in seeds])
    test = pd.Series([axes.hypervolume(group, worst, "test") for group in seeds])
    return {"hypervolume": val.mean(), "spread": val.std(), "test_hypervolume": test.mean()}
