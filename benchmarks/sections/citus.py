"""Citus: the rows that reach the coordinator.

Runs on the cluster at PGFCM_TEST_CITUS_DSN. It counts rows and times nothing, as the nodes may share one machine.
"""

import os
from functools import partial

import psycopg

from benchmarks import cluster
from benchmarks.bench import Bench, Skip
from benchmarks.data import Data
from benchmarks.markdown import Table

SIZES = [100_000, 1_000_000]
CALLS = [
    "fit('points', 8, m => 2, name => 'model')",
    "fit('points', 8, 'kmeans')",
    "fit('points', 8, 'gmm')",
    "assign('model', 'points', 'assigned')",
    "describe('model')",
    "evaluate('model')",
    "outliers('model')",
]


def run(bench: Bench) -> None:
    coordinator = os.environ.get("PGFCM_TEST_CITUS_DSN")
    if not coordinator:
        raise Skip("PGFCM_TEST_CITUS_DSN is not set")
    calls = [call for call in CALLS if call == CALLS[0] or bench.wants(call, short=False)]
    sizes = [bench.rows(n) for n in SIZES]
    counts = []
    for n in sizes:
        with cluster.database(coordinator) as dsn, psycopg.connect(dsn, autocommit=True) as conn:
            bench.install(conn)
            Data(n, 8, 8).load(conn)
            conn.execute("SELECT create_distributed_table('points', 'id')")
            conn.execute("SELECT truncate_local_data_after_distributing_table('points')")
            shards = conn.execute("SELECT count(*) FROM pg_dist_shard").fetchall()[0][0]
            caption = f"{len(cluster.workers(conn))} workers, {shards} shards, d = 8 and k = 8."
            counts.append(list(map(partial(_count, bench, conn), calls)))
    table = Table("call", *(f"of {n:,} rows" for n in sizes), caption=caption)
    for call, *cells in zip(calls, *counts, strict=True):
        table.row(f"`{call}`", *cells)


def _count(bench: Bench, conn: cluster.Connection, call: str) -> str:
    try:
        return f"{cluster.rows_sent(conn, f'SELECT * FROM pgfcm.{call}'):,}"
    except psycopg.Error as error:
        return bench.failed(error)
