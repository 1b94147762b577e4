"""A database for each of the engine's backends."""

from typing import NamedTuple

import psycopg
import pytest

from benchmarks.bench import scratch_database
from pgfcm.lifecycle import install
from tests.algorithms.audit import FLOAT4, FLOAT8, Precision
from tests.support import Notice, require_vector_backend


class Backend(NamedTuple):
    conn: psycopg.Connection
    precision: Precision
    notices: list[Notice]


@pytest.fixture(scope="session", params=["scalar", "pgvector"])
def backend_database(request, server_dsn):
    with scratch_database(server_dsn) as dsn, psycopg.connect(dsn, autocommit=True) as conn:
        install(conn)
        if request.param == "pgvector":
            require_vector_backend(conn)
        else:
            conn.execute("DROP EXTENSION IF EXISTS vector")
        conn.execute("SET statement_timeout = '600s'")
        notices = []
        conn.add_notice_handler(lambda diagnostic: notices.append(Notice.of(diagnostic)))
        yield Backend(conn, FLOAT4 if request.param == "pgvector" else FLOAT8, notices)


@pytest.fixture
def backend(backend_database):
    """Runs a test without the extension `vector` and with it, each time in a transaction that is rolled back."""
    backend_database.notices.clear()
    with backend_database.conn.transaction(force_rollback=True):
        yield backend_database
