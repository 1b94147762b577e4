"""Every test runs on a real PostgreSQL: the embedded one, the one at PGFCM_TEST_DSN, or `--server docker`.

PGFCM_TEST_BINDIR runs the embedded server from another build's programs. Under pytest-xdist each worker has its own
databases, and its own server unless PGFCM_TEST_DSN is set.
"""

import os
from contextlib import ExitStack, contextmanager

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from pgfcm import server
from tests.support import Notice, bindir, unique_name


def pytest_addoption(parser):
    parser.addoption("--server", choices=["embedded", "docker"], help="where PostgreSQL runs")
    parser.addoption("--image", default="pgvector/pgvector:pg18", help="the image for --server docker")


@pytest.fixture(scope="session")
def pg_bindir():
    return bindir()


@pytest.fixture(scope="session")
def server_dsn(request, pg_bindir):
    """A superuser's connection string to the server under test."""
    choice = request.config.getoption("--server")
    if choice == "docker":
        from testcontainers.postgres import PostgresContainer

        with PostgresContainer(request.config.getoption("--image"), driver=None, shm_size="1g") as container:
            yield make_conninfo(container.get_connection_url())
    elif choice is None and os.environ.get("PGFCM_TEST_DSN"):
        yield make_conninfo(os.environ["PGFCM_TEST_DSN"])
    else:
        with server.temporary(pg_bindir) as running:
            yield running.dsn


@contextmanager
def _database(server_dsn):
    name = unique_name("pgfcm_test")
    with psycopg.connect(server_dsn, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} TEMPLATE template0")
    try:
        yield make_conninfo(server_dsn, dbname=name)
    finally:
        with psycopg.connect(server_dsn, autocommit=True) as admin:
            admin.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


@pytest.fixture
def new_database(server_dsn):
    """Call it for the connection string of an empty database, which is dropped after the test."""
    with ExitStack() as stack:
        yield lambda: stack.enter_context(_database(server_dsn))


@pytest.fixture(scope="session")
def dsn(server_dsn):
    """The connection string of a database with pgfcm installed, shared by the session."""
    from pgfcm.lifecycle import install

    with _database(server_dsn) as database:
        with psycopg.connect(database, autocommit=True) as conn:
            install(conn)
        yield database


@pytest.fixture(scope="module")  # since some modules have a dsn of their own
def janitor(dsn):
    """Cleans up after each test, which may have left its own connection in any state."""
    with psycopg.connect(dsn, autocommit=True) as connection:
        yield connection


@pytest.fixture
def conn(dsn, janitor):
    """An autocommit connection whose current schema is new. The schema, models and pgvector go after the test."""
    schema = unique_name("test")
    connection = psycopg.connect(dsn, autocommit=True, options=f"-c search_path={schema},public")
    connection.execute(f"CREATE SCHEMA {schema}")
    yield connection
    connection.close()
    janitor.execute(f"DROP SCHEMA IF EXISTS {schema} CASCADE")
    janitor.execute("SELECT pgfcm.drop_model(name) FROM pgfcm.models WHERE owner::text = current_user")
    janitor.execute("DROP EXTENSION IF EXISTS vector CASCADE")


@pytest.fixture
def notices(conn):
    """The NOTICEs and WARNINGs that `conn` has received so far."""
    received = []
    conn.add_notice_handler(lambda diagnostic: received.append(Notice.of(diagnostic)))
    return received
