"""Every choice that the plan can make gives the NumPy reference's answers."""

import json

import numpy as np
import pytest

from tests import reference
from tests.algorithms.audit import FLOAT4, Audit
from tests.fitting.harness import assert_close, fit, load_vectors, value
from tests.reference.datasets import blobs
from tests.support import load_array, require_vector_backend

K = 4
NEAR, LABELS = blobs([1200, 900, 600, 300], 3, separation=7, stretch=True, seed=5)
CENTERS = np.array([NEAR[rows].mean(axis=0) for rows in np.eye(K, dtype=bool)[LABELS].T])
# Rows that defeat a guess: all along the lines between the clusters, and far outside them.
BETWEEN = np.vstack([np.linspace(a, b, 20) for j, a in enumerate(CENTERS) for b in CENTERS[:j]]) + 0.01
AROUND = np.random.default_rng(0).standard_t(3, (30, 3)) * 10 + CENTERS.mean(axis=0)
TABLE = np.vstack([NEAR, BETWEEN, AROUND])
SMALL = TABLE[::10]  # a fit holds this in memory

SOFT, CRISP = ["fcm", "gustafson_kessel", "gmm", "robust_gmm"], ["kmeans", "mahalanobis_kmeans"]
SCALAR = [
    *(({"distances": form}, SOFT + CRISP) for form in ("direct", "expanded", "looped")),
    *(({"sums": "grouped", "is_centered": centered}, SOFT + CRISP) for centered in (True, False)),
    *(({"sums": "side_by_side", "is_centered": centered}, SOFT) for centered in (True, False)),
    ({"layout": "array", "sums": "grouped"}, ["fcm", "kmeans", "gmm"]),
    ({"is_prepared": False}, ["fcm", "kmeans", "gmm"]),
]
VECTOR = [
    *(({"distances": form, "sums": "product"}, SOFT + CRISP) for form in ("direct", "expanded")),
    ({"distances": "folded", "sums": "product"}, ["gmm", "gath_geva", "mahalanobis_kmeans"]),
    ({"distances": "folded", "is_prepared": False}, ["gmm"]),
    ({"sums": "product", "is_centered": True}, ["fcm", "gmm", "mahalanobis_kmeans"]),
    ({"sums": "product", "is_prepared": False}, ["fcm", "gmm", "mahalanobis_kmeans"]),
    *(({"sums": "grouped_vectors", "is_centered": centered}, ["fcm", "kmeans"]) for centered in (True, False)),
    ({"sums": "side_by_side"}, ["fcm", "gmm"]),
    ({"sums": "grouped"}, ["kmeans", "gmm"]),
    ({"sums": "grouped_vectors", "is_prepared": False}, ["fcm", "kmeans"]),
]
PLANS = [
    ({"backend": backend} | choices, algorithm)
    for backend, plans in [("scalar", SCALAR), ("vector", VECTOR)]
    for choices, algorithms in plans
    for algorithm in algorithms
]


def force(conn, plan):
    """Returns the tolerance of the plan's arithmetic."""
    if plan.get("backend") == "vector":
        require_vector_backend(conn)
    conn.execute("SELECT set_config('pgfcm.plan', %s, false)", [json.dumps(plan)])
    return 1e-4 if plan.get("backend") == "vector" else 1e-9


def compare(conn, source, x, algorithm, tolerance, weights=None, **options):
    """Two plain iterations, and the result table."""
    steps = {"max_iter": 2, "eps": 0, **options}
    weight = None if weights is None else "w"
    model = fit(conn, source, K, algorithm, centroids=CENTERS, scale="none", method="exact", weight=weight, **steps)
    expected = reference.fit(x, CENTERS, algorithm, weights=weights, **steps)
    assert_close(model.objective, expected.objective, tolerance)
    assert_close(model.centroids, expected.model.centroids, tolerance)
    assert_close(model.r, expected.r, 10 * tolerance)
    clusters, memberships, distances = expected.model.predict(x)
    assert model.get("cluster").tolist() == clusters.tolist()
    assert_close(model.get("distance") ** 2, distances**2, 10 * tolerance)
    if algorithm not in reference.CRISP:
        assert_close(model.get("memberships"), memberships, tolerance)
    return model


@pytest.mark.parametrize(("plan", "algorithm"), PLANS, ids=str)
def test_on_a_table_and_in_memory(conn, plan, algorithm):
    tolerance = force(conn, plan)
    compare(conn, load_array(conn, "t", TABLE), TABLE, algorithm, tolerance)
    weights = np.random.default_rng(1).uniform(0.5, 3, len(SMALL))
    compare(conn, load_array(conn, "small", SMALL, w=weights), SMALL, algorithm, tolerance, weights)
    assert value(conn, "SELECT count(*) FROM pg_cursors WHERE name <> ''") == 0


@pytest.mark.parametrize("backend", ["scalar", "vector"])
def test_diagonal_covariances(conn, backend):
    tolerance = force(conn, {"backend": backend, "sums": "product"})
    compare(conn, load_array(conn, "t", TABLE), TABLE, "gmm", tolerance, covariance="diagonal")


@pytest.mark.parametrize(("search", "sign"), [("guess", "AS guess"), ("cells", "BETWEEN")])
def test_searches_for_the_nearest_centroid(conn, search, sign):
    tolerance = force(conn, {"search": search})
    model = compare(conn, load_array(conn, "t", TABLE), TABLE, "kmeans", tolerance)
    assert sign in value(conn, "SELECT pgfcm.explain(%s)", model.name)
    conn.execute("INSERT INTO t (id, x1) VALUES (-1, NULL), (-2, 'NaN'), (-3, '-Infinity')")
    conn.execute("SELECT pgfcm.assign(%s, 't', 'scored')", [model.name])
    assert value(conn, "SELECT count(*) FROM scored WHERE cluster IS NULL AND distance IS NULL") == 3


@pytest.mark.parametrize("search", ["bounds", "float4_bounds"])
@pytest.mark.parametrize("algorithm", ["gmm", "gath_geva", "mahalanobis_kmeans"])
def test_bounds_rule_out_only_far_ellipsoids(conn, search, algorithm):
    if search == "float4_bounds":
        require_vector_backend(conn)
    tolerance = force(conn, {"search": search})
    model = compare(conn, load_array(conn, "t", TABLE), TABLE, algorithm, tolerance)
    assert "AS bar" in value(conn, "SELECT pgfcm.explain(%s)", model.name)
    conn.execute("INSERT INTO t (id, x1) VALUES (-1, NULL), (-2, 'NaN'), (-3, '-Infinity')")
    conn.execute("INSERT INTO t VALUES (-4, 1e30, 0, 0), (-5, 1e5, -1e5, 1)")
    conn.execute("SELECT pgfcm.assign(%s, 't', 'scored')", [model.name])
    wrong = """SELECT count(*) FROM t JOIN scored AS s USING (id), pgfcm.predict(%s, ARRAY[x1, x2, x3]) AS p
               WHERE s.cluster IS DISTINCT FROM p.cluster OR abs(s.distance / p.distance - 1) > 1e-6"""
    assert value(conn, wrong, model.name) == 0


@pytest.mark.parametrize("collinear", [False, True])
@pytest.mark.parametrize("algorithm", ["gmm", "gustafson_kessel"])
def test_wide_covariances_are_factored_in_float4_unless_that_loses_digits(conn, algorithm, collinear):
    require_vector_backend(conn)
    x, labels = blobs([600] * K, 20, separation=5, stretch=True, seed=2)
    if collinear:
        x[:, 7] = x[:, 0] - x[:, 3] + 1e-2 * np.random.default_rng(0).normal(size=len(x))
    start = np.array([x[labels == label].mean(axis=0) for label in range(K)])
    model = fit(conn, load_array(conn, "t", x), K, algorithm, centroids=start, scale="none")
    Audit(model, x, precision=FLOAT4).check_all([])


@pytest.mark.parametrize("sums", ["product", "grouped_vectors"])
@pytest.mark.parametrize("algorithm", ["fcm", "kmeans"])
def test_a_vector_column(conn, sums, algorithm):
    tolerance = force(conn, {"backend": "vector", "sums": sums})
    x = TABLE.astype(np.float32).astype(float)
    compare(conn, load_vectors(conn, "t", x, "vector(3)"), x, algorithm, tolerance)


@pytest.mark.parametrize(
    "definition",
    [
        "CREATE VIEW s AS TABLE t",
        "CREATE TEMP TABLE s AS TABLE t",
        "CREATE MATERIALIZED VIEW s AS TABLE t",
        "CREATE TABLE s AS TABLE t; ALTER TABLE s ENABLE ROW LEVEL SECURITY",
        """CREATE TABLE s (LIKE t) PARTITION BY RANGE (id); CREATE TABLE s1 PARTITION OF s FOR VALUES FROM (0) TO (900);
           CREATE TABLE s2 PARTITION OF s DEFAULT; INSERT INTO s TABLE t""",
        "CREATE TABLE s (LIKE t); CREATE TABLE child () INHERITS (s); INSERT INTO child TABLE t",
        "CREATE TABLE s AS SELECT t.* FROM t, generate_series(1, 3); DELETE FROM s; INSERT INTO s TABLE t",
    ],
    ids=["view", "temporary", "materialized", "secured", "partitioned", "inherited", "bloated"],
)
def test_blocks_of_pages_cover_every_kind_of_source(conn, definition):
    tolerance = force(conn, {"backend": "vector", "sums": "product", "is_prepared": False})
    load_array(conn, "t", TABLE)
    conn.execute(definition)
    compare(conn, "s", TABLE, "fcm", tolerance)


@pytest.mark.parametrize("algorithm", ["kmeans", "fcm", "gmm"])
def test_rows_beyond_float4_are_scored_as_predict_scores_them(conn, algorithm):
    force(conn, {"backend": "vector"})
    model = fit(conn, load_array(conn, "t", TABLE), K, algorithm, scale="none")
    far = np.random.default_rng(0).normal(size=(40, 3)) * np.logspace(3, 12, 40)[:, None]
    load_array(conn, "far", np.vstack([far, [[1e60, 0, 0], [1e-60, 1e-44, 0]]]))
    conn.execute("INSERT INTO far (id, x1) VALUES (-1, NULL)")
    conn.execute("SELECT pgfcm.assign(%s, 'far', 'scored')", [model.name])
    wrong = """SELECT count(*) FROM far JOIN scored AS s USING (id), pgfcm.predict(%s, ARRAY[x1, x2, x3]) AS p
               WHERE s.cluster IS DISTINCT FROM p.cluster OR abs(s.distance / p.distance - 1) > 1e-5"""
    assert value(conn, wrong, model.name) == 0


def test_the_plan_uses_pgvector_by_itself_but_not_where_more_digits_are_asked_for(conn):
    require_vector_backend(conn)
    load_array(conn, "t", blobs([2000] * 5, 12)[0])
    for options, uses in [({}, True), ({"eps": 1e-9}, False), ({"method": "exact"}, False)]:
        model = fit(conn, "t", 5, store="none", **options)
        assert ("vector" in value(conn, "SELECT pgfcm.explain(%s)", model.name)) == uses


@pytest.mark.parametrize(("unit", "is_folded"), [(1, True), (1e30, False)])
def test_a_cost_is_folded_into_float4_unless_its_bias_would_drown_it(conn, unit, is_folded):
    require_vector_backend(conn)
    x = blobs([1500] * K, 12, separation=5, seed=3)[0] * unit
    model = fit(conn, load_array(conn, "t", x), K, "gmm", scale="none")
    query = value(conn, "SELECT pgfcm.explain(%s)", model.name)
    assert "AS lifted" in query
    assert ("_cost(" not in query) == is_folded
    Audit(model, x, precision=FLOAT4).check_all([])


def test_kmeans_prepares_a_pass_once_however_uneven_its_clusters_become(conn):
    require_vector_backend(conn)
    load_array(conn, "t", blobs([900, 60, 20, 6], 12, seed=1)[0])
    with conn.transaction():
        conn.execute("SET LOCAL track_functions = pl")
        fit(conn, "t", K, "kmeans", init="first", method="auto", store="none")
        calls = dict(conn.execute("SELECT funcname, calls FROM pg_stat_xact_user_functions").fetchall())
    assert calls["_run_prepared"] > 3
    assert calls["_prepare_query"] == 2  # the second is for the variances


def test_models_results_and_live_views_outlive_pgvector(conn):
    require_vector_backend(conn)
    model = fit(conn, load_array(conn, "t", blobs([2000] * 5, 12)[0]), 5)
    conn.execute("SELECT pgfcm.assign(%s, 't', 'live', as_view => true)", [model.name])
    conn.execute("DROP EXTENSION vector")
    assert value(conn, "SELECT count(*) FROM live JOIN t_fcm USING (id, cluster)") == 10_000
