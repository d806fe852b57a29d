import numpy as np
import pytest
from scipy import stats

from paretosweep.front import certifying
from paretosweep.front.estimates import Estimates


def test_intervals_and_p_values_are_students():
    estimates = Estimates(np.array([1.0, 1.0, 1.0]), np.array([0.5, np.inf, np.nan]), units=10)
    lower, upper = estimates.interval(0.025)
    assert (lower[0], upper[0]) == pytest.approx(stats.t.interval(0.95, 9, 1.0, 0.5))
    assert estimates.p_values(np.full(3, -1.0)) == pytest.approx([stats.t.cdf(-2, 9), 0.5, 1])


@pytest.mark.parametrize("correlation", [0.0, 0.9])
@pytest.mark.parametrize("truly_safe", [0, 10])
def test_the_search_is_paid_for(truly_safe, correlation):
    """All other candidates lie exactly at the limit, which is the hardest case."""
    rng = np.random.default_rng(0)
    margins = np.where(np.arange(40) < truly_safe, 5.0, 0.0)
    noise = correlation**0.5 * rng.normal(size=(4000, 1)) + (1 - correlation) ** 0.5 * rng.normal(size=(4000, 40))
    p_values = stats.norm.cdf(noise - margins)
    levels = np.array([certifying.certify(row, np.linspace(6, 0, 40), 0.95) for row in p_values])
    assert levels[:, truly_safe:].any(axis=1).mean() <= 0.06
    assert (p_values[:, truly_safe:] < 0.05).any(axis=1).mean() > 0.12  # testing each by itself


def test_an_unlucky_first_test_does_not_end_the_sequence():
    levels = certifying.certify(np.array([0.5, 1e-4, 1e-4, 1e-4, 0.02, 0.5, 1e-4]), np.arange(5.0, -2, -1), 0.95)
    assert (levels > 0).tolist() == [False, True, True, True, True, False, False]
