"""Columns that a model should probably not see."""

import numpy as np
import pandas as pd

SAMPLE = 20_000
ADVICE = "If it is not known when predicting, or means nothing, list it in `ignore`."


def identifier(name: str, kind: str, values: np.ndarray) -> list[str]:
    """`values` are the first rows, in the file's order."""
    if len(values) < 20 or kind == "date":
        return []
    if kind == "number":
        whole = bool((values == np.round(values)).all()) and len(np.unique(values)) == len(values)
        looks = whole and (bool((np.diff(values) > 0).all()) or np.ptp(values) < 2 * len(values))
    else:
        looks = pd.Series(values).nunique() > 0.9 * len(values)
    return [f"Warning: {name!r} looks like a row number or an identifier. {ADVICE}"] if looks else []


def leaks(columns: dict[str, np.ndarray], numeric: list[str], targets: dict[str, np.ndarray]) -> list[str]:
    """Columns that give a target away: alone, or as a sum with other columns and targets."""
    found = {}
    for target, labels in targets.items():
        known = ~np.isnan(labels)
        if known.sum() < 40 + 2 * len(numeric) or not labels[known].std():
            continue
        for name, values in columns.items():
            if _explained(values[known], labels[known]) > 0.97:
                found[name, target] = "gives"
        others = [np.nan_to_num(values) for name, values in targets.items() if name != target]
        inputs = np.column_stack([*(columns[name] for name in numeric), *others, np.ones(len(labels))])[known]
        weights = np.linalg.lstsq(inputs, labels[known])[0]
        if numeric and (inputs @ weights - labels[known]).var() < 1e-6 * labels[known].var():
            shares = np.abs(weights * inputs.std(axis=0))[: len(numeric)]
            if shares.max() > 0.01 * labels[known].std():
                found.setdefault((numeric[shares.argmax()], target), "with other columns or targets gives")
    return [f"Warning: {name!r} {how} the target {target!r} away. {ADVICE}" for (name, target), how in found.items()]


def _explained(values: np.ndarray, labels: np.ndarray) -> float:
    """The share of the labels' variance that bins of `values` explain, on rows that they were not fitted on."""
    distinct = np.unique(values)
    most = min(len(values) // 10, 256)
    bins = np.digitize(values, distinct if len(distinct) <= most else np.quantile(values, np.linspace(0, 1, most)))
    means = pd.Series(labels[::2]).groupby(bins[::2]).mean().reindex(bins[1::2]).fillna(labels.mean())
    return 1 - float(np.mean((labels[1::2] - means.to_numpy()) ** 2) / labels.var())
