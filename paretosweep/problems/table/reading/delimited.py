"""Parses delimited text with Arrow, and decides which of its rows are records."""

import io
import itertools
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from paretosweep.errors import InputError
from paretosweep.problems.table.options import Reading, column_key
from paretosweep.problems.table.reading.header import Row, find_header
from paretosweep.problems.table.reading.raw_table import RawTable

HEADER_LINES = 100
TOTALS = ("total", "totals", "grand total", "sum")


def parse_text(path: str, text: str, reading: Reading, expected: Sequence[str], keep_blank_rows: bool) -> RawTable:
    text = text.removeprefix("\ufeff")
    lines = list(itertools.islice(io.StringIO(text[: 1 << 22], newline=""), HEADER_LINES))
    header = find_header(path, lines, reading, expected, keep_blank_rows)
    body = text[len("".join(lines[: header.end])) :].encode()
    columns = _columns(path, body, header)
    if b'"' in body and not reading.multiline:
        _refuse_stray_quotes(path, body, header, columns)
    if reading.strip_quotes:
        columns = [pc.utf8_trim(column, ' \t\xa0"\r\n') for column in columns]

    is_record = np.ones(len(columns[0]), bool)
    if len(columns) > 1:
        is_record[_rows_that_read(columns, header.cells)] = False
    if not keep_blank_rows:
        is_record[_rows_that_read(columns, [""] * len(columns))] = False
    if is_record.sum() > 2 and len(columns) > 1:
        _refuse_totals(path, columns, last_row=int(np.flatnonzero(is_record)[-1]))

    used = [i for i, name in enumerate(header.cells) if name.strip() or pc.any(pc.not_equal(columns[i], "")).as_py()]
    names = [header.cells[i] for i in used]
    dialect = header.separator if len(columns) > 1 else None
    return RawTable(path, names, int(is_record.sum()), lambda i: columns[used[i]].filter(is_record), dialect)


def _columns(path: str, body: bytes, header: Row) -> list[pa.ChunkedArray]:
    """Every cell as text. An empty line is a record only where there is one column."""
    positions = [str(i) for i in range(len(header.cells))]
    if not body:
        return [pa.chunked_array([[]], pa.string()) for _ in positions]
    if b' "' in body:  # Arrow sees an opening quote only directly after the separator
        separator = re.escape(header.separator.encode())
        body = re.sub(rb'(%s) +"(?!"[^%s\r\n])' % (separator, separator), rb'\1"', body)
    layout = pyarrow.csv.ParseOptions(
        delimiter=header.separator,
        newlines_in_values=True,
        ignore_empty_lines=len(positions) > 1,
        invalid_row_handler=lambda row: "error" if row.text.replace(header.separator, "").strip() else "skip",
    )
    as_text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(positions, pa.string()))
    named = pyarrow.csv.ReadOptions(column_names=positions)
    try:
        return pyarrow.csv.read_csv(pa.BufferReader(body), named, layout, as_text).columns
    except pa.ArrowInvalid as error:
        raise InputError(
            f"{path}: {str(error)[:300]}. Check that row's cells and quotes, or set `separator`."
        ) from None


def _refuse_stray_quotes(path: str, body: bytes, header: Row, columns: list[pa.ChunkedArray]) -> None:
    """A quote that is no cell's delimiter, such as a ditto mark, joins the records up to the next one."""
    separator = re.escape(header.separator)
    between_ditto_marks = rf"(?s)^ *(?:{separator}.*[{separator}\r\n]|[\r\n].*{separator})$"
    for position, column in enumerate(columns):
        cells = column.filter(pc.match_substring_regex(column, r"[\r\n]")).to_pandas()
        if cells.empty:
            continue
        all_like_records = all(_fits_records(cell, header, position) for cell in cells)
        stray = cells.str.contains(between_ditto_marks) | all_like_records
        ends_the_file = column is columns[-1] and column[-1].as_py() == cells.iloc[-1]
        if ends_the_file and not body.rstrip().endswith(b'"'):
            stray.iloc[-1] = True
        if stray.any():
            row = pc.index(column, cells[stray].iloc[0]).as_py() + 1
            raise InputError(
                f"{path}, column {header.cells[position]!r}: a quote in data row {row} is not closed on its line, and "
                "takes in what look like further rows. Remove it, or set `multiline: true` if those lines are one cell."
            )


def _fits_records(cell: str, header: Row, position: int) -> bool:
    """Whether each line of the cell's row would be a whole record, if the quotes meant nothing."""
    before = header.separator * position
    after = header.separator * (len(header.cells) - 1 - position)
    lines = f"{before}{cell}{after}".splitlines()
    return all(line.count(header.separator) == len(header.cells) - 1 for line in lines if line.strip())


def _rows_that_read(columns: list[pa.ChunkedArray], texts: list[str]) -> np.ndarray:
    """The numbers of the rows whose cells are `texts`."""
    rows = np.arange(len(columns[0]))
    for column, text in zip(columns, texts, strict=True):
        if len(rows):
            cells = pc.utf8_lower(pc.utf8_trim(column.take(rows), ' \t\xa0"\ufeff'))
            rows = rows[pc.equal(cells, text.strip().lower()).to_numpy()]
    return rows


def _refuse_totals(path: str, columns: list[pa.ChunkedArray], last_row: int) -> None:
    with_words = [column for column in columns if re.search(r"[^\W\d]{2}", column[last_row].as_py())]
    if len(with_words) != 1:
        return
    cell = with_words[0][last_row].as_py()
    if column_key(cell).rstrip(":") in TOTALS and pc.sum(pc.equal(with_words[0], cell)).as_py() == 1:
        raise InputError(f"The last row of {path} is marked {cell!r}, so it is no data. Remove it.")
