import bz2
import gzip
import io
import lzma
import zipfile

import pandas as pd
import pyarrow as pa
import pytest

import paretosweep as ps
from tests.problems.table.helpers import CLEAN, assert_same_data, build, cycle, loans, note


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def workbook(sheets, **options):
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer, engine="openpyxl") as writer:
        for name, table in sheets.items():
            table.to_excel(writer, sheet_name=name, index=False, **options)
    return buffer.getvalue()


def typed():
    table = loans()
    table["opened"] = pd.to_datetime(table["opened"])
    table["defaulted"] = table["defaulted"] == "yes"
    return table


FILES = {
    "loans.csv.gz": lambda: gzip.compress(CLEAN.encode()),
    "LOANS.CSV.GZ": lambda: gzip.compress(CLEAN.encode()),
    "loans.bz2": lambda: bz2.compress(CLEAN.encode()),
    "loans.csv.xz": lambda: lzma.compress(CLEAN.encode()),
    "loans.csv.zst": lambda: pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "loans.zip": lambda: zipped({"export/loans.csv": CLEAN, "__MACOSX/._loans.csv": "x"}),
    "workbook.zip": lambda: zipped({"loans.xlsx": workbook({"loans": loans()})}),
    "loans.parquet": typed,
    "loans.parquet.gz": lambda: gzip.compress(typed().to_parquet()),
    "typed.xlsx": typed,
    "indented.xlsx": lambda: workbook({"empty": pd.DataFrame(), "loans": typed()}, startrow=3, startcol=2),
}


@pytest.mark.parametrize("file", FILES)
def test_every_format_gives_the_same_data_and_version(file, tmp_path):
    built = build(tmp_path, FILES[file](), file)
    clean = build(tmp_path, CLEAN)
    assert_same_data(built, clean)
    assert built.data_version == clean.data_version


def test_a_workbook_with_several_sheets_needs_one_named(tmp_path):
    content = workbook({"old": loans(300), "new": loans()})
    with pytest.raises(ps.InputError, match=r"\['old', 'new'\]. Name one as `sheet`"):
        build(tmp_path, content, "loans.xlsx")
    with pytest.raises(ps.InputError, match="Did you mean 'new'"):
        build(tmp_path, content, "loans.xlsx", sheet="news")
    assert_same_data(build(tmp_path, content, "loans.xlsx", sheet="new"), build(tmp_path, CLEAN))


def test_a_workbook_keeps_its_codes_and_its_numbers(tmp_path):
    table = loans().assign(code=cycle("042", "0042"), price=cycle(1.234, "?", 2.345))
    built = build(tmp_path, table, "loans.xlsx", decimal=",")
    assert note(built, "code") == "2 categories (0042, 042)"
    assert note(built, "price") == "numbers from 1.234 to 2.345, 200 missing"


REFUSED = {
    "two.zip": (zipped({"a.csv": CLEAN, "b.csv": CLEAN}), "holds 2 files"),
    "loans.tar.gz": (gzip.compress(CLEAN.encode()), r"\.tar files are not read"),
    "cut.csv.gz": (gzip.compress(CLEAN.encode())[:999], "cannot be read"),
    "cut.csv.xz": (lzma.compress(CLEAN.encode())[:999], "cannot be read"),
    "text.zip": (CLEAN, "cannot be read"),
    "text.parquet": (CLEAN, "cannot be read"),
    "text.xlsx": (CLEAN, "cannot be read as a workbook"),
    "windows.csv": (CLEAN.encode("cp1252"), "name its `encoding`"),
    "empty.csv": ("", "is empty"),
    "header.csv": (CLEAN.splitlines()[0], "a header but no rows"),
}


@pytest.mark.parametrize("file", REFUSED)
def test_a_file_that_is_unclear_or_damaged_is_named(file, tmp_path):
    content, message = REFUSED[file]
    with pytest.raises(ps.InputError, match=f"{file}.*{message}"):
        build(tmp_path, content, file)


def test_a_missing_file_gets_the_nearest_name(tmp_path):
    with pytest.raises(ps.InputError, match=r"Did you mean 'loans\.csv'"):
        build(tmp_path, CLEAN, path=str(tmp_path / "loan.csv"))
