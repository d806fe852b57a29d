"""Several numeric targets from text, by fine-tuning a pretrained Hugging Face encoder."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from paretosweep.errors import InputError
from paretosweep.problems.table import splits
from paretosweep.problems.table.cells import Rows
from paretosweep.problems.table.files import open_sheet
from paretosweep.problems.table.options import Options
from paretosweep.training.problem import SPLITS, Problem


class Regressor(nn.Module):
    """Mean-pooled encoder states, and one output per target. Only the top `layers` of the encoder train."""

    def __init__(self, encoder: Any, targets: int, layers: int) -> None:
        super().__init__()
        self.encoder = copy.deepcopy(encoder).train().requires_grad_(False)
        depth = encoder.config.num_hidden_layers
        blocks = next(m for m in self.encoder.modules() if isinstance(m, nn.ModuleList) and len(m) == depth)
        blocks[max(depth - layers, 0) :].requires_grad_(True)
        self.head = nn.Linear(encoder.config.hidden_size, targets)

    def forward(self, tokens: dict[str, Tensor]) -> Tensor:
        longest = int(tokens["attention_mask"].sum(1).max())
        ids, mask = tokens["input_ids"][:, :longest], tokens["attention_mask"][:, :longest]
        states = self.encoder(input_ids=ids, attention_mask=mask).last_hidden_state
        return self.head((states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))


def problem(
    path: str,
    targets: dict[str, str],
    text: str = "text",
    split: str | None = None,
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2",
    layers: int = 2,
    tokens: int = 64,
) -> Problem:
    """`targets` maps objective names to columns of the table at `path`; `split` names a column of splits."""
    try:
        from transformers import AutoModel, AutoTokenizer
    except ImportError:
        raise InputError("The text problem needs transformers. In the checkout, run: pip install '.[text]'") from None
    objectives = {name: {"kind": "regression", "target": column} for name, column in targets.items()}
    options = Options.model_validate({"path": path, "objectives": objectives, "split": {"column": split}})
    sheet = open_sheet(path, options, [text, *targets.values()])
    rows = Rows([sheet], options, {})
    parts = torch.from_numpy(splits.assign(rows, options, np.zeros(sheet.rows, int), [], None))
    values = torch.from_numpy(np.stack([rows.numbers(column) for column in targets.values()], axis=1)).float()
    if values.isnan().any():
        raise InputError(f"{path}: data row {int(values.isnan().any(1).nonzero()[0]) + 1} lacks a target. Remove it.")
    mean, scale = values[parts == splits.TRAIN].mean(0), values[parts == splits.TRAIN].std(0)

    tokenizer, pretrained = (
        AutoTokenizer.from_pretrained(encoder, padding_side="right"),
        AutoModel.from_pretrained(encoder),
    )
    sentences = [sentence or "" for sentence in sheet.column(text).to_pylist()]
    encoded = tokenizer(sentences, padding=True, truncation=True, max_length=tokens, return_tensors="pt")
    by_length = encoded["attention_mask"].sum(1).argsort(stable=True)  # so that evaluation pads little
    data: dict[str, Any] = {
        name: (
            {key: encoded[key][index] for key in ("input_ids", "attention_mask")},
            (values[index] - mean) / scale,
        )
        for i, name in enumerate(SPLITS)
        if len(index := by_length[parts[by_length] == i])
    }

    def losses(output: Tensor, target: Tensor) -> dict[str, Tensor]:
        return dict(zip(targets, (output - target).square().mean(0), strict=True))

    def metrics(output: Tensor, target: Tensor) -> dict[str, float]:
        pairs = zip(targets, output.T, target.T, strict=True)
        return {f"{name}_correlation": float(torch.stack(pair).corrcoef()[0, 1]) for name, *pair in pairs}

    return Problem(
        model=lambda: Regressor(pretrained, len(targets), layers),
        losses=losses,
        metrics=metrics,
        **data,
    )
