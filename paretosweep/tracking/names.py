"""Run names that a list or a legend tells apart."""

from collections.abc import Collection
from pathlib import PurePosixPath

from paretosweep.methods.ray import Ray
from paretosweep.store.folder import Folder
from paretosweep.store.header import Header
from paretosweep.store.trial import Trial

MAX_RUN_NAME = 250
MAX_WEIGHTS = 3  # that a name shows of a ray


def sweep_label(folder: Folder, header: Header, taken: Collection[str]) -> str:
    """The folder's name, and more if another sweep of the experiment has that. It is safe inside a search filter."""
    name = PurePosixPath(folder.root).name
    label = "".join(letter if letter.isalnum() or letter in "-_. " else "_" for letter in name)[:80]
    return f"{label}-{header.id[:4]}" if label in taken else label


def sweep_name(label: str, header: Header) -> str:
    job = header.job
    first = job["train"]["seed"]
    seeds = f"seed {first}" if job["seeds"] == 1 else f"seeds {first}-{first + job['seeds'] - 1}"
    return _joined(label, ", ".join(job["method"]), seeds)


def trial_name(label: str, trial: Trial) -> str:
    """What differs most often comes first, since MLflow cuts long names short."""
    spec = trial.spec
    method = "interpolated" if trial.interpolated else spec.method
    return _joined(f"trial {trial.number}", label, method, f"seed {spec.seed}", _ray(spec.ray))


def _ray(ray: Ray) -> str:
    reference = [f"{value:.3g}" for value in ray.reference.values()]
    shows_reference = any(ray.reference.values()) and len(reference) <= MAX_WEIGHTS
    return _preference(ray.preference) + (f" from ({', '.join(reference)})" if shows_reference else "")


def _preference(preference: dict[str, float]) -> str:
    """Its largest weights, in the order of the objectives."""
    if len(set(preference.values())) == 1:
        return "equal weights"
    total = sum(preference.values())
    largest = sorted(preference, key=preference.__getitem__, reverse=True)[:MAX_WEIGHTS]
    weights = [f"{name} {weight / total:.2g}" for name, weight in preference.items() if name in largest]
    return ", ".join(weights) + (", …" if len(preference) > MAX_WEIGHTS else "")


def _joined(*parts: str) -> str:
    return " · ".join(parts)[:MAX_RUN_NAME]
