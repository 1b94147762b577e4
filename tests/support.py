"""Helpers that put data into the database under test."""

import csv
import os
import uuid
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import psycopg
import pytest
from psycopg import sql

from pgfcm import server


@dataclass(frozen=True)
class Notice:
    """A lasting copy of a psycopg Diagnostic, which is valid only inside its handler."""

    severity: str
    severity_nonlocalized: str
    sqlstate: str
    message_primary: str
    message_detail: str | None
    message_hint: str | None

    @classmethod
    def of(cls, diagnostic):
        return cls(*(getattr(diagnostic, field.name) for field in fields(cls)))

    def __str__(self):
        return "\n".join(filter(None, [self.message_primary, self.message_detail, self.message_hint]))


def bindir():
    """The directory of psql, pg_dump and the server's programs."""
    return Path(os.environ.get("PGFCM_TEST_BINDIR") or server.bundled_bindir())


def unique_name(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:12]}"


def load_array(conn, name, X, **extra):
    """Create and analyze name(id int PRIMARY KEY, x1 .. xd float8), with ids from 1, and return the name.

    Each keyword adds a column of integers or floats, as in `label=y`. A flat X is one column.
    """
    X = np.asarray(X, dtype=float)
    X = X[:, None] if X.ndim == 1 else X
    columns = {"id": np.arange(1, len(X) + 1)}
    columns |= {f"x{position}": values for position, values in enumerate(X.T, 1)}
    columns |= {column: np.asarray(values) for column, values in extra.items()}

    # COPY's binary form of a row: the number of fields, then each field's size and value.
    layout, definitions = [("fields", ">i2")], []
    for column, values in columns.items():
        code, sql_type = (">f8", "float8") if values.dtype.kind == "f" else (">i4", "int")
        layout += [(f"size {column}", ">i4"), (f"value {column}", code)]
        definitions.append(sql.Identifier(column) + sql.SQL(f" {sql_type}"))
    rows = np.empty(len(X), dtype=layout)
    rows["fields"] = len(columns)
    for column, values in columns.items():
        rows[f"size {column}"] = rows.dtype[f"value {column}"].itemsize
        rows[f"value {column}"] = values

    table = sql.Identifier(name)
    conn.execute(sql.SQL("CREATE TABLE {} ({})").format(table, sql.SQL(", ").join(definitions)))
    with conn.cursor().copy(sql.SQL("COPY {} FROM STDIN (FORMAT binary)").format(table)) as copy:
        copy.write(b"PGCOPY\n\xff\r\n\0" + bytes(8) + rows.tobytes() + b"\xff\xff")
    conn.execute(sql.SQL("ALTER TABLE {0} ADD PRIMARY KEY (id); ANALYZE {0}").format(table))
    return name


def data_file(name):
    """The path of the public data set NAME.csv in PGFCM_DATA_DIR; without it, the test is skipped."""
    if not os.environ.get("PGFCM_DATA_DIR"):
        pytest.skip("PGFCM_DATA_DIR is not set")
    return Path(os.environ["PGFCM_DATA_DIR"], f"{name}.csv")


def load_csv(conn, name):
    """Load a public data set as the table `name`, and return the name.

    It has `id int PRIMARY KEY` (the row's number, unless the file has an id), then the file's columns: float8 where
    every value is a number, and text otherwise. Empty cells, NA and ? are NULL.
    """
    with data_file(name).open(newline="") as file:
        header, *rows = csv.reader(file)
    rows = [[None if cell in ("", "NA", "?") else cell for cell in row] for row in rows]
    if "id" not in header:
        header, rows = ["id", *header], [[number, *row] for number, row in enumerate(rows, 1)]
    definitions = [
        sql.Identifier(column) + sql.SQL(" int PRIMARY KEY" if column == "id" else f" {_column_type(cells)}")
        for column, cells in zip(header, zip(*rows, strict=True), strict=True)
    ]
    table = sql.Identifier(name)
    conn.execute(sql.SQL("CREATE TABLE {} ({})").format(table, sql.SQL(", ").join(definitions)))
    with conn.cursor().copy(sql.SQL("COPY {} FROM STDIN").format(table)) as copy:
        for row in rows:
            copy.write_row(row)
    conn.execute(sql.SQL("ANALYZE {}").format(table))
    return name


def _column_type(cells):
    try:
        np.array([cell for cell in cells if cell is not None], dtype=float)
    except ValueError:
        return "text"
    return "float8"


def has_pgvector(conn):
    """Whether the server has a pgvector, and this processor can run it."""
    if not conn.execute("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'").fetchone():
        return False
    return bool(os.environ.get("PGFCM_TEST_DSN")) or server.runs_pgvector(bindir())


def require_pgvector(conn):
    """Create the extension `vector` in public, or skip the test where the server lacks it."""
    if not has_pgvector(conn):
        pytest.skip("the server has no pgvector that runs on this processor")
    try:
        conn.execute("CREATE EXTENSION IF NOT EXISTS vector SCHEMA public")
    except psycopg.errors.InsufficientPrivilege:
        pytest.skip("the test role may not create the extension vector")


def require_vector_backend(conn):
    """The same for a version that has the functions for a pass."""
    require_pgvector(conn)
    if conn.execute("SELECT to_regproc('public.vector_concat') IS NULL").fetchone()[0]:
        pytest.skip("the server's pgvector is older than 0.7")
