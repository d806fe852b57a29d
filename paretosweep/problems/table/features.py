"""Columns as the model's inputs. What is fitted on the training rows is kept in JSON's types."""

from typing import Any

import numpy as np
import pandas as pd

from paretosweep.problems.table.cells import Rows

Feature = dict[str, Any]
MOST_CATEGORIES = 10_000
CLIP = 20  # standard deviations: one wild cell must not swamp its row
CYCLES = (365.2425, 7, 1)  # in days


def read(rows: Rows, name: str, kind: str) -> Any:
    return {"number": rows.numbers, "date": rows.dates, "category": rows.categories}[kind](name)


def fit(name: str, kind: str, train: Any) -> Feature | None:
    """None for a column that is the same in every training row."""
    missing = pd.isna(train)
    if kind == "category":
        counts = pd.Series(train).value_counts(sort=False)
        kept = counts[counts > 1].nlargest(MOST_CATEGORIES)  # one seen once is like an unseen one
        varies = len(kept) > 1 or (len(kept) == 1 and kept.iloc[0] < len(train))
        return {"name": name, "kind": kind, "categories": sorted(kept.index)} if varies else None
    given = train[~missing]
    if not given.size or (given.min() == given.max() and not missing.any()):
        return None
    scale = {"mean": float(given.mean()), "scale": float(given.std()) or 1.0, "flag": bool(missing.any())}
    cycles = [days for days in CYCLES if np.ptp(given) >= days and np.ptp(given % days)] if kind == "date" else []
    return {"name": name, "kind": kind, **scale, "cycles": cycles}


def encode(feature: Feature, values: Any) -> list[np.ndarray]:
    """A category is its number from 1, or 0 if it is missing or unseen. The rest are standardised."""
    if feature["kind"] == "category":
        known = pd.Index(feature["categories"], dtype="str").get_indexer(values.categories)
        return [np.append(known + 1, 0)[values.codes].astype(np.float32)]
    parts = [((values - feature["mean"]) / feature["scale"]).clip(-CLIP, CLIP)]
    parts += [wave(2 * np.pi * values / days) for days in feature["cycles"] for wave in (np.sin, np.cos)]
    parts += [np.isnan(values)] * feature["flag"]
    return [np.nan_to_num(part.astype(np.float32), copy=False) for part in parts]


def width(feature: Feature) -> int:
    return 1 if feature["kind"] == "category" else 1 + 2 * len(feature["cycles"]) + feature["flag"]


def in_model_order(features: list[Feature]) -> list[Feature]:
    """Categories last, and otherwise by name, so that the file's order of columns does not matter."""
    return sorted(features, key=lambda feature: (feature["kind"] == "category", feature["name"].casefold()))
