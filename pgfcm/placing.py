"""Places rows in a model's clusters, and leaves nothing in the database.

`pgfcm.assign` does it fastest, but into a table. Where none can be made, as on a standby, `pgfcm.predict_row` does.
"""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from psycopg import sql

from pgfcm.calls import call
from pgfcm.database import Database, Row
from pgfcm.errors import Error
from pgfcm.explaining import columns_of
from pgfcm.files import among, loading, spelling
from pgfcm.files.names import unique_names
from pgfcm.files.sheet import Column, Sheet, literal
from pgfcm.levels import Levels, levels_of
from pgfcm.model import Model
from pgfcm.results import OUTCOMES, Results, table_of

PLACE = "pgfcm_row"


@contextmanager
def place_sheet(db: Database, model: Model, sheet: Sheet) -> Iterator[Results]:
    """The results for the rows of a file or a frame, in their order. Only their features go to the server."""
    info, used = model.info, model.columns
    needed = [row["column_name"] for row in used]
    present = [column.name for column in sheet.columns]
    if missing := [name for name in needed if not among(name, present)]:
        raise Error(f"{sheet.name} has no column {', '.join(missing)}", f"Its columns are: {', '.join(present)}.")
    sheet = replace(sheet, columns=[column for column in sheet.columns if among(column.name, needed)])
    sheet = as_fitted(sheet, used)
    with db.undone():
        if _may_write(db):
            table = loading.load(db, sheet, temporary_name(), "pg_temp")
            yield _assigned(db, info, table.identifier, table.key)
        else:
            placed = sql.SQL(f"(SELECT source.{PLACE}, placed.* FROM ({{}}) AS source, {{}} AS placed)").format(
                loading.as_query(sheet, PLACE), _predict_row(info, [column.name for column in sheet.columns])
            )
            yield _predicted(db, info, placed)


@contextmanager
def place_table(db: Database, model: Model, name: str, names: list[str]) -> Iterator[tuple[sql.Composed, int]]:
    """A query for a table's rows, by primary key, each followed by its results; and how many columns those have."""
    info, needed, source = model.info, columns_of(model), db.relation(name)
    columns = list(db.columns(source))
    cells = _of_source(columns)
    primary_key = db.value(
        """SELECT ARRAY(SELECT attname::text FROM pg_index, unnest(indkey) WITH ORDINALITY AS part (attnum, position)
                        JOIN pg_attribute USING (attnum)
                        WHERE indrelid = %s::regclass AND indisprimary AND attrelid = indrelid ORDER BY position)""",
        [name],
    )
    order = sql.SQL("ORDER BY {}" if primary_key else "").format(_of_source(primary_key))
    with db.undone():
        if _may_write(db):
            # A numbered copy gives every row one result, whatever its key.
            copy, (key,) = sql.Identifier("pg_temp", temporary_name()), unique_names([PLACE], taken=columns)
            create = "CREATE TABLE {} AS SELECT row_number() OVER ({}) AS {}, {} FROM {} AS source"
            db.execute(sql.SQL(create).format(copy, order, sql.Identifier(key), cells, source))
            results = _assigned(db, info, copy, key)
            rows = sql.SQL("{0} AS source JOIN {1} AS results USING ({2}) ORDER BY {2}").format(
                copy, results.relation, sql.Identifier(key)
            )
        else:
            used = [column for column in columns if among(column, needed)]
            results = _predicted(db, info, _predict_row(info, used))
            rows = sql.SQL("{} AS source, {} AS results {}").format(source, results.relation, order)
        results = replace(results, names=names)
        yield sql.SQL("SELECT {}, {} FROM {}").format(cells, results.select_list(), rows), len(results.fields())


@contextmanager
def place_fitted(db: Database, info: Row, table: loading.Table) -> Iterator[Results]:
    """The results for the loaded rows that a model was fitted on: those stored by row number, or else new ones."""
    stored = Results.of_table(db, table_of(db, info), info["k"]) if info["result"] else None
    with db.undone():
        yield stored if stored and stored.key == [table.key] else _assigned(db, info, table.identifier, table.key)


def _assigned(db: Database, info: Row, table: sql.Identifier, key: str) -> Results:
    """The results for a numbered table, in a temporary one that the caller rolls back."""
    name = temporary_name()
    call(db, "assign", info["name"], table.as_string(db.conn), f"pg_temp.{name}", key=[key])
    return Results.of_table(db, sql.Identifier("pg_temp", name), info["k"])


def temporary_name() -> str:
    return f"pgfcm_{uuid.uuid4().hex}"


def _may_write(db: Database) -> bool:
    query = """SELECT current_setting('transaction_read_only') = 'off'
                      AND has_database_privilege(current_database(), 'TEMPORARY')"""
    return bool(db.value(query))


def _of_source(columns: list[str]) -> sql.Composed:
    return sql.SQL(", ").join(sql.Identifier("source", column) for column in columns)


def _predict_row(info: Row, columns: list[str]) -> sql.Composed:
    """The call for one row of `source`."""
    row = sql.SQL("(SELECT to_jsonb(features.*) FROM (SELECT {}) AS features)").format(_of_source(columns))
    return sql.SQL("pgfcm.predict_row({}, {})").format(info["name"], row)


def _predicted(db: Database, info: Row, relation: sql.Composable) -> Results:
    # As `assign` does, it gives no memberships for a crisp model. The result table shows whether this is one.
    query = "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(%s)"
    kept = [name for (name,) in db.execute(query, [info["result"]])] or OUTCOMES
    outcomes = [name for name in OUTCOMES if name in kept and name != "imputed"]
    return Results(relation, [PLACE], outcomes, info["k"], sql.Identifier(PLACE), is_numbered=True)


def as_fitted(sheet: Sheet, used: list[Row]) -> Sheet:
    """The sheet with the types that a model expects of the columns that it has `used`, where the values leave room.

    A category is text, even where this sheet has numbers or dates. A column without values fits any type.
    """
    present = [column.name for column in sheet.columns]
    levels = levels_of(used, present)
    # DuckDB has no type for money.
    types = {spelling(row["column_name"], present): row["type"].replace("money", "numeric") for row in used}

    def adapted(column: Column) -> Column:
        if column.name in levels:
            return _as_text(sheet, column, levels[column.name])
        if column.name in types and column.type == "text" and _is_empty(sheet, column):
            nothing = f"NULL::{types[column.name]}"
            return Column(column.name, types[column.name], nothing, nothing)
        return column

    return replace(sheet, columns=list(map(adapted, sheet.columns)))


def _is_empty(sheet: Sheet, column: Column) -> bool:
    return not sheet.db.execute(f"FROM {sheet.data} WHERE ({column.value}) NOTNULL LIMIT 1").fetchall()


def _as_text(sheet: Sheet, column: Column, levels: Levels) -> Column:
    value = f"({column.value})::VARCHAR"
    texts = sheet.db.execute(f"SELECT DISTINCT {value} FROM {sheet.data} WHERE {value} NOTNULL").fetchall()
    cases = [
        f"WHEN {literal(text)} THEN {literal(level)}"
        for (text,) in texts
        if (level := levels.match(text, column.type == "text")) != text
    ]
    return replace(column, type="text", value=f"CASE {value} {' '.join(cases)} ELSE {value} END" if cases else value)
