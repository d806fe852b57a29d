"""Tables as Parquet, CSV or JSON."""

import io
import json
from collections.abc import Mapping
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from paretosweep.errors import InputError


def to_parquet(table: pd.DataFrame, metadata: Mapping[str, Any]) -> bytes:
    arrow = pa.Table.from_pandas(table, preserve_index=False)
    sink = io.BytesIO()
    described = arrow.schema.metadata | {b"paretosweep": json.dumps(metadata).encode()}
    pq.write_table(arrow.replace_schema_metadata(described), sink)
    return sink.getvalue()


def _as_text(cell: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running a cell as a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip(" ").startswith(tuple("=+-@\t\r"))
    return f"'{cell}" if is_formula else cell


def to_csv(table: pd.DataFrame) -> bytes:
    texts = {name: table[name].map(_as_text) for name in table.select_dtypes(exclude=["number", "bool"])}
    return table.assign(**texts).rename(columns=_as_text).to_csv(index=False).encode()


def to_records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Rows in JSON's types, with every digit kept, and null for what is missing or not finite."""
    dates = {name: table[name].map(pd.Timestamp.isoformat) for name in table.select_dtypes("datetimetz")}
    plain = table.assign(**dates).replace([float("inf"), float("-inf")], float("nan"))
    return pa.Table.from_pandas(plain, preserve_index=False).to_pylist()


def encode(table: pd.DataFrame, name: str, metadata: Mapping[str, Any]) -> bytes:
    """The table in the format that the file name's ending asks for."""
    match name.lower().rpartition(".")[2]:
        case "parquet":
            return to_parquet(table, metadata)
        case "csv":
            return to_csv(table)
        case "json":
            return json.dumps(to_records(table), indent=1).encode()
    raise InputError(f"{name!r} does not name a format. End it in .parquet, .csv or .json.")
