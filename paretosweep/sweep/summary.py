"""What there is to say about a sweep, for the terminal and the report alike."""

from typing import Any

import pandas as pd

from paretosweep.front.page import number
from paretosweep.sweep.results import Front

Table = tuple[list[str], list[list[Any]]]


def sentences(front: Front) -> list[str]:
    trials, header = front.trials, front.header
    failed, pruned = int((trials["status"] == "failed").sum()), int(trials["pruned"].sum())
    counts = [f"{len(front.table)} of {len(trials)} trials are on the front"]
    counts += [f"{count} {what}" for count, what in ((failed, "failed"), (pruned, "were pruned")) if count]
    lines = ["; ".join(counts) + "."]
    if len(front.table):
        lines.append(
            f"Hypervolume {front.hypervolume:.5g} on validation, up to the worst corner {corner(front.worst)}."
        )
    if header.state != "finished":
        state = {
            "running": "is running, or its driver was killed",
            "stopped": "was stopped",
            "failed": "ended in an error",
        }
        lines.append(f"The sweep {state[header.state]}. The same command again goes on with it.")
    if header.stopped_by:
        lines.append(f"It ended early ({header.stopped_by}).")
    if len(groups := front.groups) > 1:
        for method, volumes in groups.groupby("method", sort=False)["hypervolume"]:
            spread = f" ± {volumes.std():.2g} over {len(volumes)} seeds" if len(volumes) > 1 else ""
            lines.append(f"{method}: hypervolume {volumes.mean():.5g}{spread}.")
    if front.tuning and front.tuning["best"]:
        lines.append(f"Best of {len(front.tuning['settings'])} settings: {corner(front.tuning['best'])}.")
    if front.baseline:
        lines.append(_verdict(trials))
    elif not front.conflict:
        lines.append("The objectives do not conflict: one model is best at all of them, or within noise of the best.")
    return lines + [note for note in header.findings.notes if note.startswith("Warning")]


def corner(values: dict[str, Any]) -> str:
    return ", ".join(f"{name} = {number(value)}" for name, value in values.items())


def _verdict(trials: pd.DataFrame) -> str:
    better, sure = (int(trials.get(column, pd.Series()).sum()) for column in ("beats_baseline", "beyond_noise"))
    if not better:
        return "None is better than the baseline on every objective."
    share = f"{better} of {len(trials)} models beat the baseline on every validation objective"
    if not sure:
        return f"{share}, but only within noise: for each of them, a 95% interval includes no change."
    return f"{share}; {sure} of them beyond noise, by 95% paired bootstrap intervals."


def values_table(front: Front, rows: pd.DataFrame, most: int = 8) -> Table:
    """The front's axes, and the other names too while there is room for them."""
    names = list(dict.fromkeys([*front.directions, *front.header.findings.initial]))
    splits = ["val", "test"] if rows[front.columns("test")].notna().any(axis=None) else ["val"]
    columns = [f"{split}_{name}" for split in splits for name in front.directions]
    columns = columns if len(columns) <= max(most, 2) else columns[: len(front.directions)]
    columns += [f"val_{name}" for name in names[len(front.directions) :]][: max(most - len(columns), 0)]
    columns = ["trial", *(name for name in ("method", "seed") if front.trials[name].nunique() > 1), *columns]
    return [column.replace("_", " ", 1) for column in columns], rows[columns].astype(object).to_numpy().tolist()


def changes_table(front: Front) -> Table:
    """Each model's change from the baseline, with its 95% interval."""
    names, lines = front.header.findings.objectives, []
    for row in front.trials.to_dict("records"):
        for split in ("val", "test"):
            if pd.notna(row.get(f"change_{split}_{names[0]}")):
                cells = [f"{row[f'change_{split}_{name}']:+.3g}" for name in names]
                if f"low_{split}_{names[0]}" in row:
                    bounds = [(row[f"low_{split}_{name}"], row[f"high_{split}_{name}"]) for name in names]
                    cells = [f"{cell} [{a:+.2g}, {b:+.2g}]" for cell, (a, b) in zip(cells, bounds, strict=True)]
                verdict = "yes" if row["beyond_noise"] else "within noise" if row["beats_baseline"] else "no"
                lines.append([row["trial"], split, *cells, verdict if split == "val" else ""])
    return ["trial", "split", *(f"change in {name}" for name in names), "better"], lines


def failures_table(front: Front) -> Table:
    failed = front.trials[front.trials["status"] == "failed"]
    rows = [[" ".join(map(str, group["trial"])), cause] for cause, group in failed.groupby("error", sort=False)]
    return ["failed trials", "cause"], rows
