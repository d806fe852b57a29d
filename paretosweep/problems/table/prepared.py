"""A prepared table on disk, which the trials of one machine share."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from paretosweep.problems.table.boosting.trees import TreesId
from paretosweep.problems.table.features import Feature
from paretosweep.problems.table.targets import Target
from paretosweep.training.settings import Section

BLOCK = 8192  # rows that fit the processor's cache
TREES = "trees.json"


class Schema(Section):
    features: list[Feature]
    targets: dict[str, Target]
    positive_classes: dict[str, int]
    split_sizes: list[int]
    inferred_formats: dict[str, str]
    dialect: str | None
    data_version: str
    notes: list[str]
    trees: TreesId | None = None


@dataclass
class Prepared:
    """The rows are in the order of the splits. `labels` are by target or group id, "query", "unit" and "weight".

    With `trees`, which is their text, the last columns of `inputs` hold their scores.
    """

    schema: Schema
    inputs: np.ndarray
    labels: dict[str, np.ndarray]
    trees: str | None


def is_saved(folder: Path) -> bool:
    return (folder / "schema.json").exists()


def row_blocks(columns: list[np.ndarray], rows: np.ndarray) -> Iterator[np.ndarray]:
    for start in range(0, len(rows), BLOCK):
        yield np.stack([column[rows[start : start + BLOCK]] for column in columns], axis=1)


def write_rows(path: Path, columns: list[np.ndarray], rows: np.ndarray) -> None:
    with open(path, "wb") as file:
        for block in row_blocks(columns, rows):
            file.write(block.data)


def save(
    folder: Path, schema: Schema, input_columns: list[np.ndarray], labels: dict[str, np.ndarray], rows: np.ndarray
) -> None:
    """`rows` are the numbers of those to keep."""
    write_rows(folder / "inputs.f32", input_columns, rows)
    np.savez(folder / "labels.npz", np.array(list(labels)), *(values[rows] for values in labels.values()))
    partial = folder / "schema.partial"
    partial.write_text(schema.model_dump_json(), encoding="utf-8")
    partial.replace(folder / "schema.json")


def load(folder: Path) -> Prepared:
    schema = Schema.model_validate_json((folder / "schema.json").read_bytes())
    inputs = np.memmap(folder / "inputs.f32", np.float32, mode="c").reshape(sum(schema.split_sizes), -1)
    with np.load(folder / "labels.npz") as arrays:
        names, *values = arrays.values()
    trees = (folder / TREES).read_text() if schema.trees else None
    return Prepared(schema, inputs, dict(zip(names.tolist(), values, strict=True)), trees)
