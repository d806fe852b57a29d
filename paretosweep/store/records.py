"""Reads and writes a sweep's records, which are its only truth. docs/results.md describes the files."""

import contextlib
import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import safetensors

from paretosweep.errors import InputError
from paretosweep.store import migrations
from paretosweep.store.folder import DamagedFileError, Folder
from paretosweep.store.header import FORMAT, Header
from paretosweep.store.trial import Trial, TrialSpec

REMOTE_READERS = 16
_MALFORMED = (KeyError, TypeError, ValueError, AttributeError)


def digest(data: bytes, length: int = 16) -> str:
    return hashlib.sha256(data).hexdigest()[:length]


class Records:
    """The files of one sweep. Trials can be read once its header has been read or saved."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.folder = Folder(location)
        self._header: Header | None = None

    def header(self) -> Header | None:
        stored = self.folder.read_json("sweep.json")
        if stored is None:
            return None
        if not isinstance(stored, dict) or not isinstance(stored.get("format"), int):
            raise InputError(f"The sweep.json in {self.folder.label} is not paretosweep's. Choose another folder.")
        if stored["format"] > FORMAT:
            raise InputError(
                f"{self.folder.label} has format {stored['format']}, and this release reads up to {FORMAT}. "
                "Upgrade paretosweep."
            )
        try:
            self._header = Header.from_json(migrations.upgrade_header(stored))
        except _MALFORMED as error:
            raise self.folder.damaged("sweep.json", repr(error)) from None
        return self._header

    def save_header(self, header: Header) -> None:
        self.folder.write_json("sweep.json", header.to_json())
        self._header = header

    def derived(self, name: str, keys: set[str]) -> dict[str, Any] | None:
        """A JSON file that can be rebuilt; None if it is missing or damaged."""
        try:
            stored = self.folder.read_json(name)
        except DamagedFileError:
            return None
        return stored if isinstance(stored, dict) and stored.keys() >= keys else None

    def fitted(self) -> dict[str, str]:
        """What the problem's factory has computed. If it is lost, the factory computes it again."""
        return self.derived("fitted.json", set()) or {}

    def save_fitted(self, fitted: dict[str, str]) -> None:
        if fitted:
            self.folder.write_json("fitted.json", fitted)
        else:
            self.folder.remove("fitted.json")

    # Trials that have ended.

    def trials(self) -> list[Trial]:
        names = self._json_files("records")
        if self.folder.remote is None:
            trials = list(map(self._read_trial, names))
        else:
            with ThreadPoolExecutor(REMOTE_READERS) as pool:
                trials = list(pool.map(self._read_trial, names))
        return [trial for trial in trials if trial is not None]

    def trial(self, number: int) -> Trial | None:
        return self._read_trial(f"records/{number:05d}.json")

    def save(self, trial: Trial, weights: bytes | None = None, frozen: bytes | None = None) -> None:
        """The record is written last, so a trial that has one has its weights."""
        if frozen is not None:
            self.folder.write(f"weights/frozen-{trial.result.frozen_digest}.safetensors", frozen)
        if weights is not None:
            self.folder.write(f"weights/{trial.number:05d}.safetensors", weights)
        self.folder.write_json(f"records/{trial.number:05d}.json", trial.to_json())
        self.drop_unfinished(trial.number)

    def discard(self, trial: Trial) -> None:
        """Forget a failed trial, so that it is planned again."""
        self.folder.remove(f"records/{trial.number:05d}.json")

    def weights(self, trial: Trial) -> bytes:
        """What training changed of the trial's model."""
        advice = f"Restore it from a copy, or delete records/{trial.number:05d}.json and run the sweep again."
        return self._read_weights(f"weights/{trial.number:05d}.safetensors", trial.result.weights_digest, advice)

    def frozen_weights(self, trial: Trial) -> bytes | None:
        """None if the trial has none, or if they are the base that the problem builds."""
        assert self._header is not None
        expected = trial.result.frozen_digest
        if expected in (None, self._header.info.base_digest):
            return None
        advice = "Restore it from a copy, or extend the sweep by one trial, which writes it again."
        return self._read_weights(f"weights/frozen-{expected}.safetensors", expected, advice)

    # Trials that have begun, but not ended.

    def unfinished(self) -> list[TrialSpec]:
        """Their specs. A trial whose spec is damaged is left out, to be planned again."""
        specs = []
        for name in self._json_files("checkpoints"):
            with contextlib.suppress(DamagedFileError):
                trial = self._read_trial(name)
                if trial is not None:
                    specs.append(trial.spec)
        return specs

    def has_checkpoints(self) -> bool:
        return any(name.endswith(".safetensors") for name in self.folder.names("checkpoints"))

    def save_spec(self, spec: TrialSpec) -> None:
        self.drop_unfinished(spec.number)  # a checkpoint of an earlier trial with this number
        self.folder.write_json(f"checkpoints/{spec.number:05d}.json", Trial(spec).to_json())

    def save_checkpoint(self, number: int, data: bytes) -> None:
        self.folder.write(f"checkpoints/{number:05d}.safetensors", data)

    def checkpoint(self, number: int) -> bytes | None:
        """None if it is missing or damaged: the trial then starts again."""
        try:
            return self._read_weights(f"checkpoints/{number:05d}.safetensors", None, "")
        except DamagedFileError:
            return None

    def drop_unfinished(self, number: int) -> None:
        self.folder.remove(f"checkpoints/{number:05d}.safetensors")
        self.folder.remove(f"checkpoints/{number:05d}.json")

    def _json_files(self, subfolder: str) -> list[str]:
        return [f"{subfolder}/{name}" for name in self.folder.names(subfolder) if name.endswith(".json")]

    def _read_trial(self, name: str) -> Trial | None:
        assert self._header is not None
        advice = "Restore it from a copy, or delete it and run the sweep again."
        try:
            stored = self.folder.read_json(name)
        except DamagedFileError:
            raise self.folder.damaged(name, "it is not JSON", advice) from None
        if stored is None:
            return None
        has_baseline = self._header.info.baseline is not None
        try:
            return Trial.from_json(migrations.upgrade_trial(stored, self._header.job, has_baseline))
        except _MALFORMED as error:
            raise self.folder.damaged(name, repr(error), advice) from None

    def _read_weights(self, name: str, expected_digest: str | None, advice: str) -> bytes:
        try:
            data = self.folder.read(name)
        except FileNotFoundError:
            raise DamagedFileError(f"{self.folder.label} has lost {name}. {advice}") from None
        if expected_digest is None:
            try:
                safetensors.deserialize(data)
            except safetensors.SafetensorError as error:
                raise self.folder.damaged(name, str(error), advice) from None
        elif digest(data) != expected_digest:
            raise self.folder.damaged(name, "its checksum is wrong", advice)
        return data
