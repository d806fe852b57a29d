"""Raw rows in, predictions out, from what a sweep stored with its weights."""

import os
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from pydantic import Field
from torch import Tensor, nn

from paretosweep.errors import InputError
from paretosweep.problems.table import features
from paretosweep.problems.table.boosting.model import BoostedNetwork
from paretosweep.problems.table.boosting.trees import TreesId
from paretosweep.problems.table.features import Feature
from paretosweep.problems.table.network import Network, output_columns, output_width
from paretosweep.problems.table.notes import examples
from paretosweep.problems.table.options import NetworkShape, Reading
from paretosweep.problems.table.reading.columns import Column, Rows
from paretosweep.problems.table.reading.files import open_table
from paretosweep.problems.table.reading.raw_table import RawTable, from_frame
from paretosweep.problems.table.targets import Target
from paretosweep.training.settings import Section, parse

FACTORY = "paretosweep.problems.table.predictor:Predictor"
BATCH = 8192
MANY_ROWS = 20
BY_CHANCE = 1e-6


class PredictorArgs(Section):
    """All that is stored. It is plain data: nothing in it names code."""

    features: list[Feature] = Field(min_length=1)
    targets: dict[str, Target] = Field(min_length=1)
    network: NetworkShape
    reading: Reading
    inferred_formats: dict[str, Literal[".", ",", "day first", "month first", "s", "ms", "us", "ns"]]
    dialect: str | None = None
    trees: TreesId | None = None


class Predictor:
    def __init__(self, **args: Any) -> None:
        """`args` are those of `PredictorArgs`, in JSON's types."""
        self.args = parse(PredictorArgs, args, ("predictor",))

    def model(self, trees: str | None = None) -> nn.Module:
        """An untrained model. Its trees come as text, or later with the weights that are loaded into it."""
        args = self.args
        if args.trees is None:
            return Network(args.features, output_width(args.targets), args.network)
        return BoostedNetwork(args.features, args.targets, args.network, args.trees, trees)

    def example(self) -> pd.DataFrame:
        """One row with the columns that the model reads."""
        return pd.DataFrame([{feature.name: _example_cell(feature) for feature in self.args.features}])

    @torch.no_grad()
    def predict(
        self,
        model: nn.Module,
        table: pd.DataFrame | str | os.PathLike[str],
        keep: Sequence[str] = (),
        **reading: Any,
    ) -> pd.DataFrame:
        """A row of predictions for each record of `table`, in its order.

        Args:
            keep: Columns of `table` that stand in front of the predictions, unchanged.
            reading: Options for reading `table`, in place of those of the training file.
        """
        keep = [keep] if isinstance(keep, str) else list(keep)
        options = parse(Reading, self.args.reading.model_dump() | reading)
        if isinstance(table, pd.DataFrame):
            raw = from_frame(table)
        else:
            expected = [feature.name for feature in self.args.features]
            raw = open_table(os.fspath(table), options, [*expected, *keep], keep_blank_rows=True)
        kept = _kept_columns(table, raw, keep)

        rows = Rows([raw], options, self._formats_for(raw))
        columns = [part for feature in self.args.features for part in _encode(feature, rows.column(feature.name))]
        inputs = torch.from_numpy(np.stack(columns, axis=1))
        device = next(model.parameters()).device
        output = torch.cat([model(batch.to(device)).cpu() for batch in inputs.split(BATCH)])
        predictions = self._predictions(output.double())

        for name in kept:
            if name in predictions:
                raise InputError(f"keep: {name!r} is also the name of a prediction. Rename that column of the table.")
        return pd.concat([kept, pd.DataFrame(predictions, index=kept.index)], axis=1)

    def _formats_for(self, raw: RawTable) -> dict[str, str]:
        """A file with another separator comes from another program, which may write numbers and dates otherwise."""
        if raw.dialect and self.args.dialect and raw.dialect != self.args.dialect:
            return {}
        return dict(self.args.inferred_formats)

    def _predictions(self, output: Tensor) -> dict[str, np.ndarray]:
        """Where two kinds of objective would write one column, the earlier has its kind in front."""
        predictions: dict[str, np.ndarray] = {}
        kinds: dict[str, str] = {}
        for name, place in output_columns(self.args.targets).items():
            target = self.args.targets[name]
            for column, values in _target_columns(target, output[:, place]).items():
                if kinds.get(column, target.kind) != target.kind:
                    predictions[f"{kinds[column]}_{column}"] = predictions[column]
                predictions[column] = values
                kinds[column] = target.kind
        return predictions


def _example_cell(feature: Feature) -> float | str:
    if feature.kind == "category":
        return feature.categories[0]
    return feature.center if feature.kind == "number" else "2000-01-01"


def _kept_columns(table: pd.DataFrame | str | os.PathLike[str], raw: RawTable, keep: list[str]) -> pd.DataFrame:
    positions = list(dict.fromkeys(raw.position(name, "keep: ") for name in keep))
    if isinstance(table, pd.DataFrame):
        return table.iloc[:, positions]
    columns = {raw.names[position]: raw.read(position).to_pandas(integer_object_nulls=True) for position in positions}
    return pd.DataFrame(columns, index=pd.RangeIndex(raw.rows))


def _encode(feature: Feature, column: Column) -> list[np.ndarray]:
    if feature.kind != "category":
        return features.encode(feature, column.read(feature.kind))
    [cells] = column.parts
    values = column.spellings()
    [codes] = features.encode(feature, values, cells.holds_numbers)
    given = int(values.notna().sum())
    chance_of_none_known = (1 - feature.known_fraction) ** given
    if given >= MANY_ROWS and chance_of_none_known < BY_CHANCE and not codes.any():
        raise cells.error(
            f"none of its {given:,} values{examples(list(values.categories))} is among those that the model was "
            f"trained on{examples(feature.categories)}. Write them as in training, or empty the cells to "
            "have them count as missing."
        )
    return [codes]


def _target_columns(target: Target, output: Tensor) -> dict[str, np.ndarray]:
    if target.kind == "ranking":
        return {"score": output.numpy()}
    if target.kind == "regression":
        return {target.column: output.numpy() * target.scale + target.mean}
    classes = np.array(target.classes)
    if target.kind == "binary":
        decisions = (output > target.logit_threshold).long().numpy()
        return {target.column: classes[decisions], f"{target.column}_probability": output.sigmoid().numpy()}
    columns = {target.column: classes[output.argmax(1).numpy()]}
    for label, probabilities in zip(target.classes, output.softmax(1).T, strict=True):
        columns[f"{target.column}_probability_{label}"] = probabilities.numpy()
    return columns
