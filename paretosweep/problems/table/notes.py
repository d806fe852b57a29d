"""What `check` says about each column, and its warnings of columns that a model should probably not see."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from paretosweep.problems.table.features import Feature

SAMPLE = 20_000
ADVICE = "If it is not known when predicting, or means nothing, leave it out of the features, as with `ignore`."
# The fraction of a target's variance that one column may explain. Of two even classes, 0.8 is 95% accuracy.
# Numbers are often predicted that well by right, as a price is by a size.
SUSPECT_FOR_CLASSES = 0.8
SUSPECT_FOR_NUMBERS = 0.97


def examples(values: Sequence[object]) -> str:
    if not values:
        return ""
    shown = ", ".join(map(str, values[:5]))
    return f" ({shown}, ...)" if len(values) > 5 else f" ({shown})"


def describe(feature: Feature, values: Any) -> str:
    if feature.kind == "category":
        text = f"{len(feature.categories)} categories{examples(feature.categories)}"
    elif feature.kind == "date":
        first, last = pd.to_datetime([np.nanmin(values), np.nanmax(values)], unit="D")
        text = f"dates from {first:%Y-%m-%d} to {last:%Y-%m-%d}"
    else:
        text = f"numbers from {np.nanmin(values):g} to {np.nanmax(values):g}"
    missing = int(pd.isna(values).sum())
    return f"{text}, {missing:,} missing" if missing else text


def identifier_warnings(name: str, kind: str, values: Any) -> list[str]:
    """`values` are the first rows, in the file's order."""
    if len(values) < 20 or kind == "date":
        return []
    suspect = _counts_rows(values) if kind == "number" else _rarely_repeats(values)
    return [f"Warning: {name!r} looks like a row number or an identifier. {ADVICE}"] if suspect else []


def _rarely_repeats(values: pd.Categorical) -> bool:
    return pd.Series(values).nunique() > 0.9 * len(values)


def _counts_rows(values: np.ndarray) -> bool:
    if (values != np.round(values)).any() or len(np.unique(values)) < len(values):
        return False
    rising = (np.diff(values) > 0).all()
    dense = np.ptp(values) < 2 * len(values)
    return bool(rising or dense)


def leak_warnings(
    columns: dict[str, np.ndarray], numeric: list[str], targets: dict[str, np.ndarray], classified: set[str]
) -> list[str]:
    """Columns that give a target away: alone, or as a sum with other columns and targets.

    `columns` are unscaled numbers or the codes of categories, and NaN where missing. `classified` names the
    targets that hold classes.
    """
    warnings = []
    for target, labels in targets.items():
        known = ~np.isnan(labels)
        if known.sum() < 40 + 2 * len(numeric) or not labels[known].std():
            continue
        limit = SUSPECT_FOR_CLASSES if target in classified else SUSPECT_FOR_NUMBERS
        alone = [name for name, values in columns.items() if _explained(values[known], labels[known]) > limit]
        warnings += [f"Warning: {name!r} gives the target {target!r} away. {ADVICE}" for name in alone]
        terms = {name: columns[name][known] for name in numeric}
        other_targets = [values[known] for name, values in targets.items() if name != target]
        term = _largest_term(terms, other_targets, labels[known])
        if term is not None and term not in alone:
            warnings.append(
                f"Warning: {term!r} with other columns or targets gives the target {target!r} away. {ADVICE}"
            )
    return warnings


def _largest_term(terms: dict[str, np.ndarray], other_targets: list[np.ndarray], labels: np.ndarray) -> str | None:
    """If the labels are a weighted sum of the columns, the feature that weighs most in it."""
    if not terms:
        return None
    inputs = np.nan_to_num(np.column_stack([*terms.values(), *other_targets]))
    inputs /= np.abs(inputs).max(axis=0).clip(min=np.finfo(float).tiny)
    inputs -= inputs.mean(axis=0)
    weights = np.linalg.lstsq(inputs, labels - labels.mean())[0]
    exact = (inputs @ weights - labels).var() < 1e-6 * labels.var()
    contributions = np.abs(weights * inputs.std(axis=0))[: len(terms)]
    if exact and contributions.max() > 0.01 * labels.std():
        return list(terms)[contributions.argmax()]
    return None


def _explained(values: np.ndarray, labels: np.ndarray) -> float:
    """The fraction of the labels' variance that bins of `values` explain, on rows that they were not fitted on."""
    given = np.sort(values[~np.isnan(values)])
    edges = np.unique(given)
    max_bins = min(len(values) // 10, 256)
    if len(edges) > max_bins:
        edges = given[np.linspace(0, len(given) - 1, max_bins).astype(int)]
    bins = np.where(np.isnan(values), -1, np.digitize(values, edges))
    means = pd.Series(labels[::2]).groupby(bins[::2]).mean()
    predicted = means.reindex(bins[1::2]).fillna(labels.mean()).to_numpy()
    return 1 - float(np.mean((labels[1::2] - predicted) ** 2) / labels.var())
