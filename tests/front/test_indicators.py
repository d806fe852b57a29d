import numpy as np
import pytest

from paretosweep.front.indicators import hypervolume, non_dominated
from tests.oracles import brute_force_front, vlmop2_front


@pytest.mark.parametrize("m", [1, 2, 3, 5])
def test_dominance_agrees_with_brute_force(m):
    rng = np.random.default_rng(m)
    for _ in range(150):
        points = rng.choice(
            [0, 1, 2, 3, np.nan, np.inf, -np.inf], (rng.integers(25), m), p=[0.23] * 4 + [0.04, 0.02, 0.02]
        )
        assert np.flatnonzero(non_dominated(points)).tolist() == brute_force_front(points)


def test_hypervolume_against_known_values_and_sampling():
    assert hypervolume(vlmop2_front(np.linspace(-1, 1, 20_000)).T, np.ones(2)) == pytest.approx(0.3421, abs=1e-4)
    assert hypervolume(np.array([[2.0, 0], [np.nan, 0]]), np.ones(2)) == 0
    rng = np.random.default_rng(0)
    for m in (3, 9):
        points = rng.dirichlet(np.ones(m), 60) * 2
        probes = rng.random((20_000, m))
        fraction = (points[None] <= probes[:, None]).all(axis=2).any(axis=1).mean()
        assert hypervolume(points * 10, np.full(m, 10.0)) / 10**m == pytest.approx(fraction, abs=0.015)


@pytest.mark.parametrize("m", [31, 32, 64])
def test_dominance_among_many_objectives(m):
    rng = np.random.default_rng(m)
    points = np.repeat(rng.integers(0, 4, (60, 4)), 16, axis=1)[:, :m].astype(float)
    points[7, -1] = np.nan
    assert np.flatnonzero(non_dominated(points)).tolist() == brute_force_front(points)


@pytest.mark.parametrize(("count", "within"), [(1, 1e-9), (12, 1e-9), (200, 0.05)])
@pytest.mark.parametrize("m", [12, 32, 64])
def test_hypervolume_of_many_objectives(m, count, within):
    """Further columns that are the same in every row multiply the volume of the first three."""
    points = np.random.default_rng(0).dirichlet(np.ones(3), count)
    padded = np.hstack([points, np.full((count, m - 3), 0.1)])
    expected = hypervolume(points, np.ones(3)) * 0.9 ** (m - 3)
    assert hypervolume(padded, np.ones(m)) == pytest.approx(expected, rel=within)
