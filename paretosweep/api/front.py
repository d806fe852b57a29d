"""A stored sweep as its users see it. Torch and MLflow load only in the methods that need them."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from paretosweep.errors import InputError
from paretosweep.front.export import encode
from paretosweep.job.schema import Job
from paretosweep.results.comparison import Comparison
from paretosweep.results.sweep import SweepResults
from paretosweep.store.folder import write_output
from paretosweep.store.records import Records

if TYPE_CHECKING:
    from torch import nn

Location = str | os.PathLike[str]


class Front(SweepResults):
    """A sweep's results, with the ways to ship one of its models.

    Args:
        job: The job with its credentials, if this process has run it.
    """

    def __init__(self, records: Records, job: Job | None = None) -> None:
        super().__init__(records)
        self._job = job or Job.model_validate(self.header.job)

    def __repr__(self) -> str:
        return f"<Front {self.name!r}: {len(self.table)} of {len(self.trials)} trials, in {self.records.folder.label}>"

    def model(self, trial: int) -> "nn.Module":
        """The trial's model, on the CPU and in eval mode. This runs the problem's code, as the sweep stored it."""
        from paretosweep.results.models import load_model

        return load_model(self, self._job, self.record(trial))

    def save(self, trial: int, path: Location, *, pretrained: bool = False) -> None:
        """Write the trial's whole state dict as safetensors. A frozen base is rebuilt, by the problem's code.

        Args:
            pretrained: Write a folder for `from_pretrained` of peft or transformers instead. Of a peft model,
                it holds only the adapter. This runs the problem's code, as `model` does.
        """
        from paretosweep.results.models import whole_weights
        from paretosweep.results.pretrained import save_pretrained

        file = Path(path)
        if pretrained:
            save_pretrained(self, self._job, self.record(trial), file)
            return
        if file.suffix.lower() in (".pt", ".pth", ".ckpt", ".bin"):
            raise InputError(f"--save: weights are written as safetensors. Name the file {file.stem}.safetensors.")
        write_output(file, whole_weights(self, self._job, self.record(trial)))

    def register(self, trial: int, name: str) -> str:
        """Put the trial's model into the MLflow model registry, and return its `models:/` URI."""
        from paretosweep.tracking.registry import register

        return register(self, self._job, self.record(trial), name)

    def predict(
        self, rows: pd.DataFrame | Location, trial: int | None = None, *, keep: str | Sequence[str] = (), **reading: Any
    ) -> pd.DataFrame:
        """Score raw rows, or a file of them, with a model of the `table` problem.

        Args:
            trial: The default pick if it is not given.
            keep: Columns of `rows`, such as ids, to put in front of the predictions.
            reading: Options for reading the file, as the `table` problem takes them.
        """
        from paretosweep.results.models import table_predictor, trained_weights

        record = self.record(self.pick()["trial"] if trial is None else trial)
        predictor = table_predictor(trained_weights(self, record))
        if predictor is None:
            raise InputError("This sweep's problem does not read raw rows. Use front.model(trial) or `pick --save`.")
        kept = [keep] if isinstance(keep, str) else list(keep)
        return predictor.predict(self.model(record.number), rows, keep=kept, **reading)

    def export(self, path: Location, all: bool = False) -> None:
        """Write the front, or all trials, as .parquet, .csv or .json."""
        table = self.trials if all else self.table
        write_output(path, encode(table, os.fspath(path), self.metadata))


def load(location: Location) -> Front:
    """Open a running, stopped or finished sweep."""
    return Front(Records(location))


def compare(*sweeps: Front | Location, worst: Mapping[str, float] | None = None) -> Comparison:
    """Score sweeps, and the methods within them, against one hypervolume reference point."""
    fronts = [sweep if isinstance(sweep, Front) else load(sweep) for sweep in sweeps]
    return Comparison(fronts, worst or {})
