"""Raw rows in, predictions out, from what a sweep stored with its weights."""

import os
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from paretosweep.problems.table import features
from paretosweep.problems.table.cells import Rows
from paretosweep.problems.table.files import Sheet, open_sheet
from paretosweep.problems.table.network import Network, output_columns
from paretosweep.problems.table.options import Reading
from paretosweep.problems.table.targets import Target
from paretosweep.training.settings import parse


@dataclass
class Predictor:
    features: list[features.Feature]
    targets: dict[str, Target]
    network: dict[str, Any]
    reading: dict[str, Any]
    habits: dict[str, str]

    def model(self) -> nn.Module:
        return Network(self.features, self.targets, **self.network)

    def example(self) -> pd.DataFrame:
        """One row with the columns that the model reads."""
        cells = {
            "number": lambda f: f["mean"],
            "date": lambda f: "2000-01-01",
            "category": lambda f: f["categories"][0],
        }
        return pd.DataFrame([{feature["name"]: cells[feature["kind"]](feature) for feature in self.features}])

    @torch.no_grad()
    def predict(self, model: nn.Module, table: pd.DataFrame | str | os.PathLike[str], **changes: Any) -> pd.DataFrame:
        """A row of predictions for each row of `table`, in its order. `changes` are options for reading it."""
        reading = parse(Reading, self.reading | changes)
        names = [feature["name"] for feature in self.features]
        sheet = Sheet.of(table) if isinstance(table, pd.DataFrame) else open_sheet(os.fspath(table), reading, names)
        rows = Rows([sheet], reading, dict(self.habits))
        columns = [c for f in self.features for c in features.encode(f, features.read(rows, f["name"], f["kind"]))]
        output = torch.cat([model(part) for part in torch.from_numpy(np.stack(columns, axis=1)).split(8192)]).double()
        found: dict[str, Any] = {}
        for name, place in output_columns(self.targets).items():
            target, own = self.targets[name], output[:, place]
            column = target["column"]
            if target["kind"] == "ranking":
                found["score"] = own.numpy()
            elif target["kind"] == "regression":
                found[column] = own.numpy() * target["scale"] + target["mean"]
            elif target["kind"] == "binary":
                found[column] = _spelt(target["classes"])[(own > 0).long().numpy()]
                found[f"{column}_probability"] = own.sigmoid().numpy()
            else:
                found[column] = _spelt(target["classes"])[own.argmax(1).numpy()]
                found |= {
                    f"{column}_probability_{c}": p
                    for c, p in zip(target["classes"], own.softmax(1).numpy().T, strict=True)
                }
        return pd.DataFrame(found, index=table.index if isinstance(table, pd.DataFrame) else None)


def _spelt(classes: list[str]) -> np.ndarray:
    """Classes as the training file wrote them, and whole numbers as numbers."""
    whole = all(re.fullmatch(r"(0|-?[1-9]\d{0,17})(\.0+)?", text) for text in classes)
    return np.array([int(text.partition(".")[0]) for text in classes] if whole else classes)
