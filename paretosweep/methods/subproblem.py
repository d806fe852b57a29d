"""The small programs over the simplex that the methods solve."""

import numpy as np

Array = np.ndarray


def solve_quadratic(linear: Array, hessian: Array, floor: Array | float = 0.0) -> Array:
    """Maximise αᵀ linear − ½ αᵀ hessian α, subject to Σα = 1 and α ≥ floor.

    The hessian may be singular, and its entries may span many orders of magnitude.
    """
    floor = np.zeros(len(linear)) + floor
    if len(linear) == 2:
        (a, b), (_, c) = hessian.tolist()
        slope = float(linear[0] - linear[1]) - b + c
        curvature = a - 2 * b + c
        first = slope / curvature if curvature > 0 else (np.sign(slope) + 1) / 2
        first = min(max(first, floor[0]), 1 - floor[1])
        return np.array([first, 1 - first])
    return floor + _active_set(linear - hessian @ floor, hessian, 1 - floor.sum())


def _active_set(linear: Array, hessian: Array, total: float) -> Array:
    """The same over x ≥ 0 with Σx = total: from the best vertex, free one weight at a time."""
    diagonal = hessian.diagonal()
    x = np.zeros(len(linear))
    x[np.argmax(linear - total * diagonal / 2)] = total
    free = x > 0
    if not free.any():
        return x
    for _ in range(10 * len(linear)):
        slope = linear - hessian @ x
        size = np.abs(linear) + np.abs(hessian) @ x
        pivot = np.where(free, diagonal, np.inf).argmin()
        gain = np.where(free, 0, slope - slope[pivot] - 1e-13 * (size + size[pivot]))
        if gain.max() <= 0:
            break
        free[gain.argmax()] = True
        while free.sum() > 1:
            step = _newton_step(linear - hessian @ x, hessian, free)
            room = np.divide(x, -step, out=np.full_like(x, np.inf), where=step < 0)
            x = np.maximum(x + min(1.0, room.min()) * step, 0)
            if room.min() >= 1:
                break
            blocking = room.argmin()
            x[blocking] = 0
            free[blocking] = False
    return x * (total / x.sum())


def _newton_step(slope: Array, hessian: Array, free: Array) -> Array:
    """The best change of the free weights that keeps their sum."""
    index = np.flatnonzero(free)
    index = index[hessian.diagonal()[index].argsort()]
    pivot = index[0]  # eliminating the smallest gradient loses the fewest digits
    rest = index[1:]
    cross = hessian[rest, pivot]
    reduced = hessian[np.ix_(rest, rest)] - cross - cross[:, None] + hessian[pivot, pivot]
    pull = slope[rest] - slope[pivot]
    # A flat direction gets a very long step, which the caller cuts at the first bound.
    ridge = 1e-14 * (hessian.diagonal()[rest] + np.abs(pull).max()) + 1e-150
    scale = np.sqrt(hessian.diagonal()[rest] + ridge)
    step = np.zeros_like(slope)
    step[rest] = np.linalg.solve((reduced + np.diag(ridge)) / np.outer(scale, scale), pull / scale) / scale
    step[pivot] = -step.sum()
    return step


def solve_cone(linear: Array, gram: Array, u: float, floor: Array | float = 0.0) -> Array:
    """Maximise αᵀ linear − u √(αᵀ gram α) over the same set.

    The quadratic program with hessian η·gram has this solution where η √(αᵀ gram α) = u.
    The left side grows with η, so η is found by bisection.
    """
    norms = np.sqrt(gram.diagonal())
    if u == 0 or not norms.any():
        return solve_quadratic(linear, 0 * gram, floor)
    low = u / norms.max()
    high = 1e7 * u / norms[norms > 0].min()
    while high > low * (1 + 1e-7):
        eta = np.sqrt(low * high)
        alpha = solve_quadratic(linear, eta * gram, floor)
        if eta**2 * (alpha @ gram @ alpha) < u**2:
            low = eta
        else:
            high = eta
    return solve_quadratic(linear, high * gram, floor)


def solve_linear(gain: Array, rows: Array, bounds: Array) -> Array:
    """Maximise gainᵀα on the simplex, subject to rows α ≥ bounds, or as nearly as they can be met.

    With an exact penalty on the worst constraint this is a matrix game, which the simplex
    method solves from a known start, with Bland's rule against cycling.
    """
    slack = rows - bounds[:, None]
    slack = slack / np.maximum(np.abs(slack).max(axis=1, keepdims=True, initial=0), 1e-300)
    payoff = 1e-5 * gain / max(np.abs(gain).max(), 1e-300) + np.vstack([np.zeros_like(gain), slack])
    m = len(gain)
    k = len(payoff)
    table = np.block([[payoff.T + 2, np.eye(m), np.ones((m, 1))], [-np.ones((1, k)), np.zeros((1, m + 1))]])
    basis = np.arange(k, k + m)
    while True:
        entering = np.flatnonzero(table[-1, :-1] < -1e-11)
        if not entering.size:
            break
        column = table[:, entering[0]].copy()
        ratio = np.divide(table[:m, -1], column[:m], out=np.full(m, np.inf), where=column[:m] > 1e-12)
        row = np.lexsort((basis, ratio))[0]
        pivot = table[row] / column[row]
        table -= np.outer(column, pivot)
        table[row] = pivot
        basis[row] = entering[0]
    alpha = np.maximum(table[-1, k:-1], 0)
    return alpha / alpha.sum()
