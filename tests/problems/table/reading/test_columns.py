import pandas as pd
import pytest

import paretosweep as ps
from tests.problems.table.helpers import CLEAN, assert_same_data, build, cycle, dated, loans, note, write

SPELT = {
    "question marks": loans().to_csv(index=False, na_rep="?"),
    "NA among numbers": loans().to_csv(index=False, na_rep="NA"),
    "thousands": loans().assign(income=loans()["income"].map("${:,.2f}".format, na_action="ignore")),
    "day first": dated("%d.%m.%Y"),
    "month first": dated("%m/%d/%Y"),
    "month names": dated("%d %b %Y"),
}


@pytest.mark.parametrize("name", SPELT)
def test_numbers_and_dates_as_people_write_them(name, tmp_path):
    assert_same_data(build(tmp_path, SPELT[name]), build(tmp_path, CLEAN))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.250", "2.125"], "numbers from 1.25 to 2.125"),
        (["1.250,5", "3"], "numbers from 3 to 1250.5"),
        (["(5)", "7-", "−2", "50%"], "numbers from -7 to 0.5"),
        (["1", "2", "1e999"], "numbers from 1 to 2, 200 missing"),
        (["True", "1", "FALSE", "0", "true"], "numbers from 0 to 1"),
        (["True", "false", "TRUE"], "2 categories (false, true)"),
        (["True", "1", "maybe", "never", "often"], "4 categories (1, maybe, never, often)"),
        (["042", "0042", "42"], "3 categories (0042, 042, 42)"),
        (["0117", "117", "E88"], "3 categories (0117, 117, e88)"),
        ([f"{amount:06}" for amount in range(600)], "numbers from 0 to 599"),
        (['12"', "small", "large"], '3 categories (12", large, small)'),
        (["NA", "None", "Zürich", "ZU\u0308RICH"], "3 categories (na, none, zürich)"),
        (["25/01/2024", "03/02/2024"], "dates from 2024-01-25 to 2024-02-03"),
        (["", "?"], "not used, since it is empty, constant, or different in every training row"),
    ],
)
def test_a_column_is_read_by_its_own_cells(cells, expected, tmp_path):
    table = loans().assign(before=cycle("1,5", "2,25"), american=cycle("01/25/2024", "02/03/2024"), own=cycle(*cells))
    assert note(build(tmp_path, table), "own") == expected


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "1.0", "2.00"], "2 categories (1, 2)"),
        (["1.1", "1.10", "2.0"], "3 categories (1.1, 1.10, 2)"),
        (["250", "250.0", "250.00", "401.9"], "4 categories (250, 250.0, 250.00, 401.9)"),
        (["1", "1,000"], "2 categories (1, 1,000)"),
    ],
)
def test_codes_keep_their_decimals_and_whole_numbers_lose_them(cells, expected, tmp_path):
    assert note(build(tmp_path, loans().assign(own=cycle(*cells)), categorical=["own"]), "own") == expected


def test_padded_numbers_are_numbers_on_request(tmp_path):
    table = loans().assign(month=cycle("01", "12"), code=cycle("042", "42", "7"))
    built = build(tmp_path, table, leading_zeros="number", categorical=["code"])
    assert note(built, "month") == "numbers from 1 to 12"
    assert note(built, "code") == "2 categories (42, 7)"


@pytest.mark.parametrize(
    ("cells", "separator", "message"),
    [
        (["1,234", "2,345"], ",", "decimals or thousands. Set `decimal`"),
        (["1.250", "2.125"], ";", "decimals or thousands. Set `decimal`"),
        (["1.250", "870"], "\t", "decimals or thousands. Set `decimal`"),
        (["01/02/2024", "03/04/2024"], ",", "Set `date_format`"),
        (["25/02/2024", "03/24/2024"], ",", "Set `date_format`"),
        (["25/01/55", "03/04/99"], ",", "either century"),
        (["1", "2", "unknown"], ",", "'unknown' in data row 3 is not a plain number.*`missing`"),
        (["2024-01-01", "2024-02-30"], ",", "'2024-02-30' in data row 2 is not a date"),
        ([f"{weight} kg" for weight in range(30)], ",", "'0 kg' in data row 1 is not a plain number"),
    ],
)
def test_no_other_column_settles_what_is_unclear(cells, separator, message, tmp_path):
    table = dated("%d/%m/%Y").assign(own=cycle(*cells))
    with pytest.raises(ps.InputError, match=f"column 'own': .*{message}"):
        build(tmp_path, table.to_csv(index=False, sep=separator))


def test_options_settle_what_is_unclear(tmp_path):
    table = loans().assign(price=cycle("1,234", "2,345"), day=cycle("01/02/2024", "03/04/2024"))
    built = build(tmp_path, table, decimal=".", date_format="%d/%m/%Y")
    assert note(built, "price") == "numbers from 1234 to 2345"
    assert note(built, "day") == "dates from 2024-02-01 to 2024-04-03"


def test_a_placeholder_date_is_missing(tmp_path):
    table = loans().assign(closed=cycle("2024-01-01", "2024-03-01", "9999-12-31"))
    assert note(build(tmp_path, table), "closed") == "dates from 2024-01-01 to 2024-03-01, 200 missing"


def test_files_of_different_types_share_their_categories(tmp_path):
    test = write(tmp_path / "test.parquet", loans().assign(member=cycle(1, 0), stars=cycle(1.0, 1.5)))
    table = loans().assign(member=cycle("True", "False"), stars=cycle("1.0", "1.5"))
    built = build(tmp_path, table, test=test, categorical=["stars"], ignore=["id", "insurer"])
    assert pd.DataFrame(built.test[0][:, -2:]).drop_duplicates().to_numpy().tolist() == [[2, 1], [1, 2]]
