"""Databases, roles and programs, as an administrator handles them."""

import os
import subprocess
import time
from functools import cached_property
from pathlib import Path

import psycopg
from psycopg.conninfo import make_conninfo

from pgfcm import lifecycle

SCRIPT = lifecycle.SQL_DIR / f"pgfcm--{lifecycle.package_version()}.sql"
ROLES = ("installer", "alice", "bob", "pgfcm")
VIEWS = ("u", "c", "p", "w", "r", "features", "covariances", "moves", "names")

# Three clusters of 30, 20 and 10 rows, near x = 0, 10 and 20.
POINTS = """
    CREATE TABLE points (id int PRIMARY KEY, x float8, y float8);
    INSERT INTO points
    SELECT i, 10 * ((i > 30)::int + (i > 50)::int) + sin(i), 5 * (i BETWEEN 31 AND 50)::int + cos(3 * i)
    FROM generate_series(1, 60) AS i"""

# Everything that an installation consists of, a line of text for each part.
DEFINITION = """
    WITH schema AS (SELECT * FROM pg_namespace WHERE nspname IN ('pgfcm', 'pgfcm_paper', 'public')),
         relation AS (SELECT * FROM pg_class WHERE relnamespace IN (SELECT oid FROM schema))
    SELECT concat_ws(' ', nspname, nspowner::regrole, nspacl) FROM schema WHERE nspname <> 'public'
    UNION ALL
    SELECT concat_ws(' ', oid::regprocedure, proowner::regrole, obj_description(oid, 'pg_proc'),
                     ARRAY(SELECT unnest(proacl)::text ORDER BY 1),
                     CASE WHEN prokind <> 'a' THEN md5(pg_get_functiondef(oid)) END)
    FROM pg_proc WHERE pronamespace IN (SELECT oid FROM schema)
    UNION ALL
    SELECT concat_ws(' ', oid::regclass, relkind, relowner::regrole, relrowsecurity, obj_description(oid, 'pg_class'),
                     ARRAY(SELECT unnest(relacl)::text ORDER BY 1), md5(pg_get_viewdef(oid)), pg_get_indexdef(oid))
    FROM relation
    UNION ALL
    SELECT concat_ws(' ', attrelid::regclass, attname, format_type(atttypid, atttypmod), attnotnull)
    FROM pg_attribute WHERE attrelid IN (SELECT oid FROM relation) AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT concat_ws(' ', conname, pg_get_constraintdef(oid)) FROM pg_constraint
    WHERE connamespace IN (SELECT oid FROM schema)
    UNION ALL
    SELECT concat_ws(' ', oid::regtype, typtype) FROM pg_type WHERE typnamespace IN (SELECT oid FROM schema)
    UNION ALL
    SELECT policy::text FROM pg_policies AS policy WHERE schemaname = 'pgfcm'
    UNION ALL
    SELECT concat_ws(' ', extversion, unnest(extconfig)::regclass) FROM pg_extension WHERE extname = 'pgfcm'"""


def run(*command, check=True):
    """Run a program, out of reach of the PG* variables and of a make that runs the tests."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PG", "MAKE"))}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert not (check and result.returncode), result.stderr
    return result


def pg_config(bindir, name):
    return Path(run(bindir / "pg_config", f"--{name}").stdout.strip())


def rows(conn, query, *parameters):
    return conn.execute(query, parameters or None).fetchall()


def column(conn, query, *parameters):
    return [row[0] for row in rows(conn, query, *parameters)]


def value(conn, query, *parameters):
    [only] = column(conn, query, *parameters)
    return only


def model_state(conn, name):
    """All that a role can read of a model and its result."""
    result = value(conn, "SELECT result FROM pgfcm.models WHERE name = %s", name)
    return [
        rows(conn, "SELECT * FROM pgfcm.models WHERE name = %s", name),
        *(rows(conn, f"SELECT * FROM pgfcm.{view} AS v WHERE model = %s ORDER BY v", name) for view in VIEWS),
        result and rows(conn, f"SELECT * FROM {result} AS r ORDER BY r"),
    ]


def messages(conn):
    """A list that collects what `conn` is told from now on, as in `WARNING: ...`."""
    received = []
    conn.add_notice_handler(lambda notice: received.append(f"{notice.severity}: {notice.message_primary}"))
    return received


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "waited a minute in vain"
        time.sleep(0.005)


class Database:
    """A database, with an autocommit connection for each role that a test asks for."""

    def __init__(self, server, name):
        self.server, self.name = server, name
        self._connections = []

    @classmethod
    def create(cls, server, name, template):
        with server.connect(autocommit=True) as admin:
            admin.execute(f"CREATE DATABASE {name} TEMPLATE {template} OWNER installer")
        return cls(server, name)

    def dsn(self, role="postgres"):
        return make_conninfo(self.server.dsn, dbname=self.name, user=role)

    def connect(self, role="postgres"):
        # A mistake that blocks a test ends it, rather than hanging the suite.
        conn = psycopg.connect(self.dsn(role), autocommit=True, options="-c statement_timeout=90s")
        self._connections.append(conn)
        return conn

    admin = cached_property(lambda self: self.connect())
    installer = cached_property(lambda self: self.connect("installer"))
    alice = cached_property(lambda self: self.connect("alice"))
    bob = cached_property(lambda self: self.connect("bob"))

    def program(self, name, role, *arguments, check=True):
        """Run psql, pg_dump or pg_restore on this database."""
        return run(self.server.bindir / name, "--dbname", self.dsn(role), *arguments, check=check)

    def psql(self, role, *arguments, check=True):
        return self.program("psql", role, "-XAtq", "-v", "ON_ERROR_STOP=1", *arguments, check=check)

    def definition(self):
        return sorted(column(self.admin, DEFINITION))

    def wait_until_blocked(self, conn):
        wait_until(lambda: value(self.admin, "SELECT pg_blocking_pids(%s)", conn.info.backend_pid))

    def close(self):
        for conn in self._connections:
            conn.close()

    def drop(self):
        self.close()
        with self.server.connect(autocommit=True) as admin:
            admin.execute(f"DROP DATABASE {self.name} WITH (FORCE)")
