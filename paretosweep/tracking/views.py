"""Saved views of MLflow's table of runs, which by itself shows no metric. MLflow keeps them as experiment tags."""

import contextlib
import json
import time
from typing import Any

from mlflow.exceptions import MlflowException

from paretosweep.store.header import Header
from paretosweep.tracking.client import IS_PARENT, Experiment, milliseconds, safe_name

VIEW_TAG = "mlflow.sharedViewState."
SWEEPS_VIEW = "paretosweep"  # a sweep's own view has its id as the key
MAX_AXES = 14  # that get columns; a tag's length is limited
NAME_COLUMN = "attributes.`Run Name`"
NAME_WIDTH = 480


def save_views(experiment: Experiment, header: Header, label: str) -> None:
    """One that ranks the sweeps, and one of this sweep's trials. A view that exists may be the user's, and stays."""
    splits = ["val", "test"] if "test" in header.info.data else ["val"]
    values = [_metric(f"{split}_{name}") for split in splits for name in header.axes.names[:MAX_AXES]]
    scores = [_metric(name) for name in ("hypervolume", "test_hypervolume", "front_size", "trials")]
    views = {
        SWEEPS_VIEW: _view("All sweeps", IS_PARENT, [*scores, "tags.`same_data`"], ascending=False),
        header.id: _view(f"Trials of {label}", f"tags.sweep = '{label}'", [*values, "tags.`on_front`"], ascending=True),
    }
    existing = experiment.client.get_experiment(experiment.id).tags
    for key, view in views.items():
        if VIEW_TAG + key not in existing:
            with contextlib.suppress(MlflowException):  # a server may let this user log runs, but not tag experiments
                experiment.client.set_experiment_tag(experiment.id, VIEW_TAG + key, json.dumps(view))


def _view(name: str, search: str, columns: list[str], ascending: bool) -> dict[str, Any]:
    """Sorted by its first column. Newer servers read the state from `state`, and older ones from the top level."""
    state = {
        "searchFilter": search,
        "selectedColumns": columns,
        "columnOrder": [NAME_COLUMN, *columns],
        "columnWidths": {NAME_COLUMN: NAME_WIDTH},
        "orderByKey": columns[0],
        "orderByAsc": ascending,
    }
    return state | {"name": name, "createdAt": milliseconds(time.time()), "state": json.dumps(state)}


def _metric(name: str) -> str:
    return f"metrics.`{safe_name(name)}`"
