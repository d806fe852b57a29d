"""Overlaid Fashion-MNIST items (Xiao, Rasul and Vollgraf, 2017), as in the multi-task literature."""

import gzip
import hashlib
import math
from pathlib import Path
from typing import Literal
from urllib.request import urlopen

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor, nn

from paretosweep.errors import InputError
from paretosweep.problems.overlay import Heads, classification, mlp, overlay
from paretosweep.training.problem import Problem

SOURCE = "https://github.com/zalandoresearch/fashion-mnist/raw/master/data/fashion"
FILES = {  # SHA-256 of the unpacked files
    "train-images-idx3-ubyte": "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
    "train-labels-idx1-ubyte": "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
    "t10k-images-idx3-ubyte": "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
    "t10k-labels-idx1-ubyte": "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
}
CORNERS = {"left": (0, 0), "right": (8, 8), "top": (0, 8), "bottom": (8, 0)}
IDX_OF_BYTES = b"\0\0\x08"


def download(folder: Path, source: str = SOURCE) -> Path:
    """Fetch the files that `folder` lacks. Only a file with the right checksum is kept."""
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        for name, checksum in FILES.items():
            if (folder / name).exists():
                continue
            partial = folder / ".partial"
            partial.write_bytes(_fetch(f"{source}/{name}.gz", checksum))
            partial.replace(folder / name)
    return folder


def _fetch(url: str, checksum: str) -> bytes:
    try:
        with urlopen(url, timeout=60) as response:
            data = gzip.decompress(response.read())
        if hashlib.sha256(data).hexdigest() != checksum:
            raise OSError("its checksum is wrong")
    except (OSError, EOFError) as error:
        raise InputError(
            f"Could not download {url}: {error}. Fetch Fashion-MNIST's four IDX files "
            "yourself, and set problem.args.path to their folder."
        ) from None
    return data


def read_idx(folder: Path, name: str) -> Tensor:
    packed = folder / f"{name}.gz"
    if packed.exists():
        data = gzip.decompress(packed.read_bytes())
    elif (folder / name).exists():
        data = (folder / name).read_bytes()
    else:
        raise InputError(f"problem.args.path: {str(folder)!r} has no {name}.gz. Name the folder of the IDX files.")
    shape = []
    if data.startswith(IDX_OF_BYTES):
        shape = np.frombuffer(data, ">u4", count=data[3], offset=4).tolist()
    header_size = 4 + 4 * len(shape)
    if not shape or len(data) != header_size + math.prod(shape):
        raise InputError(f"problem.args.path: {name} in {str(folder)!r} is no whole IDX file. Fetch it again.")
    values = np.frombuffer(data, np.uint8, offset=header_size)
    return torch.from_numpy(values.reshape(shape).copy())


def lenet() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 10, 9),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Conv2d(10, 20, 5),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(500, 50),
        nn.ReLU(),
    )


def problem(
    path: str | None = None, model: Literal["lenet", "mlp"] = "lenet", width: int = 8, items: int = 2
) -> Problem:
    """`items` images on a 36 by 36 canvas. `width` is that of the MLP's last shared layer."""
    if model not in ("lenet", "mlp") or items not in (2, 3, 4):
        raise InputError(f"problem.args: model ({model!r}) is 'lenet' or 'mlp', and items ({items}) is 2, 3 or 4.")
    folder = Path(path).expanduser() if path else download(Path.home() / ".cache/paretosweep/fashion-mnist")
    images, labels, test_images, test_labels = (read_idx(folder, name) for name in FILES)
    corners = dict(list(CORNERS.items())[:items])
    train_rows = len(images) * 11 // 12
    sources = [
        (images[:train_rows], labels[:train_rows]),
        (images[train_rows:], labels[train_rows:]),
        (test_images, test_labels),
    ]
    splits = [overlay(x, y.long(), corners, len(x), seed=0) for x, y in sources]

    def build() -> nn.Module:
        if model == "lenet":
            return Heads(lenet(), 50, items, white=255)
        return Heads(mlp(36 * 36, width), width, items, white=255)

    return classification(build, list(corners), splits)
