"""Whether a split has enough rows of each class and group for its objectives to mean something."""

import numpy as np

from paretosweep.errors import InputError
from paretosweep.problems.table.gaps import RATES
from paretosweep.problems.table.notes import examples
from paretosweep.problems.table.options import Objective, Options
from paretosweep.problems.table.targets import Labels

ADVICE = "Use more rows or another `split`, or merge rare values."
FEW_ROWS = 30  # among fewer, the 95% interval of a rate can be wider than ±0.18


def require_in_split(options: Options, labels: Labels, split: str, rows: np.ndarray) -> None:
    """Refuse a split on which an objective would mean nothing.

    Combinations of several columns are often rare, so some may be absent, except where bounds are certified.
    """
    for name, objective in options.objectives.items():
        where = f"objectives.{name}: the {split} split"
        values = labels.values[objective.target_id][rows]
        given = values[~np.isnan(values)]
        if not given.size or given.min() == given.max():
            count = "only one class or value" if given.size else "no value"
            raise InputError(f"{where} has {count} of {objective.target!r}. {ADVICE}")
        if not objective.group:
            continue
        target = labels.targets[objective.group_id]
        may_lack_groups = len(objective.group) > 1 and split != "calibration"
        for counted, sizes in _group_sizes(name, objective, labels, rows).items():
            if np.count_nonzero(sizes) < (2 if may_lack_groups else len(sizes)):
                group = target.classes[sizes.argmin()]
                raise InputError(f"{where} has no {counted} of the group {target.column} = {group!r}. {ADVICE}")


def group_warnings(options: Options, labels: Labels, used: np.ndarray, val: np.ndarray) -> list[str]:
    """Of rows without a group, and of groups that have too few validation rows."""
    warnings = []
    for name, objective in options.objectives.items():
        if not objective.group:
            continue
        target = labels.targets[objective.group_id]
        missing = np.isnan(labels.values[objective.group_id][used]).sum()
        if missing:
            warnings.append(
                f"Warning: the group ({target.column}) is missing in {missing:,} of {len(used):,} rows. They count "
                "in no gap. To compare them as a group of their own, give them a value."
            )
        for counted, sizes in _group_sizes(name, objective, labels, val).items():
            small = [f"{target.classes[i]}: {sizes[i]}" for i in sizes.argsort(stable=True) if sizes[i] < FEW_ROWS]
            if small:
                warnings.append(
                    f"Warning: groups of {target.column} are too small to measure, with under {FEW_ROWS} {counted}s "
                    f"in the validation split{examples(small)}. Their noise can decide {name!r}. Merge them, "
                    "or list their values in `missing` to leave them out of the gap."
                )
    return list(dict.fromkeys(warnings))


def _group_sizes(name: str, objective: Objective, labels: Labels, rows: np.ndarray) -> dict[str, np.ndarray]:
    """For each kind of row among which the gap compares rates, how many each group has."""
    groups = labels.values[objective.group_id][rows]
    values = labels.values[objective.target_id][rows]
    count = len(labels.targets[objective.group_id].classes)
    sizes = {}
    for rate in RATES[objective.kind]:
        counted = ~np.isnan(groups) & rate.counts(values, labels.positive_classes[name])
        sizes[rate.rows] = np.bincount(groups[counted].astype(int), minlength=count)
    return sizes
