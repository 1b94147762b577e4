"""Which server a command talks to."""

import getpass
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import platformdirs
import psycopg
import typer

from pgfcm import lifecycle
from pgfcm.cli import terminal
from pgfcm.database import Connection, parameters_of
from pgfcm.errors import Error
from pgfcm.model import Model
from pgfcm.server import Server

Database = Annotated[
    str | None,
    typer.Option("--dbname", "-d", metavar="DATABASE", help="A database name, URI or connection string, as for psql."),
]
Embedded = Annotated[bool, typer.Option("--embedded", help="Use the PostgreSQL that comes with pgfcm.")]


def home_server() -> Server:
    return Server(os.environ.get("PGFCM_HOME") or platformdirs.user_data_path("pgfcm"))


def program() -> str:
    """How the user can run pgfcm again, for the commands that it suggests."""
    path = Path(sys.argv[0])
    if path.name == "__main__.py":
        return "python -m pgfcm"
    if path.name != "pgfcm" or str(path.parent) in os.get_exec_path():
        return "pgfcm"
    return shlex.quote(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path))


@dataclass(frozen=True)
class Target:
    database: str | None
    embedded: bool

    def __post_init__(self) -> None:
        if self.embedded and self.database is not None:
            raise Error("-d and --embedded name two different servers", "Give one of them.")

    @classmethod
    def for_source(cls, file: Path | None, database: str | None, embedded: bool) -> "Target":
        """A file goes to the embedded server unless -d is given."""
        return cls(database, embedded or (file is not None and database is None))

    def suggest(self, command: str, *arguments: str) -> str:
        """A command line for the same server. A connection string may hold a password, so it is not repeated."""
        server = ["--embedded"] if self.embedded else [] if self.database is None else ["-d", "DATABASE"]
        return f"{program()} {shlex.join([command, *arguments, *server])}"

    def connect(self) -> Connection:
        """An autocommit connection whose notices go to the terminal."""
        conn = _connect_embedded() if self.embedded else _connect(self.parameters())
        conn.add_notice_handler(terminal.show_notice)
        return conn

    def open(self, install: bool = False) -> Connection:
        """A connection to a database that has pgfcm. Only the embedded one gets it without being asked."""
        conn = self.connect()
        try:
            found = lifecycle.status(conn)
            if not (found.installed or install or self.embedded):
                raise Error(f'pgfcm is not installed in "{conn.info.dbname}"', f"Run: {self.suggest('install')}")
            if not found.installed or (self.embedded and found.version != found.package_version):
                lifecycle.install(conn)
                terminal.say(f"Installed pgfcm {found.package_version}.")
        except BaseException:
            conn.close()
            raise
        return conn

    @contextmanager
    def open_model(self, name: str) -> Iterator[Model]:
        """A model on this server. One that is not there may be where `run` puts a file's."""
        with self.open() as conn:
            if not (self.embedded or conn.execute("SELECT FROM pgfcm.models WHERE name = %s", [name]).rowcount):
                raise Error(
                    f'there is no model "{name}" in "{conn.info.dbname}"',
                    "`pgfcm models` lists them. For a model that `pgfcm run FILE` made without -d, give --embedded.",
                )
            yield Model(conn, name)

    def parameters(self) -> dict[str, Any]:
        return parameters_of(self.database or "")


def _connect_embedded() -> Connection:
    server = home_server()
    started = server.start()
    server.create_pgvector()
    state = f" (started; `{program()} server stop` stops it)" if started else ""
    terminal.say(f"Using the embedded PostgreSQL in {server.directory}{state}")
    return server.connect(autocommit=True, fallback_application_name="pgfcm")


def _connect(parameters: dict[str, Any]) -> Connection:
    try:
        conn = psycopg.connect(autocommit=True, **{"fallback_application_name": "pgfcm", **parameters})
    except psycopg.OperationalError as error:
        if error.pgconn and error.pgconn.needs_password and sys.stdin.isatty() and "password" not in parameters:
            return _connect(parameters | {"password": getpass.getpass()})
        cause = str(error).removeprefix("connection failed: ").removeprefix("connection is bad: ").partition("\n")[0]
        raise Error(
            f"cannot connect to PostgreSQL: {cause}",
            "Name your database with -d or the PG* variables, or give --embedded to use the one that comes with pgfcm.",
        ) from None
    terminal.say(f'Using the database "{conn.info.dbname}" at {conn.info.host}:{conn.info.port} as {conn.info.user}')
    return conn
