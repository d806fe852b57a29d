"""How one model differs from another, and whether that is more than noise."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from paretosweep.results.sweep import SweepResults
from paretosweep.results.table import ROUNDING

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Difference:
    """`loss` is positive where the model is worse. `low` and `high` give its 95% interval, or are NaN."""

    name: str
    loss: float
    low: float
    high: float

    @property
    def verdict(self) -> str:
        if math.isnan(self.low):
            return "unknown"
        if self.high < 0:
            return "better"
        return "worse" if self.low > 0 else "within noise"


def judging_split(sweep: SweepResults) -> str:
    """The split that has had the least say in choosing a model."""
    return next((split for split in ("test", "calibration") if split in sweep.info.data), "val")


def baseline_row(sweep: SweepResults) -> dict[str, float]:
    splits = sweep.baseline or {}
    return {f"{split}_{name}": value for split, values in splits.items() for name, value in values.items()}


def half_width(row: Row, column: str) -> float:
    return row.get(f"upper_{column}", math.nan) - row[column]


def between(sweep: SweepResults, row: Row, other: Row, names: Sequence[str]) -> list[Difference]:
    """Two models' errors are taken as independent. On shared rows, that errs towards "within noise"."""
    differences = []
    for name in names:
        column = f"{judging_split(sweep)}_{name}"
        loss = _sign(sweep, name) * (row[column] - other.get(column, math.nan))
        noise = math.hypot(half_width(row, column), half_width(other if "trial" in other else row, column))
        if not sweep.info.has_data:
            noise = ROUNDING * abs(row[column])
        differences.append(Difference(name, loss, loss - noise, loss + noise))
    return differences


def from_baseline(sweep: SweepResults, row: Row, names: Sequence[str]) -> list[Difference]:
    """With the paired intervals that were measured for the objectives."""
    differences = []
    for unpaired in between(sweep, row, baseline_row(sweep), names):
        column = f"{judging_split(sweep)}_{unpaired.name}"
        sign = _sign(sweep, unpaired.name)
        low, high = sorted(sign * row.get(f"{side}_{column}", math.nan) for side in ("low", "high"))
        differences.append(unpaired if math.isnan(low) else Difference(unpaired.name, unpaired.loss, low, high))
    return differences


def baseline_verdict(sweep: SweepResults, row: Row) -> str:
    """A model is "better" only if it is so on every objective, beyond noise, on rows that did not choose it."""
    verdicts = {difference.verdict for difference in from_baseline(sweep, row, sweep.info.objectives)}
    if "worse" in verdicts:
        return "mixed" if "better" in verdicts else "worse"
    if "unknown" in verdicts or (sweep.info.has_data and judging_split(sweep) == "val"):
        return "unconfirmed"
    return "better" if verdicts == {"better"} else "within noise"


def _sign(sweep: SweepResults, name: str) -> int:
    return -1 if sweep.directions.get(name) == "max" else 1
