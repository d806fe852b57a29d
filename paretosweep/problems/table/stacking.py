"""The trees' scores for the rows of a prepared table. No row is scored by trees that saw its label."""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from paretosweep.problems.table import prepared
from paretosweep.problems.table.boosting import process, trees
from paretosweep.problems.table.boosting.folds import Folds
from paretosweep.problems.table.boosting.model import score_width
from paretosweep.problems.table.features import category_counts
from paretosweep.problems.table.prepared import Schema
from paretosweep.problems.table.targets import Target


def fit_trees(
    folder: Path, schema: Schema, columns: list[np.ndarray], training: dict[str, np.ndarray], folds: Folds
) -> str:
    """The text of the trees for each target and group.

    Args:
        columns: The inputs of all rows, with the training rows first.
        training: The labels of the training rows.
    """
    with tempfile.TemporaryDirectory(dir=folder) as exchange:
        _write_request(Path(exchange), schema, columns, training, folds)
        process.run(Path(exchange))
        return Path(exchange, "trees.json").read_text()


def score_columns(text: str, schema: Schema, columns: list[np.ndarray], folds: Folds) -> list[np.ndarray]:
    """A held-out training row gets the score of its fold, and a row of another split the mean of all folds.

    The other training rows get NaN.
    """
    names = [name for name, target in schema.targets.items() for _ in range(score_width(target))]
    categories = category_counts(schema.features)
    others = np.arange(schema.split_sizes[0], sum(schema.split_sizes))
    scores = []
    for name, forest in zip(names, trees.parse(text.encode(), len(names)), strict=True):
        own = np.full(sum(schema.split_sizes), np.nan, np.float32)
        for number, fold in enumerate(forest):
            held_out = np.flatnonzero(folds.by_target[name] == number)
            own[held_out] = _score_rows(trees.Scorer([fold], categories), columns, held_out)
        own[others] = _score_rows(trees.Scorer(forest, categories), columns, others)
        scores.append(own)
    return scores


def _write_request(
    folder: Path, schema: Schema, columns: list[np.ndarray], training: dict[str, np.ndarray], folds: Folds
) -> None:
    """Only the training rows are written, so no other row can reach the trees."""
    rows = schema.split_sizes[0]
    prepared.write_rows(folder / "inputs.f32", columns, np.arange(rows))
    categorical = np.flatnonzero(category_counts(schema.features)).tolist()
    shared: dict[str, Any] = {name: training[name] for name in ("weight", "query") if name in training}
    tasks = []
    for number, (name, target) in enumerate(schema.targets.items()):
        np.savez(folder / f"{number}.npz", labels=training[name], folds=folds.by_target[name], **shared)
        tasks.append({"objective": _objective(target), "outputs": score_width(target), "categorical": categorical})
    (folder / "request.json").write_text(json.dumps({"rows": rows, "tasks": tasks}))


def _objective(target: Target) -> str:
    if target.classes:
        return "binary" if score_width(target) == 1 else "multiclass"
    return "lambdarank" if target.kind == "ranking" else "regression"


def _score_rows(scorer: trees.Scorer, columns: list[np.ndarray], rows: np.ndarray) -> np.ndarray:
    return np.concatenate([scorer(block) for block in prepared.row_blocks(columns, rows)])
