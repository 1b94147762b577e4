"""Writes every input row, in order, with its results."""

import re
import shutil
import sys
from pathlib import Path

import duckdb
from psycopg import sql
from psycopg.postgres import types

from pgfcm.database import Database
from pgfcm.errors import Error
from pgfcm.files import among
from pgfcm.files.cells import CODE, NUMBERLIKE
from pgfcm.files.names import unique_names
from pgfcm.files.output import replacing
from pgfcm.files.sheet import Column, Sheet, identifier, literal, new_sheet, read_csv
from pgfcm.files.workbook import write_workbook

DECIMAL_DIGITS = 38  # Parquet's limit
LINE_BYTES = 1 << 21  # the longest that DuckDB expects
# The types that keep their kind in Parquet and in a workbook; a column of any other is written as text.
TYPES = {
    types["bool"].oid: "boolean",
    types["int2"].oid: "bigint",
    types["int4"].oid: "bigint",
    types["int8"].oid: "bigint",
    types["float4"].oid: "float8",
    types["float8"].oid: "float8",
    types["numeric"].oid: "numeric",
    types["date"].oid: "date",
    types["timestamp"].oid: "timestamp",
    types["timestamptz"].oid: "timestamptz",
}
WORKBOOK_TYPES = r"BOOLEAN|\w*INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(\d+,\d+\)|DATE|TIMESTAMP(_[MN]?S)?"  # in DuckDB
# By type, the cells that it would change: codes such as 007, more digits than a float has, NaN, and days that
# are not from the years 1 to 9999. One such cell keeps its column text.
_ODD_DAY = ".*infinity|.* BC|[0-9]{5}.*"
INEXACT = {
    "bigint": CODE,
    "float8": f"{CODE}|[-+]?[0-9]{{16,}}",
    "numeric": f"{CODE}|.*[a-z].*",
    **dict.fromkeys(["date", "timestamp", "timestamptz"], _ODD_DAY),
}


def write_sheet(db: Database, sheet: Sheet, results: sql.Composed, path: Path | None) -> None:
    """Write a file's rows beside the query `results`, which has a row for each. No path is standard output."""
    added, _ = _fetch(db, results, sheet, "results")
    _write(sheet, added, path, "POSITIONAL JOIN results")


def write_query(db: Database, query: sql.Composed, results: int, path: Path | None) -> int:
    """Write the rows of a query whose last columns are results, and return their number."""
    with new_sheet("the results") as sheet:
        columns, sheet.rows = _fetch(db, query, sheet, "cells")
        sheet.columns = columns[:-results]
        _write(sheet, columns[-results:], path)
        return sheet.rows


def _write(sheet: Sheet, added: list[Column], path: Path | None, join: str = "") -> None:
    sheet.limit_memory(whole_row_groups=True)
    taken = [column.name for column in added]
    titles = [f"source_{column.name}" if among(column.name, taken) else column.name for column in sheet.columns]
    columns = dict(zip(unique_names(titles, taken), sheet.columns, strict=True))
    target = path or sheet.scratch / "printed.csv"
    suffix = target.suffix.lower()
    try:
        with replacing(target) as draft:
            if suffix in (".csv", ".tsv"):
                # The cells stay as the file had them, and the results follow its dialect.
                values = {_defuse_name(name): _defuse(f"{column.cell}::VARCHAR") for name, column in columns.items()}
                values |= {
                    c.name: _defuse(c.cell) if c.type == "text" else f"replace({c.cell}, '.', '{sheet.decimal}')"
                    for c in added
                }
                delimiter = "\t" if suffix == ".tsv" else ";" if sheet.delimiter == ";" else ","
                query = _select(values, f"cells {join}")
                sheet.db.execute(f"COPY ({query}) TO {literal(draft)} (FORMAT csv, DELIMITER {literal(delimiter)})")
            else:
                values = _typed(sheet, columns) | {c.name: f"{c.cell}::{c.type}" for c in added}
                _write_typed(sheet, values, f"{sheet.data} {join}", draft)
    except duckdb.Error as error:
        raise Error(f"cannot write {path or 'the results'}: {str(error).splitlines()[0]}") from error
    if path is None:
        with target.open("rb") as file:
            shutil.copyfileobj(file, sys.stdout.buffer)


def _fetch(db: Database, query: sql.Composed, sheet: Sheet, view: str) -> tuple[list[Column], int]:
    """Copy a query's rows to disk, and show them in the sheet's database as `view`."""
    columns = []
    for position, described in enumerate(db.execute(query + sql.SQL(" LIMIT 0")).description or []):
        cell = f"{view}_{position}"
        columns.append(Column(described.name, TYPES.get(described.type_code, "text"), cell, cell))
    path, longest, cursor = sheet.scratch / f"{view}.csv", LINE_BYTES, db.cursor()
    # The leading constant keeps a row of NULLs from being an empty line.
    statement = sql.SQL("COPY (SELECT 0, * FROM ({}) AS rows) TO STDOUT (FORMAT csv)").format(query)
    with cursor.copy(statement) as copy, path.open("wb") as file:
        for row in copy:
            longest = max(longest, file.write(row))
    cells = [column.cell for column in columns]
    options = f"allow_quoted_nulls = false, max_line_size = {longest + 1}, buffer_size = {4 * longest}"
    sheet.db.execute(
        f"CREATE VIEW {view} AS SELECT {', '.join(cells)} FROM {read_csv(path, ['_', *cells], ',', options)}"
    )
    return columns, cursor.rowcount


def _select(values: dict[str, str], rows: str) -> str:
    return f"SELECT {', '.join(f'{value} AS {identifier(name)}' for name, value in values.items())} FROM {rows}"


def _typed(sheet: Sheet, columns: dict[str, Column]) -> dict[str, str]:
    """Each column's value in its own type if that changes no cell, and else as the text that it is."""
    if sheet.has_types:
        return {name: column.cell for name, column in columns.items()}
    types = ", ".join(map(_exact_type, columns.values()))
    found = sheet.db.execute(f"SELECT {types} FROM {sheet.data}").fetchall()[0]
    return {
        name: f"({column.value})::{type}" if type else column.cell
        for (name, column), type in zip(columns.items(), found, strict=True)
    }


def _exact_type(column: Column) -> str:
    """An aggregate that gives the column's type in DuckDB, or NULL for text."""
    if column.type not in INEXACT:
        return "NULL" if column.type == "text" else literal(column.type)
    value, type = column.value, literal(column.type)
    if column.type == "numeric":
        whole = f"coalesce(max(length(ltrim(split_part({value}, '.', 1), '+-'))), 0)"
        scale = f"coalesce(max(length(split_part({value}, '.', 2))), 0)"
        type = (
            f"CASE WHEN {whole} + {scale} <= {DECIMAL_DIGITS} THEN 'DECIMAL({DECIMAL_DIGITS}, ' || {scale} || ')' END"
        )
    changed = f"bool_or(regexp_full_match({value}, {literal(INEXACT[column.type])}))"
    return f"CASE WHEN {changed} THEN NULL ELSE {type} END"


def _write_typed(sheet: Sheet, values: dict[str, str], rows: str, path: Path) -> None:
    if path.suffix.lower() == ".parquet":
        sheet.db.execute(f"COPY ({_select(values, rows)}) TO {literal(path)} (FORMAT parquet)")
        return
    # A workbook has no time zones, lists or the like.
    kinds = (kind for _, kind, *_ in sheet.db.execute(f"DESCRIBE {_select(values, rows)}").fetchall())
    values = {
        name: value if re.fullmatch(WORKBOOK_TYPES, kind) else f"({value})::VARCHAR"
        for (name, value), kind in zip(values.items(), kinds, strict=True)
    }
    write_workbook(list(values), iter(sheet.db.execute(_select(values, rows)).fetchone, None), path, sheet.scratch)


def _defuse(text: str) -> str:
    """A spreadsheet runs a CSV cell that starts with = + - or @. An apostrophe in front keeps it text."""
    number = literal(f"-|{NUMBERLIKE}")
    return rf"""CASE WHEN NOT regexp_matches({text}, '^\s*[-=+@]') THEN {text}
                     WHEN regexp_full_match(trim({text}), {number}) THEN {text} ELSE '''' || {text} END"""


def _defuse_name(name: str) -> str:
    return f"'{name}" if name.startswith(tuple("-=+@")) else name
