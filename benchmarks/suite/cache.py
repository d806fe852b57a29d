"""Runs that have been trained before, as JSON files."""

import hashlib
import json
from pathlib import Path

import torch

from benchmarks.suite.problems import validation_losses


class Cache:
    """Holds one problem's runs. Another model, other losses or other data get another folder."""

    def __init__(self, folder, name, problem):
        self.folder = Path(folder) / f"{name}-{fingerprint(problem)}"
        self.folder.mkdir(parents=True, exist_ok=True)

    def get(self, key, compute):
        """What `compute()` returned for the dict `key`."""
        digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()
        path = self.folder / f"{digest[:16]}.json"
        if not path.exists():
            draft = path.with_suffix(".draft")
            draft.write_text(json.dumps({"key": key, "run": compute()}))
            draft.replace(path)
        return json.loads(path.read_text())["run"]


def fingerprint(problem):
    """Of the model's layers, its first losses and the data, rounded so that machines agree."""
    torch.manual_seed(0)
    model = problem.model()
    numbers = list(validation_losses(problem, model).values())
    for tensor in (*problem.train, *problem.val, *problem.test):
        numbers += [len(tensor), tensor.double().square().mean().item()]
    text = " ".join([repr(model), *(f"{number:.5g}" for number in numbers)])
    return hashlib.sha256(text.encode()).hexdigest()[:10]
