"""What a listener hears while a sweep runs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from paretosweep.front.indicators import default_worst, hypervolume, non_dominated
from paretosweep.store.header import Header
from paretosweep.store.trial import Trial


@dataclass(frozen=True)
class Progress:
    done: int
    failed: int
    total: int
    front: int
    hypervolume: float
    seconds_left: float | None


Listener = Callable[[Progress | str], None]  # a text says what the sweep is doing while there is no progress


def measure_progress(header: Header, ended: list[Trial], remaining: int, seconds_left: float | None) -> Progress:
    axes = header.axes
    points = np.array([axes.point(trial.result.val) for trial in ended if trial.has_model])
    points = points.reshape(-1, len(axes.names))
    front = points[non_dominated(points)]
    volume = 0.0
    if len(front):
        given = axes.point(header.job["worst"])
        volume = hypervolume(front, np.where(np.isnan(given), default_worst(front), given))
    return Progress(
        done=len(ended),
        failed=sum(trial.failed for trial in ended),
        total=len(ended) + remaining,
        front=len(front),
        hypervolume=volume,
        seconds_left=seconds_left,
    )
