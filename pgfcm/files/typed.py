"""The columns of Parquet files and data frames, which come with their types."""

import re
from collections.abc import Iterable

from pgfcm.files.sheet import Column, Sheet, identifier

# From DuckDB's types to PostgreSQL's. Any other becomes text.
TYPES = {
    "BOOLEAN": "boolean",
    "U?(TINY|SMALL)INT|U?INTEGER|BIGINT": "bigint",
    "FLOAT|DOUBLE": "float8",
    r"UBIGINT|U?HUGEINT|DECIMAL\(\d+,\d+\)": "numeric",
    "DATE": "date",
    "TIMESTAMP(_[MN]?S)?": "timestamp",
    r"TIMESTAMP(_NS)? WITH TIME ZONE|TIMESTAMPTZ_NS": "timestamptz",
    "INTERVAL": "interval",
    r"(FLOAT|DOUBLE)\[\d*\]": "float8[]",
}


def typed_columns(sheet: Sheet, names: Iterable[str]) -> list[Column]:
    """The columns of the view `cells`, under these names."""
    columns = []
    for name, (title, kind, *_) in zip(names, sheet.db.execute("DESCRIBE cells").fetchall(), strict=True):
        type = next((type for pattern, type in TYPES.items() if re.fullmatch(pattern, kind)), "text")
        value = cell = f"cells.{identifier(title)}"
        if type == "float8[]":
            value = f"translate({cell}::VARCHAR, '[]', '{{}}')"
        elif type == "text":
            value = f"replace({cell}::VARCHAR, chr(0), '')"
        columns.append(Column(name, type, cell, value))
    return columns
