"""Finds the separator and the header of delimited text, by the column names that the job expects."""

import contextlib
import csv
import difflib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from paretosweep.errors import InputError
from paretosweep.problems.table.options import Reading, column_key

SEPARATORS = "\t;|,"  # on a tie the comma loses, since it may mark decimals


class Row(NamedTuple):
    """A row under one separator. It spans the lines from `start` up to `end`."""

    separator: str
    cells: list[str]
    start: int
    end: int

    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)

    def matches(self, names: Sequence[str]) -> int:
        return len(set(map(column_key, self.cells)) & set(map(column_key, names)))


def find_header(path: str, lines: list[str], reading: Reading, expected: Sequence[str], keep_blank_rows: bool) -> Row:
    """The header among the first `lines`. The data begins at its `end`."""
    rows = [row for separator in reading.separator or SEPARATORS for row in _split(lines, separator)]
    if not any(row.filled() for row in rows):
        raise InputError(f"{path} is empty.")
    names = reading.names or expected
    best = max(rows, key=lambda row: (row.matches(names), row.filled()))
    looks_like_header = best.matches(names) > min(len(names), len(best.cells)) / 2
    if reading.names and not looks_like_header:
        return _given_header(path, rows, reading.names, keep_blank_rows)
    if best.matches(names):
        return best
    for row in rows:  # a misspelt header is returned, so that its nearest name can be offered
        if any(difflib.get_close_matches(column_key(name), map(column_key, row.cells), cutoff=0.7) for name in names):
            return row
    raise InputError(
        f"{path} has no column {expected[0]!r}. Its widest row is {best.cells[:30]}. If there is no header, "
        "list the columns in `names`. If the cells are not told apart, set `separator` or `encoding`."
    )


def _split(lines: list[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    start = 0
    with contextlib.suppress(csv.Error):  # a cell that is too long for the csv module lies below the header
        for cells in reader:
            yield Row(separator, cells or [""], start, reader.line_num)
            start = reader.line_num


def _given_header(path: str, rows: list[Row], names: list[str], keep_blank_rows: bool) -> Row:
    """`names` as a header that stands above the first row of their width."""
    fitting = [row for row in rows if len(row.cells) == len(names) and (keep_blank_rows or row.filled() > 1)]
    if not fitting:
        width = max(len(row.cells) for row in rows)
        raise InputError(f"names: there are {len(names)}, but the rows of {path} have {width} cells. Name each.")
    separators = [row.separator for row in fitting]
    first = max(fitting, key=lambda row: separators.count(row.separator))
    return Row(first.separator, names, first.start, first.start)
