"""From files to arrays, a column at a time. Everything is fitted on the training rows alone."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from paretosweep.errors import InputError
from paretosweep.problems.table import coverage, features, notes, prepared, roles, splits, stacking
from paretosweep.problems.table.boosting import folds
from paretosweep.problems.table.boosting.trees import TreesId
from paretosweep.problems.table.data_version import DataVersion
from paretosweep.problems.table.options import Options, column_key
from paretosweep.problems.table.reading.columns import Column, Rows
from paretosweep.problems.table.reading.files import open_table
from paretosweep.problems.table.targets import Labels, read_labels
from paretosweep.training.problem import SPLITS


@dataclass
class RowOrder:
    """Row numbers in the files. `used` lists the splits one after the other, with each query's rows together."""

    used: np.ndarray
    split_sizes: list[int]
    ids: dict[str, np.ndarray]  # each used row's "query" and "unit", where there are any
    units: np.ndarray | None  # each used row's, if `split.column` keeps rows together

    def __post_init__(self) -> None:
        self.train = self.used[: self.split_sizes[splits.TRAIN]]
        self.train_units = None if self.units is None else self.units[: len(self.train)]
        self.val = self.used[len(self.train) :][: self.split_sizes[splits.VAL]]
        self.sample = np.random.default_rng(0).permutation(len(self.train))[: notes.SAMPLE]  # positions in `used`


@dataclass
class Inputs:
    """The features so far. `encoded` and `samples` are by column name."""

    fitted: list[features.Feature] = field(default_factory=list)
    encoded: dict[str, list[np.ndarray]] = field(default_factory=dict)
    samples: dict[str, np.ndarray] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def prepare(options: Options, folder: Path, fitted: Mapping[str, str]) -> None:
    """`fitted` may hold the trees already, by `trees_name`."""
    rows, by_file = _open(options)
    first = rows.tables[0]
    labels = read_labels(rows, options)
    version = DataVersion(labels.used_rows())
    labels.add_to(version)
    order = _split(rows, options, labels, by_file, version)
    label_arrays = _standardise_labels(labels, order)

    inputs = Inputs()
    lines = []
    for name in first.names:
        role = roles.other_role(name, options, labels.targets)
        if role is None:
            role = _add_feature(inputs, rows.column(name), options, order, version)
        lines.append(f"{name}: {role}")
    if not inputs.fitted:
        raise InputError(f"{first.label} has no column to predict from: each is a target, ignored or constant.")
    lines += _about_rows(options, labels, order)
    lines += inputs.warnings + _leak_warnings(inputs, labels, order)
    lines += coverage.group_warnings(options, labels, order.used, order.val)

    schema = prepared.Schema(
        features=features.in_model_order(inputs.fitted),
        targets=labels.targets,
        positive_classes=labels.positive_classes,
        split_sizes=order.split_sizes,
        inferred_formats=rows.inferred_formats,
        dialect=first.dialect,
        data_version=version.hexdigest(),
        notes=lines,
    )
    input_columns = [column for feature in schema.features for column in inputs.encoded[feature.name]]
    label_arrays |= order.ids
    kept = np.arange(len(order.used))
    if options.model == "boosted":
        count = len(order.train)
        training = {name: values[:count] for name, values in label_arrays.items()}
        held = folds.assign(schema.targets, training, order.train_units, options.network_rows)
        text = fitted.get(trees_name(options, schema))
        text = text or stacking.fit_trees(folder, schema, input_columns, training, held)
        input_columns += stacking.score_columns(text, schema, input_columns, held)
        kept = np.concatenate([held.held_out, kept[count:]])
        _record_trees(folder, schema, text, len(held.held_out))
    prepared.save(folder, schema, input_columns, label_arrays, kept)


def trees_name(options: Options, schema: prepared.Schema) -> str:
    """A digest of all that the trees depend on. It is the same wherever the files lie."""
    settings = options.model_dump_json(include={"objectives", "split", "scaling", "network_rows"})
    return "trees-" + hashlib.sha256((settings + schema.data_version).encode()).hexdigest()[:16]


def _record_trees(folder: Path, schema: prepared.Schema, text: str, network_rows: int) -> None:
    (folder / prepared.TREES).write_text(text)
    schema.trees = TreesId.of(text.encode())
    rows = schema.split_sizes[splits.TRAIN]
    schema.notes.append(f"LightGBM is fitted to {rows:,} rows, in folds. The network trains on {network_rows:,}.")
    schema.split_sizes[splits.TRAIN] = network_rows


def _about_rows(options: Options, labels: Labels, order: RowOrder) -> list[str]:
    lines = []
    labelled = labels.labelled_rows()
    if not labelled.all():
        lines.append(f"{(~labelled).sum():,} rows have no label at all, and are left out.")
    if labelled.sum() > len(order.used):
        lines.append(f"{labelled.sum() - len(order.used):,} rows have a weight of 0, and are left out.")
    if options.split.calibration and not order.split_sizes[splits.CALIBRATION]:
        lines.append("A class or group has too few rows to set calibration rows aside, so no bound can be certified.")
    return lines


def _open(options: Options) -> tuple[Rows, np.ndarray]:
    """The rows of all files, and the split of each row's file."""
    expected = list(roles.named_columns(options).values())
    tables = []
    by_file = []
    for split, paths in enumerate([options.path, options.val, options.test]):
        for path in paths:
            table = open_table(path, options, expected)
            if not table.rows:
                raise InputError(f"{path} has a header but no rows.")
            tables.append(table)
            by_file.append(np.full(table.rows, split, np.int8))
    roles.require_columns(tables[0], options)
    return Rows(tables, options, {}), np.concatenate(by_file)


def _split(rows: Rows, options: Options, labels: Labels, by_file: np.ndarray, version: DataVersion) -> RowOrder:
    queries = splits.query_numbers(rows, options.query, by_file, version) if options.query else None
    strata = [labels.values[name] for name, target in labels.targets.items() if target.classes]
    given = np.where(labels.used_rows(), by_file, splits.UNUSED)
    assignment = splits.assign(rows, options.split, given, version, strata, queries)
    _drop_useless_calibration(options, labels, assignment.splits)
    sizes = np.bincount(assignment.splits, minlength=len(SPLITS))[: len(SPLITS)].tolist()
    for number, split in enumerate(SPLITS):
        if sizes[number] or number in (splits.TRAIN, splits.VAL):
            coverage.require_in_split(options, labels, split, assignment.splits == number)

    sort_keys = [assignment.splits] if queries is None else [queries, assignment.splits]
    used = np.lexsort(sort_keys)[: sum(sizes)]
    ids = {}
    if queries is not None:
        ids["query"] = queries[used]
    units = None if assignment.units is None else assignment.units[used]
    if units is not None and options.resample_groups:
        ids["unit"] = units
    return RowOrder(used, sizes, ids, units)


def _drop_useless_calibration(options: Options, labels: Labels, assigned: np.ndarray) -> None:
    """Where the table is too small for calibration rows with every class and group, those rows train instead."""
    try:
        for number in (splits.TRAIN, splits.CALIBRATION):
            coverage.require_in_split(options, labels, SPLITS[number], assigned == number)
    except InputError:
        assigned[assigned == splits.CALIBRATION] = splits.TRAIN


def _add_feature(inputs: Inputs, column: Column, options: Options, order: RowOrder, version: DataVersion) -> str:
    """Fit and encode the column. Returns how it was read."""
    name = column.name
    kind = "category" if column_key(name) in map(column_key, options.categorical) else column.kind()
    values = column.read(kind)
    first_rows = values[: min(column.parts[0].table.rows, notes.SAMPLE)]
    inputs.warnings += notes.identifier_warnings(name, kind, first_rows)
    ordered = values[order.used]
    feature = features.fit(name, kind, ordered[: len(order.train)], options.scaling)
    if feature is None:
        return "not used, since it is empty, constant, or different in every training row"
    version.add(f"feature:{name}", values)
    inputs.fitted.append(feature)
    inputs.encoded[name] = features.encode(feature, ordered)
    unscaled = inputs.encoded[name][0] if kind == "category" else ordered
    inputs.samples[name] = unscaled[order.sample]
    return notes.describe(feature, values)


def _leak_warnings(inputs: Inputs, labels: Labels, order: RowOrder) -> list[str]:
    numeric = [feature.name for feature in features.in_model_order(inputs.fitted) if feature.kind == "number"]
    sampled_rows = order.used[order.sample]
    targets = {labels.targets[name].column: labels.values[name][sampled_rows] for name in labels.predicted()}
    classified = {target.column for target in labels.targets.values() if target.kind in ("binary", "multiclass")}
    return notes.leak_warnings(inputs.samples, numeric, targets, classified)


def _standardise_labels(labels: Labels, order: RowOrder) -> dict[str, np.ndarray]:
    """The labels as the losses take them. Each regression target records its mean and scale."""
    arrays = {}
    for name, target in labels.targets.items():
        values = labels.values[name]
        if target.kind == "regression":
            with np.errstate(over="ignore", invalid="ignore"):
                target.mean = float(np.nanmean(values[order.train]))
                target.scale = float(np.nanstd(values[order.train]))
            if not np.isfinite(target.scale):
                advice = "If it marks a missing value, list it in `missing`."
                raise InputError(f"The target {target.column!r} holds {np.nanmax(np.abs(values)):g}. {advice}")
            values = (values - target.mean) / target.scale
        arrays[name] = values[order.used].astype(np.float32)
    if labels.weights is not None:
        arrays["weight"] = _relative_weights(labels.weights, order)
    return arrays


def _relative_weights(weights: np.ndarray, order: RowOrder) -> np.ndarray:
    """The used rows' weights, with a mean of 1 in training."""
    used = weights[order.used]
    queries = order.ids.get("query")
    if queries is not None:
        differs = (np.diff(queries) == 0) & (np.diff(used) != 0)
        if differs.any():
            row = order.used[differs.argmax() + 1] + 1
            raise InputError(f"weight: data row {row} differs from others of its query. Give each query one weight.")
    return (used / weights[order.train].mean()).astype(np.float32)
