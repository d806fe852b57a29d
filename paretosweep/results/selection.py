"""What the report needs to show the choices of `pick`, for web/selection.js.

The page cannot run `pick`, so all that does not depend on the reader's bounds is worked out here, by its code.
"""

from typing import Any

import numpy as np
import pandas as pd

from paretosweep.errors import InputError
from paretosweep.front import certifying
from paretosweep.front.bounds import Bound
from paretosweep.front.estimates import Estimates
from paretosweep.front.picking import Goal
from paretosweep.results.choosing import MIN_SKILL, Chooser
from paretosweep.results.sweep import SweepResults
from paretosweep.results.table import estimates

CONFIDENCES = (0.95, 0.99, 0.9, 0.0)  # the default comes first


def selection_data(sweep: SweepResults, rows: pd.DataFrame, names: list[str]) -> dict[str, Any]:
    """Models are positions in `rows`, and objectives and metrics are positions in `names`."""
    chooser = Chooser(sweep.header, sweep.trials, sweep.by_number)
    directions = chooser.directions()
    texts = sweep.header.job["bounds"]
    bounds = [Bound.parse(text) for text in texts]
    certifies = "calibration" in sweep.info.data
    confidences = CONFIDENCES if certifies else CONFIDENCES[:1]
    return {
        "confidences": confidences,
        "bounds": [{"name": names.index(bound.name), "sign": bound.sign, "limit": bound.limit} for bound in bounds],
        "balanced": _pick(chooser, rows, [], CONFIDENCES[0]),
        "balancedInBounds": [_pick(chooser, rows, texts, confidence) for confidence in confidences if texts],
        "goals": _goals(sweep, rows, names, directions),
        "certifying": _certifying(chooser, rows, names) if certifies else None,
    }


def _pick(chooser: Chooser, rows: pd.DataFrame, where: list[str], confidence: float) -> dict[str, Any]:
    try:
        row = chooser.pick(None, where, None, confidence)
    except InputError as error:
        return {"refusal": str(error).replace("`", "")}
    return {"model": rows.index.get_loc(row.name), "certified": row["certified"]}


def _goals(
    sweep: SweepResults, rows: pd.DataFrame, names: list[str], directions: dict[str, str | None]
) -> list[dict[str, Any]]:
    """Each value of `--best`, with the models in its order."""
    goals = []
    for position, name in enumerate(names):
        known = directions[name]
        for direction in [known] if known else ["min", "max"]:
            best = name if known else f"{name}:{direction}"
            ranking = Goal.of(sweep.axes, directions, best).ranking(rows)
            goals.append({"best": best, "name": position, "direction": direction, "ranking": ranking.tolist()})
    return goals


def _certifying(chooser: Chooser, rows: pd.DataFrame, names: list[str]) -> dict[str, Any]:
    """`critical` holds, for each confidence and number of parts of its level, the standard errors that a test asks."""
    trials = [chooser.trials[number] for number in rows["trial"]]
    calibration = estimates(trials, "calibration", names)
    unit = Estimates(np.zeros(1), np.ones(1), calibration.units)
    parts = np.arange(1, certifying.PARTS + 1) / certifying.PARTS
    return {
        "minSkill": MIN_SKILL,
        "skills": [skill.tolist() for skill in chooser.skills(rows)],
        "valErrors": np.nan_to_num(estimates(trials, "val", names).errors, posinf=0).tolist(),
        "errors": calibration.errors.tolist(),
        "safe": certifying.SAFE,
        "starts": [certifying.starts(count) for count in range(len(rows) + 1)],
        "critical": [unit.interval(parts * (1 - confidence))[1].tolist() for confidence in CONFIDENCES if confidence],
    }
