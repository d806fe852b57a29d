"""Which rows train, validate, test and calibrate."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from paretosweep.errors import InputError
from paretosweep.problems.table.data_version import DataVersion
from paretosweep.problems.table.options import Splitting
from paretosweep.problems.table.reading.columns import Rows

TRAIN, VAL, TEST, CALIBRATION, UNUSED = range(5)
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "dev"), VAL),
    **dict.fromkeys(("test", "testing"), TEST),
    **dict.fromkeys(("calibration", "calib", "cal"), CALIBRATION),
}
MIN_UNITS = 5


@dataclass
class Assignment:
    """Each row's split and, if `split.column` keeps rows together, the number of its unit."""

    splits: np.ndarray
    units: np.ndarray | None = None


def assign(
    rows: Rows,
    options: Splitting,
    by_file: np.ndarray,
    version: DataVersion,
    strata: list[np.ndarray],
    queries: np.ndarray | None = None,
) -> Assignment:
    """`by_file` is the split of each row's file. The rows that it leaves to training are divided here."""
    assignment = Assignment(by_file.copy())
    if options.column:
        _follow_column(assignment, rows, options.column, version)
    version.add("split:given", assignment.splits)
    splits = assignment.splits
    units = queries if assignment.units is None else assignment.units
    free = np.flatnonzero(splits == TRAIN)
    generator = np.random.default_rng(options.seed)
    if options.time:
        column = rows.column(options.time)
        times = _complete(column.read("date" if column.kind() == "date" else "number"), "split.time", options.time)
        version.add("split:time", times)
        quantiles = _by_time(times[free], None if units is None else units[free])
    elif units is not None:
        quantiles = _by_unit(units[free], generator)
    else:
        quantiles = _by_stratum([values[free] for values in strata], len(free), generator)
    val = 0 if (splits == VAL).any() else options.val
    test = 0 if (splits == TEST).any() or not val else options.test
    calibration = 0 if (splits == CALIBRATION).any() else options.calibration
    rest = 1 - val - test
    order = np.array([TRAIN, CALIBRATION, VAL, TEST])
    splits[free] = order[np.digitize(quantiles, [rest * (1 - calibration), rest, 1 - test])]
    if queries is not None:
        _require_whole_queries(splits, queries)
    return assignment


def query_numbers(rows: Rows, name: str, by_file: np.ndarray, version: DataVersion) -> np.ndarray:
    """Separate files of train, val and test rows may each count their queries from 1."""
    queries = _complete(rows.column(name).categories(), "query", name)
    version.add("split:query", queries)
    return queries.codes.astype(np.int64) * 3 + by_file


def _follow_column(assignment: Assignment, rows: Rows, name: str, version: DataVersion) -> None:
    column = _complete(rows.column(name).categories(), "split.column", name)
    others = [value for value in column.categories if value not in SPLIT_NAMES]
    if not others:
        named = np.array([SPLIT_NAMES[value] for value in column.categories])[column.codes]
        assignment.splits = np.where(assignment.splits == TRAIN, named, assignment.splits)
    elif len(others) < len(column.categories):
        raise InputError(f"split.column: {others[0]!r} in {name!r} is not train, val, test or calibration. Correct it.")
    elif len(others) < MIN_UNITS:
        raise InputError(f"split.column: {name!r} holds only {', '.join(others)}. Write train, val and test in it.")
    else:
        assignment.units = column.codes.astype(np.int64)
        version.add("split:unit", column)


def _by_time(times: np.ndarray, units: np.ndarray | None) -> np.ndarray:
    """Rows of one moment stay together, and a unit counts from its first row."""
    starts = pd.Series(times)
    if units is not None:
        starts = starts.groupby(units).transform("min")
    return (starts.rank(method="min").to_numpy() - 1) / len(times)


def _by_unit(units: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    distinct, inverse = np.unique(units, return_inverse=True)
    quantiles = (generator.permutation(len(distinct)) + 0.5) / len(distinct)
    return quantiles[inverse]


def _by_stratum(strata: list[np.ndarray], count: int, generator: np.random.Generator) -> np.ndarray:
    draws = generator.random(count)
    if not strata:
        ranks = np.empty(count)
        ranks[draws.argsort()] = np.arange(count)
        return (ranks + 0.5) / count
    groups = pd.Series(draws).groupby([np.nan_to_num(values, nan=-1) for values in strata])
    return ((groups.rank() - 0.5) / groups.transform("size")).to_numpy()


def _require_whole_queries(splits: np.ndarray, queries: np.ndarray) -> None:
    used = splits != UNUSED
    if (pd.Series(splits[used]).groupby(queries[used]).nunique() > 1).any():
        raise InputError("split: a query has rows in two splits. Give all rows of a query the same split.")


def _complete(values: Any, option: str, name: str) -> Any:
    missing = pd.isna(values)
    if missing.any():
        raise InputError(f"{option}: {name!r} is missing in data row {np.argmax(missing) + 1}. Fill it in.")
    return values
