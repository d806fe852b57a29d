"""Which training rows are held out of which trees. The network trains on held-out rows only."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from paretosweep.errors import InputError
from paretosweep.problems.table.boosting.process import INSTEAD
from paretosweep.problems.table.targets import Target

FEWEST_PARTS = 4  # so each fit gets at least three quarters of the rows
MOST_PARTS = 8
FITTED_ROWS = 80_000  # a table is cut into more parts while its rows times its parts stay below this
NEVER = -1


@dataclass
class Folds:
    """
    Attributes:
        held_out: The numbers of the rows that some fold holds out.
        by_target: For each training row, the fold that holds it out of that target's trees, or NEVER.
    """

    held_out: np.ndarray
    by_target: dict[str, np.ndarray]


def assign(targets: dict[str, Target], labels: dict[str, np.ndarray], units: np.ndarray | None, limit: int) -> Folds:
    """Folds that hold out about `limit` labelled rows of each target, or all. A large table so needs a single fold.

    Args:
        labels, units: Those of the training rows. A query or a unit goes into one fold whole.
    """
    rows = len(labels[next(iter(targets))])
    together = _kept_together(rows, labels.get("query"), units)
    draws = _unit_draws(together)
    is_held_out = np.zeros(rows, bool)
    for name in targets:
        labelled = ~np.isnan(labels[name])
        if labelled.sum() <= limit:
            is_held_out |= labelled
        else:
            is_held_out |= labelled & (draws <= np.partition(draws[labelled], limit)[limit - 1])
    is_held_out = np.isin(together, together[is_held_out])

    parts = min(max(FITTED_ROWS // rows, FEWEST_PARTS), MOST_PARTS)
    by_target = {}
    for name, target in targets.items():
        labelled = ~np.isnan(labels[name])
        if len(np.unique(together[labelled])) < 2:
            raise InputError(
                f"Trees are fitted in folds, but {target.column!r} has values in only one query or unit of the "
                f"training rows. Use more rows. {INSTEAD}"
            )
        count = math.ceil(parts * is_held_out[labelled].mean())
        by_target[name] = np.full(rows, NEVER)
        by_target[name][is_held_out] = _deal(labels[name][is_held_out], together[is_held_out], count)
    return Folds(np.flatnonzero(is_held_out), by_target)


def _kept_together(rows: int, queries: np.ndarray | None, units: np.ndarray | None) -> np.ndarray:
    """A number for each row. Rows with the same number go into one fold."""
    if queries is None:
        return np.arange(rows) if units is None else units
    return queries if units is None else pd.Series(units).groupby(queries).transform("first").to_numpy()


def _unit_draws(together: np.ndarray) -> np.ndarray:
    """A random number for each row, which is the same for rows that stay together."""
    distinct, inverse = np.unique(together, return_inverse=True)
    return np.random.default_rng(0).random(len(distinct))[inverse]


def _deal(labels: np.ndarray, together: np.ndarray, count: int) -> np.ndarray:
    """Deal the rows out in the order of their labels, so that each fold gets its fraction of a rare class."""
    highest = pd.Series(labels).groupby(together).max()
    order = np.lexsort([np.random.default_rng(1).random(len(highest)), highest.to_numpy()])
    folds = np.empty(len(order), int)
    folds[order] = np.arange(len(order)) % min(count, highest.notna().sum())
    return folds[highest.index.get_indexer(together)]
