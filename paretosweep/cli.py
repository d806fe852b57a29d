"""The command line: parsing and printing only. Each command imports what it needs, so that --help is quick."""

import sys
from typing import Annotated, Any

import typer
from typer import Argument, Option

from paretosweep.errors import InputError, ParetosweepError, redact

app = typer.Typer(
    help="Find the Pareto front of your own PyTorch model.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

JobFile = Annotated[str, Argument(metavar="JOB", help="A job file.")]
Sweep = Annotated[str, Argument(metavar="DIR", help="A sweep's folder or URI.")]
Out = Annotated[str | None, Option(metavar="DIR", help="A folder or URI for the results. [default: runs/NAME]")]
Address = Annotated[str | None, Option(metavar="RAY", help="Join this Ray cluster: auto, or host:port.")]
Changes = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Replace a value of the job.")]
Retry = Annotated[bool, Option("--retry-failed", help="Train the trials that failed earlier again.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
All = Annotated[bool, Option("--all", help="Every trial, not only the front.")]
Where = Annotated[list[str] | None, Option(metavar="BOUND", help='A bound, as in "gap<=0.05".')]
Best = Annotated[str | None, Option(metavar="NAME", help="Be best at this; add :max or :min if that is unclear.")]
Preference = Annotated[list[str] | None, Option(metavar="NAME=W,...", help="Weights for the front's axes.")]
Reading = Annotated[list[str] | None, Option("--read", metavar="KEY=VALUE", help="An option for reading TABLE.")]
Confidence = Annotated[float, Option(help="For certifying the bounds on calibration rows; 0 skips that.")]
Start = Annotated[
    str | None,
    Option(
        "--from", metavar="WEIGHTS", help="Safetensors, a state dict, an adapter, or DIR:TRIAL. [default: as built]"
    ),
]
Pretrained = Annotated[str | None, Option(metavar="FOLDER", help="Write a folder that peft or transformers loads.")]
Number = Annotated[int | None, Option(metavar="N", help="Take this very trial.")]


def _changes(texts: list[str] | None) -> dict[str, Any]:
    from paretosweep.job.yaml_text import parse_assignments

    return parse_assignments(texts or ())


def _runs_on_ray(job: str, changes: list[str] | None) -> bool:
    """An inline sweep gets no progress bar, which would draw over a debugger's prompt."""
    from paretosweep.job.reading import read_job

    checked, _ = read_job(job, _changes(changes))
    return checked.executor == "ray"


def _numbers(option: str, texts: list[str] | None) -> dict[str, float] | None:
    pairs = [pair.rpartition("=") for text in texts or () for pair in text.split(",")]
    try:
        return {name.strip(): float(value) for name, _, value in pairs} or None
    except ValueError:
        raise InputError(f"{option} {' '.join(texts or ())}: write names with numbers, as in error=1,gap=3.") from None


def _chosen(
    front: Any, trial: int | None, where: list[str] | None, best: str | None, weights: list[str] | None, level: float
) -> Any:
    from paretosweep.results.choosing import with_certificate

    if trial is None:
        return front.pick(_numbers("--preference", weights), where=where or (), best=best, confidence=level)
    if where or best or weights:
        raise InputError("--trial names the model already. Leave out --where, --best and --preference.")
    return with_certificate(front.trials.set_index("trial", drop=False).loc[front.record(trial).number])


@app.command()
def run(
    job: JobFile,
    out: Out = None,
    address: Address = None,
    changes: Changes = None,
    retry: Retry = False,
    as_json: Json = False,
) -> None:
    """Run a sweep. The same command resumes it."""
    from paretosweep import terminal
    from paretosweep.api import sweeps

    with terminal.live_progress(with_bar=_runs_on_ray(job, changes)) as listener:
        front = sweeps.run(job, out, address=address, set=_changes(changes), retry_failed=retry, listener=listener)
    terminal.show_front(front, as_json=as_json)


@app.command()
def check(job: JobFile, address: Address = None, changes: Changes = None, as_json: Json = False) -> None:
    """Check a job with one training step and one evaluation."""
    from paretosweep import terminal
    from paretosweep.api import sweeps

    terminal.show_problem(sweeps.check(job, set=_changes(changes), address=address), as_json)


@app.command()
def submit(
    job: JobFile,
    address: Annotated[str, Option(metavar="URL", help="The Ray Jobs API, as in http://HOST:8265.")],
    out: Out = None,
    changes: Changes = None,
    detach: Annotated[bool, Option("--detach", help="Return at once, and do not follow the sweep.")] = False,
) -> None:
    """Send a sweep to a cluster through the Ray Jobs API."""
    from paretosweep.api.sweeps import default_out
    from paretosweep.executors.ray.submission import Submission
    from paretosweep.job.reading import read_job

    checked, base = read_job(job, _changes(changes))
    submission = Submission(checked, base, address, out or default_out(checked.name))
    print(submission.directions, flush=True)
    if not detach:
        for text in submission.follow():
            print(text, end="", flush=True)
        print(submission.directions)


@app.command()
def improve(
    job: JobFile,
    weights: Start = None,
    out: Out = None,
    address: Address = None,
    changes: Changes = None,
    retry: Retry = False,
    as_json: Json = False,
) -> None:
    """Fine-tune a model so that every objective gets better."""
    from paretosweep import terminal
    from paretosweep.api import sweeps

    with terminal.live_progress(with_bar=_runs_on_ray(job, changes)) as listener:
        front = sweeps.improve(
            job, weights, out, address=address, set=_changes(changes), retry_failed=retry, listener=listener
        )
    terminal.show_front(front, as_json=as_json)


@app.command()
def fill(
    sweep: Sweep,
    models: Annotated[int, Option(metavar="N", help="How many interpolations to evaluate.")] = 100,
    where: Where = None,
    as_json: Json = False,
) -> None:
    """Add models between the trained ones, by interpolating their weights. --where searches along a bound."""
    from paretosweep import terminal
    from paretosweep.api import sweeps

    with terminal.live_progress() as listener:
        front = sweeps.fill(sweep, models, where=where or (), listener=listener)
    terminal.show_front(front, as_json=as_json)


@app.command()
def show(sweep: Sweep, everything: All = False, as_json: Json = False) -> None:
    """Show a running, stopped or finished sweep."""
    from paretosweep import terminal
    from paretosweep.api.front import load

    terminal.show_front(load(sweep), everything, as_json)


@app.command()
def pick(
    sweep: Sweep,
    where: Where = None,
    best: Best = None,
    preference: Preference = None,
    confidence: Confidence = 0.95,
    trial: Number = None,
    save: Annotated[str | None, Option(metavar="FILE", help="Write its weights as safetensors.")] = None,
    save_pretrained: Pretrained = None,
    register: Annotated[str | None, Option(metavar="NAME", help="Put it into the MLflow model registry.")] = None,
    as_json: Json = False,
) -> None:
    """Choose a model: the knee, unless told otherwise. Bounds are certified on calibration rows."""
    from paretosweep import terminal
    from paretosweep.api.front import load

    front = load(sweep)
    notes = {}
    row = _chosen(front, trial, where, best, preference, confidence)
    if save:
        front.save(row["trial"], save)
        notes["saved"] = save
    if save_pretrained:
        front.save(row["trial"], save_pretrained, pretrained=True)
        notes["saved_pretrained"] = save_pretrained
    if register:
        notes["registered"] = front.register(row["trial"], register)
    terminal.show_pick(front, row, where or [], notes, as_json)


@app.command()
def predict(
    sweep: Sweep,
    table: Annotated[str, Argument(metavar="TABLE", help="Raw rows: CSV, TSV, Excel or Parquet.")],
    out: Annotated[str, Option(metavar="FILE", help="Where the predictions go: .csv, .parquet or .json.")],
    where: Where = None,
    best: Best = None,
    preference: Preference = None,
    confidence: Confidence = 0.95,
    trial: Number = None,
    keep: Annotated[list[str] | None, Option(metavar="COLUMN", help="Copy this column, such as an id.")] = None,
    reading: Reading = None,
) -> None:
    """Score new rows with a model of the table problem, chosen as by pick."""
    from pathlib import Path

    from paretosweep.api.front import load
    from paretosweep.front.export import encode
    from paretosweep.results.summary import certificate
    from paretosweep.store.folder import write_output

    if Path(out).resolve() == Path(table).resolve():
        raise InputError(f"--out: {out} is the table itself, which would be lost. Name another file.")
    front = load(sweep)
    row = _chosen(front, trial, where, best, preference, confidence)
    number = int(row["trial"])
    predictions = front.predict(table, number, keep=keep or (), **_changes(reading))
    write_output(out, encode(predictions, out, {"name": front.name, "trial": number}))
    print(f"Trial {number} scored {len(predictions):,} rows into {out}: {', '.join(predictions)}.")
    for line in certificate(front, row, where or []):
        print(line)


@app.command()
def export(
    sweep: Sweep,
    file: Annotated[str, Argument(metavar="FILE", help="Ends in .parquet, .csv or .json.")],
    everything: All = False,
) -> None:
    """Write the front, or all trials, to a file."""
    from paretosweep.api.front import load

    front = load(sweep)
    front.export(file, all=everything)
    print(f"Wrote {len(front.trials if everything else front.table)} rows to {file}.")


@app.command()
def compare(
    sweeps: Annotated[list[str], Argument(metavar="DIR...", help="Sweeps; the methods in each are compared too.")],
    out: Annotated[
        str, Option(metavar="FILE", help="Where the page with the overlaid fronts goes.")
    ] = "comparison.html",
    worst: Annotated[list[str] | None, Option(metavar="NAME=V,...", help="The hypervolume reference point.")] = None,
    as_json: Json = False,
) -> None:
    """Overlay sweeps or methods, and score them against one reference point."""
    from paretosweep import terminal
    from paretosweep.api import front

    comparison = front.compare(*sweeps, worst=_numbers("--worst", worst))
    comparison.report(out)
    terminal.show_comparison(comparison, out, as_json)


@app.command()
def sync(sweep: Sweep) -> None:
    """Complete a sweep's MLflow runs and exports from its records."""
    from paretosweep.api import sweeps

    print(f"{len(sweeps.sync(sweep).trials)} trials are in MLflow and in the exports.")


@app.command()
def ui(
    sweep: Annotated[str | None, Argument(metavar="[DIR]", help="Open the store that this sweep went to.")] = None,
    port: Annotated[int, Option(help="The port on 127.0.0.1.")] = 5000,
) -> None:
    """Open the MLflow UI, on loopback."""
    from paretosweep.api.front import load
    from paretosweep.tracking.ui import serve

    serve(load(sweep) if sweep else None, port, lambda url: print(f"MLflow is at {url}", flush=True))


def main() -> None:
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    command = typer.main.get_command(app)
    invoke = command.invoke

    def guarded(context: Any) -> Any:
        try:
            return invoke(context)
        except ParetosweepError as error:
            print(f"error: {redact(str(error))}", file=sys.stderr)
            sys.exit(2 if isinstance(error, InputError) else 1)
        except KeyboardInterrupt as interrupt:
            print("Stopped. What had finished is stored; the same command resumes.", file=sys.stderr)
            sys.exit(128 + getattr(interrupt, "number", 2))

    command.invoke = guarded  # type: ignore[method-assign,assignment]
    command(prog_name="paretosweep")
