import pytest

from tests import factories
from tests.conftest import MINIBATCHES, job
from tests.simulation import sweep


def test_noise_is_the_standard_error_of_the_validation_loss(tmp_path):
    front = sweep(job("regression", rays=1, train=MINIBATCHES), tmp_path)
    x, y = factories.regression().val
    errors = (front.model(0)(x) - y).square()[:, 0].detach()
    assert front.trials["noise_a"][0] == pytest.approx(float(errors.std()) / len(x) ** 0.5, rel=0.4)
