"""method => 'auto' works on samples, yet what it reports is true of all rows."""

import numpy as np
import pytest

from tests import reference
from tests.algorithms.audit import Audit, stored_model
from tests.fitting.harness import assert_close, column, fit, load_vectors, value
from tests.reference.datasets import blobs
from tests.reference.indices import accuracy, missed_clusters
from tests.support import load_array, require_pgvector

EPS = 1e-4


def with_a_tiny_far_cluster():
    x, labels = blobs([50_000] * 3, 3, separation=8)
    far = np.random.default_rng(0).normal(2000, 1, (5, 3))
    return np.vstack([x, far]), np.append(labels, [3] * 5)


TABLES = {
    "separated": lambda: blobs([37_500] * 4, 3, separation=8),
    "overlapping": lambda: blobs([37_500] * 4, 2, separation=2, seed=1),
    "unbalanced": lambda: blobs([130_000, 15_000, 4_000, 1_000], 3, separation=14, seed=2),
    "sorted by cluster": lambda: blobs([37_500] * 4, 3, separation=5, seed=3, shuffle=False),
    "tiny far cluster": with_a_tiny_far_cluster,
}


def one_more_iteration(model, x, weights=None):
    """The stored model's scores on all rows, and the delta of a plain iteration from it, both by NumPy."""
    z = (x - model.center) / model.scale
    return reference.step(stored_model(model), z, weights)


@pytest.mark.slow
@pytest.mark.parametrize("table", TABLES)
def test_converged_holds_for_all_rows(conn, table):
    x, labels = TABLES[table]()
    load_array(conn, "t", x)
    true_centroids = [x[labels == j].mean(axis=0) for j in range(4)]
    for algorithm in ("fcm", "kmeans"):
        model = fit(conn, "t", 4, algorithm, scale="none", store="none")
        scores, delta = one_more_iteration(model, x)
        assert model.converged and model.n == len(x)
        assert delta < EPS
        # K-means reports its last pass, whose means are the stored centroids, instead of making another.
        assert_close(model.objective, scores.losses.sum(), 1e-9 if algorithm == "fcm" else EPS)
        assert_close(model.w, scores.weights.sum(axis=0) / scores.weights.sum(), 1e-9 if algorithm == "fcm" else 0.01)
        assert missed_clusters(true_centroids, model.centroids) == 0
        assert model.rows_read.min() < len(x) == model.rows_read.max()


@pytest.mark.slow
@pytest.mark.parametrize("separation", [3, 6])
def test_fuzzy_c_means_that_ends_after_its_last_pass_reports_what_all_rows_give(backend, separation):
    x, _ = blobs([25_000] * 4, 4, separation=separation)
    model = fit(backend.conn, load_array(backend.conn, "t", x), 4, m=1.5, scale="none")
    last_delta = value(backend.conn, "SELECT delta FROM pgfcm.p WHERE model = %s ORDER BY s DESC LIMIT 1", model.name)
    assert model.converged and last_delta > EPS
    scores, delta = one_more_iteration(model, x)
    assert delta < EPS
    assert_close(model.objective, scores.losses.sum(), 1e-6)
    assert_close(model.w, scores.weights.sum(axis=0) / scores.weights.sum(), EPS)


@pytest.mark.slow
def test_a_mixture_of_wide_clusters_that_lie_apart_takes_one_pass(backend):
    x, _ = blobs([25_000] * 4, 14, separation=10)
    model = fit(backend.conn, load_array(backend.conn, "t", x), 4, "gmm", scale="none")
    assert (model.rows_read == len(x)).sum() == 1
    assert model.converged
    Audit(model, x, precision=backend.precision).check_all(backend.notices)


@pytest.mark.slow
@pytest.mark.parametrize("max_iter", [2, 300])
@pytest.mark.parametrize("algorithm", ["gmm", "gath_geva"])
def test_ellipsoids_too_flat_for_float4_end_on_exact_figures(backend, algorithm, max_iter):
    x, labels = blobs([6_000] * 3, 6, separation=4)
    x[labels == 0, :2] = 10  # as in columns that are often 0
    model = fit(backend.conn, load_array(backend.conn, "t", x), 3, algorithm, scale="standard", max_iter=max_iter)
    Audit(model, x).check_all(backend.notices)  # to float8's precision, on either backend
    assert model.converged or max_iter == 2


def test_converged_holds_when_a_few_rows_carry_the_weight(conn):
    x, _ = blobs([40_000] * 3, 2, separation=5)
    weights = np.random.default_rng(0).pareto(1.0, len(x)) + 0.01
    model = fit(conn, load_array(conn, "t", x, w=weights), 3, weight="w", store="none")
    assert model.converged
    assert one_more_iteration(model, x, weights)[1] < EPS


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", reference.ELLIPSOIDAL)
def test_ellipsoids_from_samples_fit_as_well_as_plain_iteration(conn, algorithm):
    x, labels = blobs([30_000, 20_000, 10_000], 2, separation=7, stretch=True)
    model = fit(conn, load_array(conn, "t", x), 3, algorithm, store="top")
    z = reference.scale(x)[0]
    plain = reference.fit(z, [z[labels == j].mean(axis=0) for j in range(3)], algorithm)
    assert model.converged and model.n == len(x)
    assert accuracy(plain.memberships.argmax(axis=1), model.get("cluster")) > 0.999
    if algorithm != "online_fuzzy":  # its one pass does not minimize the objective
        assert abs(model.objective - plain.objective) / len(x) < 10 * EPS
        assert abs(one_more_iteration(model, x)[1]) < EPS


@pytest.mark.parametrize("algorithm", ["fcm", "kmeans"])
def test_three_rows_among_a_million_zeros_get_their_own_clusters(conn, algorithm):
    conn.execute("""CREATE UNLOGGED TABLE t AS
                    SELECT CASE WHEN g % 300000 = 0 THEN g / 300000 ELSE 0 END::float8 AS x
                    FROM generate_series(1, 1000003) AS g; ANALYZE t""")
    model = fit(conn, "t", 4, algorithm, store="none")
    assert_close(np.sort(model.centroids.ravel()), [0, 1, 2, 3], 1e-6)
    assert model.centroids[0, 0] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("algorithm", ["fcm", "kmeans"])
def test_row_order_and_workers_change_nothing(conn, algorithm):
    load_array(conn, "t", blobs([30_000] * 4, 2, separation=4)[0])
    conn.execute(
        "CREATE TABLE other (LIKE t INCLUDING ALL); INSERT INTO other SELECT * FROM t ORDER BY x2; ANALYZE other"
    )
    parallel = fit(conn, "t", 4, algorithm, store="none")
    conn.execute("SET max_parallel_workers_per_gather = 0")
    assert_close(fit(conn, "other", 4, algorithm, store="none").centroids, parallel.centroids)


@pytest.mark.parametrize(("algorithm", "k"), [("fcm", 4), ("kmeans", 4), ("gmm", 4), ("fcm", 120), ("kmeans", 120)])
def test_a_full_pass_aggregates_in_parallel(conn, algorithm, k):
    x, _ = blobs([100] * 3, 16 if k > 100 else 4)
    model = fit(conn, load_array(conn, "t", x), k, algorithm, init="first", max_iter=1, store="none")
    # The planner's own costs decide, on a table that has grown large.
    features = ", ".join(model.features)
    conn.execute(f"""ALTER TABLE t DROP CONSTRAINT t_pkey;
                     INSERT INTO t SELECT id + 300 * g, {features} FROM t, generate_series(1, 600) AS g; ANALYZE t""")
    plan = "\n".join(column(conn, "EXPLAIN " + value(conn, "SELECT pgfcm.explain(%s)", model.name)))
    assert "Gather" in plan and "Partial" in plan


def statistics_of(conn, query):
    """Each number in a query's nested result, under its place there."""
    return dict(numbers(value(conn, f"SELECT json_agg(pass) FROM ({query}) AS pass")))


def numbers(node, place=()):
    if isinstance(node, list) and node and isinstance(node[0], dict):
        # Groups come in any order, and are told apart by their first field, the cluster.
        node = sorted(node, key=lambda group: str(next(iter(group.values()))))
    if isinstance(node, dict | list):
        for position, child in enumerate(node.values() if isinstance(node, dict) else node):
            yield from numbers(child, (*place, position))
    elif node is not None:
        yield place, float(node)


@pytest.mark.parametrize(
    ("algorithm", "sql_type", "options"),
    [
        *((algorithm, None, {}) for algorithm in reference.ALGORITHMS),
        *((algorithm, kind, {}) for algorithm in ("fcm", "kmeans", "gmm") for kind in ("float8[]", "vector(20)")),
        ("fcm", None, {"k": 100}),
        ("fcm", None, {"metric": "cosine", "missing": "mean", "weight": "id"}),
        ("kmeans", "vector(20)", {"metric": "cosine"}),
    ],
    ids=str,
)
def test_the_form_of_a_pass_for_shards_gives_the_same_statistics(conn, algorithm, sql_type, options):
    x, _ = blobs([80, 40], 20 if sql_type or "k" in options else 3)
    if sql_type and "vector" in sql_type:
        require_pgvector(conn)
    source = load_vectors(conn, "t", x, sql_type) if sql_type else load_array(conn, "t", x)
    model = fit(conn, source, **{"k": 2, **options}, algorithm=algorithm, init="first", max_iter=1, store="none")
    plain, sharded = (value(conn, "SELECT pgfcm.explain(%s, citus => %s)", model.name, form) for form in (False, True))
    assert "LATERAL" in sharded and plain != sharded
    expected, found = statistics_of(conn, plain), statistics_of(conn, sharded)
    assert len(expected) > model.k * model.d
    assert found.keys() == expected.keys()
    assert_close([found[place] for place in expected], list(expected.values()))


@pytest.mark.slow
@pytest.mark.parametrize(("algorithm", "seed"), [("gmm", 0), ("gmm", 1), ("mahalanobis_kmeans", 2), ("robust_gmm", 3)])
def test_ellipsoids_find_a_tiny_far_cluster_that_the_sample_missed(conn, algorithm, seed):
    load_array(conn, "t", with_a_tiny_far_cluster()[0])
    fit(conn, "t", 4, algorithm, scale="none", seed=seed, name="m")
    assert column(conn, "SELECT cluster FROM m WHERE id > 150000") == [4] * 5
    assert value(conn, "SELECT count(*) FROM m WHERE cluster = 4") == 5
