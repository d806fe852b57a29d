"""Rows for the problems. They are the same whatever a sweep's seed is."""

import os
from pathlib import Path

import pandas as pd
import torch
from sklearn.datasets import load_digits


def generator():
    return torch.Generator().manual_seed(0)


def tensor(frame):
    return torch.tensor(frame.to_numpy("float32"))


def standardise(values):
    return (values - values.mean(0)) / values.std(0)


def split(inputs, targets, train=0.6):
    """A Problem's three splits. Validation and test halve what the fraction `train` leaves."""
    rows = len(inputs)
    order = torch.randperm(rows, generator=generator())
    cuts = [round(rows * train), round(rows * (1 + train) / 2)]
    parts = dict(zip(("train", "val", "test"), order.tensor_split(cuts), strict=True))
    return {name: (inputs[part], targets[part]) for name, part in parts.items()}


def smooth_functions(inputs, count, random, hidden=12):
    """`count` standardised outputs of a random network."""
    features = inputs.shape[-1]
    first = torch.randn(features, hidden, generator=random) / features**0.5
    bias = torch.randn(hidden, generator=random)
    second = torch.randn(hidden, count, generator=random)
    return standardise(torch.tanh(1.5 * inputs @ first + bias) @ second)


def public_file(name):
    if "PARETOSWEEP_DATA" not in os.environ:
        raise SystemExit(f"Set PARETOSWEEP_DATA to the folder that holds {name}.")
    return Path(os.environ["PARETOSWEEP_DATA"]) / name


def digits():
    pictures, labels = load_digits(return_X_y=True)
    return torch.tensor(pictures / 16).float(), torch.tensor(labels)


def wine():
    files = [public_file(f"wine/winequality-{colour}.csv") for colour in ("red", "white")]
    return pd.concat(pd.read_csv(file, sep=";") for file in files).drop_duplicates()


def bike():
    return pd.read_csv(public_file("bike/hour.csv"))


def adult():
    columns = {0: "age", 4: "education", 5: "marriage", 6: "job", 9: "sex", 12: "hours", 14: "income"}
    frame = pd.read_csv(public_file("adult/adult.data"), header=None, usecols=list(columns), skipinitialspace=True)
    return frame.rename(columns=columns)
