"""Which spellings are one category. Codes such as 042 and 0042 differ; 12 and 12.0, or True and 1, do not."""

import numpy as np
import pandas as pd

from paretosweep.problems.table.reading.cells import BOOLEANS, NO_VALUE, TEXT, Cells

WHOLE = r"-?(?:0|[1-9]\d*)"


def spellings(cells: Cells) -> pd.Series:
    return _unpadded(cells.words) if cells.reading.leading_zeros == "number" else cells.words


def plain_values(names: pd.Series) -> pd.Series:
    """With one spelling for each whole number and each boolean."""
    return _without_zero_decimals(names).replace(BOOLEANS)


def merge_spellings(files: list[pd.Series]) -> list[pd.Series]:
    """The category of each spelling in each file."""
    codes = [code for names in files for code in _told_apart_by_decimals(names)]
    merged = []
    for names in files:
        whole = _without_zero_decimals(names)
        merged.append(whole.mask(whole.isin(codes), names))
    if any(names.isin(BOOLEANS.values()).any() for names in merged):
        return [names.replace(BOOLEANS) for names in merged]
    return merged


def as_categorical(parts: list[Cells], files: list[pd.Series]) -> pd.Categorical:
    """Each row's category, in alphabetical order; padding with zeros does not change the order."""
    names = pd.concat(files).drop_duplicates().sort_values()
    index = pd.Index(names.sort_values(key=_unpadded, kind="stable"))
    codes = []
    for cells, file in zip(parts, files, strict=True):
        codes.append(cells.per_row(pd.Series(index.get_indexer(file), index=file.index), missing=-1))
    return pd.Categorical.from_codes(np.concatenate(codes), index)


def find_known(known: list[str], names: pd.Index, stored_as_numbers: bool) -> np.ndarray:
    """The position in `known` of each of `names`, or −1: by its spelling, or else by its value if that is unique."""
    trained = pd.Series(known, dtype=TEXT)
    given = pd.Series(names, dtype=TEXT)
    by_spelling = _positions(trained, given)
    trained = plain_values(trained)
    given = plain_values(given)
    if stored_as_numbers:
        trained = pd.to_numeric(trained, errors="coerce")
        given = pd.to_numeric(given, errors="coerce")
        trained = trained[trained.abs() < 2**53]  # larger numbers lose digits
    elif trained.str.isdigit().all() and trained.str.len().nunique() == 1:
        trained = _unpadded(trained)  # spreadsheets drop the zeros of such codes, and only one can be meant
    return np.where(by_spelling >= 0, by_spelling, _positions(trained, given))


def _positions(known: pd.Series, wanted: pd.Series) -> np.ndarray:
    unique = known.drop_duplicates(keep=False)
    return np.append(unique.index, -1)[pd.Index(unique).get_indexer(wanted)]


def _unpadded(names: pd.Series) -> pd.Series:
    return names.str.replace(r"^(-?)0*(\d+)(?:[.,]0+)?$", r"\1\2", regex=True)


def _without_zero_decimals(names: pd.Series) -> pd.Series:
    return names.str.replace(rf"^({WHOLE})(?:\.0+|,00?)$", r"\1", regex=True)


def _told_apart_by_decimals(names: pd.Series) -> list[str]:
    """Among codes, 250, 250.0 and 250.00 in one file are three. Among whole numbers they are one."""
    whole = _without_zero_decimals(names.drop_duplicates())
    if (whole.str.fullmatch(WHOLE) | whole.isin([*NO_VALUE, *BOOLEANS])).all():
        return []
    return whole[whole.duplicated()].tolist()
