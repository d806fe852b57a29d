"""A prepared table on disk, which the trials of one machine share."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from paretosweep.problems.table.features import Feature
from paretosweep.problems.table.targets import Target
from paretosweep.training.settings import Section

BLOCK = 8192  # rows that fit the processor's cache


class Schema(Section):
    features: list[Feature]
    targets: dict[str, Target]
    positive_classes: dict[str, int]
    split_sizes: list[int]
    inferred_formats: dict[str, str]
    dialect: str | None
    data_version: str
    notes: list[str]


@dataclass
class Prepared:
    """The rows are in the order of the splits. `labels` are by target or group id, "query" and "unit"."""

    schema: Schema
    inputs: np.ndarray
    labels: dict[str, np.ndarray]


def is_saved(folder: Path) -> bool:
    return (folder / "schema.json").exists()


def save(folder: Path, schema: Schema, input_columns: list[np.ndarray], labels: dict[str, np.ndarray]) -> None:
    rows = sum(schema.split_sizes)
    with open(folder / "inputs.f32", "wb") as file:
        for start in range(0, rows, BLOCK):
            file.write(np.stack([column[start : start + BLOCK] for column in input_columns], axis=1).data)
    np.savez(folder / "labels.npz", np.array(list(labels)), *labels.values())
    partial = folder / "schema.partial"
    partial.write_text(schema.model_dump_json(), encoding="utf-8")
    partial.replace(folder / "schema.json")


def load(folder: Path) -> Prepared:
    schema = Schema.model_validate_json((folder / "schema.json").read_bytes())
    inputs = np.memmap(folder / "inputs.f32", np.float32, mode="c").reshape(sum(schema.split_sizes), -1)
    with np.load(folder / "labels.npz") as arrays:
        names, *values = arrays.values()
    return Prepared(schema, inputs, dict(zip(names.tolist(), values, strict=True)))
