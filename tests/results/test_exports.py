import json

import duckdb
import pandas as pd
import pyarrow.parquet as pq
import pytest


def test_exports_hold_the_same_values(front, cli):
    for name, read in (("x.parquet", pd.read_parquet), ("x.CSV", pd.read_csv), ("x.json", pd.read_json)):
        cli("export", front.records.folder.root, name, "--all")
        assert read(name)["val_a"].tolist() == pytest.approx(front.trials["val_a"].tolist(), rel=1e-12)
    assert ".parquet, .csv or .json" in cli("export", front.records.folder.root, "x.xlsx", code=2)
    assert len(json.loads(cli("show", front.records.folder.root, "--json"))["front"]) == len(front.table)


def test_duckdb_reads_the_files(front):
    root = front.records.folder.root
    assert duckdb.sql(f"select count(*) from '{root}/trials.parquet' where on_front").fetchall()[0][0] == len(
        front.table
    )
    about = json.loads(pq.read_schema(f"{root}/front.parquet").metadata[b"paretosweep"])
    assert (about["format_version"], about["directions"], about["worst"]) == (
        2,
        {"a": "min", "b": "min"},
        front.worst,
    )
