import numpy as np
import pandas as pd
import pytest

import paretosweep as ps
from paretosweep.problems.table.predictor import Predictor
from tests.problems.table.helpers import FAIR, build, cycle, dated, loans, predict, stored_predictor, write

PROBABILITY = "defaulted_probability"


def only(folder, categorical=(), **columns):
    """A problem with these features and no others."""
    table = loans()[["id", "sex", "defaulted"]].assign(**columns)
    return build(folder, table, categorical=list(categorical))


def probabilities(built, **columns):
    return predict(built, pd.DataFrame(columns))[PROBABILITY].tolist()


@pytest.mark.parametrize(
    ("text", "x", "city"),
    [
        ("x,city\n,\n1,Oslo\n\n,\n2,\n,\n", [None, 1, None, 2, None], [None, "Oslo", None, None, None]),
        ("x,city\n1,Oslo\n1,Oslo\nx,city\n1,Oslo", [1, 1, 1], ["Oslo"] * 3),
        ("New rows\n\nCITY;X\nLima;1,5\n", [1.5], ["Lima"]),
        ("x,city\n", [], []),
    ],
)
def test_one_row_for_each_record_in_order(text, x, city, tmp_path):
    built = only(tmp_path, x=loans()["debt"], city=cycle("Oslo", "Lima"))
    predicted = predict(built, write(tmp_path / "new.csv", text))
    assert list(predicted) == ["defaulted", PROBABILITY]
    assert predicted[PROBABILITY].tolist() == probabilities(built, x=x, city=city)
    assert len(predicted) == len(x)


@pytest.mark.parametrize(
    ("text", "x"),
    [
        ("x\n\n1\n\n2\n", [None, 1, None, 2]),
        ('x\r\n1\r\n""\r\n \r\n2', [1, None, None, 2]),
        ("x\n1,5\n2,5\n", [1.5, 2.5]),
    ],
)
def test_an_empty_line_is_a_record_of_a_file_with_one_column(text, x, tmp_path):
    built = only(tmp_path, x=loans()["debt"])
    assert predict(built, write(tmp_path / "new.csv", text))[PROBABILITY].tolist() == probabilities(built, x=x)


def test_a_file_without_a_header_keeps_its_blank_first_record(tmp_path):
    built = only(tmp_path, x=loans()["debt"])
    predicted = predict(built, write(tmp_path / "new.csv", ",\n7,\n8,1\n"), names=["id", "x"], keep=["id"])
    assert predicted["id"].tolist() == ["", "7", "8"]


@pytest.mark.parametrize("file", ["new.csv", "new.parquet", "new.xlsx"])
@pytest.mark.parametrize("rows", [0, 5])
def test_every_format_keeps_its_rows(file, rows, tmp_path):
    built = build(tmp_path, loans())
    table = loans().drop(index=1).reindex(range(rows))
    predicted = predict(built, write(tmp_path / file, table))
    assert predicted[PROBABILITY].tolist() == pytest.approx(predict(built, table)[PROBABILITY].tolist())
    assert len(predicted) == rows


def test_kept_columns_stand_in_front_as_they_are_spelt(tmp_path):
    built = only(tmp_path, x=loans()["debt"])
    ids = ["007", "1.10", "NA", "", " Mc Coy", 'a, "b"', "?"]
    table = pd.DataFrame({"x": "1.50", "Key": ids})
    predicted = predict(built, write(tmp_path / "new.csv", table), keep=["key", "x"])
    assert list(predicted) == ["Key", "x", "defaulted", PROBABILITY]
    assert predicted[["x", "Key"]].equals(table)


def test_kept_columns_keep_their_type_and_index(tmp_path):
    built = only(tmp_path, x=loans()["debt"])
    table = pd.DataFrame({"key": pd.array([2**62 + 1, None], "Int64"), "x": [1, 2]}, index=[5, 5])
    pd.testing.assert_series_equal(predict(built, table, keep=["key"])["key"], table["key"])
    assert predict(built, write(tmp_path / "new.parquet", table), keep=["key"])["key"][0] == 2**62 + 1


@pytest.mark.parametrize(
    ("name", "message"), [("idd", "keep: .* Did you mean 'id'"), ("defaulted", "also the name of a prediction")]
)
def test_a_column_that_cannot_be_kept_is_refused(name, message, tmp_path):
    with pytest.raises(ps.InputError, match=message):
        predict(build(tmp_path, loans()), loans(), keep=[name])


@pytest.mark.parametrize("trained", [(True, False), (1, 0), ("TRUE", "false")], ids=str)
@pytest.mark.parametrize("given", [(True, False), (1, 0), (1.0, 0.0), ("1", "False"), (True, 0)], ids=str)
@pytest.mark.parametrize("categorical", [[], ["x"]], ids=str)
def test_true_and_one_are_one_value(trained, given, categorical, tmp_path):
    built = only(tmp_path, categorical, x=cycle(*trained))
    expected = probabilities(built, x=trained)
    assert probabilities(built, x=given) == expected
    assert expected[0] != expected[1]


@pytest.mark.parametrize(
    ("trained", "given", "meant"),
    [
        (["01234", "00077"], 1234, "01234"),
        (["01234", "00077"], "77", "00077"),
        (["01234", "00077"], "077", None),
        (["0117", "E88"], "117", None),
        (["0117", "117"], 117.0, "117"),
        (["042", "0042"], 42, None),
        (["1.50", "2.25"], 1.5, "1.50"),
        (["1.1", "1.2"], "1.10", None),
        (["250.0", "250.00", "401.9"], "250.00", "250.00"),
        (["12345678901", "7"], 12345678901.0, "12345678901"),
    ],
)
def test_a_code_is_found_by_its_value_only_where_its_spelling_was_lost(trained, given, meant, tmp_path):
    built = only(tmp_path, ["x"], x=cycle(*trained))
    candidates = [*trained, None]
    scores = [probabilities(built, x=[cell]) for cell in candidates]
    assert len(np.unique(scores)) == len(candidates)
    assert probabilities(built, x=[given]) == scores[candidates.index(meant)]


def test_a_column_with_no_known_value_is_refused(tmp_path):
    built = build(tmp_path, loans())
    with pytest.raises(ps.InputError, match=r"'insurer': none of its 600 values \(1, 2\).*\(na, none, zürich\)"):
        predict(built, loans().assign(insurer=cycle(1, 2)))
    missing = predict(built, loans().assign(insurer=None))
    assert predict(built, loans()[:3].assign(insurer="new"))[PROBABILITY].tolist() == pytest.approx(
        missing[PROBABILITY][:3].tolist()
    )
    with pytest.raises(ps.InputError, match="no column 'debt'"):
        predict(built, loans().drop(columns="debt"))


def test_unseen_values_are_ordinary_in_a_column_that_rarely_repeats(tmp_path):
    built = only(tmp_path, name=[f"person {max(row, 30)}" for row in range(600)])
    assert len(probabilities(built, name=[f"stranger {row}" for row in range(50)])) == 50


def test_unclear_cells_are_read_as_that_column_was_in_training(tmp_path):
    built = build(tmp_path, dated("%d/%m/%Y").to_csv(index=False, sep=";", decimal=","))
    plain = stored_predictor(built).example().assign(income=4250.0, opened="2021-02-01")
    spelt = plain.assign(income="4.250", opened="01/02/2021")
    pd.testing.assert_frame_equal(predict(built, spelt), predict(built, plain))


def test_a_file_with_another_separator_must_show_its_own_decimal_mark(tmp_path):
    built = only(tmp_path, x=loans()["debt"])
    path = write(tmp_path / "new.csv", "id;x\n1;1,250\n")
    with pytest.raises(ps.InputError, match="Set `decimal`"):
        predict(built, path)
    assert predict(built, path, decimal=",")[PROBABILITY].tolist() == probabilities(built, x=[1.25])


def test_two_kinds_on_one_target_each_get_a_column(tmp_path):
    objectives = {kind: {"kind": kind, "target": "stars"} for kind in ("regression", "multiclass")}
    predicted = predict(build(tmp_path, loans().assign(stars=cycle(1, 2)), objectives=objectives), loans())
    assert predicted["stars"].isin([1, 2]).all()
    assert predicted["regression_stars"].nunique() > 2


@pytest.mark.parametrize("key", ["network", "reading"])
def test_stored_arguments_that_are_not_understood_are_refused(key, tmp_path):
    args = build(tmp_path, loans(), objectives=FAIR).predictor["args"]
    args[key]["factory"] = "some.module:function"
    with pytest.raises(ps.InputError, match=f"predictor.{key}.factory: unknown key"):
        Predictor(**args)
