"""The weights that `improve` starts from."""

import contextlib
import os
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from paretosweep.errors import InputError
from paretosweep.results.models import stored_weights
from paretosweep.results.sweep import SweepResults
from paretosweep.store.records import Records
from paretosweep.training import peft_adapters, weights

ADAPTER_FILE = "adapter_model.safetensors"
CONFIG_FILE = "adapter_config.json"
ADVICE = "Save it with torch.save(model.state_dict(), FILE)."


def read_baseline(source: str | os.PathLike[str] | Mapping[str, Any] | None) -> bytes:
    """A state dict, a file with one, a peft adapter's folder or `SWEEP:TRIAL`, as safetensors. None is empty."""
    if source is None:
        return weights.to_bytes({})
    state = source if isinstance(source, Mapping) else _read(os.fspath(source))
    for key in ("state_dict", "model_state_dict", "model"):  # a training checkpoint holds more than weights
        if isinstance(state, Mapping) and isinstance(state.get(key), Mapping):
            state = state[key]
    if not isinstance(state, Mapping) or not any(isinstance(value, torch.Tensor) for value in state.values()):
        raise InputError(f"--from: that is not a state dict of tensors. {ADVICE}")
    copies = {name: value.detach().clone() if torch.is_tensor(value) else value for name, value in state.items()}
    return weights.to_bytes(copies, None if isinstance(source, Mapping) else _adapter_metadata(os.fspath(source)))


def _file(source: str) -> Path:
    path = Path(source).expanduser()
    return path / ADAPTER_FILE if (path / ADAPTER_FILE).is_file() else path


def _adapter_metadata(source: str) -> dict[str, str] | None:
    """An adapter's settings travel with its weights, to be compared with the model's."""
    path = _file(source)
    config = path.parent / CONFIG_FILE
    if path.stem != Path(ADAPTER_FILE).stem or not config.is_file():
        return None
    return {peft_adapters.CONFIG: config.read_text(encoding="utf-8-sig", errors="replace")}


def _read(source: str) -> Any:
    path = _file(source)
    if not path.is_file():
        return weights.from_bytes(_weights_of_trial(source), source)
    with contextlib.suppress(InputError):
        return weights.from_bytes(path.read_bytes(), source)
    try:
        return torch.load(path, map_location="cpu", weights_only=True)  # tensors alone: it runs no code from the file
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError, OSError, ValueError):
        raise InputError(
            f"--from: {source} is damaged, or neither safetensors nor a plain state dict; pickled objects are "
            f"never loaded. {ADVICE}"
        ) from None


def _weights_of_trial(source: str) -> bytes:
    """A sweep without a trial's number stands for its default pick."""
    folder, _, number = source.rpartition(":")
    if number.isdigit():
        sweep = SweepResults(Records(folder))
        return stored_weights(sweep, sweep.record(int(number)))
    if "://" not in source and not Path(source).expanduser().is_dir():
        raise InputError(f"--from: there is no file {source!r}. Give weights, or a trial as in runs/a:3.")
    sweep = SweepResults(Records(source))
    return stored_weights(sweep, sweep.record(sweep.pick()["trial"]))
