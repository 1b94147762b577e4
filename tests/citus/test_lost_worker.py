"""A fit that loses a worker fails whole. The worker's sessions are ended, which needs no control of its server."""

from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import psycopg
import pytest

import pgfcm
from benchmarks import cluster
from tests.citus.shards import count, distribute, load_blobs

X = ["x1", "x2", "x3"]


def lose_a_worker_during(conn, dsn, job, condition, ready=lambda: True):
    """Run `job`, and end its sessions on the first worker that meet the condition, once ready. It must fail."""
    (own,) = conn.execute("SELECT citus_backend_gpid()").fetchone()
    end = f"""SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
              WHERE application_name = 'citus_internal gpid={own}' AND {condition}"""
    conn.execute("SET statement_timeout = '30s'")
    ended = 0
    with ThreadPoolExecutor(1) as pool, psycopg.connect(dsn, autocommit=True) as admin:
        running = pool.submit(job)
        while wait([running], timeout=0.02).not_done:
            if ready():
                ended += int(cluster.on_workers(admin, end, cluster.workers(admin)[:1])[0])
    assert ended
    with pytest.raises(psycopg.OperationalError) as caught:
        running.result()
    assert not isinstance(caught.value, psycopg.errors.QueryCanceled)


def test_during_the_passes_of_a_first_fit(conn, dsn, notices):
    distribute(conn, load_blobs(conn, "here", 45_000, separation=2), "spread")
    options = {"columns": X, "method": "exact", "eps": 0, "max_iter": 10_000}

    def iterating():
        return any(notice.sqlstate == "00P01" for notice in notices)

    lose_a_worker_during(conn, dsn, lambda: pgfcm.fit(conn, "spread", 6, **options), "true", iterating)

    assert count(conn, "pgfcm.models") == 0
    assert conn.execute("SELECT to_regclass('spread_fcm')").fetchone() == (None,)
    assert set(cluster.on_workers(conn, "SELECT count(*) FROM pg_class WHERE relname ^@ 'spread_fcm'")) == {"0"}
    assert pgfcm.fit(conn, "spread", 3, columns=X).info["converged"]


def test_during_the_write_of_a_refit(conn, dsn):
    distribute(conn, load_blobs(conn, "here", 9000), "spread")
    model = pgfcm.fit(conn, "spread", 3, columns=X)
    centroids, memberships = model.centroids, model.memberships
    conn.execute("UPDATE spread SET x1 = x1 + x2")

    # A lock on one row of that worker holds the refit in the middle of its write.
    key = conn.execute(
        """SELECT min(id) FROM here, pg_dist_shard_placement
           WHERE shardid = get_shard_id_for_distribution_column(%s, id) AND nodename = %s AND nodeport = %s""",
        [model.name, *cluster.workers(conn)[0]],
    ).fetchone()
    result = model.info["result"]
    with psycopg.connect(dsn) as reader:
        reader.execute(f"SELECT FROM {result} WHERE id = %s FOR SHARE", key)
        lose_a_worker_during(conn, dsn, model.refit, "wait_event_type = 'Lock'")

    np.testing.assert_array_equal(model.centroids, centroids)
    np.testing.assert_array_equal(model.memberships, memberships)
