"""Finds the point of a front that is best at one objective within the job's bounds."""

import numpy as np

from paretosweep.planning.survey import Survey

VIOLATION_COST = 1e3  # in ranges of the objective, for each range by which a bound is broken


def boundary_coefficients(survey: Survey, objective: int, shift: np.ndarray) -> np.ndarray:
    """The mean of the models that would be best, if all values changed linearly between them.

    That is a linear program. It works for metrics as for losses, and for any number of bounds. Where no
    mean keeps the bounds, it gives the one that comes nearest.

    Args:
        shift: How much tighter than the job's each bound is to be, in fractions of its value's range.
    """
    from scipy.optimize import linprog

    models, bounds = survey.excess.shape
    costs = survey.losses[:, objective] / survey.units[objective]
    solution = linprog(
        c=np.concatenate([costs - costs.min(), np.full(bounds, VIOLATION_COST)]),
        A_ub=np.hstack([survey.excess.T, -np.eye(bounds)]),
        b_ub=-shift,
        A_eq=[[1.0] * models + [0.0] * bounds],
        b_eq=[1.0],
    )
    return solution.x[:models].clip(min=0)
