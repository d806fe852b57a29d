import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from paretosweep.planning.simplex import even_points


@pytest.mark.parametrize("m", [2, 3, 5, 16])
@pytest.mark.parametrize("count", [1, 2, 7, 15, 16, 100])
def test_even_rays_are_exactly_that_many_and_spread(count, m):
    points = even_points(count, m)
    assert points.shape == (count, m)
    assert points.sum(axis=1) == pytest.approx(1)
    assert points.min() > 0
    if count > m:
        uncovered = cdist(np.random.default_rng(0).dirichlet(np.ones(m), 2000), points).min(axis=1).max()
        assert pdist(points).min() > 0.3 * uncovered
