"""What the command line prints. Users' text is never read as markup."""

import contextlib
import json
import math
import shlex
import sys
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table

from paretosweep.front.export import to_records
from paretosweep.front.page import number
from paretosweep.sweep import summary

if TYPE_CHECKING:
    import pandas as pd

    from paretosweep.sweep.records import Findings
    from paretosweep.sweep.results import Front
    from paretosweep.sweep.session import Progress

MOST_ROWS = 40


def show_json(value: Any) -> None:
    def strict(node: Any) -> Any:
        if isinstance(node, dict):
            return {key: strict(item) for key, item in node.items()}
        if isinstance(node, list):
            return list(map(strict, node))
        return None if isinstance(node, float) and not math.isfinite(node) else node

    print(json.dumps(strict(value), indent=1))


def show_table(columns: list[str], rows: list[list[Any]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for i, column in enumerate(columns):
        is_text = any(isinstance(row[i], str) for row in rows)
        table.add_column(column, justify="left" if is_text else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(number, row))
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 160).print(table)


@contextlib.contextmanager
def live_progress() -> Iterator[Callable[["Progress | str"], None]]:
    """A bar on a terminal; elsewhere, a line now and then."""
    from rich import progress as bars

    console = Console(stderr=True)
    if not console.is_terminal:
        yield _Lines()
        return
    columns = bars.SpinnerColumn(), bars.BarColumn(24), bars.TextColumn("{task.description}", markup=False)
    with bars.Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task("", total=None)

        def listen(news: "Progress | str") -> None:
            if isinstance(news, str):
                bar.update(task, description=news)
            else:
                bar.update(task, description=_progress_line(news), completed=news.done, total=news.total)

        yield listen


class _Lines:
    """Progress for a log: a line for each stage, and one every few seconds while trials finish."""

    done, at = -1, -math.inf

    def __call__(self, news: "Progress | str") -> None:
        if isinstance(news, str):
            print(news, file=sys.stderr, flush=True)
        elif news.done != self.done and (news.done == news.total or time.monotonic() - self.at > 2):
            print(_progress_line(news), file=sys.stderr, flush=True)
            self.done, self.at = news.done, time.monotonic()


def _progress_line(news: "Progress") -> str:
    parts = [f"{news.done}/{news.total} trials" + (f" ({news.failed} failed)" if news.failed else "")]
    if news.seconds_left is not None:
        parts.append(f"{timedelta(seconds=round(news.seconds_left))} left")
    return ", ".join([*parts, f"front {news.front}", f"hypervolume {news.hypervolume:.4g}"])


def show_front(front: "Front", everything: bool = False, as_json: bool = False) -> None:
    rows = front.trials if everything else front.table
    if as_json:
        about = {
            "state": front.header.state,
            "summary": summary.sentences(front),
            "groups": to_records(front.groups),
        }
        return show_json(front.metadata | about | {"trials" if everything else "front": to_records(rows)})
    print(f"{front.name}: ", end="")
    print(*summary.sentences(front), sep="\n")
    stride = 1 if everything else math.ceil(len(rows) / MOST_ROWS) or 1
    if len(rows):
        columns, cells = summary.values_table(front, rows[::stride], most=6)
        if everything:
            columns += ["status", "on front"]
            for line, row in zip(cells, rows.itertuples(), strict=True):
                line += ["pruned" if row.pruned else row.status, "yes" if row.on_front else ""]
        show_table(columns, cells)
    if stride > 1:
        print(f"One row in {stride} is shown; --all shows every trial.")
    if front.baseline:
        show_table(*summary.changes_table(front))
    if (failures := summary.failures_table(front))[1]:
        show_table(failures[0], failures[1][:10])
    label = front.records.folder.label
    print(f"Results  {label}: report.html, front.parquet, trials.parquet")
    if front.mlflow:
        print(f"MLflow   paretosweep ui {shlex.quote(label)}")
    if len(front.table):
        print(f"A model  paretosweep pick {shlex.quote(label)} --save model.safetensors")


def show_pick(front: "Front", row: "pd.Series", notes: dict[str, str], as_json: bool) -> None:
    if as_json:
        return show_json(to_records(front.trials[front.trials["trial"] == row["trial"]])[0] | notes)
    print(f"Trial {row['trial']} ({row['method']}), {'on' if row['on_front'] else 'not on'} the front.")
    values = [[name, row[f"val_{name}"], row[f"test_{name}"]] for name in front.header.findings.initial]
    show_table(["", "validation", "test"], values)
    for what, where in notes.items():
        print(f"{what.capitalize()}: {where}")


def show_findings(findings: "Findings", as_json: bool) -> None:
    if as_json:
        return show_json(vars(findings))
    rows = ", ".join(f"{split} {about['rows'] or '?'}" for split, about in findings.data.items())
    has_data = findings.data["train"]["rows"] != 1
    print(f"The job is fine. {findings.parameters:,} parameters, up to {findings.steps:,} steps a trial", end="")
    print(f"; rows: {rows}." if has_data else ".")
    kinds = [[n, "objective" if n in findings.objectives else "metric", v] for n, v in findings.initial.items()]
    show_table(["name", "kind", "untrained, on validation"], kinds)
    for note in findings.notes:
        print(note)
