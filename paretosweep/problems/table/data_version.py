"""A digest of the values that a problem uses, before any scaling, however their files were saved."""

import hashlib
import json
from collections.abc import Iterable

import numpy as np
import pandas as pd

from paretosweep.problems.table.options import column_key
from paretosweep.problems.table.reading.categories import plain_values
from paretosweep.problems.table.reading.cells import TEXT


class DataVersion:
    def __init__(self, used_rows: np.ndarray) -> None:
        self._rows = slice(None) if used_rows.all() else used_rows
        self._columns: list[tuple[str, str]] = []

    def add(self, name: str, values: np.ndarray | pd.Categorical) -> None:
        """`values` has one entry for each row of the files, used or not."""
        used = values[self._rows]
        digest = hashlib.sha256()
        if isinstance(used, pd.Categorical):
            codes, seen = pd.factorize(used)
            digest.update(json.dumps(plain_values(pd.Series(seen, dtype=TEXT)).tolist()).encode())
            used = codes
        numbers = np.add(used, 0.0, dtype="<f8")  # adding zero turns −0 into 0
        numbers[np.isnan(numbers)] = np.nan  # there are many bit patterns of NaN
        digest.update(numbers.data)
        self._columns.append((column_key(name), digest.hexdigest()))

    def add_texts(self, name: str, texts: Iterable[str]) -> None:
        digest = hashlib.sha256(json.dumps(list(texts)).encode())
        self._columns.append((column_key(name), digest.hexdigest()))

    def hexdigest(self) -> str:
        return hashlib.sha256(json.dumps(sorted(self._columns)).encode()).hexdigest()
