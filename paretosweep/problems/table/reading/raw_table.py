"""The cells of one file or DataFrame, as they are stored."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa

from paretosweep.errors import InputError, suggest
from paretosweep.problems.table.options import column_key


@dataclass
class RawTable:
    """`read` gives the column at a position. `dialect` is the separator of a text file, "workbook", or None."""

    label: str
    names: Sequence[str]
    rows: int
    read: Callable[[int], pa.ChunkedArray]
    dialect: str | None = None

    def __post_init__(self) -> None:
        self.names = [" ".join(str(name).split()) or f"unnamed {i + 1}" for i, name in enumerate(self.names)]
        self._positions = {column_key(name): i for i, name in enumerate(self.names)}
        for name, count in Counter(map(column_key, self.names)).items():
            if count > 1:
                raise InputError(f"{self.label} has {count} columns called {name!r}. Rename them, or give `names`.")

    def position(self, name: str, option: str = "") -> int:
        if column_key(name) not in self._positions:
            raise InputError(f"{option}{self.label} has no column {name!r}. {suggest(name, self.names)}")
        return self._positions[column_key(name)]

    def column(self, name: str) -> pa.ChunkedArray:
        return self.read(self.position(name))


def from_frame(frame: pd.DataFrame) -> RawTable:
    def read(position: int) -> pa.ChunkedArray:
        column = frame.iloc[:, position]
        try:
            return pa.chunked_array(pa.array(column))
        except (pa.ArrowException, OverflowError, TypeError):  # an Arrow column has one type
            return pa.chunked_array(pa.array(column.astype("string")))

    return RawTable("The table", list(frame), len(frame), read)
