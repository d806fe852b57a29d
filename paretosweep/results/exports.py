"""The files in a sweep's folder that derive from its records."""

import pandas as pd

from paretosweep.front.export import to_parquet
from paretosweep.job.yaml_text import to_yaml
from paretosweep.results.report import sweep_report
from paretosweep.results.sweep import SweepResults
from paretosweep.results.table import parquet_column
from paretosweep.store.header import Header
from paretosweep.store.records import Records


def write_exports(sweep: SweepResults) -> None:
    write_job(sweep.records, sweep.header)
    write_tables(sweep)
    write_report(sweep)


def write_report(sweep: SweepResults) -> None:
    sweep.records.folder.write("report.html", sweep_report(sweep).encode())


def write_job(records: Records, header: Header) -> None:
    records.folder.write("job.yaml", to_yaml(header.job).encode())


def write_tables(sweep: SweepResults) -> None:
    tables = {"trials": sweep.trials, "front": sweep.table}
    settings = sweep.tuning["settings"] if sweep.tuning else []
    if settings:
        tables["tuning"] = pd.DataFrame({key: parquet_column([row[key] for row in settings]) for key in settings[0]})
    for name, table in tables.items():
        sweep.records.folder.write(f"{name}.parquet", to_parquet(table, sweep.metadata))


def write_study(records: Records) -> None:
    """The Optuna study and its summary, if the sweep has a search."""
    header = records.header()
    if header is None or not header.job["tune"]:
        return
    from paretosweep.planning.tuning import stored_study  # Optuna takes a while to import

    study, settings = stored_study(header, records.trials())
    records.folder.write("optuna.db", study.database(settings))
    records.folder.write_json("tuning.json", study.summary(settings))
