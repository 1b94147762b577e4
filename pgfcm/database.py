"""Reaches the database through whatever the user has, and decides who commits.

A connection is the caller's, and so is its transaction. An engine or a URI is only a way to connect, so each
request gets a connection and commits.
"""

import json
import logging
import sys
import traceback
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import psycopg
from psycopg import sql
from psycopg.abc import Params
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import Diagnostic
from psycopg.pq import TransactionStatus
from psycopg.rows import dict_row, tuple_row

from pgfcm.errors import Error, FitWarning

if TYPE_CHECKING:
    import sqlalchemy

Connection = psycopg.Connection[Any]
Connectable: TypeAlias = "Connection | str | sqlalchemy.Engine | sqlalchemy.Connection | Database"
Query = str | sql.SQL | sql.Composed
Row = dict[str, Any]

# Whatever the session's own settings, text, dates and numbers must arrive whole.
SETTINGS = {"client_encoding": "UTF8", "DateStyle": "ISO", "IntervalStyle": "postgres", "extra_float_digits": "3"}

logger = logging.getLogger("pgfcm")


class Database:
    """A connection for the length of one request, which is one transaction or a savepoint in the caller's."""

    def __init__(self, conn: Connection) -> None:
        self.conn = conn

    def cursor(self) -> psycopg.Cursor[tuple[Any, ...]]:
        """A plain cursor, whatever factories the connection has."""
        return psycopg.Cursor(self.conn, row_factory=tuple_row)

    # Nothing is prepared: a pooler would hand the statement to another client, and a refit may change its columns.
    def execute(self, query: Query, parameters: Params | None = None) -> psycopg.Cursor[tuple[Any, ...]]:
        return self.cursor().execute(query, parameters, prepare=False)

    def rows(self, query: Query, parameters: Params | None = None) -> list[Row]:
        return psycopg.Cursor(self.conn, row_factory=dict_row).execute(query, parameters, prepare=False).fetchall()

    def value(self, query: Query, parameters: Params | None = None) -> Any:
        return self.execute(query, parameters).fetchall()[0][0]

    def relation(self, name: str) -> sql.Identifier:
        """A table or a view that is named as in SQL."""
        query = """SELECT nspname, relname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
                   WHERE pg_class.oid = %s::regclass"""
        return sql.Identifier(*self.execute(query, [name]).fetchall()[0])

    def columns(self, relation: sql.Identifier) -> dict[str, str]:
        """The type of each column that the role may read."""
        query = """SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
                   WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped
                     AND has_column_privilege(attrelid, attnum, 'SELECT') ORDER BY attnum"""
        return dict(self.execute(query, [relation.as_string(self.conn)]).fetchall())

    def set_locally(self, settings: Mapping[str, object]) -> None:
        """For this transaction only, so that nothing stays on a pooled server."""
        calls = (sql.SQL("pg_catalog.set_config({}, {}, true)").format(name, str(v)) for name, v in settings.items())
        self.execute(sql.SQL("SELECT ") + sql.SQL(", ").join(calls))

    def undone(self) -> Any:
        """A block that leaves nothing in the database."""
        return self.conn.transaction(force_rollback=True)


@contextmanager
def connect(target: Connectable) -> Iterator[Database]:
    """One request, all or nothing."""
    if isinstance(target, Database):
        yield target
        return
    with _relaying_notices() as relay, ExitStack() as stack:
        conn, settings = _connection(target, stack)
        conn.add_notice_handler(relay)
        stack.callback(conn.remove_notice_handler, relay)
        db, callers = Database(conn), {}
        if not conn.autocommit or conn.info.transaction_status != TransactionStatus.IDLE:
            # The query also begins the caller's transaction, without which the block below would commit.
            callers = {name: conn.info.parameter_status(name) for name in SETTINGS}
            callers["extra_float_digits"] = db.value("SELECT pg_catalog.current_setting('extra_float_digits')::int")
        with conn.transaction():
            db.set_locally(SETTINGS | settings)
            yield db
            if callers:
                db.set_locally({name: value for name, value in callers.items() if value is not None})


def _connection(target: Any, stack: ExitStack) -> tuple[Connection, dict[str, str]]:
    """A psycopg connection, and any settings that make it act as the target does."""
    if isinstance(target, psycopg.Connection):
        return target, {}
    if isinstance(target, str):
        return stack.enter_context(psycopg.connect(autocommit=True, **parameters_of(target))), {}
    alchemy = sys.modules.get("sqlalchemy")
    if alchemy and isinstance(target, alchemy.Engine):
        target = stack.enter_context(target.begin())
        if target.dialect.driver == "psycopg2":
            return _twin(target, stack)
    if alchemy and isinstance(target, alchemy.Connection):
        if target.dialect.driver != "psycopg":
            raise Error(
                f"pgfcm cannot use a connection of the driver {target.dialect.driver}",
                "Create the engine with a URL that starts with postgresql+psycopg://.",
            )
        if not target.in_transaction():
            target.begin()  # or its commit() would do nothing
        return target.connection.driver_connection, {}
    raise TypeError(
        "expected a psycopg 3 connection, a SQLAlchemy engine or connection, or a URI, "
        f"not {type(target).__module__}.{type(target).__name__}"
    )


def _twin(borrowed: Any, stack: ExitStack) -> tuple[Connection, dict[str, str]]:
    """psycopg2 is the default driver of SQLAlchemy 2.0. Connect to the same place, with the same role and path."""
    info = borrowed.connection.driver_connection.info
    conn = psycopg.connect(autocommit=True, password=info.password, **info.dsn_parameters)
    settings = {name: borrowed.exec_driver_sql(f"SHOW {name}").scalar() for name in ("role", "search_path")}
    return stack.enter_context(conn), settings


def parameters_of(address: str) -> dict[str, Any]:
    """A URI, a connection string or a database's name, as libpq's keywords. The PG* variables fill in the rest."""
    if not ("=" in address or "://" in address):
        return {"dbname": address} if address else {}
    scheme, _, rest = address.partition("://")
    if scheme.startswith("postgresql+"):  # SQLAlchemy's way to name a driver
        address = f"postgresql://{rest}"
    # libpq quotes the part that it cannot parse, and a host or port that it cannot use: pieces of a password.
    invalid = Error(
        "that is not a valid connection string",
        "Write postgresql://user@host:5432/database or 'host=... dbname=...'. In a URI, percent-encode any "
        "@, / or % of a password, or leave it to PGPASSWORD or ~/.pgpass.",
    )
    try:
        parameters = conninfo_to_dict(address)
    except psycopg.ProgrammingError:
        raise invalid from None
    is_uri = address.startswith(("postgresql://", "postgres://"))
    if is_uri and any("@" in str(parameters.get(part)) for part in ("host", "port", "dbname")):
        raise invalid
    return parameters


def strict_json(value: object) -> Any:
    """The value in JSON's own types: arrays are lists, dates and decimals are strings, and NaN is null."""
    text = json.dumps(value, default=lambda other: other.tolist() if hasattr(other, "tolist") else str(other))
    return json.loads(text, parse_constant=lambda constant: None)


def json_text(value: object) -> str:
    """JSON for the server. Non-ASCII text is not escaped, since a SQL_ASCII database refuses that."""
    return json.dumps(strict_json(value), ensure_ascii=False)


@contextmanager
def _relaying_notices() -> Iterator[Any]:
    """psycopg drops what the server says. This handler logs NOTICEs, and makes WARNINGs Python's own."""
    warned = []

    def relay(notice: Diagnostic) -> None:
        text = "\n".join(filter(None, [notice.message_primary, notice.message_detail, notice.message_hint]))
        if notice.severity_nonlocalized == "WARNING":
            warned.append(text)
        else:
            logger.info("%s", text)

    yield relay
    for text in warned:  # out here, because psycopg swallows a handler's exception, as from `-W error`
        files = (Path(frame.f_code.co_filename) for frame, _ in traceback.walk_stack(sys._getframe()))
        ours = [file.is_relative_to(Path(__file__).parent) or file.name == "contextlib.py" for file in files]
        warnings.warn(text, FitWarning, stacklevel=[*ours, False].index(False) + 1)
