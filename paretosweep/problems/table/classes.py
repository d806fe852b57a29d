"""The classes of a label or group column: their order, the positive one, and their own type."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from paretosweep.errors import InputError, suggest
from paretosweep.problems.table.reading.categories import WHOLE, plain_values
from paretosweep.problems.table.reading.cells import BOOLEANS, NO_VALUE
from paretosweep.problems.table.reading.columns import Column

YES = {"1", "yes", "y", "true", "t"}
NO = {"0", "-1", "no", "n", "false", "f"}
MAX_CLASSES = 1000
MAX_GROUPS = 100
DECIMAL = r"-?\d+(\.\d+)?"
Label = bool | int | float | str


@dataclass
class Classes:
    """`members` lists, for each class, the categories of `rows` that mean it."""

    column: Column
    rows: pd.Categorical
    members: list[list[str]]

    @classmethod
    def read(cls, column: Column, kind: str) -> Self:
        rows = column.categories(optional_suffix=".")
        classes = cls(column, rows, _members(list(rows.categories), kind))
        classes._require_count(kind)
        return classes

    def _require_count(self, kind: str) -> None:
        name = self.column.name
        count = len(self.members)
        shown = ", ".join(repr(members[0]) for members in self.members[:8])
        if count < 2:
            what = "group" if kind == "group" else "class"
            raise InputError(f"The column {name!r} has only one {what} ({shown or 'none'}). It needs at least two.")
        if kind == "binary" and count > 2:
            advice = "Use kind multiclass, or list in `missing` what marks a missing label."
            raise InputError(f"The binary target {name!r} has {count} classes: {shown}. {advice}")
        limit = MAX_GROUPS if kind == "group" else MAX_CLASSES
        if count > limit:
            advice = "Put its values into bands first." if kind == "group" else "For numbers, use kind regression."
            raise InputError(f"The column {name!r} has {count:,} values, and the limit is {limit:,}. {advice}")

    def numbers(self) -> np.ndarray:
        """Each row's class, or NaN."""
        numbers = {name: float(i) for i, members in enumerate(self.members) for name in members}
        by_category = [numbers.get(name, np.nan) for name in self.rows.categories]
        return np.append(by_category, np.nan)[self.rows.codes]

    def find(self, label: str, option: str) -> int:
        """The class that a job means by `label`."""
        text = label.strip().lower().removesuffix(".")
        value = plain_values(pd.Series([text]))[0]
        synonyms = [words for words in (YES, NO) if value in words]
        for wanted in ({text}, {value}, *synonyms):
            found = [i for i, members in enumerate(self.members) if wanted & set(members)]
            if len(found) == 1:
                return found[0]
        raise InputError(f"{option}: {label!r} is no class of {self.column.name!r}. {suggest(label, self.labels())}")

    def default_positive(self) -> int:
        """Of two classes: the higher number, else yes or true, else the rarer one."""
        first, second = (members[0] for members in self.members)
        if re.fullmatch(DECIMAL, first) and re.fullmatch(DECIMAL, second):
            return int(float(second) >= float(first))
        if second in YES:
            return 1
        if first in ("yes", "true"):
            return 0
        numbers = self.numbers()
        return int((numbers == 1).sum() <= (numbers == 0).sum())

    def labels(self) -> list[Label]:
        """Each class as its first file most often writes it, in that file's type."""
        numbers = self.numbers()
        written: dict[float, Label] = {}
        start = 0
        for cells in self.column.parts:
            places, first_rows = np.unique(cells.distinct.indices.to_numpy(), return_index=True)
            for row in first_rows[np.argsort(-cells.counts[places], kind="stable")]:
                if not np.isnan(numbers[start + row]):
                    written.setdefault(numbers[start + row], _label(cells.stored[row]))
            start += cells.table.rows
        labels = [written[number] for number in range(len(self.members))]
        is_text_file = self.column.parts[0].table.dialect is not None
        if is_text_file or len(set(map(type, labels))) > 1:
            return _parsed(list(map(str, labels)))
        return labels


def _members(names: list[str], kind: str) -> list[list[str]]:
    """Among numbers, or yes and no, `NA` and the like are missing. Among other words they are classes."""
    values = [name for name in names if name and name not in NO_VALUE]
    if values and kind == "binary" and set(values) <= YES | NO:
        no = [name for name in values if name in NO]
        yes = [name for name in values if name in YES]
        if no and yes:
            return [no, yes]
        names = values
    if values and all(re.fullmatch(r"-?\d+", name) for name in values):
        names = sorted(values, key=int)
    elif values and all(re.fullmatch(DECIMAL, name) for name in values):
        names = values
    return [[name] for name in names]


def _label(cell: pa.Scalar) -> Label:
    value = cell.as_py()
    return value if isinstance(value, bool | int | float) else str(value).strip()


def _parsed(texts: list[str]) -> list[Label]:
    """Booleans or numbers if every label is one, and loses nothing by it."""
    words = [text.lower() for text in texts]
    if all(re.fullmatch(WHOLE, text) and len(text) < 19 for text in texts):
        return [int(text) for text in texts]
    if set(words) <= {*BOOLEANS, *BOOLEANS.values()}:
        return [word in YES for word in words]
    if all(re.fullmatch(DECIMAL, text) and str(float(text)) in (text, f"{text}.0") for text in texts):
        numbers: list[Label] = [float(text) for text in texts]
        if len(set(numbers)) == len(texts):
            return numbers
    return list(texts)
