"""Cells as dates, parsed by pandas. The order of day and month follows from the column's own cells, or is asked for."""

import numpy as np
import pandas as pd

from paretosweep.problems.table.reading.cells import Cells

MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
YEAR_FIRST = r"^\d{4}[-/.]\d\d?[-/.]\d\d?(?:[t ].*)?$"
YEAR_LAST = r"^\d\d?[-/.]\d\d?[-/.](?:\d\d|\d{4})(?:[ ,].*)?$"
NAMED_MONTH = rf"^(?:[a-z]+,? )?(?:\d\d?[a-z.]*[- ]{MONTH}|{MONTH}\.? \d\d?[a-z]*)[-., ]+\d{{2,4}}\b"
DATE = f"{YEAR_FIRST}|{YEAR_LAST}|{NAMED_MONTH}"
PLACEHOLDER = r"^(?:9999-12-31|0001-01-01)"  # missing, and beyond what pandas 2.3 can parse
SHORT_YEAR = r"^\d\d?[-/. ]\w+[-/. ]\d\d\b"


def looks_like_date(values: pd.Series, date_format: str | None) -> pd.Series:
    if date_format:
        return values.str.contains(DATE) | _timestamps(values, date_format).notna()
    return values.str.contains(DATE)


def parse_dates(cells: Cells, earlier_order: str | None) -> tuple[np.ndarray, str | None]:
    """Each row's days since 1970 or NaN, and the order. `earlier_order` is what this column had in another file."""
    if cells.holds_dates:
        return _days(pd.to_datetime(cells.stored.to_pandas(), utc=True)), earlier_order
    values = cells.values[~cells.values.str.contains(PLACEHOLDER)]
    date_format = cells.reading.date_format
    order = earlier_order
    parsed = _timestamps(values, "ISO8601")
    if date_format:
        parsed = _timestamps(values, date_format).fillna(parsed)
    else:
        order = _order(cells, earlier_order)
        others = values[parsed.isna() & values.str.contains(DATE)]
        parsed = parsed.fillna(_timestamps(others, "mixed", day_first=order == "day first"))
    if parsed.isna().any():
        raise cells.misfit(parsed.notna(), f"a date like {date_format}" if date_format else "a date")
    unclear = values[values.str.contains(SHORT_YEAR) & (parsed.dt.year > 2050)]
    if not unclear.empty:
        raise cells.error(f"{unclear.iloc[0]!r} may be of either century. Write years with four digits.")
    return cells.per_row(pd.Series(_days(parsed), index=parsed.index)), order


def _timestamps(values: pd.Series, date_format: str, day_first: bool = False) -> pd.Series:
    parsed = pd.to_datetime(values.str.upper(), format=date_format, dayfirst=day_first, errors="coerce", utc=True)
    return parsed.dt.as_unit("us")


def _order(cells: Cells, earlier_order: str | None) -> str | None:
    dates = cells.values[cells.values.str.contains(YEAR_LAST)]
    numbers = dates.str.extract(r"^(\d+)\D(\d+)").astype(int)
    months = {"day first": numbers[1], "month first": numbers[0]}
    possible = [order for order in months if (months[order] <= 12).all()]
    if len(possible) == 1:
        return possible[0]
    unclear = dates[numbers[0] != numbers[1]]
    if unclear.empty or (possible and earlier_order):
        return earlier_order
    raise cells.error(f"{unclear.iloc[0]!r} may begin with the day or the month. Set `date_format`, as in '%d/%m/%Y'.")


def _days(timestamps: pd.Series) -> np.ndarray:
    instants = timestamps.dt.tz_localize(None).to_numpy("datetime64[us]")
    days = (instants - np.datetime64(0, "us")) / np.timedelta64(1, "D")
    return np.where(np.abs(days) < 365 * 900, days, np.nan)  # databases write 9999-12-31 or 0001-01-01 for "none"
