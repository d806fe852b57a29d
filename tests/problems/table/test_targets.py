import pandas as pd
import pytest

import paretosweep as ps
from tests.problems.table.helpers import CLEAN, FAIR, build, cycle, loans, note, predict, write


def classify(folder, cells, kind="binary", file="loans.csv", **options):
    objectives = {"error": {"kind": kind, "target": "label", **options}}
    return build(folder, loans().assign(label=cycle(*cells)), file, objectives=objectives)


def classes(built):
    [target] = built.predictor["args"]["targets"].values()
    return target["classes"]


@pytest.mark.parametrize("file", ["loans.csv", "loans.parquet", "loans.xlsx"])
@pytest.mark.parametrize("kind", ["binary", "multiclass"])
@pytest.mark.parametrize("labels", [[False, True], [3, 10], [0.5, 1.5], ["007", "042"], ["Inc.", "Ltd."]], ids=str)
def test_labels_come_back_in_their_own_type(labels, kind, file, tmp_path):
    built = classify(tmp_path, labels, kind, file)
    predicted = predict(built, loans())["label"]
    assert classes(built) == labels
    assert predicted.isin(labels).all()
    assert predicted.dtype == pd.Series(labels).dtype


@pytest.mark.parametrize(
    ("cells", "file", "expected"),
    [
        (["042", "0042", "V10"], "loans.csv", ["0042", "042", "V10"]),
        (["1.1", "1.10", "2.0"], "loans.csv", ["1.1", "1.10", "2.0"]),
        (["1", "2", "10"], "loans.parquet", ["1", "2", "10"]),
        (["1", "2", "NA", "10"], "loans.csv", [1, 2, 10]),
        ([1.0, 2.0, None], "loans.parquet", [1.0, 2.0]),
        (["True", "1", "True", "0", "false", "0"], "loans.csv", [False, True]),
        (["LOW.", "low", "low", "high"], "loans.csv", ["high", "low"]),
    ],
)
def test_which_spellings_are_one_class(cells, file, expected, tmp_path):
    assert repr(classes(classify(tmp_path, cells, "multiclass", file))) == repr(expected)


def test_a_test_file_may_end_its_labels_with_a_full_stop(tmp_path):
    test = write(tmp_path / "test.csv", CLEAN.replace("yes\n", "yes.\n").replace("no\n", "no.\n"))
    built = build(tmp_path, CLEAN, test=test)
    assert note(built, "defaulted") == "target, positive class 'yes'"
    assert built.test[1]["binary:defaulted"].tolist() == (loans()["defaulted"] == "yes").tolist()


@pytest.mark.parametrize(
    ("cells", "given", "expected"),
    [
        (["no", "yes", "yes"], None, "yes"),
        (["true", "true", "unknown"], None, "true"),
        ([9.5, 10.5, 10.5], None, 10.5),
        (["good", "good", "bad"], None, "bad"),
        (["no", "yes"], False, "no"),
        ([-1, 0], 0, 0),
        ([1, 2], 1.0, 1),
        ([False, True], 0, False),
        (["042", "0042"], "0042", "0042"),
    ],
)
def test_the_positive_class(cells, given, expected, tmp_path):
    assert classes(classify(tmp_path, cells, positive=given))[1] == expected


def test_a_regression_target_that_cannot_be_standardised_is_refused(tmp_path):
    with pytest.raises(ps.InputError, match=r"holds 1e\+308.*`missing`"):
        classify(tmp_path, [1, 2, 1e308], "regression")


REFUSED = {
    "one class": (loans().assign(defaulted="no"), "only one class"),
    "three classes": (loans().assign(defaulted=cycle("a", "b", "c")), "has 3 classes"),
    "a tiny group": (loans().assign(sex=["X", *cycle("F", "M", rows=599)]), "no row of the group sex = 'X'"),
    "too many groups": (loans().assign(sex=range(600)), "the limit is 100"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_labels_on_which_an_objective_means_nothing_are_refused(name, tmp_path):
    table, message = REFUSED[name]
    with pytest.raises(ps.InputError, match=message):
        build(tmp_path, table, objectives=FAIR)
