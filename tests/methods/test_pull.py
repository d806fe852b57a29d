import numpy as np
import pytest
from scipy.optimize import minimize

from paretosweep.methods.pull import pulled_alpha


@pytest.mark.parametrize("seed", range(10))
def test_pulled_alpha_is_the_maximum_that_scipy_finds(seed):
    random = np.random.default_rng(seed)
    count = random.integers(2, 6)
    weighted = random.normal(size=count)
    gradients = random.normal(size=(count, 8))
    curvature = gradients @ gradients.T / 8
    pull = random.uniform(0.05, 1)

    def cost(alpha):
        away = alpha - 1 / count
        return away @ curvature @ away / 2 + pull * count * away @ away / 2 - alpha @ weighted

    simplex = {"bounds": [(0, 1)] * count, "constraints": {"type": "eq", "fun": lambda alpha: alpha.sum() - 1}}
    expected = minimize(cost, np.full(count, 1 / count), method="SLSQP", tol=1e-14, **simplex).x
    assert pulled_alpha(weighted, pull, curvature) == pytest.approx(expected, abs=1e-5)


def test_noisy_gradients_do_not_turn_a_preference_round():
    preference = np.array([0.15, 0.85])
    noise = 10 * np.diag(preference**2)
    assert pulled_alpha(np.zeros(2), 0.05, noise) == pytest.approx([0.5, 0.5])
    assert pulled_alpha(np.array([0, 0.1]), 0.05, noise)[1] > 0.5
