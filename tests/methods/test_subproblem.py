import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import linprog

from paretosweep.methods.epo import epo_program
from paretosweep.methods.mgda import min_norm
from paretosweep.methods.pmtl import pmtl_weights
from paretosweep.methods.subproblem import solve_cone, solve_linear, solve_quadratic

KINDS = ["random", "zero", "one zero", "equal", "opposite", "low rank", "badly scaled"]
pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


def gradients(kind, m, rng):
    """A gradient per column."""
    g = rng.normal(size=(20, m))
    return {
        "random": g,
        "zero": 0 * g,
        "one zero": g * (np.arange(m) > 0),
        "equal": g[:, :1] * np.ones(m),
        "opposite": g[:, :1] * (-1.0) ** np.arange(m),
        "low rank": g[:, :2] @ rng.normal(size=(2, m)),
        "badly scaled": g * rng.permutation(np.logspace(-3, 3, m)),
    }[kind]


def cone_optimum(weighted, g, u, floor):
    alpha = cp.Variable(len(weighted))
    objective = cp.Maximize(weighted @ alpha - u * cp.norm(g @ alpha))
    cp.Problem(objective, [cp.sum(alpha) == 1, alpha >= floor]).solve(cp.CLARABEL)
    above = np.maximum(alpha.value - floor, 0)
    return floor + above * (1 - floor * len(weighted)) / above.sum()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("m", [2, 3, 4, 7, 11, 16])
def test_alpha_matches_cvxpy_on_the_cone_program(kind, m):
    rng = np.random.default_rng([m, KINDS.index(kind)])
    for floor, eta in [(0, 1), (0.3 / m, 0.01), (0.01 / m, 30)]:
        g = gradients(kind, m, rng)
        weighted = rng.normal(size=m)
        tuned = solve_quadratic(weighted, eta * g.T @ g, floor)
        fixed = solve_cone(weighted, g.T @ g, 0.1, floor)
        for alpha, u in [(tuned, eta * np.linalg.norm(g @ tuned)), (fixed, 0.1)]:
            assert alpha.sum() == pytest.approx(1, abs=1e-12)
            assert alpha.min() >= floor - 1e-12
            optimum = cone_optimum(weighted, g, u, floor)
            ours = weighted @ alpha - u * np.linalg.norm(g @ alpha)
            best = weighted @ optimum - u * np.linalg.norm(g @ optimum)
            assert ours == pytest.approx(best, rel=1e-5, abs=1e-5) or ours > best


def test_the_quadratic_program_meets_its_optimality_conditions():
    rng = np.random.default_rng(0)
    for _ in range(1500):
        m = int(rng.integers(2, 17))
        g = gradients(rng.choice(KINDS), m, rng) * 10 ** rng.uniform(-4, 4)
        weighted = rng.normal(size=m).round(rng.integers(0, 5)) * 10 ** rng.uniform(-4, 4)
        hessian = g.T @ g
        alpha = solve_quadratic(weighted, hessian)
        slope = weighted - hessian @ alpha
        assert slope.max() - alpha @ slope <= 1e-8 * (np.abs(weighted) + np.abs(hessian) @ alpha).max()


@pytest.mark.parametrize("m", [2, 3, 6])
def test_mgda_finds_the_shortest_combination(m):
    g = np.random.default_rng(m).normal(size=(8, m))
    best = cone_optimum(np.zeros(m), g, 1, 0)
    assert np.linalg.norm(g @ min_norm(g.T @ g)) == pytest.approx(np.linalg.norm(g @ best), abs=1e-6)


@pytest.mark.parametrize("m", [2, 3, 6])
def test_epo_matches_an_lp_solver(m):
    rng = np.random.default_rng(m)
    for on_ray in [False] * 25 + [True] * 5:
        g = rng.normal(size=(8, m))
        weighted = np.ones(m) if on_ray else rng.uniform(0.1, 1, m)
        gain, rows, bounds = epo_program(weighted, g.T @ g, rng.dirichlet(np.ones(m)))
        best = linprog(-gain, -rows, -bounds, np.ones((1, m)), [1])
        if best.success:
            beta = solve_linear(gain, rows, bounds)
            assert gain @ beta == pytest.approx(-best.fun, abs=1e-5)
            assert (rows @ beta >= bounds - 1e-6).all()


def test_pmtl_descends_on_every_loss_and_on_the_broken_constraint():
    g = np.random.default_rng(0).normal(size=(8, 2))
    border = np.array([[0.6, -0.3]])
    step = g @ pmtl_weights(np.array([1.0, 0.5]), g.T @ g, border, entering=False)
    directions = np.column_stack([g, g @ border[0]])
    shortest = directions @ cone_optimum(np.zeros(3), directions, 1, 0)
    assert step / np.linalg.norm(step) == pytest.approx(shortest / np.linalg.norm(shortest), abs=1e-4)
