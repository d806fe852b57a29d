"""From files to arrays, a column at a time. Everything is fitted on the training rows alone."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from paretosweep.errors import InputError
from paretosweep.problems.table import features, hints, splits
from paretosweep.problems.table.cells import Rows
from paretosweep.problems.table.files import key, open_sheet
from paretosweep.problems.table.options import Options
from paretosweep.problems.table.targets import Target, read_targets, require_in_splits
from paretosweep.training.problem import SPLITS


def prepare(options: Options, folder: Path) -> None:
    """Write inputs.npy, labels.npy and queries.npy, with rows in the order of the splits; then schema.json."""
    roles = _roles(options)
    paths = [options.path, options.val, options.test]
    sheets = [[open_sheet(path, options, list(roles.values())) for path in group] for group in paths]
    given = np.repeat(range(3), [sum(sheet.rows for sheet in group) for group in sheets])
    habits: dict[str, str] = {}
    rows, first = Rows([sheet for group in sheets for sheet in group], options, habits), sheets[0][0]
    listed = {
        f"{option}.{i}": name for option in ("ignore", "categorical") for i, name in enumerate(getattr(options, option))
    }
    for option, name in (roles | listed).items():
        first.require(name, f"problem.args.{option}: ")

    targets, labels = read_targets(rows, options)
    query = next((objective.query for objective in options.objectives.values() if objective.query), None)
    queries = splits.query_numbers(rows, query, given) if query else None
    strata = [labels[name] for name, target in targets.items() if "classes" in target]
    labelled = np.any([~np.isnan(labels[name]) for name in targets if targets[name]["kind"] != "group"], axis=0)
    parts = splits.assign(rows, options, np.where(labelled, given, splits.UNUSED), strata, queries)
    order = np.lexsort([parts] if queries is None else [queries, parts])
    sizes = np.bincount(parts, minlength=3)[:3].tolist()
    order = order[: sum(sizes)]
    used = [i for i in range(3) if i != splits.TEST or sizes[i]]
    require_in_splits(options, targets, {SPLITS[i]: {n: v[parts == i] for n, v in labels.items()} for i in used})

    train = order[: sizes[0]]
    sample = np.random.default_rng(0).permutation(len(train))[: hints.SAMPLE]
    raw = {t["column"]: labels[name][train[sample]] for name, t in targets.items() if t["kind"] != "group"}
    for name, target in targets.items():
        if target["kind"] == "regression":
            target |= {
                "mean": float(np.nanmean(labels[name][train])),
                "scale": float(np.nanstd(labels[name][train])),
            }
            labels[name] = (labels[name] - target["mean"]) / target["scale"]

    fitted, encoded, notes, warnings = [], {}, [], []
    for name in first.names:
        if role := _role(name, options, roles, targets):
            notes.append(f"{name}: {role}")
            continue
        kind = "category" if key(name) in map(key, options.categorical) else rows.kind(name)
        values = features.read(rows, name, kind) if kind != "empty" else None
        if values is not None:
            warnings += hints.identifier(name, kind, np.asarray(values[: min(first.rows, hints.SAMPLE)]))
        if values is None or (feature := features.fit(name, kind, values[train])) is None:
            notes.append(f"{name}: not used, since it is empty, constant, or different in every training row")
            continue
        fitted.append(feature)
        encoded[name] = features.encode(feature, values[order])
        notes.append(f"{name}: {_described(feature, values)}")
    if not labelled.all():
        notes.append(f"{(~labelled).sum():,} rows have no label at all, and are left out.")
    if not fitted:
        raise InputError(f"{first.label} has no column to predict from: each is a target, ignored or constant.")

    fitted = features.in_model_order(fitted)
    numeric = [feature["name"] for feature in fitted if feature["kind"] == "number"]
    warnings += hints.leaks({name: parts[0][sample] for name, parts in encoded.items()}, numeric, raw)
    columns = [column for feature in fitted for column in encoded.pop(feature["name"])]
    inputs = np.lib.format.open_memmap(folder / "inputs.npy", "w+", np.float32, (len(order), len(columns)))
    for start in range(0, len(order), 8192):  # in blocks that fit the cache
        inputs[start : start + 8192] = np.stack([column[start : start + 8192] for column in columns], axis=1)
    np.save(folder / "labels.npy", np.stack([values[order].astype(np.float32) for values in labels.values()]))
    np.save(folder / "queries.npy", np.empty(0) if queries is None else queries[order])
    schema = {
        "features": fitted,
        "targets": targets,
        "sizes": sizes,
        "habits": habits,
        "notes": notes + warnings,
    }
    (folder / "schema.json").write_text(json.dumps(schema))


def _roles(options: Options) -> dict[str, str]:
    """The columns that have a part other than feature, by the option that names them."""
    named = {
        f"objectives.{name}.{part}": getattr(o, part)
        for name, o in options.objectives.items()
        for part in ("target", "group", "query")
    }
    named |= {"split.column": options.split.column, "split.time": options.split.time}
    return {option: column for option, column in named.items() if column}


def _role(name: str, options: Options, roles: dict[str, str], targets: dict[str, Target]) -> str | None:
    """Why this column is no feature; None if it is one."""
    parts = {option.rpartition(".")[2] for option, column in roles.items() if key(column) == key(name)}
    classes: list[str] = next(
        (t["classes"] for t in targets.values() if key(t["column"]) == key(name) and "classes" in t), []
    )
    if "target" in parts:
        return "target" + (f", positive class {classes[1]!r}" if f"binary:{key(name)}" in targets else _some(classes))
    if "group" in parts and not options.groups_as_features:
        return f"group{_some(classes)}; not a feature"
    if parts & {"query", "column"}:
        return "query" if "query" in parts else "split"
    return "ignored" if key(name) in map(key, options.ignore) else None


def _some(values: list[str]) -> str:
    return f" ({', '.join(values[:5])}{', ...' * (len(values) > 5)})" if values else ""


def _described(feature: features.Feature, values: Any) -> str:
    missing = int(pd.isna(values).sum())
    if feature["kind"] == "category":
        text = f"{len(feature['categories'])} categories{_some(feature['categories'])}"
    elif feature["kind"] == "date":
        text = "dates from {:%Y-%m-%d} to {:%Y-%m-%d}".format(
            *pd.to_datetime([np.nanmin(values), np.nanmax(values)], unit="D")
        )
    else:
        text = f"numbers from {np.nanmin(values):g} to {np.nanmax(values):g}"
    return text + (f", {missing:,} missing" if missing else "")
