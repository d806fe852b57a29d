import numpy as np
import pandas as pd
import pytest

import paretosweep as ps
from paretosweep.problems.table import features
from tests.problems.table.helpers import CLEAN, build, loans, predict, write

NORMAL = np.random.default_rng(0).normal(size=2000)


def scaled(values, scaling="robust"):
    return features.encode(features.fit("x", "number", values, scaling), values)[0]


@pytest.mark.parametrize("huge", [9_999_999_999, -1e15, 1e300])
@pytest.mark.parametrize("count", [1, 200])
def test_huge_cells_do_not_flatten_the_others(huge, count):
    values = 50_000 + 15_000 * NORMAL
    values[:count] = huge
    inputs = scaled(values)
    assert 0.7 < inputs[count:].std() < 1.1
    assert np.abs(inputs).max() < 26


def test_a_tail_far_beyond_the_spread_keeps_its_order():
    owed = np.concatenate([1e-13 * NORMAL, [-900, 1, 50, 199, 201, 900]])
    assert (np.diff(scaled(owed)[len(NORMAL) :]) > 0).all()


@pytest.mark.parametrize("unit", ["s", "us"])
def test_durations_give_one_prediction_in_any_unit(unit, tmp_path):
    table = loans()
    table["wait"] = pd.to_timedelta(table["id"] % 50, "D").dt.as_unit("ns")
    built = build(tmp_path, table, "loans.parquet")
    other = table.assign(wait=table["wait"].dt.as_unit(unit))
    pd.testing.assert_frame_equal(predict(built, other), predict(built, table))


def test_a_long_tail_keeps_its_order_and_its_bulk():
    inputs = scaled(np.exp(3 * np.sort(NORMAL)))
    assert (np.diff(inputs) >= 0).all()
    assert inputs[1500] - inputs[500] > 1
    assert inputs[-20] < features.CLIP


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_a_column_of_mostly_zeros_keeps_its_few_values_apart(unit):
    values = np.zeros(100_000)
    values[:41] = unit * np.array([1] * 20 + [3] * 20 + [1e12])
    inputs = scaled(values)
    assert inputs[0] - inputs[-1] > 0.2
    assert inputs[20] - inputs[0] > 0.2


def test_standard_scaling_is_the_z_score():
    np.testing.assert_allclose(scaled(5 + 3 * NORMAL, "standard"), (NORMAL - NORMAL.mean()) / NORMAL.std(), atol=1e-6)


def test_a_cell_that_cannot_be_scaled_is_refused():
    with pytest.raises(ps.InputError, match=r"holds 1e\+300"):
        scaled(np.append(NORMAL, 1e300), "standard")


@pytest.mark.parametrize("scaling", ["robust", "standard"])
def test_scaling_is_fitted_on_the_training_rows_alone(scaling, tmp_path):
    ordinary = write(tmp_path / "ordinary.csv", CLEAN)
    shifted = write(tmp_path / "shifted.csv", loans().assign(debt=loans()["debt"] + 100))
    first = build(tmp_path, CLEAN, val=ordinary, scaling=scaling)
    second = build(tmp_path, CLEAN, val=shifted, scaling=scaling)
    assert first.train[0].equal(second.train[0])
    assert not first.val[0].equal(second.val[0])
