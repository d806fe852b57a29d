"""Takes the fingerprint of a problem's data. `store/fingerprints.py` describes and compares it."""

import hashlib
import itertools
import math
import time
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from paretosweep.store.fingerprints import Fingerprint
from paretosweep.training.data import LoaderSplit, Split, TensorSplit
from paretosweep.training.loop import Trainer
from paretosweep.training.seeding import isolated_randomness, seed_everything
from paretosweep.training.sources import UNNAMED, Sources
from paretosweep.training.trees import leaves, map_tensors, tensors

CHUNK_CELLS = 1 << 18  # converted at once
TENSOR_BLOCKS = 16
DATASET_BATCH = 32
DATASET_SECONDS = 1.0  # for each split, since reading a whole Dataset may take as long as an epoch
DATASET_DOUBLINGS = 11  # so at most 2,047 batches, also of a stream without an end


def fingerprint(trainer: Trainer) -> Fingerprint:
    with isolated_randomness():
        prints = {name: _parts(split, name == "val") for name, split in trainer.splits.items()}
    if trainer.problem.data_version is not None:
        prints["train"]["version"] = hashlib.sha256(trainer.problem.data_version.encode()).hexdigest()
    return prints


def _parts(split: Split, is_val: bool) -> dict[str, Any]:
    parts: dict[str, Any] = {"rows": split.rows, "tensors": []}
    if isinstance(split, TensorSplit):
        parts["tensors"] = [_project(tensor) for tensor in tensors(split.data)]
        parts["blocks"] = _tensor_blocks(split)
    elif isinstance(split, LoaderSplit):
        parts["tensors"] = _first_targets(split) if is_val else []
        parts["blocks"] = _dataset_blocks(split)
    elif isinstance(split, Sources) and UNNAMED in split.sources:
        return _parts(split.sources[UNNAMED], is_val)
    elif isinstance(split, Sources):
        parts["sources"] = {name: _parts(source, is_val) for name, source in split.sources.items()}
    return parts


def _first_targets(split: LoaderSplit) -> list[list[float]]:
    seed_everything(0)
    _, targets = next(split.in_order(256))
    return [_project(tensor) for tensor in tensors(targets) if tensor.numel() > 1]


def _tensor_blocks(split: TensorSplit) -> list[dict[str, Any]]:
    block_rows = math.ceil(split.rows / TENSOR_BLOCKS)
    dense = map_tensors(Tensor.to_dense, split.data)
    blocks = zip(*(tensor.split(block_rows) for tensor in tensors(dense)), strict=True)
    return [_summarise([block]) for block in blocks]


def _dataset_blocks(split: LoaderSplit) -> list[dict[str, Any]]:
    """Blocks of 1, 2, 4 and so on batches. Data that differs from one reading to the next has none."""
    first, again = (_read_blocks(split, doublings=2) for _ in range(2))
    if first[: len(again)] != again[: len(first)]:
        return []
    return _read_blocks(split, DATASET_DOUBLINGS)


def _read_blocks(split: LoaderSplit, doublings: int) -> list[dict[str, Any]]:
    seed_everything(0)
    batches: Iterator[Any] = split.in_order(DATASET_BATCH)
    if split.whole_batches:
        batches = map(leaves, batches)  # a tokenizer's output is no pytree
    deadline = time.monotonic() + DATASET_SECONDS
    blocks = []
    for doubling in range(doublings):
        blocks.append(_summarise(itertools.islice(batches, 2**doubling)))
        if time.monotonic() > deadline:
            break
    return blocks


def _summarise(batches: Iterable[Any]) -> dict[str, Any]:
    """An exact digest of whole numbers and text, and projections of the floats."""
    digest = hashlib.sha256()
    projections = []
    for leaf in itertools.chain.from_iterable(map(pytree.tree_leaves, batches)):
        if isinstance(leaf, str | int):
            digest.update(repr(leaf).encode())
        elif isinstance(leaf, Tensor) and leaf.numel():
            tensor = leaf.detach().to_dense().cpu()
            if tensor.is_floating_point() or tensor.is_complex():
                projections.append(_project_by_column(tensor))
            else:
                digest.update(tensor.contiguous().numpy().tobytes())
    stacked = np.array(projections).reshape(-1, 2, 2)
    weights = np.random.default_rng(0).uniform(0.5, 1, len(stacked))  # so that the order counts
    values = weights @ stacked[:, :, 0]
    sizes = np.linalg.norm(stacked[:, :, 1], axis=0)
    return {"digest": digest.hexdigest()[:16], "floats": np.column_stack([values, sizes]).tolist()}


def _project_by_column(tensor: Tensor) -> list[list[float]]:
    """Projections of the columns on one scale, so that a large one hides no other, and of those scales."""
    real = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    rows = torch.atleast_1d(real)
    rows = rows.reshape(len(rows), -1).nan_to_num(1, 2, 3)
    scales = rows.abs().amax(dim=0, keepdim=True).double().clamp(min=1e-12)
    return [_project(rows, scales), _project(scales.log())]


def _project(tensor: Tensor, scales: Tensor | None = None) -> list[float]:
    """A random projection, and the size against which its rounding errors are judged."""
    rows = tensor.detach().to_dense().real.reshape(len(tensor), -1)
    generator = torch.Generator().manual_seed(0)
    across = torch.rand(rows.shape[1], generator=generator) - 0.5
    down = torch.rand(rows.shape[0], generator=generator) - 0.5
    sums = []
    for chunk in rows.split(max(CHUNK_CELLS // max(rows.shape[1], 1), 1)):
        scaled = chunk.cpu() if scales is None else chunk / scales
        sums.append(scaled.float().nan_to_num(1, 2, 3) @ across)
    row_sums = torch.cat(sums).double()
    return [float(row_sums @ down.double()), float(row_sums.norm())]
