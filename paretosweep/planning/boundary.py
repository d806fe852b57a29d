"""Finds the point of a front that is best at one objective within the job's bounds."""

from dataclasses import replace

import numpy as np

from paretosweep.front.bounds import Bound
from paretosweep.planning.survey import Survey
from paretosweep.store.trial import TrialResult

VIOLATION_COST = 1e3  # in ranges of the objective, for each range by which a bound is broken
SLACK = 1e-4  # of a value's range, so that rounding does not put a model past its limit
MARGIN = 2.0  # standard errors of the difference between a value on validation and on the calibration rows
MAX_DEPTH = 0.75  # of the way from a limit to the safest model


def certifiable_bounds(survey: Survey) -> list[Bound]:
    """The bounds, tightened until a model at their limits should pass on the calibration rows, if there are any.

    Only the number of those rows is used.
    """
    if "calibration" not in survey.info.data:
        return survey.bounds
    excess = np.array(
        [[bound.excess(model.result.val[bound.name]) for bound in survey.bounds] for model in survey.models]
    )
    margins = np.zeros(len(survey.bounds))
    for i, bound in enumerate(survey.bounds):
        nearest = [survey.models[position].result for position in np.argsort(np.abs(excess[:, i]))[:2]]
        margins[i] = MARGIN * max(_difference_error(result, bound.name) for result in nearest)
    margins *= MAX_DEPTH * _room(np.nan_to_num(excess), margins)
    return [
        replace(bound, limit=bound.limit - margin if "<" in bound.sign else bound.limit + margin)
        for bound, margin in zip(survey.bounds, margins.tolist(), strict=True)
    ]


def _room(excess: np.ndarray, margins: np.ndarray) -> float:
    """By how many times their margins a mean of the models can keep all bounds at once, up to what is needed."""
    from scipy.optimize import linprog

    models = len(excess)
    solution = linprog(
        c=[0.0] * models + [-1.0],
        A_ub=np.column_stack([excess.T, margins]) / np.where(margins > 0, margins, 1)[:, None],
        b_ub=np.zeros(len(margins)),
        A_eq=[[1.0] * models + [0.0]],
        b_eq=[1.0],
        bounds=[(0, 1)] * models + [(0, 1 / MAX_DEPTH)],
    )
    return float(solution.x[-1]) if solution.success else 0.0


def _difference_error(result: TrialResult, name: str) -> float:
    if not {"val", "calibration"} <= result.units.keys():
        return 0.0
    on_val = np.nan_to_num(result.standard_errors["val"].get(name, 0.0))
    return on_val * (1 + result.units["val"] / result.units["calibration"]) ** 0.5


def boundary_coefficients(survey: Survey, objective: int) -> np.ndarray:
    """The mean of the models that would be best, if all values changed linearly between them.

    That is a linear program. It works for metrics as for losses, and for any number of bounds. Where no
    mean keeps the bounds, it gives the one that comes nearest.
    """
    from scipy.optimize import linprog

    models, bounds = survey.excess.shape
    costs = survey.losses[:, objective] / survey.units[objective]
    solution = linprog(
        c=np.concatenate([costs - costs.min(), np.full(bounds, VIOLATION_COST)]),
        A_ub=np.hstack([survey.excess.T, -np.eye(bounds)]),
        b_ub=np.full(bounds, -SLACK),
        A_eq=[[1.0] * models + [0.0] * bounds],
        b_eq=[1.0],
    )
    return solution.x[:models].clip(min=0)
