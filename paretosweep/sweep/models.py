"""From stored weights back to models, and from a user's weights to a baseline."""

import contextlib
import importlib
import json
import os
import pickle
import random
import shutil
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from paretosweep.errors import InputError, redact
from paretosweep.sweep import workshop
from paretosweep.sweep.job import Job
from paretosweep.sweep.records import Trial
from paretosweep.sweep.results import Front, load
from paretosweep.sweep.source import Source, scratch_folder
from paretosweep.training import weights
from paretosweep.training.loop import build_model
from paretosweep.training.problem import Problem


def whole_weights(front: Front, trial: Trial) -> bytes:
    """The trial's trained weights together with the frozen ones, which a sweep stores once."""
    trained = front.records.weights(trial)
    if trial.frozen is None:
        return trained
    frozen = weights.from_bytes(front.records.weights(trial, frozen=True))
    return weights.to_bytes(frozen | weights.from_bytes(trained), weights.metadata(trained) or None)


def predictor(data: bytes) -> Any:
    """What the problem stored with these weights to prepare raw rows; None if it stored nothing."""
    if (stored := weights.metadata(data).get("predictor")) is None:
        return None
    described = json.loads(stored)
    module, _, function = described["factory"].partition(":")
    return getattr(importlib.import_module(module), function)(**described["args"])


@contextlib.contextmanager
def _own_randomness() -> Iterator[None]:
    """Building a problem seeds the global generators, which must not touch the caller's."""
    states = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([]):
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


@contextlib.contextmanager
def stored_problem(front: Front, trial: Trial) -> Iterator[Problem]:
    header, token = front.header, uuid.uuid4().hex
    if "***" in json.dumps(header.job["problem"]["args"]):
        advice = "Write the weights with `pick --save`, and load them into the model yourself."
        raise InputError(f"The credentials in problem.args are not stored, so the model cannot be rebuilt. {advice}")
    files = dict(header.files)
    for name, text in files.items():  # a stored file has lost any credentials, which the original still has
        if (path := Path(header.base, name)).is_file() and redact(original := path.read_text("utf-8-sig")) == text:
            files[name] = original
    try:
        with contextlib.chdir("."), _own_randomness():
            yield workshop.Workshop(Source(header.base, files), token).problem(Job(**header.job).changed(trial.changes))
    except FileNotFoundError as error:
        raise InputError(
            f"Rebuilding the model runs the problem's factory, which misses a file: {error}. Put it back, "
            "or write the weights with `pick --save` and load them into the model yourself."
        ) from None
    finally:
        workshop.release()
        shutil.rmtree(scratch_folder(token), ignore_errors=True)


def rebuild(front: Front, trial: Trial, problem: Problem | None = None) -> nn.Module:
    data = whole_weights(front, trial)
    with _own_randomness(), contextlib.ExitStack() as stack:
        if (stored := predictor(data)) is not None:
            model = stored.model()
        else:
            model = build_model(problem or stack.enter_context(stored_problem(front, trial)), trial.seed)
    weights.restore(model.cpu(), weights.from_bytes(data))
    return model.eval()


def read_baseline(source: str | os.PathLike[str] | Mapping[str, Any]) -> bytes:
    """The weights to improve on, as safetensors."""
    state = source if isinstance(source, Mapping) else _read(os.fspath(source))
    for key in ("state_dict", "model_state_dict", "model"):  # a training checkpoint holds more than weights
        if isinstance(state, Mapping) and isinstance(state.get(key), Mapping):
            state = state[key]
    if not isinstance(state, Mapping) or not state or not all(isinstance(t, Tensor) for t in state.values()):
        raise InputError(
            "--from: that is not a state dict of tensors. Save one with torch.save(model.state_dict(), FILE)."
        )
    return weights.to_bytes({name: tensor.detach().clone() for name, tensor in state.items()})


def _read(source: str) -> Any:
    path = Path(source).expanduser()
    if not path.is_file():
        folder, _, number = source.rpartition(":")
        if not number.isdigit() and not path.is_dir() and "://" not in source:
            raise InputError(f"--from: there is no file {source!r}. Give weights, or a trial as in runs/a:3.")
        front = load(folder if number.isdigit() else source)
        trial = int(number) if number.isdigit() else front.pick()["trial"]
        return weights.from_bytes(whole_weights(front, front.record(trial)))
    with contextlib.suppress(SafetensorError):
        return weights.from_bytes(path.read_bytes())
    try:
        return torch.load(path, map_location="cpu", weights_only=True)  # tensors alone: it runs no code from the file
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError):
        raise InputError(
            f"--from: {source} is neither safetensors nor a plain state dict, and pickled objects are never "
            "loaded. Save it with torch.save(model.state_dict(), FILE)."
        ) from None
