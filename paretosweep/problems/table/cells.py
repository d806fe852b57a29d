"""What the cells of a column mean: numbers, dates or categories. Where that is unclear, it asks."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from paretosweep.errors import InputError
from paretosweep.problems.table.files import Sheet
from paretosweep.problems.table.options import Reading

# Missing among numbers and dates, but a category like any other among words.
NO_VALUE = [
    "na",
    "n/a",
    "nan",
    "nat",
    "null",
    "none",
    "-",
    "--",
    "–",
    "—",
    ".",
    "#n/a",
    "<na>",
    "inf",
    "-inf",
]
_NUMBER = r"^[-+]?(\d+(D\d*)?|D\d+|[1-9]\d{0,2}(G\d{2,3})*G\d{3}(D\d*)?)(e[-+]?\d+)?%?$"
NUMBER = {
    ".": _NUMBER.replace("D", r"\.").replace("G", "[, ']"),
    ",": _NUMBER.replace("D", ",").replace("G", "[. ']"),
}
WITH_UNIT = (
    r"^(?:[a-z]{3} -?\d+[.,][\d.,]+|-?\d[\d.,]* [a-zµ°/]{1,7}|-?\d+[.,]\d+[a-zµ°/]{1,3})$"  # "chf 5.50", "72 kg"
)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
ISO_DATE, SHORT_DATE = (
    r"^\d{4}[-/.]\d\d?[-/.]\d\d?([t ].*)?$",
    r"^(\d\d?)[-/.](\d\d?)[-/.](\d\d|\d{4})([ ,].*)?$",
)
DATE = rf"{ISO_DATE}|{SHORT_DATE}|^([a-z]+,? )?(\d\d?[a-z.]*[- ]{_MONTH}|{_MONTH}\.? \d\d?[a-z]*)[-., ]+\d{{2,4}}\b"


class Cells:
    """The columns of one file. Text is lower-cased and trimmed, and each distinct cell is parsed once.

    `habits` holds the decimal mark and the order of dates. This file's own evidence replaces what
    was passed in, which settles only cells that could be read both ways.
    """

    def __init__(self, sheet: Sheet, reading: Reading, habits: dict[str, str]) -> None:
        self.sheet, self.reading, self.habits = sheet, reading, habits
        self._surveyed = False

    def _distinct(self, name: str, among_numbers: bool = False) -> tuple[pd.Series, np.ndarray]:
        """The distinct cells that are not missing, and each row's position among them, or −1."""
        column = self.sheet.column(name)
        try:
            encoded = pc.dictionary_encode(column.cast(pa.large_string()).fill_null("")).combine_chunks()
        except pa.ArrowException:
            raise self._error(name, f"it holds {column.type}. List it in `ignore`.") from None
        cells = pd.Series(encoded.dictionary, dtype="str").str.strip().str.lower().str.normalize("NFKC")
        missing = ["", *(text.lower() for text in self.reading.missing), *(NO_VALUE if among_numbers else ())]
        given = ~cells.isin(missing).to_numpy()
        return cells[given], np.where(given, given.cumsum() - 1, -1)[encoded.indices.to_numpy()]

    def _error(self, name: str, text: str) -> InputError:
        return InputError(f"{self.sheet.label}, column {name!r}: {text}")

    def _odd(self, name: str, cells: pd.Series, rows: np.ndarray, fits: np.ndarray, what: str) -> InputError:
        odd = int(np.argmin(fits))
        return self._error(
            name,
            f"{cells.iloc[odd]!r} in data row {np.argmax(rows == odd) + 1} is not {what}. Correct it, list it in "
            "`missing` if it marks a missing value, or list the column in `categorical`.",
        )

    def kind(self, name: str) -> str:
        """ "number", "date" or "category", by what most cells are; "empty" if none is given."""
        dtype = self.sheet.column(name).type
        if _is_number(dtype) or _is_date(dtype):
            return "number" if _is_number(dtype) else "date"
        cells, rows = self._distinct(name, among_numbers=True)
        if cells.empty:
            return "empty" if self._distinct(name)[0].empty else "category"
        counts = np.bincount(rows[rows >= 0], minlength=len(cells))
        dates, numbers = cells.str.contains(_plain(DATE)), _numeric(_bare(cells))
        if form := self.reading.date_format:
            dates |= pd.to_datetime(cells.str.upper(), format=form, errors="coerce", utc=True).notna()
        if len(cells) > 20:  # with a unit in them, `numbers` will refuse them and say why
            numbers |= cells.str.match(WITH_UNIT)
        for kind, fits in (("date", dates), ("number", numbers)):
            if counts[fits].sum() >= counts.sum() / 2 or fits.sum() > max(len(cells) / 2, 10):
                return kind
        return "category"

    def numbers(self, name: str) -> np.ndarray:
        column = self.sheet.column(name)
        if _is_number(column.type):
            values = column.cast(pa.float64(), safe=False).to_numpy()
            return np.where(np.isfinite(values) & ~np.isin(values, self._missing_numbers()), values, np.nan)
        cells, rows = self._distinct(name, among_numbers=True)
        bare = _bare(cells)
        fits = {mark: bare.str.match(pattern).to_numpy() for mark, pattern in NUMBER.items()}
        marks = [self.reading.decimal] if self.reading.decimal else list(NUMBER)
        if not (possible := [mark for mark in marks if fits[mark].all()]):
            raise self._odd(name, cells, rows, max((fits[mark] for mark in marks), key=np.sum), "a plain number")
        mark = possible[0]
        if len(possible) == 2 and (unclear := bare[bare.str.contains("[.,]")]).size:
            self._survey()
            mark = self.habits.get("decimal", "")
            if not mark and ("," in unclear.iloc[0] or self.sheet.separator == ";"):
                raise self._error(
                    name, f"the sign in {unclear.iloc[0]!r} may mark decimals or thousands. Set `decimal`."
                )
            mark = mark or "."
        elif len(possible) == 1:
            self.habits["decimal"] = mark  # for later files, which may not show it
        digits = bare.str.replace(f"[^-+e0-9{mark}]", "", regex=True).str.replace(",", ".")
        values = pa.array(digits).cast(pa.float64()).to_numpy() / np.where(bare.str.endswith("%"), 100, 1)
        return np.append(np.where(np.isin(values, self._missing_numbers()), np.nan, values), np.nan)[rows]

    def _missing_numbers(self) -> np.ndarray:
        return pd.to_numeric(pd.Series(self.reading.missing, dtype="str"), errors="coerce").dropna().to_numpy(float)

    def _survey(self) -> None:
        """Learn the file's decimal mark from its columns that can be read only one way."""
        marks = set()
        for name in () if self._surveyed else self.sheet.names:
            if pa.types.is_string(self.sheet.column(name).type) or pa.types.is_large_string(
                self.sheet.column(name).type
            ):
                bare = _bare(self._distinct(name, among_numbers=True)[0])
                possible = [mark for mark, pattern in NUMBER.items() if bare.str.match(pattern).all()]
                marks |= set(possible) if len(possible) == 1 else set()
        self._surveyed = True
        if len(marks) == 1:
            self.habits["decimal"] = marks.pop()
        elif marks:
            self.habits.pop("decimal", None)

    def dates(self, name: str) -> np.ndarray:
        """Days since 1970."""
        column = self.sheet.column(name)
        if _is_date(column.type):
            return _days(pd.to_datetime(column.to_pandas(), utc=True))
        cells, rows = self._distinct(name, among_numbers=True)
        form, short = self.reading.date_format, cells.str.extract(SHORT_DATE).dropna(subset=0)
        if form is None and len(short):
            first, second = short[0].astype(int), short[1].astype(int)
            orders = [order for order, month in (("day", second), ("month", first)) if month.max() <= 12]
            if len(orders) == 1:
                self.habits["first"] = orders[0]
            elif not orders or ("first" not in self.habits and (first != second).any()):
                example = cells[short.index][(first != second)].iloc[0]
                raise self._error(
                    name,
                    f"{example!r} may begin with the day or the month. Set `date_format`, as in '%d/%m/%Y'.",
                )
        texts, options = cells.str.upper(), {"errors": "coerce", "utc": True}
        parsed = pd.to_datetime(texts, format=form or "ISO8601", **options)
        if form:  # another column of the table may be in ISO form
            parsed = parsed.dt.as_unit("us").fillna(pd.to_datetime(texts, format="ISO8601", **options))
        if form is None and (rest := parsed.isna() & cells.str.contains(_plain(DATE))).any():
            day_first = self.habits.get("first") == "day" and len(short) > 0
            parsed = parsed.dt.as_unit("us").fillna(
                pd.to_datetime(texts[rest], format="mixed", dayfirst=day_first, **options)
            )
        if parsed.isna().any():
            raise self._odd(name, cells, rows, parsed.notna().to_numpy(), f"a date{f' like {form}' if form else ''}")
        if (ahead := cells.str.contains(r"^\d\d?[-/. ]\w+[-/. ]\d\d\b") & (parsed.dt.year > 2050)).any():
            raise self._error(name, f"{cells[ahead].iloc[0]!r} may be of either century. Write years with four digits.")
        return np.append(_days(parsed), np.nan)[rows]

    def categories(self, name: str, labels: bool = False) -> pd.Categorical:
        """Whole numbers are spelt one way; `labels` also lose a closing full stop."""
        cells, rows = self._distinct(name)
        cells = cells.str.replace(r"^(-?)0*(\d+)(?:[.,]0+)?$", r"\1\2", regex=True)
        if pa.types.is_floating(self.sheet.column(name).type):
            cells = cells.mask(cells == "nan")
        codes, found = pd.factorize(cells.str.removesuffix(".") if labels else cells, sort=True)
        return pd.Categorical.from_codes(np.append(codes, -1)[rows], found)

    def spellings(self, name: str) -> dict[str, str]:
        """How the file itself first writes each label."""
        labels = self.categories(name, labels=True)
        codes, first = np.unique(labels.codes, return_index=True)
        written = self.sheet.column(name).take(first[codes >= 0]).to_pylist()
        return {
            label: str(text).strip().removesuffix(".") for label, text in zip(labels.categories, written, strict=True)
        }


def _plain(pattern: str) -> str:
    return pattern.replace("(", "(?:")


def _bare(cells: pd.Series) -> pd.Series:
    """Without currency signs, and with one kind of minus."""
    cells = cells.str.replace(r"\s*[$€£¥₹₩₽₺₪₫₱฿]\s*", "", regex=True).str.replace(r"[−–]", "-", regex=True)
    return cells.str.replace(r"^\((.*)\)$|^(.*\d)-$", r"-\1\2", regex=True).str.replace(" %", "%").str.replace("’", "'")


def _numeric(bare: pd.Series) -> pd.Series:
    return bare.str.match(NUMBER["."]) | bare.str.match(NUMBER[","])


def _is_number(dtype: pa.DataType) -> bool:
    return pa.types.is_integer(dtype) or pa.types.is_floating(dtype) or pa.types.is_decimal(dtype)


def _is_date(dtype: pa.DataType) -> bool:
    return pa.types.is_timestamp(dtype) or pa.types.is_date(dtype)


def _days(stamps: pd.Series) -> np.ndarray:
    days = (stamps.dt.tz_localize(None).to_numpy("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")
    return np.where(np.abs(days) < 365 * 900, days, np.nan)  # databases write 9999-12-31 or 0001-01-01 for "none"


class Rows:
    """Several files, one below the other."""

    def __init__(self, sheets: list[Sheet], reading: Reading, habits: dict[str, str]) -> None:
        self.parts = [Cells(sheet, reading, habits) for sheet in sheets]
        self.count = sum(sheet.rows for sheet in sheets)

    def kind(self, name: str) -> str:
        return next((kind for part in self.parts if (kind := part.kind(name)) != "empty"), "empty")

    def numbers(self, name: str) -> np.ndarray:
        return np.concatenate([part.numbers(name) for part in self.parts])

    def dates(self, name: str) -> np.ndarray:
        return np.concatenate([part.dates(name) for part in self.parts])

    def categories(self, name: str, labels: bool = False) -> pd.Categorical:
        return pd.api.types.union_categoricals(
            [part.categories(name, labels) for part in self.parts], sort_categories=True
        )
