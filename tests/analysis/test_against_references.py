"""describe, evaluate, outliers and the projections equal NumPy's and scikit-learn's, for every kind of model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn import metrics

from tests.analysis.answers import call, check_all, check_describe, check_evaluate, evaluate, field, scaled
from tests.fitting.harness import fit, load_vectors, value
from tests.reference import ALGORITHMS
from tests.reference.datasets import blobs
from tests.support import load_array, require_pgvector

X, LABELS = blobs([60, 40, 25], 3, separation=3.5, seed=1, stretch=True)
X = X * [1, 30, 0.01] + [0, 500, -3]
START = {"exclude": ["label"], "init": "kmeans++"}  # a race of starts takes longer, and changes nothing here


def mixture_log_likelihood(model, z):
    covariances = model.covariances() / np.outer(model.scale, model.scale)
    densities = [
        stats.multivariate_t(center, shape, df=15)
        if model.algorithm == "robust_gmm"
        else stats.multivariate_normal(center, shape)
        for center, shape in zip(model.scaled_centroids, covariances, strict=True)
    ]
    return special.logsumexp(np.transpose([density.logpdf(z) for density in densities]), b=model.w, axis=1).sum()


def add_labels(conn, labels):
    conn.execute("ALTER TABLE t ADD label int")
    conn.execute("UPDATE t SET label = (%s::int[])[id]", [labels.tolist()])


@pytest.mark.parametrize(
    ("algorithm", "covariance"),
    [*((algorithm, "full") for algorithm in ALGORITHMS), ("gmm", "diagonal"), ("robust_gmm", "diagonal")],
)
def test_every_algorithm(conn, algorithm, covariance):
    model = fit(conn, load_array(conn, "t", X, label=LABELS), 3, algorithm, covariance=covariance, **START)
    actual, checked = check_all(model, X, LABELS)
    assert_allclose(actual["objective"], model.objective, rtol=1e-8)
    checked.add("objective")
    if algorithm not in ("fcm", "kmeans", "gustafson_kessel"):
        log_likelihood = mixture_log_likelihood(model, scaled(model, X))
        parameters = 3 * (3 + (6 if covariance == "full" else 3)) + 2
        assert_allclose(actual["log_likelihood"], log_likelihood, rtol=1e-8)
        assert_allclose(actual["bic"], parameters * np.log(len(X)) - 2 * log_likelihood, rtol=1e-8)
        checked |= {"log_likelihood", "bic"}
    assert set(actual) == checked


@pytest.mark.parametrize(
    "options",
    [{"scale": "none"}, {"scale": "minmax"}, {"metric": "cosine"}, {"m": 1.02}, {"m": 4.0}],
    ids=str,
)
def test_options(conn, options):
    x = X / X.std(axis=0)
    check_all(fit(conn, load_array(conn, "t", x, label=LABELS), 3, **options, **START), x, LABELS)


@pytest.mark.parametrize("missing", ["skip", "mean"])
def test_missing_values(conn, missing):
    x = X.copy()
    x[::9, 0] = x[5::14, 2] = np.nan
    model = fit(conn, load_array(conn, "t", x, label=LABELS), 3, missing=missing, **START)
    check_all(model, x, LABELS)


def test_text_boolean_and_time_features(conn):
    load_array(conn, "numbers", X, label=LABELS)
    conn.execute("""
        CREATE TABLE t AS
        SELECT id, label, x1, x2 > 500 AS flag, chr(97 + (label + (id % 7 = 0)::int) % 3) AS letter,
               to_timestamp(1.7e9 + round(x2) * 3600) AS moment FROM numbers""")
    model = fit(conn, "t", 3, columns=["x1", "flag", "letter", "moment"])
    x = conn.execute("""
        SELECT x1, flag, letter = 'a', letter = 'b', letter = 'c', date_part('epoch', moment) FROM t ORDER BY id""")
    check_all(model, np.array(x.fetchall(), dtype=float), LABELS)


@pytest.mark.parametrize(
    ("sql_type", "algorithm", "metric"),
    [
        ("float8[]", "fcm", "euclidean"),
        ("float8[]", "kmeans", "cosine"),
        ("vector(12)", "fcm", "euclidean"),
        ("vector(12)", "kmeans", "cosine"),
        ("vector", "gmm", "euclidean"),
        ("halfvec(12)", "fcm", "cosine"),
    ],
)
def test_arrays_and_vectors(conn, sql_type, algorithm, metric):
    if "vec" in sql_type:
        require_pgvector(conn)
        if not value(conn, "SELECT to_regtype(%s)", sql_type):
            pytest.skip(f"this pgvector has no {sql_type}")
    x, labels = blobs([50, 40, 30], 12, seed=2)
    x = x.astype(np.float16).astype(float)
    load_vectors(conn, "t", x, sql_type)
    add_labels(conn, labels)
    model = fit(conn, "t", 3, algorithm, metric=metric, init="kmeans++")
    check_all(model, x, labels, 1e-5 if "vec" in sql_type else 1e-8)


@pytest.mark.slow
def test_more_features_than_a_query_has_aggregates(conn):
    x, labels = blobs([6, 5, 4], 850, separation=80, seed=3)
    load_vectors(conn, "t", x)
    add_labels(conn, labels)
    check_all(fit(conn, "t", 3, "kmeans", init="kmeans++"), x, labels)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["fcm", "kmeans", "mahalanobis_kmeans"])
def test_a_table_large_enough_for_shortcuts(conn, algorithm):
    x, labels = blobs([50000, 40000, 20000], 2, separation=5, seed=4)
    model = fit(conn, load_array(conn, "t", x, label=labels), 3, algorithm, **START)
    z, clusters = scaled(model, x), model.get("cluster")
    check_describe(model, x, clusters)
    actual, _ = check_evaluate(model, z, clusters, labels, 1e-5, sampled=True)
    assert abs(actual["silhouette"] - metrics.silhouette_score(z, clusters, sample_size=3000, random_state=0)) < 0.03
    if algorithm == "mahalanobis_kmeans":
        assert_allclose(actual["log_likelihood"], mixture_log_likelihood(model, z), rtol=1e-8)

    estimate = evaluate(model, "label", 5000)
    assert estimate != actual
    for name in actual:
        assert_allclose(estimate[name], actual[name], rtol=0.1, err_msg=name)
    points = call(conn, "project", model.name, 2, 700)
    assert len({row["key"]["id"] for row in points}) == 700
    assert_allclose(np.bincount(field(points, "cluster").astype(int)) / 700, np.bincount(clusters) / len(x), atol=0.06)


@pytest.mark.parametrize(("algorithm", "options"), [("fcm", {}), ("gmm", {}), ("kmeans", {"metric": "cosine"})])
def test_weight_2_equals_the_row_twice(conn, algorithm, options):
    weights = np.arange(len(X)) % 3
    load_array(conn, "weighted", X, label=LABELS, w=weights)
    load_array(conn, "repeated", X.repeat(weights, axis=0), label=LABELS.repeat(weights))
    weighted = fit(conn, "weighted", 3, algorithm, weight="w", **options, **START)
    repeated = fit(conn, "repeated", 3, algorithm, **options, **START)
    assert evaluate(weighted, "label") == pytest.approx(evaluate(repeated, "label"), rel=1e-7)
    for function, name in [("describe", "mean"), ("describe", "stddev"), ("components", "loadings")]:
        answers = [field(call(conn, function, model.name), name) for model in (weighted, repeated)]
        assert_allclose(*answers, rtol=1e-7)
    silhouette = metrics.silhouette_score(
        scaled(repeated, X.repeat(weights, axis=0)), repeated.get("cluster"), metric=repeated.options["metric"]
    )
    assert_allclose(evaluate(weighted)["silhouette"], silhouette, rtol=1e-7)


@pytest.mark.parametrize(
    ("algorithm", "options"),
    [("fcm", {}), ("robust_gmm", {}), ("kmeans", {"metric": "cosine"}), ("kmeans", {"missing": "mean"})],
)
def test_the_form_for_shards_gives_the_same_answers(conn, algorithm, options):
    model = fit(conn, load_array(conn, "t", X, label=LABELS), 3, algorithm, **options, **START)
    with conn.transaction(force_rollback=True):
        conn.execute("""CREATE OR REPLACE FUNCTION pgfcm._distribution_column(relation regclass) RETURNS text
                        LANGUAGE sql STABLE RETURN 'id'""")
        check_all(model, X, LABELS)


@pytest.mark.parametrize("classes", [1, 2, 7])
def test_more_or_fewer_labels_than_clusters(conn, classes):
    labels = (LABELS + np.arange(len(X)) // 30) % classes
    model = fit(conn, load_array(conn, "t", X, label=labels), 3, "kmeans", **START)
    check_evaluate(model, scaled(model, X), model.get("cluster"), labels)
