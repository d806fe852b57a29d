"""From files to raw columns: where the table starts, and what parts its cells."""

import csv
import difflib
import functools
import io
import itertools
import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from paretosweep.errors import InputError, suggest
from paretosweep.problems.table.options import Reading

SEPARATORS = "\t;|,"  # on a tie the comma loses, since it may mark decimals
SNIFFED_LINES = 100
TOTALS = ("total", "totals", "grand total", "sum")


def key(name: object) -> str:
    """Column names match whatever their letter case and the spaces around and in them."""
    return " ".join(str(name).replace("\ufeff", "").split()).strip('"').casefold()


class Sheet:
    """The columns of one file or DataFrame, each read when it is asked for."""

    separator = ""

    def __init__(self, label: str, names: Sequence[str], rows: int, read: Callable[[int], pa.ChunkedArray]) -> None:
        self.label, self.rows, self._read = label, rows, read
        self.names = [" ".join(str(name).split()) or f"unnamed {i + 1}" for i, name in enumerate(names)]
        self._places = {key(name): i for i, name in enumerate(self.names)}
        for name, count in Counter(map(key, self.names)).items():
            if count > 1:
                raise InputError(f"{label} has {count} columns called {name!r}. Rename them, or give `names`.")

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Sheet":
        def read(i: int) -> pa.ChunkedArray:
            column = frame.iloc[:, i]
            return pa.chunked_array([pa.array(column.astype("string") if column.dtype == object else column)])

        return cls("The table", list(frame), len(frame), read)

    def require(self, name: str, option: str = "") -> None:
        if key(name) not in self._places:
            raise InputError(f"{option}{self.label} has no column {name!r}. {suggest(name, self.names)}")

    def column(self, name: str) -> pa.ChunkedArray:
        self.require(name)
        return self._read(self._places[key(name)])


def open_sheet(path: str, reading: Reading, expected: Sequence[str]) -> Sheet:
    """`expected` are names by which the header is known among the lines above the table."""
    file = Path(path).expanduser()
    if not file.exists():
        near = [other.name for other in file.parent.glob("*.*")]
        raise InputError(f"There is no table {path!r} in {Path.cwd()}. {suggest(file.name, near) if near else ''}")
    if file.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError(f"{path} is a workbook. Save its sheet as CSV (UTF-8), and name that file.")
    try:
        if file.is_dir() or file.suffix.lower() in (".parquet", ".pq"):
            return _parquet(path, file)
        return _text(path, file, reading, expected)
    except (UnicodeError, LookupError) as error:
        advice = "Save it as UTF-8, or name its `encoding`, such as cp1252 or utf-16."
        raise InputError(f"{path} is not {reading.encoding} text ({error}). {advice}") from None
    except (pa.ArrowException, OSError, csv.Error) as error:
        advice = "Check that row's cells and quotes, or set `separator` or `encoding`."
        raise InputError(f"{path} cannot be read: {error}. {advice}") from None


def _parquet(path: str, file: Path) -> Sheet:
    dataset = pq.ParquetDataset(file)
    names = [name for name in dataset.schema.names if not name.startswith("__index_level_")]
    rows = sum(fragment.count_rows() for fragment in dataset.fragments)
    return Sheet(path, names, rows, lambda i: dataset.read([names[i]]).column(0))


def _text(path: str, file: Path, reading: Reading, expected: Sequence[str]) -> Sheet:
    with pa.input_stream(file) as stream:  # which also unpacks .gz and the like
        text = stream.read().decode(reading.encoding).removeprefix("\ufeff").rstrip("\x1a")
    if "\0" in text[:1000]:
        raise UnicodeError("it holds zero bytes")
    lines = list(itertools.islice(io.StringIO(text[: 1 << 22], newline=""), SNIFFED_LINES))
    separator = reading.separator or max(SEPARATORS, key=lambda candidate: _regularity(lines, candidate))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = [(cells, reader.line_num) for cells in reader]
    names, skipped = _named(path, rows, reading.names) if reading.names else _header(path, rows, expected)

    body = text[sum(map(len, lines[:skipped])) :].replace(f'{separator} "', f'{separator}"').encode()
    if not body.strip():
        raise InputError(f"{path} has a header but no rows.")
    places = list(map(str, range(len(names))))
    table = pyarrow.csv.read_csv(
        pa.BufferReader(body),
        pyarrow.csv.ReadOptions(column_names=places),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "error" if row.text.strip(f" \t\xa0{separator}") else "skip",
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(places, pa.string())),
    )
    columns = [pc.utf8_trim(column, ' \t\xa0"\r\n') for column in table.columns]
    swallowed = rf"\n([^\n]*{re.escape(separator)}){{{max(len(names) - 1, 1)}}}"  # a whole row, inside a cell
    for name, column in zip(names, table.columns, strict=True) if b'"' in body else ():
        if (row := pc.index(pc.match_substring_regex(column, swallowed + r"[^\n]*\n"), True).as_py()) >= 0:
            raise InputError(
                f"{path}, column {name!r}: a quote in data row {row + 1} is not closed. Remove or double it."
            )
    filled = [pc.not_equal(column, "") for column in columns]
    differs = [pc.not_equal(column, name.strip()) for column, name in zip(columns, names, strict=True)]
    keep = pc.and_(
        functools.reduce(pc.or_, filled), functools.reduce(pc.or_, differs)
    )  # not empty, nor the header again
    if last := pc.indices_nonzero(keep)[-1:].to_pylist():
        for column in columns:
            cell = column[last[0]].as_py()
            if key(cell).rstrip(":") in TOTALS and pc.sum(pc.equal(column, cell)).as_py() == 1:
                raise InputError(f"The last row of {path} is marked {cell!r}, so it is no data. Remove it.")
    used = [i for i, name in enumerate(names) if name.strip() or pc.any(filled[i]).as_py()]
    sheet = Sheet(path, [names[i] for i in used], pc.sum(keep).as_py() or 0, lambda i: columns[used[i]].filter(keep))
    sheet.separator = separator
    return sheet


def _regularity(lines: list[str], separator: str) -> tuple[int, int]:
    """How many lines this separator cuts into the same number of cells, and that number."""
    counts = Counter(len(cells) for cells in csv.reader(lines, delimiter=separator, skipinitialspace=True))
    return max(((count, cells) for cells, count in counts.items() if cells > 1), default=(0, 0))


def _named(path: str, rows: list[tuple[list[str], int]], names: list[str]) -> tuple[list[str], int]:
    """The names, and the lines above the first row. A file that has a header after all is read by it."""
    above = 0
    for cells, line in rows:
        if len(set(map(key, cells)) & set(map(key, names))) > len(names) / 2:
            return cells, line
        if len(cells) == len(names) and sum(map(bool, cells)) > 1:
            return names, above
        above = line
    widths = Counter(len(cells) for cells, _ in rows).most_common(1) or [(0, 0)]
    raise InputError(f"names: there are {len(names)}, but the rows of {path} have {widths[0][0]} cells. Name each.")


def _header(path: str, rows: list[tuple[list[str], int]], expected: Sequence[str]) -> tuple[list[str], int]:
    wanted = set(map(key, expected))
    matches = [(len(wanted & set(map(key, cells))), len(cells), -line, cells) for cells, line in rows]
    if matches and (best := max(matches))[0]:
        return best[3], -best[2]
    for (
        cells,
        line,
    ) in rows:  # every name is misspelt: go on with the header, so that the nearest can be offered
        if len(cells) > 1 and any(difflib.get_close_matches(name, map(key, cells), 1, 0.7) for name in wanted):
            return cells, line
    first = next((cells for cells, _ in rows if sum(map(bool, cells)) > 1), None)
    if first is None:
        raise InputError(f"{path} holds no table. If its cells are not parted by , ; | or a tab, set `separator`.")
    raise InputError(
        f"{path} has no column {expected[0]!r}. Its first row is: {', '.join(first[:30])}. "
        "If that is data and there is no header, list the columns in `names`."
    )
