"""Commands that look after the installation and the embedded server."""

import os
import shutil
import subprocess
import sys
from dataclasses import asdict
from typing import Annotated

import typer
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from pgfcm import lifecycle
from pgfcm.cli import display, terminal
from pgfcm.cli.connection import Database, Embedded, Target, home_server
from pgfcm.cli.options import Json
from pgfcm.errors import Error
from pgfcm.server import bundled_bindir


def install(
    extension: Annotated[bool, typer.Option("--extension", help="Use CREATE EXTENSION, not the plain script.")] = False,
    database: Database = None,
    embedded: Embedded = False,
) -> None:
    """Install pgfcm in a database.

    The plain script needs no superuser and no access to the server's files. It is safe to run again.

    \b
    Examples:
      pgfcm install -d postgresql://me@db.example.com/shop
      PGDATABASE=shop pgfcm install --extension
    """
    with Target(database, embedded).connect() as conn:
        lifecycle.install(conn, extension=extension)
        print(f"pgfcm {lifecycle.status(conn).version} is installed.")


def upgrade(database: Database = None, embedded: Embedded = False) -> None:
    """Bring a database up to this version of pgfcm, keeping its models."""
    with Target(database, embedded).connect() as conn:
        before = lifecycle.status(conn).version
        lifecycle.upgrade(conn)
        after = lifecycle.status(conn).version
        print(f"pgfcm {after} is up to date." if before == after else f"Upgraded pgfcm from {before} to {after}.")


def uninstall(
    force: Annotated[bool, typer.Option("--force", help="Go ahead although models exist.")] = False,
    database: Database = None,
    embedded: Embedded = False,
) -> None:
    """Remove pgfcm from a database. Result tables stay."""
    with Target(database, embedded).connect() as conn:
        lifecycle.uninstall(conn, force=force)
        print("pgfcm is uninstalled.")


def status(as_json: Json = False, database: Database = None, embedded: Embedded = False) -> None:
    """Show what a database has of pgfcm."""
    target = Target(database, embedded)
    with target.connect() as conn:
        found = lifecycle.status(conn)
    if as_json:
        display.show_json({"installed": found.installed, **asdict(found)})
        return
    print(f"server     PostgreSQL {found.server_version}")
    print(f"package    {found.package_version}")
    print(f"pgvector   {_pgvector(found, target.embedded)}")
    if not found.installed:
        print(f"installed  no; run `{target.suggest('install')}`")
        return
    route = "as an extension" if found.extension else "by the plain script"
    print(terminal.printable(f"installed  {found.version}, {route}, owned by {found.owner}"))
    print(f"models     {found.models}")


def _pgvector(found: lifecycle.Status, embedded: bool) -> str:
    if lifecycle.is_usable_pgvector(found.pgvector):
        return f"{found.pgvector}, installed"
    if embedded:
        return "not installed, because the embedded server's build needs a processor with AVX-512"
    needed = ".".join(map(str, lifecycle.PGVECTOR_NEEDED))
    state = f"{found.pgvector}, older than {needed}" if found.pgvector else "not installed"
    if not lifecycle.is_usable_pgvector(found.pgvector_available):
        return f"{state}; the server does not have {needed} or later"
    statement = "ALTER EXTENSION vector UPDATE" if found.pgvector else "CREATE EXTENSION vector"
    return f"{state}; `{statement}` would speed up fits"


def psql(
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[PSQL OPTIONS]", show_default=False)] = None,
    database: Database = None,
    embedded: Embedded = False,
) -> None:
    """Open psql, which comes with pgfcm. Other options go to psql.

    \b
    Examples:
      pgfcm psql --embedded
      pgfcm psql --embedded -c "SELECT * FROM pgfcm.models"
    """
    target = Target(database, embedded)
    if any(argument.startswith(("-h", "-p", "-U", "--host", "--port", "--username")) for argument in arguments or []):
        raise Error("pgfcm psql takes its server from -d", "Write it as in -d postgresql://user@host:5432/database.")
    environment = dict(os.environ)
    with target.open() if embedded else target.connect() as conn:
        parameters = conninfo_to_dict(home_server().dsn, hostaddr="") if embedded else target.parameters()
        if conn.info.password:  # a command line is there for every user of the machine to read
            environment["PGPASSWORD"] = conn.info.password
    parameters.pop("password", None)
    # The bundled psql has no TLS, so the machine's own comes first for other servers.
    program = (None if embedded else shutil.which("psql")) or str(bundled_bindir() / "psql")
    sys.stdout.flush()
    arguments = [f"--dbname={make_conninfo(**parameters)}", *(arguments or [])]
    if sys.platform == "win32":  # where a program cannot take another's place
        raise typer.Exit(subprocess.call([program, *arguments], env=environment))
    os.execve(program, ["psql", *arguments], environment)


server = typer.Typer(help="Start, stop or inspect the embedded PostgreSQL. PGFCM_HOME sets where it keeps its data.")


@server.command("start")
def server_start() -> None:
    """Start it, and print its connection string."""
    with Target(None, embedded=True).open():
        print(home_server().dsn)


@server.command("stop")
def server_stop() -> None:
    """Stop it. Its data stays."""
    print("Stopped the embedded PostgreSQL." if home_server().stop() else "The embedded PostgreSQL is not running.")


@server.command("status")
def server_status() -> None:
    """Say whether it runs. As with pg_ctl, the exit status is 3 if not."""
    home = home_server()
    pid = home.pid
    print(f"state      {f'running as process {pid}' if pid else 'stopped'}")
    print(f"directory  {home.directory}")
    if not pid:
        raise typer.Exit(3)
    print(f"connect    {home.dsn}")
