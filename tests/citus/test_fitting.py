"""A distributed table gives what the same rows give on one server, and its results stay on its shards."""

import numpy as np
import psycopg
import pytest

import pgfcm
from tests import reference
from tests.citus.shards import colocated, count, distribute, load_blobs
from tests.support import require_pgvector

X = ["x1", "x2", "x3"]
ROWS = 18_000  # more than a query holds, so that both tables are fitted by passes


def close_to(value):
    return pytest.approx(value, rel=1e-6, abs=1e-6) if isinstance(value, float | list) else value


def assignments(conn, model):
    """Each row's cluster, by its id or, without one, by its first feature."""
    query = f"SELECT coalesce(to_jsonb(r) -> 'id', to_jsonb(r) -> 'x1'), cluster FROM {model.name} AS r"
    return sorted(conn.execute(query).fetchall())


def assert_same_fit(conn, algorithm="fcm", by="id", **options):
    distribute(conn, "here", "spread", by)
    local, sharded = (pgfcm.fit(conn, table, 3, algorithm, **options) for table in ("here", "spread"))
    np.testing.assert_allclose(sharded.centroids, local.centroids, rtol=1e-12, atol=1e-6)
    assert sharded.info["objective"] == pytest.approx(local.info["objective"], rel=1e-6)
    assert assignments(conn, sharded) == assignments(conn, local)
    assert colocated(conn, "spread", sharded.name)
    return local, sharded


@pytest.mark.parametrize("algorithm", reference.ALGORITHMS)
def test_every_algorithm(conn, algorithm):
    load_blobs(conn, "here", ROWS, stretch=True)
    local, sharded = assert_same_fit(conn, algorithm, columns=X)
    np.testing.assert_allclose(sharded.memberships, local.memberships, atol=1e-6)


@pytest.mark.parametrize(
    ("algorithm", "options"),
    [
        ("fcm", {"method": "exact", "init": "first"}),
        ("fcm", {"m": 1.2, "scale": "minmax"}),
        ("fcm", {"weight": "w", "init": "kmeans++"}),
        ("fcm", {"metric": "cosine"}),
        ("kmeans", {"method": "exact", "init": "random", "scale": "none"}),
        ("gmm", {"covariance": "diagonal", "weight": "w"}),
    ],
    ids=str,
)
def test_options(conn, algorithm, options):
    load_blobs(conn, "here", ROWS)
    assert_same_fit(conn, algorithm, columns=X, **options)


@pytest.mark.parametrize("algorithm", ["fcm", "kmeans"])
def test_a_table_large_enough_for_every_level_of_samples(conn, algorithm):
    load_blobs(conn, "here", 180_000, separation=4)
    assert_same_fit(conn, algorithm, columns=X)


def test_bounds_on_ellipsoids_run_on_the_shards(conn):
    load_blobs(conn, "here", ROWS, stretch=True)
    conn.execute("""SET pgfcm.plan = '{"search": "bounds"}'""")
    assert_same_fit(conn, "gmm", columns=X)


def test_a_tiny_far_cluster(conn):
    load_blobs(conn, "here", 50_000, k=2)
    conn.execute("UPDATE here SET x1 = x1 + 1000 WHERE id <= 3")
    _, sharded = assert_same_fit(conn, "kmeans", columns=X, scale="none")
    assert np.bincount(sharded.labels)[3] == 3


@pytest.mark.parametrize(
    ("features", "options"),
    [
        ("x1, x2, 'level ' || label AS a, label = 1 AS b", {"columns": ["x1", "x2", "a", "b"]}),
        ("x1, x2::numeric AS a, timestamptz '2020-01-01' + x3 * interval '1 day' AS b", {"columns": ["x1", "a", "b"]}),
        ("x1, x2, (enum_range(NULL::size))[label + 1] AS a", {"columns": ["x1", "x2", "a"]}),
        ("ARRAY[x1, x2, x3] AS a", {}),
        ("ARRAY[x1, x2, x3]::vector(3) AS a", {}),
        ("ARRAY[x1, x2, x3]::vector(3) AS a", {"metric": "cosine"}),
        ("x1, x2, CASE WHEN id % 50 > 0 THEN x3 END AS x3", {"missing": "skip"}),
        ("x1, x2, CASE WHEN id % 50 > 0 THEN x3 END AS x3", {"missing": "mean"}),
    ],
    ids=["text and boolean", "numeric and timestamp", "enum", "array", "vector", "cosine vector", "skipped", "imputed"],
)
def test_every_kind_of_feature(conn, features, options):
    if "vector" in features:
        require_pgvector(conn)
    load_blobs(conn, "blobs", ROWS)
    conn.execute("CREATE TYPE size AS ENUM ('small', 'medium', 'large')")
    conn.execute(f"CREATE TABLE here AS SELECT id, {features} FROM blobs")
    assert_same_fit(conn, **options)


def test_a_distribution_column_outside_the_key_comes_along(conn):
    load_blobs(conn, "blobs", ROWS)
    conn.execute("CREATE TABLE here AS SELECT id, 'tenant ' || id % 40 AS tenant, x1, x2, x3 FROM blobs")
    _, sharded = assert_same_fit(conn, by="tenant")
    assert count(conn, f"spread JOIN {sharded.name} USING (tenant, id)") == ROWS


def test_a_table_without_a_key(conn):
    load_blobs(conn, "blobs", ROWS)
    conn.execute("CREATE TABLE here AS SELECT 'tenant ' || id % 40 AS tenant, x1, x2, x3 FROM blobs")
    assert_same_fit(conn, by="tenant")


def test_a_view_of_a_distributed_table(conn):
    distribute(conn, load_blobs(conn, "here", ROWS), "spread")
    models = []
    for table in ("here", "spread"):
        conn.execute(f"CREATE VIEW {table}_view AS SELECT id, x1, 2 * x2 AS x2 FROM {table} WHERE w < 3")
        models.append(pgfcm.fit(conn, f"{table}_view", 3))
    np.testing.assert_allclose(models[1].centroids, models[0].centroids, atol=1e-6)
    np.testing.assert_array_equal(models[1].labels, models[0].labels)


def test_a_refit_keeps_the_shards_and_the_views(conn):
    load_blobs(conn, "here", ROWS)
    local, sharded = assert_same_fit(conn, columns=X)
    conn.execute(f"CREATE VIEW sizes AS SELECT cluster, count(*) AS size FROM {sharded.name} GROUP BY 1")
    for table, model in ("here", local), ("spread", sharded):
        conn.execute(f"DELETE FROM {table} WHERE id > 16000")
        model.refit()
    np.testing.assert_allclose(sharded.centroids, local.centroids, atol=1e-6)
    assert conn.execute("SELECT sum(size) FROM sizes").fetchone() == (16000,)
    assert colocated(conn, "spread", sharded.name)


def test_assign_agrees_with_the_result_table(conn):
    distribute(conn, load_blobs(conn, "here", ROWS), "spread")
    model = pgfcm.fit(conn, "here", 3, columns=X)
    model.assign("spread", "assigned")
    assert count(conn, f"(TABLE assigned INTERSECT TABLE {model.name}) AS same") == ROWS
    assert colocated(conn, "spread", "assigned")


@pytest.mark.parametrize(
    "call", ["assign('here_fcm', 'spread', 'live', as_view => true)", "follow('here_fcm', 'spread')"]
)
def test_what_needs_the_model_beside_the_rows_is_refused(conn, call):
    distribute(conn, load_blobs(conn, "here", 90), "spread")
    pgfcm.fit(conn, "here", 3, columns=X)
    with pytest.raises(psycopg.DatabaseError, match="spread") as caught:
        conn.execute(f"SELECT pgfcm.{call}")
    assert "instead" in caught.value.diag.message_hint


@pytest.mark.parametrize("algorithm", ["fcm", "kmeans", "gmm"])
def test_the_analysis_is_the_same(conn, algorithm):
    load_blobs(conn, "here", ROWS)
    local, sharded = assert_same_fit(conn, algorithm, columns=X)
    for call in ("clusters(%s)", "describe(%s)", "evaluate(%s, 'label')", "outliers(%s)", "project(%s)"):
        query = f"SELECT * FROM pgfcm.{call}"
        expected, found = (conn.execute(query, [model.name]).fetchall() for model in (local, sharded))
        assert len(found) == len(expected) > 0
        for row, expected_row in zip(found, expected, strict=True):
            assert list(row) == [close_to(value) for value in expected_row], call


def test_the_memberships_view_reads_the_shards(conn):
    distribute(conn, load_blobs(conn, "here", ROWS), "spread")
    model = pgfcm.fit(conn, "spread", 3, columns=X)
    total = conn.execute("SELECT count(*), sum(val) FROM pgfcm.u WHERE model = %s", [model.name]).fetchone()
    assert total == (3 * ROWS, pytest.approx(ROWS))


def test_online_learning_is_the_same(conn):
    load_blobs(conn, "here", ROWS)
    local, sharded = assert_same_fit(conn, columns=X)
    assert local.partial_fit("here", order_by="id") == sharded.partial_fit("spread", order_by="id") == ROWS
    np.testing.assert_allclose(sharded.centroids, local.centroids, atol=1e-6)


def test_workers_have_no_jit_until_the_end_of_the_transaction(conn):
    distribute(conn, load_blobs(conn, "here", 90), "spread")
    here = "SELECT current_setting('jit'), current_setting('citus.propagate_set_commands')"
    on_shards = "SELECT DISTINCT current_setting('jit' || left(id::text, 0)) FROM spread"
    before = [conn.execute(query).fetchall() for query in (here, on_shards)]
    with conn.transaction():
        pgfcm.fit(conn, "spread", 3, columns=X)
        assert [conn.execute(query).fetchall() for query in (here, on_shards)] == [before[0], [("off",)]]
    assert [conn.execute(query).fetchall() for query in (here, on_shards)] == before
