"""Multi-Fashion as COSMOS (Ruchte and Grabocka, 2021) describes it, with the default sweep.

    python -m benchmarks.published_fashion [--seeds 0 1 2] [--out FOLDER]

The data is rebuilt from that description, so it only approximates the published set. The hypervolume
is of the test losses of the validation front, up to (2, 2).
"""

import argparse
import tempfile
from pathlib import Path

import torch
from torch import nn

import paretosweep as ps
from benchmarks import common
from paretosweep.problems.multi_fashion import FILES, read_idx
from paretosweep.problems.overlay import Heads, classification

WORST = {"left": 2, "right": 2}
SHIFT = 4  # each item moves by up to this many pixels each way


def compose(images, labels, rows, generator):
    """One item near the top left and one near the bottom right of a 36 by 36 picture."""
    canvas = torch.zeros(rows, 1, 36, 36, dtype=torch.uint8)
    columns = []
    for corner in (0, SHIFT):
        chosen = torch.randperm(rows, generator=generator) % len(images)
        offsets = corner + torch.randint(SHIFT + 1, (rows, 2), generator=generator)
        for top, left in offsets.unique(dim=0).tolist():
            moved = (offsets == torch.tensor([top, left])).all(dim=1)
            window = (moved, 0, slice(top, top + 28), slice(left, left + 28))
            canvas[window] = torch.maximum(canvas[window], images[chosen[moved]])
        columns.append(labels[chosen].long())
    return canvas, torch.stack(columns, dim=1)


def lenet():
    first = [nn.Conv2d(1, 10, 5), nn.MaxPool2d(2), nn.ReLU()]
    second = [nn.Conv2d(10, 20, 5), nn.MaxPool2d(2), nn.ReLU()]
    trunk = nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(720, 50), nn.ReLU())
    return Heads(trunk, 50, 2, white=255).to(memory_format=torch.channels_last)


def problem():
    images, labels, test_images, test_labels = (read_idx(Path(common.FASHION), name) for name in FILES)
    generator = torch.Generator().manual_seed(0)
    x, y = compose(images, labels, 120_000, generator)
    test = compose(test_images, test_labels, 20_000, generator)
    return classification(lenet, list(WORST), [(x[:108_000], y[:108_000]), (x[108_000:], y[108_000:]), test])


def measure(seed, folder):
    job = {
        "problem": "benchmarks.published_fashion:problem",
        "rays": 8,
        "train": {"steps": 12_000, "batch_size": 256, "lr": 0.003, "seed": seed},
        "executor": "inline",
        "mlflow": {"enabled": False},
    }
    front = ps.run(job, f"{folder}/{seed}")
    return {
        "seed": seed,
        "test hypervolume": front.axes.hypervolume(front.trials, WORST, "test"),
        "steps": int(front.trials["steps"].sum()),
        "training s": round(front.trials["seconds"].sum()),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--out", help="keep the sweeps in this folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        common.show("Multi-Fashion", [measure(seed, options.out or temporary) for seed in options.seeds])
