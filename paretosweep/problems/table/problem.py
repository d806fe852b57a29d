"""The factory of the table problem."""

import functools
import hashlib
import operator
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from torch import Tensor

from paretosweep.problems.table import prepared
from paretosweep.problems.table.objectives import Objectives
from paretosweep.problems.table.options import NetworkShape, Options, Reading
from paretosweep.problems.table.predictor import FACTORY, Predictor
from paretosweep.problems.table.preparation import prepare, trees_name
from paretosweep.problems.table.ranking import Queries
from paretosweep.training.problem import SPLITS, Problem
from paretosweep.training.settings import parse

NETWORK_OPTIONS = set(NetworkShape.model_fields)
STORED_READING_OPTIONS = set(Reading.model_fields) - {"sheet"}  # new rows come in another workbook


def problem(scratch_dir: Path | None = None, fitted: Mapping[str, str] | None = None, **args: Any) -> Problem:
    """The arguments are those of `Options`.

    The trials on one machine share one prepared copy in `scratch_dir`, and those of a sweep the trees in `fitted`.
    """
    options = parse(Options, args, ("problem", "args"))
    if scratch_dir is None:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
            table = _prepare_once(options, Path(temporary), fitted or {})
    else:
        table = _prepare_once(options, Path(scratch_dir), fitted or {})
    schema = table.schema
    labels = {name: torch.from_numpy(values) for name, values in table.labels.items()}
    objectives = Objectives(options, schema, labels)

    predictor_args = schema.model_dump(include={"features", "targets", "inferred_formats", "dialect", "trees"})
    predictor_args["network"] = options.model_dump(include=NETWORK_OPTIONS)
    predictor_args["reading"] = options.model_dump(include=STORED_READING_OPTIONS)
    grouped_by = next((name for name in ("unit", "query") if name in labels), None)
    return Problem(
        model=functools.partial(Predictor(**predictor_args).model, table.trees),
        losses=objectives.losses,
        metrics=objectives.metrics,
        groups=operator.itemgetter(grouped_by) if grouped_by else None,
        front=objectives.axes(),
        data_version=schema.data_version,
        fitted={trees_name(options, schema): table.trees} if table.trees else {},
        notes=schema.notes,
        predictor={"factory": FACTORY, "args": predictor_args},
        **_split_data(torch.from_numpy(table.inputs), labels, schema.split_sizes),
    )


def _prepare_once(options: Options, parent: Path, fitted: Mapping[str, str]) -> prepared.Prepared:
    digest = hashlib.sha256(options.model_dump_json(exclude=NETWORK_OPTIONS).encode())
    folder = parent / digest.hexdigest()[:16]
    folder.mkdir(exist_ok=True)
    with FileLock(folder / "lock"):
        if not prepared.is_saved(folder):
            prepare(options, folder, fitted)
    return prepared.load(folder)


def _split_data(inputs: Tensor, labels: dict[str, Tensor], sizes: list[int]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    start = 0
    for split, size in zip(SPLITS, sizes, strict=True):
        rows = slice(start, start + size)
        start += size
        if not size:
            continue
        own_labels = {name: values[rows] for name, values in labels.items()}
        data[split] = Queries(inputs[rows], own_labels) if "query" in labels else (inputs[rows], own_labels)
    return data
