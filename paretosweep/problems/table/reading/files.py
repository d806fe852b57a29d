"""Opens a file by its extensions: Parquet, a workbook or delimited text, compressed or not."""

import datetime
import io
import lzma
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from paretosweep.errors import InputError, suggest
from paretosweep.problems.table.options import Reading
from paretosweep.problems.table.reading.delimited import parse_text
from paretosweep.problems.table.reading.raw_table import RawTable

ARROW_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
OTHER_FORMATS = (".tar", ".tgz", ".7z", ".rar", ".json", ".jsonl", ".feather", ".pkl")
DAMAGE = (pa.ArrowException, OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error, RuntimeError)


def open_table(path: str, reading: Reading, expected: Sequence[str], keep_blank_rows: bool = False) -> RawTable:
    """`expected` are column names, by which the header is told from the lines above it."""
    file = Path(path).expanduser()
    if not file.exists():
        neighbours = [other.name for other in file.parent.glob("*.*")]
        advice = suggest(file.name, neighbours) if neighbours else ""
        raise InputError(f"There is no table {path!r} in {Path.cwd()}. {advice}")
    try:
        if file.is_dir() or file.suffix.lower() in PARQUET:
            return _parquet(path, file)
        extension, content = _decompressed(file)
        if extension in OTHER_FORMATS:
            raise InputError(f"{path}: {extension} files are not read. Give a CSV, Parquet or Excel file.")
        if extension in PARQUET:
            return _parquet(path, pa.BufferReader(content))
        if extension in WORKBOOKS:
            return _workbook(path, content, reading, expected, keep_blank_rows)
        return parse_text(path, content.decode(reading.encoding), reading, expected, keep_blank_rows)
    except (UnicodeError, LookupError) as error:
        advice = "Save it as UTF-8, or name its `encoding`, such as cp1252 or utf-16."
        raise InputError(f"{path} is not {reading.encoding} text ({error}). {advice}") from None
    except DAMAGE as error:
        raise InputError(f"{path} cannot be read: {error}. Check that it is whole, and has the right name.") from None


def _decompressed(file: Path) -> tuple[str, bytes]:
    """The extension and the bytes of the file inside."""
    extension = file.suffix.lower()
    inner_extension = Path(file.stem).suffix.lower()
    if extension in ARROW_CODECS:
        with pa.input_stream(file, compression=ARROW_CODECS[extension]) as stream:
            return inner_extension, stream.read()
    if extension == ".xz":
        return inner_extension, lzma.decompress(file.read_bytes())
    if extension != ".zip":
        return extension, file.read_bytes()
    with zipfile.ZipFile(file) as archive:
        members = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
        if len(members) != 1:
            raise InputError(f"{file} holds {len(members)} files: {members[:10]}. Unpack it, and name the table.")
        return Path(members[0]).suffix.lower(), archive.read(members[0])


def _parquet(path: str, source: Path | pa.BufferReader) -> RawTable:
    dataset = pq.ParquetDataset(source)
    names = [name for name in dataset.schema.names if not name.startswith("__index_level_")]
    rows = sum(fragment.count_rows() for fragment in dataset.fragments)
    return RawTable(path, names, rows, lambda position: dataset.read([names[position]]).column(0))


def _workbook(path: str, content: bytes, reading: Reading, expected: Sequence[str], keep_blank_rows: bool) -> RawTable:
    """A sheet goes the way of a CSV file, so that titles, empty rows and totals are treated alike."""
    try:
        sheets = pd.read_excel(io.BytesIO(content), None, header=None, dtype=object, na_filter=False, engine="calamine")
    except Exception as error:  # each workbook format fails in its own way
        raise InputError(f"{path} cannot be read as a workbook: {error}. Save it again, or as CSV.") from None
    filled = [name for name, grid in sheets.items() if not grid.empty]
    if reading.sheet is None and len(filled) != 1:
        raise InputError(f"{path} has {len(filled)} sheets with cells: {filled}. Name one as `sheet`.")
    name = reading.sheet or filled[0]
    if name not in sheets:
        raise InputError(f"sheet: {path} has no sheet {name!r}. {suggest(name, sheets)}")
    cells = sheets[name].map(_cell_text, decimal=reading.decimal or ".")
    as_csv = reading.model_copy(update={"separator": ",", "multiline": True})
    table = parse_text(path, cells.to_csv(header=False, index=False), as_csv, expected, keep_blank_rows)
    table.dialect = "workbook"
    return table


def _cell_text(cell: object, decimal: str) -> str:
    if isinstance(cell, float):
        return str(cell).replace(".", decimal)
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return str(cell)
