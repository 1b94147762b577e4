"""Streams a Sheet into a PostgreSQL table, by COPY and in bounded memory."""

import json
import re
import select
import unicodedata
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import psycopg
from psycopg import sql

from pgfcm.database import Database
from pgfcm.errors import Error
from pgfcm.files import among, encoding
from pgfcm.files.names import NAME_BYTES, clip, unique_names
from pgfcm.files.sheet import MOST_COLUMNS, Sheet

MARKER = "Loaded by pgfcm, which replaces it when the file is loaded again."  # the table's comment

Progress = Callable[[int], None]  # is told how many rows have gone


class NameTakenError(Error):
    """The table's name belongs to something that a load did not create."""


@dataclass(frozen=True)
class Table:
    """A table whose identity column `key` numbers the rows of a Sheet."""

    schema: str
    name: str
    key: str
    rows: int

    @property
    def identifier(self) -> sql.Identifier:
        return sql.Identifier(self.schema, self.name)


def table_name(path: Path) -> str:
    """A name that needs no quotes in SQL: `Sales 2024.csv` gives sales_2024."""
    stem = Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem
    name = re.sub(r"\W+", "_", unicodedata.normalize("NFC", stem).lower()).strip("_") or "data"
    return clip(f"data_{name}" if name[0].isdigit() else name, NAME_BYTES)


def load(
    db: Database,
    sheet: Sheet,
    name: str,
    schema: str | None = None,
    progress: Progress = lambda rows: None,
    marker: str = MARKER,
    remark: str = "",
) -> Table:
    """Create the table, or replace one whose comment starts with `marker`. `pg_temp` is a schema too."""
    if len(sheet.columns) > MOST_COLUMNS:
        raise sheet.too_wide()
    names = [column.name for column in sheet.columns]
    (key,) = unique_names(["row_number" if among("id", names) else "id"], taken=names)
    table = Table(schema or _current_schema(db), name, key, sheet.rows)
    _make_empty(db, table, sheet, marker)
    db.execute(sql.SQL("COMMENT ON TABLE {} IS {}").format(table.identifier, marker + remark))
    try:
        _copy(db, table, sheet, progress)
    except psycopg.errors.ProgramLimitExceeded as error:
        raise sheet.too_wide() from error
    except psycopg.DataError as error:
        raise Error(f"cannot load {sheet.name}: {error.diag.message_primary}", error.diag.context) from error
    # Rows that the user adds later continue the numbering.
    restart = "SELECT setval(pg_get_serial_sequence(%s, %s), %s, false)"
    db.execute(restart, [table.identifier.as_string(db.conn), key, table.rows + 1])
    return table


def as_query(sheet: Sheet, key: str) -> sql.Composed:
    """The rows within a query's own text, numbered in `key`, for a database in which no table can be made."""
    values = ", ".join(f"({column.value})::VARCHAR" for column in sheet.columns)
    rows = sheet.db.execute(f"SELECT row_number() OVER (), {values} FROM {sheet.data}").fetchall()
    fields = [sql.SQL("(cells ->> 0)::bigint AS {}").format(sql.Identifier(key))]
    for place, column in enumerate(sheet.columns, 1):
        fields.append(sql.SQL(f"(cells ->> {place})::{column.type} AS {{}}").format(sql.Identifier(column.name)))
    text = json.dumps(rows, ensure_ascii=False)
    return sql.SQL("SELECT {} FROM json_array_elements({}) AS cells").format(sql.SQL(", ").join(fields), text)


def _current_schema(db: Database) -> str:
    # For a role named pgfcm, the path starts with the product's own schema.
    if not (schemas := db.value("SELECT array_remove(current_schemas(false), 'pgfcm')")):
        raise Error("there is no schema in the search path to load the rows into", "Name one with the option schema.")
    return str(schemas[0])


def _make_empty(db: Database, table: Table, sheet: Sheet, marker: str) -> None:
    qualified = table.identifier.as_string(db.conn)
    if not db.value("SELECT pg_try_advisory_xact_lock(hashtext('pgfcm load'), hashtext(%s))", [qualified]):
        raise Error(f"another session is loading {table.schema}.{table.name}", "Try again when it has finished.")
    found = db.execute(
        """SELECT starts_with(obj_description(oid, 'pg_class'), %s) AND pg_get_userbyid(relowner) = current_user,
                  (SELECT (array_agg(attname::text ORDER BY attnum), array_agg(atttypid::regtype ORDER BY attnum))
                          = (%s::text[], %s::regtype[])
                   FROM pg_attribute WHERE attrelid = pg_class.oid AND attnum > 0 AND NOT attisdropped)
           FROM pg_class WHERE oid = to_regclass(%s)""",
        [
            marker,
            [table.key, *(column.name for column in sheet.columns)],
            ["bigint", *(column.type for column in sheet.columns)],
            qualified,
        ],
    ).fetchone()
    if found:
        ours, same_columns = found
        if not ours:
            raise NameTakenError(
                f"{table.schema}.{table.name} already exists, and you did not load it with pgfcm",
                "Give the file's table another name with --table.",
            )
        if same_columns:  # views, indexes and grants stay
            db.execute(sql.SQL("TRUNCATE {}").format(table.identifier))
            return
        db.execute(sql.SQL("DROP TABLE {}").format(table.identifier))
    definitions = [sql.SQL("{} bigint GENERATED BY DEFAULT AS IDENTITY").format(sql.Identifier(table.key))]
    definitions += [sql.Identifier(column.name) + sql.SQL(f" {column.type}") for column in sheet.columns]
    db.execute(sql.SQL("CREATE TABLE {} ({})").format(table.identifier, sql.SQL(", ").join(definitions)))


def _copy(db: Database, table: Table, sheet: Sheet, progress: Progress) -> None:
    if sheet.in_memory:
        format, blocks = "binary", encoding.binary_blocks(sheet)
    else:
        format, blocks = "csv", encoding.csv_blocks(sheet)
    # FREEZE saves the first reader from rewriting every page.
    statement = sql.SQL(f"COPY {{}} FROM STDIN (FORMAT {format}, FREEZE)").format(table.identifier)
    with db.cursor().copy(statement) as copy, closing(blocks):
        sent = 0
        for block, rows in blocks:
            copy.write(block)
            while db.conn.pgconn.flush():  # or libpq would queue all that the server has not yet taken
                select.select([], [db.conn.fileno()], [], 0.1)
            sent += rows
            progress(sent)
