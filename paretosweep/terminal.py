"""What the command line prints. Users' text is never read as markup."""

import contextlib
import json
import math
import shlex
import sys
import time
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table

from paretosweep.driver.progress import Listener, Progress
from paretosweep.front.export import to_records
from paretosweep.front.page import format_number
from paretosweep.results import summary
from paretosweep.results.comparison import Comparison
from paretosweep.results.sweep import SweepResults
from paretosweep.store.header import ProblemInfo

MAX_ROWS = 40
MAX_FAILURES = 10
SECONDS_BETWEEN_LINES = 2


def show_json(value: Any) -> None:
    print(json.dumps(_without_non_finite(value), indent=1))


def show_table(columns: list[str], rows: list[list[Any]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for i, column in enumerate(columns):
        is_text = any(isinstance(row[i], str) for row in rows)
        table.add_column(column, justify="left" if is_text else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(format_number, row))
    width = None if sys.stdout.isatty() else 160
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


@contextlib.contextmanager
def live_progress(with_bar: bool = True) -> Iterator[Listener]:
    """A bar on a terminal; elsewhere, a line now and then."""
    from rich import progress as bars

    console = Console(stderr=True)
    if not (with_bar and console.is_terminal):
        yield _ProgressLines()
        return
    columns = (bars.SpinnerColumn(), bars.BarColumn(24), bars.TextColumn("{task.description}", markup=False))
    with bars.Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task("", total=None)

        def listen(news: Progress | str) -> None:
            if isinstance(news, str):
                bar.update(task, description=news)
            else:
                bar.update(task, description=_progress_line(news), completed=news.done, total=news.total)

        yield listen


def show_front(sweep: SweepResults, everything: bool = False, as_json: bool = False) -> None:
    if as_json:
        about = {"state": sweep.header.state, "summary": summary.sentences(sweep), "groups": to_records(sweep.groups)}
        rows = {"trials": to_records(sweep.trials)} if everything else {"front": to_records(sweep.table)}
        show_json(sweep.metadata | about | rows)
        return
    print(f"{sweep.name}: " + "\n".join(summary.sentences(sweep)))
    if everything:
        _show_all_trials(sweep)
    else:
        _show_front_rows(sweep)
    if sweep.baseline:
        show_table(*summary.changes_table(sweep))
    titles, failures = summary.failures_table(sweep)
    if failures:
        show_table(titles, failures[:MAX_FAILURES])
    label = sweep.records.folder.label
    print(f"Results  {label}: report.html, front.parquet, trials.parquet")
    if sweep.mlflow:
        print(f"MLflow   paretosweep ui {shlex.quote(label)}")
    if len(sweep.table):
        bounds = [word for bound in sweep.header.job["bounds"] for word in ("--where", bound)]
        print(f"A model  {shlex.join(['paretosweep', 'pick', label, *bounds])} --save model.safetensors")


def show_pick(sweep: SweepResults, row: pd.Series, where: list[str], notes: dict[str, str], as_json: bool) -> None:
    if as_json:
        record = to_records(sweep.trials[sweep.trials["trial"] == row["trial"]])[0]
        show_json(record | row.drop(list(record)).to_dict() | notes)
        return
    print(f"Trial {row['trial']} ({row['method']}), {'on' if row['on_front'] else 'not on'} the front.")
    show_table(*summary.model_table(sweep, row))
    for line in summary.certificate(sweep, row, where):
        print(line)
    for what, place in notes.items():
        print(f"{what.replace('_', ' ').capitalize()}: {place}")


def show_problem(info: ProblemInfo, as_json: bool) -> None:
    if as_json:
        show_json(vars(info))
        return
    line = f"The job is fine. {info.parameters:,} parameters, {info.steps:,} steps in a whole trial"
    if info.has_data:
        line += "; rows: " + ", ".join(f"{split} {about['rows'] or '?'}" for split, about in info.data.items())
    print(f"{line}.")
    rows = [[name, "objective" if name in info.objectives else "metric", value] for name, value in info.initial.items()]
    show_table(["name", "kind", "untrained, on validation"], rows)
    for note in info.notes:
        print(note)


def show_comparison(comparison: Comparison, page: str, as_json: bool) -> None:
    if as_json:
        show_json({"worst": comparison.worst, "sweeps": to_records(comparison.table), "page": page})
        return
    show_table(*comparison.printable)
    print(*comparison.sentences, f"The overlaid fronts are in {page}.", sep="\n")


def _show_front_rows(sweep: SweepResults) -> None:
    if sweep.table.empty:
        return
    stride = math.ceil(len(sweep.table) / MAX_ROWS)
    show_table(*summary.values_table(sweep, sweep.table[::stride], max_columns=6))
    if sweep.info.has_data:
        print("± gives a 95% interval for the noise of the split's rows.")
    if stride > 1:
        print(f"One row in {stride} is shown; --all shows every trial.")


def _show_all_trials(sweep: SweepResults) -> None:
    if sweep.trials.empty:
        return
    titles, rows = summary.values_table(sweep, sweep.trials, max_columns=6)
    for row, trial in zip(rows, sweep.trials.itertuples(), strict=True):
        row.append("pruned" if trial.pruned else trial.status)
        row.append("yes" if trial.on_front else "")
    show_table([*titles, "status", "on front"], rows)


def _without_non_finite(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: _without_non_finite(item) for key, item in node.items()}
    if isinstance(node, list):
        return list(map(_without_non_finite, node))
    if isinstance(node, float) and not math.isfinite(node):
        return None
    return node


class _ProgressLines:
    """Progress for a log: a line for each stage, and one every few seconds while trials finish."""

    def __init__(self) -> None:
        self.done = -1
        self.printed_at = -math.inf

    def __call__(self, news: Progress | str) -> None:
        if isinstance(news, str):
            print(news, file=sys.stderr, flush=True)
            return
        is_due = news.done == news.total or time.monotonic() - self.printed_at > SECONDS_BETWEEN_LINES
        if news.done != self.done and is_due:
            print(_progress_line(news), file=sys.stderr, flush=True)
            self.done = news.done
            self.printed_at = time.monotonic()


def _progress_line(progress: Progress) -> str:
    trials = f"{progress.done}/{progress.total} trials"
    parts = [f"{trials} ({progress.failed} failed)" if progress.failed else trials]
    if progress.seconds_left is not None:
        parts.append(f"{timedelta(seconds=round(progress.seconds_left))} left")
    return ", ".join([*parts, f"front {progress.front}", f"hypervolume {progress.hypervolume:.4g}"])
