"""One column of one file. Each distinct cell is parsed once."""

from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from paretosweep.errors import InputError
from paretosweep.problems.table.options import Reading
from paretosweep.problems.table.reading.raw_table import RawTable

# Missing among numbers and dates, but a category like any other among words.
NO_VALUE = ["na", "n/a", "nan", "nat", "null", "none", "-", "--", "–", "—", ".", "#n/a", "<na>", "inf", "-inf"]
BOOLEANS = {"false": "0", "true": "1"}
TEXT = pd.StringDtype("pyarrow", na_value=np.nan)  # which is what "str" means from pandas 3 on


class Cells:
    def __init__(self, table: RawTable, name: str, reading: Reading) -> None:
        self.table = table
        self.name = name
        self.reading = reading
        self.stored = table.column(name)
        dtype = self.stored.type
        self.holds_numbers = pa.types.is_integer(dtype) or pa.types.is_floating(dtype) or pa.types.is_decimal(dtype)
        self.holds_dates = pa.types.is_timestamp(dtype) or pa.types.is_date(dtype)

    @cached_property
    def distinct(self) -> pa.DictionaryArray:
        try:
            return pc.dictionary_encode(self.stored.cast(pa.large_string()).fill_null("").combine_chunks())
        except pa.ArrowException:
            raise self.error(f"it holds {self.stored.type}. List it in `ignore`.") from None

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of rows with each distinct cell."""
        return np.bincount(self.distinct.indices.to_numpy())

    @cached_property
    def words(self) -> pd.Series:
        """The distinct cells that are not missing, trimmed and in lower case, by their place in `distinct`."""
        cells = pd.Series(self.distinct.dictionary, dtype=TEXT).str.rstrip("\0").str.strip().str.lower()
        if cells.str.contains(r"[^\x00-\x7f]").any():
            cells = cells.str.normalize("NFKC")
        missing = ["", *(text.lower() for text in self.reading.missing)]
        if self.holds_numbers:
            missing.append("nan")
        return cells[~cells.isin(missing)]

    @cached_property
    def values(self) -> pd.Series:
        """Those of `words` that are not missing among numbers and dates."""
        return self.words[~self.words.isin(NO_VALUE)]

    def per_row(self, parsed: pd.Series, missing: float = np.nan) -> np.ndarray:
        """For each row, what its cell was parsed to."""
        by_cell = np.full(len(self.distinct.dictionary), missing)
        by_cell[parsed.index] = parsed.to_numpy()
        return by_cell[self.distinct.indices.to_numpy()]

    def error(self, text: str) -> InputError:
        return InputError(f"{self.table.label}, column {self.name!r}: {text}")

    def misfit(self, fits: pd.Series, what: str) -> InputError:
        """The error that names the first of `values` that does not fit."""
        place = fits.idxmin()
        row = np.argmax(self.distinct.indices.to_numpy() == place) + 1
        return self.error(
            f"{self.values[place]!r} in data row {row} is not {what}. Correct it, list it in "
            "`missing` if it marks a missing value, or list the column in `categorical`."
        )
