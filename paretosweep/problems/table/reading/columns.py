"""A column across one or several files: its kind, and its values. No other column has a say in either."""

from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from paretosweep.problems.table.options import Reading, column_key
from paretosweep.problems.table.reading import categories, dates, numbers
from paretosweep.problems.table.reading.cells import BOOLEANS, Cells
from paretosweep.problems.table.reading.raw_table import RawTable

Kind = Literal["number", "date", "category"]


class Rows:
    """Several files, one below the other.

    `inferred_formats` holds each column's decimal mark or order of day and month, as far as its cells have shown
    it. That settles only the cells of a later file that could be read both ways. It also holds the unit of durations.
    """

    def __init__(self, tables: list[RawTable], reading: Reading, inferred_formats: dict[str, str]) -> None:
        self.tables = tables
        self.reading = reading
        self.inferred_formats = inferred_formats

    def column(self, name: str) -> "Column":
        return Column(name, [Cells(table, name, self.reading) for table in self.tables], self.inferred_formats)


class Column:
    def __init__(self, name: str, parts: list[Cells], inferred_formats: dict[str, str]) -> None:
        self.name = name
        self.parts = parts
        self.inferred_formats = inferred_formats

    def kind(self) -> Kind:
        """By the first file in which the column has values."""
        return next(filter(None, map(_kind, self.parts)), "category")

    def read(self, kind: Kind) -> Any:
        """An array of numbers or of days since 1970, with NaN where missing, or a Categorical."""
        if kind == "category":
            return self.categories()
        parse = numbers.parse_numbers if kind == "number" else dates.parse_dates
        key = f"{kind}:{column_key(self.name)}"
        parsed = []
        for cells in self.parts:
            values, inferred = parse(cells, self.inferred_formats.get(key))
            parsed.append(self._in_first_unit(values, cells.stored.type))
            if inferred:
                self.inferred_formats[key] = inferred
        return parsed[0] if len(parsed) == 1 else np.concatenate(parsed)

    def _in_first_unit(self, ticks: np.ndarray, dtype: pa.DataType) -> np.ndarray:
        """Files store the same duration as seconds, or as up to nanoseconds."""
        if not pa.types.is_duration(dtype):
            return ticks
        unit = self.inferred_formats.setdefault(f"duration:{column_key(self.name)}", dtype.unit)
        return ticks * (pd.Timedelta(1, dtype.unit) / pd.Timedelta(1, unit))

    def spellings(self) -> pd.Categorical:
        return categories.as_categorical(self.parts, [categories.spellings(cells) for cells in self.parts])

    def categories(self, optional_suffix: str = "") -> pd.Categorical:
        files = [categories.spellings(cells) for cells in self.parts]
        if optional_suffix:  # for an empty one, pandas 2.3 removes the whole text
            files = [names.str.removesuffix(optional_suffix) for names in files]
        return categories.as_categorical(self.parts, categories.merge_spellings(files))


def _kind(cells: Cells) -> Kind | None:
    """What most cells are. Parsing then refuses the others."""
    if cells.holds_numbers:
        return "number"
    if cells.holds_dates:
        return "date"
    values = cells.values
    if values.empty:
        return None
    counts = cells.counts[values.index]

    def most(fits: pd.Series) -> bool:
        return counts[fits].sum() >= counts.sum() / 2 or fits.sum() > max(len(values) / 2, 10)

    if most(dates.looks_like_date(values, cells.reading.date_format)):
        return "date"
    numeric = numbers.looks_like_number(values)
    repeats = len(values) <= counts.sum() / 2
    padded = values.str.fullmatch(r"0\d+").any() and values[numeric].str.isdigit().all()
    if padded and repeats and cells.reading.leading_zeros == "code":
        return "category"
    if len(values) > 20:
        numeric |= values.str.match(numbers.WITH_UNIT)
    if numeric.any() and (numeric | values.isin(BOOLEANS)).all():
        return "number"
    return "number" if most(numeric) else "category"
