import pytest

import paretosweep as ps
from tests.problems.table.helpers import CLEAN, build, cycle, loans

OPENED = 3  # the input that holds the trend of this date


def splits(built):
    return built.train, built.val, built.test


def test_splits_are_stratified_and_follow_the_seed(tmp_path):
    built = build(tmp_path, CLEAN)
    rates = [labels["binary:defaulted"].mean().item() for _, labels in splits(built)]
    assert max(rates) - min(rates) < 0.02
    assert not build(tmp_path, CLEAN, split={"seed": 1}).val[0].equal(built.val[0])
    assert built.groups is None


def test_the_earliest_rows_train_and_the_latest_test(tmp_path):
    train, val, test = (inputs[:, OPENED] for inputs, _ in splits(build(tmp_path, CLEAN, split={"time": "opened"})))
    assert train.max() < val.min()
    assert val.max() < test.min()


def test_a_column_names_the_splits(tmp_path):
    table = loans().assign(part=["Train"] * 300 + ["dev"] * 200 + ["test"] * 100)
    built = build(tmp_path, table, split={"column": "part"})
    assert [len(inputs) for inputs, _ in (*splits(built), built.calibration)] == [241, 200, 100, 59]
    without = build(tmp_path, table, split={"column": "part", "calibration": 0})
    assert [len(inputs) for inputs, _ in splits(without)] == [300, 200, 100]
    assert without.calibration is None
    table.loc[:39, "part"] = "calibration"
    assert len(build(tmp_path, table, split={"column": "part"}).calibration[0]) == 40


def test_a_group_too_small_to_calibrate_keeps_its_rows_in_training(tmp_path):
    table = loans().assign(part=["train"] * 400 + ["val"] * 200)
    table.loc[[0, 400], "sex"] = "X"
    built = build(tmp_path, table, split={"column": "part"})
    assert (len(built.train[0]), built.calibration) == (400, None)
    assert "no bound can be certified" in " ".join(built.notes)


def test_rows_of_one_customer_stay_together_and_are_resampled_together(tmp_path):
    table = loans().assign(customer=cycle(*range(60)))
    built = build(tmp_path, table, split={"column": "customer"})
    sizes = [built.groups(labels).unique(return_counts=True)[1].tolist() for _, labels in splits(built)]
    assert sizes == [[10] * 31, [10] * 12, [10] * 9]
    assert build(tmp_path, table, split={"column": "customer"}, resample_groups=False).groups is None


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([0, 1], "Write train, val and test"),
        (["train", "holdout"], "'holdout' in 'part' is not train, val, test or calibration"),
        (["train", ""], "missing in data row 2"),
    ],
)
def test_an_unclear_split_column_is_refused(cells, message, tmp_path):
    with pytest.raises(ps.InputError, match=message):
        build(tmp_path, loans().assign(part=cycle(*cells)), split={"column": "part"})
