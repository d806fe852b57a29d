"""The factory."""

import hashlib
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor

from paretosweep.problems.table.objectives import Objectives
from paretosweep.problems.table.options import Options, Reading
from paretosweep.problems.table.predictor import Predictor
from paretosweep.problems.table.preparation import prepare
from paretosweep.training.problem import SPLITS, Problem
from paretosweep.training.settings import parse

NETWORK = {"width", "depth", "dropout"}


class Queries(torch.utils.data.Dataset):
    """An item is a query. A batch is the rows of its queries, one below the other, without padding."""

    def __init__(self, inputs: Tensor, labels: dict[str, Tensor]) -> None:
        self.inputs, self.labels = inputs, labels
        self.rows = torch.arange(len(inputs)).split(labels["query"].unique_consecutive(return_counts=True)[1].tolist())

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, query: int) -> Tensor:
        return self.rows[query]

    def collate_fn(self, rows: list[Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        index = torch.cat(rows)
        return self.inputs[index], {name: values[index] for name, values in self.labels.items()}


def problem(scratch_dir: Path | None = None, **args: Any) -> Problem:
    """The arguments are those of `Options`. The trials on one machine share one prepared copy."""
    options = parse(Options, args, ("problem", "args"))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as own:
        folder = Path(
            scratch_dir or own,
            hashlib.sha256(options.model_dump_json(exclude=NETWORK).encode()).hexdigest()[:16],
        )
        folder.mkdir(exist_ok=True)
        with FileLock(folder / "lock"):
            if not (folder / "schema.json").exists():
                prepare(options, folder)
        schema = json.loads((folder / "schema.json").read_text())
        inputs = torch.from_numpy(np.load(folder / "inputs.npy", mmap_mode="c"))
        labels = dict(zip(schema["targets"], torch.from_numpy(np.load(folder / "labels.npy")), strict=True))
        if len(queries := torch.from_numpy(np.load(folder / "queries.npy"))):
            labels["query"] = queries

    data: dict[str, Any] = {}
    for i, (split, rows) in enumerate(zip(SPLITS, inputs.split(schema["sizes"]), strict=True)):
        part = {name: values.split(schema["sizes"])[i] for name, values in labels.items()}
        if len(rows):
            data[split] = Queries(rows, part) if len(queries) else (rows, part)
    partial = {name for name, values in labels.items() if values.isnan().any()}
    objectives = Objectives(options.objectives, schema["targets"], partial)
    network, reading = (
        options.model_dump(include=NETWORK),
        options.model_dump(include=set(Reading.model_fields)),
    )
    predictor = Predictor(schema["features"], schema["targets"], network, reading, schema["habits"])
    return Problem(
        model=predictor.model,
        losses=objectives.losses,
        metrics=objectives.metrics,
        notes=schema["notes"],
        predictor={"factory": "paretosweep.problems.table.predictor:Predictor", "args": vars(predictor)},
        **data,
    )
