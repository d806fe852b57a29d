"""Cells as numbers. The decimal mark follows from the column's own cells, or is asked for."""

import numpy as np
import pandas as pd
import pyarrow as pa

from paretosweep.problems.table.reading.cells import BOOLEANS, TEXT, Cells

_NUMBER = r"^[-+]?(?:\d+(?:D\d*)?|D\d+|[1-9]\d{0,2}(?:G\d{2,3})*G\d{3}(?:D\d*)?)(?:e[-+]?\d+)?%?$"
NUMBER = {  # by decimal mark; G separates groups of digits
    ".": _NUMBER.replace("D", r"\.").replace("G", "[, '’]"),
    ",": _NUMBER.replace("D", ",").replace("G", "[. '’]"),
}
WITH_UNIT = r"^(?:[a-z]{3} -?\d+[.,][\d.,]+|-?\d[\d.,]* [a-zµ°/]{1,7}|-?\d+[.,]\d+[a-zµ°/]{1,3})$"  # chf 5.50, 72 kg


def looks_like_number(values: pd.Series) -> pd.Series:
    bare = _bare(values)
    return bare.str.match(NUMBER["."]) | bare.str.match(NUMBER[","])


def parse_numbers(cells: Cells, earlier_mark: str | None) -> tuple[np.ndarray, str | None]:
    """Each row's number or NaN, and the decimal mark. `earlier_mark` is what this column had in another file."""
    mark = earlier_mark
    if cells.holds_numbers:
        numbers = cells.stored.cast(pa.float64(), safe=False).to_numpy()
    else:
        bare = _bare(cells.values.replace(BOOLEANS))
        mark = _decimal_mark(cells, bare, earlier_mark)
        digits = bare.str.replace(f"[^-+e0-9{mark or ''}]", "", regex=True).str.replace(",", ".")
        parsed = pd.Series(pa.array(digits).cast(pa.float64()).to_numpy(), index=bare.index)
        numbers = cells.per_row(parsed / np.where(bare.str.endswith("%"), 100, 1))
    markers = pd.to_numeric(pd.Series(cells.reading.missing, dtype=TEXT), errors="coerce").dropna()
    missing = np.isinf(numbers) | np.isin(numbers, markers)
    return (np.where(missing, np.nan, numbers) if missing.any() else numbers), mark


def _bare(values: pd.Series) -> pd.Series:
    """Without currency signs, and with a leading hyphen for every kind of minus."""
    if not values.str.contains(r"[^-+.,\de]|\d-$").any():
        return values
    values = values.str.replace(r"\s*[$€£¥₹₩₽₺₪₫₱฿]\s*", "", regex=True)
    values = values.str.replace(r"[−–]", "-", regex=True)
    values = values.str.replace(r"^\((.*)\)$|^(.*\d)-$", r"-\1\2", regex=True)
    return values.str.replace(" %", "%")


def _decimal_mark(cells: Cells, bare: pd.Series, earlier_mark: str | None) -> str | None:
    fits = {mark: bare.str.match(NUMBER[mark]) for mark in cells.reading.decimal or NUMBER}
    possible = [mark for mark in fits if fits[mark].all()]
    if not possible:
        raise cells.misfit(max(fits.values(), key=np.sum), "a plain number")
    if len(possible) == 1:
        return possible[0]
    unclear = bare[bare.str.contains("[.,]")]
    if earlier_mark or unclear.empty:
        return earlier_mark
    # A comma-separated file has decimal points. So has a column in which every number has three decimals,
    # unless semicolons show that the file comes from where points separate thousands.
    dialect = cells.table.dialect
    has_points = dialect in (",", "workbook", None) or (dialect != ";" and len(unclear) == len(bare))
    if not has_points or unclear.str.contains(",").any():
        raise cells.error(f"the sign in {unclear.iloc[0]!r} may mark decimals or thousands. Set `decimal`.")
    return "."
