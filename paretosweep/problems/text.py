"""Several numeric targets from text, by fine-tuning a pretrained Hugging Face encoder."""

import copy
import operator
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import torch
from pydantic import BeforeValidator, Field
from torch import Tensor, nn

from paretosweep.errors import InputError
from paretosweep.problems.table import splits
from paretosweep.problems.table.data_version import DataVersion
from paretosweep.problems.table.options import Reading, Splitting
from paretosweep.problems.table.reading.columns import Rows
from paretosweep.problems.table.reading.files import open_table
from paretosweep.training.problem import SPLITS, Problem
from paretosweep.training.settings import parse

Labels = dict[str, Tensor]
PathOrName = Annotated[str, BeforeValidator(str)]


class TextOptions(Reading):
    """The `args` of the text problem. `targets` maps objective names to columns."""

    path: PathOrName
    targets: dict[str, str] = Field(min_length=1)
    text: str = "text"
    split: str | None = None
    resample_groups: bool = True
    encoder: PathOrName = "sentence-transformers/all-MiniLM-L6-v2"
    layers: int = Field(default=2, ge=0)
    tokens: int = Field(default=64, gt=0)


class Regressor(nn.Module):
    """Mean-pooled encoder states, and one output per target. Only the top `layers` of the encoder train."""

    def __init__(self, encoder: Any, targets: int, layers: int) -> None:
        super().__init__()
        self.encoder = copy.deepcopy(encoder).train().requires_grad_(False)
        depth = encoder.config.num_hidden_layers
        lists = (module for module in self.encoder.modules() if isinstance(module, nn.ModuleList))
        blocks = next(modules for modules in lists if len(modules) == depth)
        blocks[max(depth - layers, 0) :].requires_grad_(True)
        self.head = nn.Linear(encoder.config.hidden_size, targets)

    def forward(self, tokens: dict[str, Tensor]) -> Tensor:
        ids = tokens["input_ids"]
        mask = tokens["attention_mask"]
        if not torch.compiler.is_exporting():  # a graph's shapes cannot depend on the values of its inputs
            longest = int(mask.sum(1).max())
            ids = ids[:, :longest]
            mask = mask[:, :longest]
        states = self.encoder(input_ids=ids, attention_mask=mask).last_hidden_state
        pooled = (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        return self.head(pooled)


@dataclass
class Corpus:
    """`labels` holds the standardised "values" and, if the split column keeps rows together, their "unit"."""

    texts: list[str]
    labels: Labels
    splits: Tensor
    data_version: str


def read_corpus(options: TextOptions) -> Corpus:
    columns = list(options.targets.values())
    table = open_table(options.path, options, [options.text, *columns])
    if not table.rows:
        raise InputError(f"{options.path} has a header but no rows.")
    rows = Rows([table], options, {})
    texts = table.column(options.text).cast(pa.large_string()).fill_null("").to_pylist()
    numbers = np.stack([rows.column(name).read("number") for name in columns], axis=1)
    unlabelled = np.isnan(numbers).any(axis=1)
    if unlabelled.any():
        raise InputError(f"{options.path}: data row {unlabelled.argmax() + 1} lacks a target. Remove it.")

    version = DataVersion(~unlabelled)
    version.add_texts("text", (" ".join(text.split()) for text in texts))
    for name, column in zip(columns, numbers.T, strict=True):
        version.add(f"regression:{name}", column)
    everything = np.full(table.rows, splits.TRAIN)
    splitting = Splitting(column=options.split, calibration=0)
    assignment = splits.assign(rows, splitting, everything, version, strata=[])

    values = torch.from_numpy(numbers).float()
    train = values[assignment.splits == splits.TRAIN]
    for name, scale in zip(columns, train.std(0), strict=True):
        if not scale > 0:
            raise InputError(f"{options.path}: the target {name!r} has one value in the training rows. Remove it.")
    labels = {"values": (values - train.mean(0)) / train.std(0)}
    if assignment.units is not None and options.resample_groups:
        labels["unit"] = torch.from_numpy(assignment.units)
    return Corpus(texts, labels, torch.from_numpy(assignment.splits), version.hexdigest())


def problem(**args: Any) -> Problem:
    """The arguments are those of `TextOptions`."""
    try:
        from transformers import AutoModel, AutoTokenizer
    except ImportError:
        raise InputError("The text problem needs transformers. In the checkout, run: pip install '.[text]'") from None
    options = parse(TextOptions, args, ("problem", "args"))
    names = list(options.targets)
    corpus = read_corpus(options)
    tokenizer = AutoTokenizer.from_pretrained(options.encoder, padding_side="right")
    pretrained = AutoModel.from_pretrained(options.encoder)
    encoded = tokenizer(corpus.texts, padding=True, truncation=True, max_length=options.tokens, return_tensors="pt")

    by_length = encoded["attention_mask"].sum(1).argsort(stable=True)  # so that evaluation pads little
    data: dict[str, Any] = {}
    for number, split in enumerate(SPLITS):
        index = by_length[corpus.splits[by_length] == number]
        if len(index):
            inputs = {name: encoded[name][index] for name in ("input_ids", "attention_mask")}
            data[split] = inputs, {name: values[index] for name, values in corpus.labels.items()}

    def losses(output: Tensor, labels: Labels) -> dict[str, Tensor]:
        errors = (output - labels["values"]).square().mean(0)
        return dict(zip(names, errors, strict=True))

    def metrics(output: Tensor, labels: Labels) -> dict[str, float]:
        correlations = {}
        for name, predicted, truth in zip(names, output.T, labels["values"].T, strict=True):
            correlations[f"{name}_correlation"] = float(torch.stack([predicted, truth]).corrcoef()[0, 1])
        return correlations

    return Problem(
        model=lambda: Regressor(pretrained, len(names), options.layers),
        losses=losses,
        metrics=metrics,
        groups=operator.itemgetter("unit") if "unit" in corpus.labels else None,
        data_version=corpus.data_version,
        **data,
    )
