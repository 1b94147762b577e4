"""What every section works with: a scratch database, the run's options and a stopwatch."""

import os
import statistics
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import psycopg
from psycopg.conninfo import make_conninfo

import pgfcm

SMALL_TABLE = 5000  # rows that --scale leaves alone
QUICK_SECONDS, QUICK_RUNS = 1.0, 7  # a quick job is repeated until it has used either


class Skip(Exception):
    """Something that a measurement needs is missing. The message says what."""


def library(name: str) -> Any:
    """An optional module."""
    try:
        return import_module(name)
    except ImportError as error:
        raise Skip(f"{error.name} is not installed") from error


def data_file(name: str) -> Path:
    """A public data set."""
    if not os.environ.get("PGFCM_DATA_DIR"):
        raise Skip("PGFCM_DATA_DIR is not set")
    return Path(os.environ["PGFCM_DATA_DIR"], name)


@contextmanager
def scratch_database(dsn: str) -> Iterator[str]:
    name = f"pgfcm_benchmark_{uuid.uuid4().hex[:12]}"
    with psycopg.connect(dsn, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            yield make_conninfo(dsn, dbname=name)
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def stopwatch(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


@dataclass
class Bench:
    dsn: str
    bindir: Path
    short: bool
    scale: float
    repeats: int
    timeout: float
    peers: bool
    peer_cache: Path | None
    pgvector: bool
    script: Path | None
    seed: int
    shapes: int
    words: list[str] = field(default_factory=list)
    failures: int = 0

    def __post_init__(self) -> None:
        self.conn = self.connect()
        self.install(self.conn)
        if not self.pgvector:
            self.conn.execute("DROP EXTENSION IF EXISTS vector")
        with suppress(Skip):
            self.require_extension("vector")

    def install(self, conn: psycopg.Connection[Any]) -> None:
        if self.script:
            conn.execute(self.script.read_text(encoding="utf-8"))
        else:
            pgfcm.install(conn)

    def connect(self) -> psycopg.Connection[Any]:
        conn = psycopg.connect(self.dsn, autocommit=True)
        conn.execute(f"SET statement_timeout = {round(1000 * self.timeout)}")
        return conn

    def wants(self, case: str, short: bool = True) -> bool:
        """Whether to run a case; `short` says that it belongs to the short form."""
        return (short or not self.short) and all(word.lower() in case.lower().replace(",", "") for word in self.words)

    def rows(self, rows: int) -> int:
        return max(round(rows * self.scale), min(rows, SMALL_TABLE))

    def value(self, query: str, *parameters: object) -> Any:
        return self.conn.execute(query, parameters or None).fetchall()[0][0]

    def runs(self) -> Iterator[int]:
        """0, 1, 2, ... for as long as a measurement should be repeated."""
        start, run = time.perf_counter(), 0
        while run < self.repeats or (run < QUICK_RUNS and time.perf_counter() - start < QUICK_SECONDS):
            yield run
            run += 1

    def time(self, job: str | Callable[[], object], before: str | Callable[[], object] = "SELECT") -> float:
        """The median seconds of a statement or a function. `before` runs ahead of it each time, untimed."""
        times = []
        for _ in self.runs():
            self._callable(before)()
            times.append(stopwatch(self._callable(job)))
        return statistics.median(times)

    def _callable(self, job: str | Callable[[], object]) -> Callable[[], object]:
        return (lambda: self.conn.execute(job)) if isinstance(job, str) else job

    def failed(self, error: psycopg.Error | str) -> str:
        """Count an error, so that the run goes on but exits with 1, and give the text for its table."""
        self.failures += 1
        return f"failed: {error if isinstance(error, str) else error.diag.message_primary or error}"

    def require_extension(self, name: str) -> None:
        if name == "vector" and not self.pgvector:
            raise Skip("this run is without pgvector")
        if not self.value("SELECT count(*) FROM pg_available_extensions WHERE name = %s", name):
            raise Skip(f"this server has no extension {name}; choose one that has with --bindir or --dsn")
        self.conn.execute(f"CREATE EXTENSION IF NOT EXISTS {name}")

    def drop_models(self) -> None:
        self.conn.execute("SELECT pgfcm.drop_model(name) FROM pgfcm.models")

    def clear(self) -> None:
        """Drop the models, and every table that belongs to no extension."""
        self.drop_models()
        tables = """SELECT oid::regclass::text FROM pg_class
                    WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p')
                      AND NOT EXISTS (SELECT FROM pg_depend WHERE objid = pg_class.oid AND deptype = 'e')"""
        for (table,) in self.conn.execute(tables).fetchall():
            self.conn.execute(f"DROP TABLE IF EXISTS {table} CASCADE")
