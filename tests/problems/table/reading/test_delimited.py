import csv

import pytest

import paretosweep as ps
from paretosweep.problems.table.options import Reading
from paretosweep.problems.table.reading.delimited import parse_text
from tests.problems.table.helpers import CLEAN, assert_same_data, build, loans

NAMES = list(loans())
HEADER = CLEAN.splitlines(keepends=True)[0]
SAVED = {
    "semicolons and decimal commas": (loans().to_csv(index=False, sep=";", decimal=","), {}),
    "tabs": (loans().to_csv(index=False, sep="\t"), {}),
    "another separator": (loans().to_csv(index=False, sep="^"), {"separator": "^"}),
    "byte-order mark, Windows line ends": (CLEAN.replace("\n", "\r\n").encode("utf-8-sig"), {}),
    "another encoding": (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
    "spaces": (CLEAN.replace(",", " , "), {}),
    "spaces before quotes": (loans().to_csv(index=False, quoting=csv.QUOTE_ALL).replace('","', '", "'), {}),
    "blank lines": (CLEAN.replace("\n", "\n\n  \n,,,,,,\n"), {}),
    "title": ("Loans that defaulted, by sex\n\n" + CLEAN, {}),
    "padded title": ("Loans,,,,,,\n,,,,,,\n" + CLEAN, {}),
    "units below the header": (CLEAN.replace("\n", "\n(no.),,,,,,\n", 1), {}),
    "repeated header": (CLEAN.replace("\n300,", f"\n{HEADER}300,"), {}),
    "no header": (loans().to_csv(index=False, header=False), {"names": NAMES}),
    "no header, decimal commas": (loans().to_csv(index=False, header=False, sep=";", decimal=","), {"names": NAMES}),
    "a header as well as names": (CLEAN, {"names": NAMES}),
    "letter case": (CLEAN.replace("yes", "YES", 50).replace(",no", ",N", 50).replace("defaulted", "Defaulted"), {}),
    "columns reordered": (loans().iloc[:, ::-1], {}),
}


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them(name, tmp_path):
    content, args = SAVED[name]
    built = build(tmp_path, content, **args)
    clean = build(tmp_path, CLEAN)
    assert_same_data(built, clean)
    assert built.data_version == clean.data_version


REFUSED = {
    "no header": (loans().to_csv(index=False, header=False), {}, "list the columns in `names`"),
    "too few names": (loans().to_csv(index=False, header=False), {"names": NAMES[1:]}, "there are 6, but .* have 7"),
    "totals": (CLEAN + "Total,9,9,,,,\n", {}, "marked 'Total'"),
    "open quote": (CLEAN.replace(",yes", ',"yes', 1), {}, "quote in data row .* is not closed"),
    "short row": (CLEAN + "1,2\n", {}, "Expected 7 columns, got 2"),
    "misspelt target": (CLEAN.replace("defaulted", "defaultet"), {}, "Did you mean 'defaultet'"),
    "one name twice": (CLEAN.replace("debt", "Income"), {}, "2 columns called 'income'"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_unclear_is_refused(name, tmp_path):
    content, args, message = REFUSED[name]
    with pytest.raises(ps.InputError, match=message):
        build(tmp_path, content, **args)


def remarks(text, **reading):
    return parse_text("t.csv", text, Reading(**reading), ["remark"], keep_blank_rows=True).column("remark").to_pylist()


@pytest.mark.parametrize(
    "text",
    [
        'a,b,remark\n1,2,"\n3,4,"\n5,6,x\n',
        'remark,a,b\nx,0,0\n",1,2\n",3,4\n',
        'a,remark,b\r\n1,",2\r\n3,x,4\r\n5,",6\r\n',
        'a,b,remark\n1,2,"\n \n3,4\n5,6,"\n',
        'a,b,remark\n1,2,"big\n3,4,12"\n',
        'a,b,remark\n0,0,"two\nlines"\n1,2,"\n3,4,"\n',
        'a,b,remark\n0,0,"two\nlines"\n1,2,"open\n3,4,x\n',
    ],
)
def test_stray_quotes_never_swallow_records(text):
    with pytest.raises(ps.InputError, match=r"column 'remark': a quote in data row \d is not closed"):
        remarks(text)


@pytest.mark.parametrize("cell", ["Hello,\none, two, three, four.\nBye", 'He said, "no"', '12"', "1, 2\n\n3", "\nHi\n"])
def test_quoted_cells_come_through_whole(cell):
    quoted = cell.replace('"', '""')
    assert remarks(f'a,b,remark\n1,2,"{quoted}"\n3,4,x\n') == [cell, "x"]


def test_a_very_long_cell_is_read():
    assert remarks(f"a,remark\n1,{'x' * 200_000}\n") == ["x" * 200_000]


def test_a_cell_whose_lines_look_like_records_is_read_on_request():
    assert remarks('a,remark\n1,"Flat 2\nHigh St, Oslo"\n', multiline=True) == ["Flat 2\nHigh St, Oslo"]


def test_quotes_inside_a_cell_are_stripped_on_request():
    assert remarks('a,remark\n1,"""Hi"""\n2,12"\n', strip_quotes=True) == ["Hi", "12"]


def test_an_ordinary_last_row_may_hold_the_word_total():
    assert remarks("city,remark\nOslo,part\nLima,part\nRome,total\n") == ["part", "part", "total"]
