"""Which rows train, validate and test."""

from typing import Any

import numpy as np
import pandas as pd

from paretosweep.errors import InputError
from paretosweep.problems.table.cells import Rows
from paretosweep.problems.table.options import Options

TRAIN, VAL, TEST, UNUSED = range(4)
NAMES = {"train": TRAIN, "training": TRAIN, "test": TEST, "testing": TEST}
NAMES |= dict.fromkeys(("val", "valid", "validation", "dev"), VAL)


def assign(
    rows: Rows, options: Options, given: np.ndarray, strata: list[np.ndarray], queries: np.ndarray | None
) -> np.ndarray:
    """Each row's split. `given` has it for rows of separate files; the rest are parted here."""
    split, parts, units = options.split, given.copy(), queries
    if split.column:
        column = _complete(rows.categories(split.column), "split.column", split.column)
        if set(column.categories) <= NAMES.keys():
            parts = np.where(parts == TRAIN, np.array([NAMES[name] for name in column.categories])[column.codes], parts)
        elif set(column.categories) & NAMES.keys():
            odd = sorted(set(column.categories) - NAMES.keys())[0]
            raise InputError(f"split.column: {odd!r} in {split.column!r} is not train, val or test. Correct it.")
        elif len(column.categories) < 5:
            found = ", ".join(column.categories)
            raise InputError(f"split.column: {split.column!r} holds only {found}. Write train, val and test in it.")
        else:
            units = column.codes
    free, generator = np.flatnonzero(parts == TRAIN), np.random.default_rng(split.seed)
    val = 0 if (parts == VAL).any() else split.val
    test = 0 if (parts == TEST).any() or not val else split.test
    if split.time:
        read = rows.dates if rows.kind(split.time) == "date" else rows.numbers
        times = pd.Series(_complete(read(split.time), "split.time", split.time)[free])
        times = times if units is None else times.groupby(units[free]).transform("min")
        place = (times.rank(method="min").to_numpy() - 1) / len(free)  # rows of one moment stay together
    elif units is not None:
        distinct, inverse = np.unique(units[free], return_inverse=True)
        place = ((generator.permutation(len(distinct)) + 0.5) / len(distinct))[inverse]
    else:
        by = [np.nan_to_num(values[free], nan=-1) for values in strata] or [np.zeros(len(free))]
        groups = pd.Series(generator.random(len(free))).groupby(by)
        place = ((groups.rank() - 0.5) / groups.transform("size")).to_numpy()
    parts[free] = np.digitize(place, [1 - val - test, 1 - test])
    if queries is not None and (pd.Series(parts).where(parts != UNUSED).groupby(queries).nunique() > 1).any():
        raise InputError("split: a query has rows in two splits. Give all rows of a query the same split.")
    return parts


def _complete(values: Any, option: str, name: str) -> Any:
    if (missing := pd.isna(values)).any():
        raise InputError(f"{option}: {name!r} is missing in data row {np.argmax(missing) + 1}. Fill it in.")
    return values


def query_numbers(rows: Rows, name: str, given: np.ndarray) -> np.ndarray:
    """Separate files of train, val and test rows may each count their queries from 1."""
    return _complete(rows.categories(name), "query", name).codes.astype(np.int64) * 3 + given
