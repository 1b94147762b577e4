"""min_size and max_size."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from tests.fitting.harness import Fitted, assert_close, column, fit, load_vectors, read_table, refused, value
from tests.reference.datasets import blobs
from tests.support import load_array, require_pgvector


def skewed(n, d=2):
    return np.random.default_rng(n).lognormal(size=(n, d))


def sizes(model, weights=None):
    return np.bincount(model.get("cluster") - 1, weights, minlength=model.k)


def assert_within(model, low, high, weights=None):
    assert low <= sizes(model, weights).min() and sizes(model, weights).max() <= high


@pytest.mark.parametrize(("n", "k"), [(12, 6), (60, 4), (300, 10)])
def test_equal_sizes_get_the_cheapest_assignment(conn, n, k):
    x = skewed(n)
    model = fit(conn, load_array(conn, "t", x), k, "kmeans", scale="none", max_size=n // k)
    assert sizes(model).tolist() == [n // k] * k
    squares = cdist(x, model.centroids, "sqeuclidean")
    seats = np.repeat(squares, n // k, axis=1)
    assert_close(model.objective, seats[linear_sum_assignment(seats)].sum(), 1e-7)
    assert_close(model.get("distance") ** 2, squares[range(n), model.get("cluster") - 1], 1e-7)


@pytest.mark.parametrize(("low", "high"), [(1350, 1650), (1500, 1500), (1400, None)])
def test_bounds_hold_on_more_rows_than_the_sample(conn, low, high):
    model = fit(conn, load_array(conn, "t", skewed(6000)), 4, "kmeans", scale="none", min_size=low, max_size=high)
    assert model.converged
    assert_within(model, low, high or 6000)


@pytest.mark.parametrize(("side", "k"), [(6, 3), (10, 5), (9, 2)])
def test_bounds_hold_on_a_grid(conn, side, k):
    x = np.indices((side, side)).reshape(2, -1).T
    most = -(-len(x) // k)
    assert_within(fit(conn, load_array(conn, "t", x), k, "kmeans", max_size=most), 1, most)


def test_bounds_are_on_the_weight_if_there_is_one(conn):
    load = np.random.default_rng(1).exponential(size=400)
    low, high = load.sum() / 6 * np.array([0.95, 1.05])
    table = load_array(conn, "t", skewed(400), load=load)
    assert_within(fit(conn, table, 6, "kmeans", weight="load", min_size=low, max_size=high), low, high, load)


def test_bounds_hold_with_repeated_rows(conn):
    x = skewed(1000).round(1)
    assert_within(fit(conn, load_array(conn, "t", x), 5, "kmeans", min_size=190, max_size=210), 190, 210)


@pytest.mark.parametrize("options", [{"min_size": 100}, {"max_size": 100}, {"max_size": 100, "scale": "none"}])
def test_bounds_count_wild_rows(conn, options):
    x = np.vstack([np.random.default_rng(0).normal(size=(398, 2)), [[1e7, 0], [0, -1e7]]])
    assert_within(fit(conn, load_array(conn, "t", x), 4, "kmeans", **options), 100, 100)


def test_bounds_hold_on_vectors(conn):
    require_pgvector(conn)
    table = load_vectors(conn, "t", skewed(200, 32), "vector(32)")
    assert_within(fit(conn, table, 4, "kmeans", metric="cosine", max_size=50), 50, 50)


def test_bounds_that_already_hold_change_nothing(conn):
    table = load_array(conn, "t", blobs([50, 40, 30], 2, separation=10)[0])
    free = fit(conn, table, 3, "kmeans")
    assert_close(fit(conn, table, 3, "kmeans", min_size=30, max_size=50).centroids, free.centroids)


def test_predictions_views_exports_and_refits_keep_the_prices(conn):
    x = skewed(90)
    model = fit(conn, load_array(conn, "t", x), 3, "kmeans", scale="none", max_size=30)
    clusters = model.get("cluster").tolist()
    assert clusters != (cdist(x, model.centroids).argmin(axis=1) + 1).tolist()

    conn.execute("SELECT pgfcm.import_model(pgfcm.export_model('t_kmeans'), 'copy')")
    for name in "t_kmeans", "copy":
        assert column(conn, "SELECT (pgfcm.predict(%s, ARRAY[x1, x2])).cluster FROM t ORDER BY id", name) == clusters
    view = value(conn, "SELECT pgfcm.assign('copy', 't', 'live', as_view => true)")
    assert [row["cluster"] for row in read_table(conn, view)] == clusters

    conn.execute("UPDATE t SET x1 = x1 * x1; SELECT pgfcm.refit('t_kmeans')")
    assert_within(Fitted(conn, "t_kmeans"), 30, 30)
    with refused(conn, "bounded sizes"):
        conn.execute("SELECT pgfcm.partial_fit('t_kmeans', 't')")
    with refused(conn, "bounded sizes"):
        conn.execute("SELECT pgfcm.follow('t_kmeans', 't')")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"min_size": 11}, "3 clusters need 33 rows, and the source has 30 rows"),
        ({"max_size": 9.5}, "3 clusters hold 27 rows"),
        ({"min_size": 5, "max_size": 4}, "from 5 to 4"),
        ({"min_size": -1}, "from -1"),
        ({"max_size": float("nan")}, "NaN"),
        ({"max_size": 10, "algorithm": "fcm"}, "kmeans"),
        ({"max_size": 11}, "the point (7) has 12 rows"),
        ({"min_size": 10}, "the point (7) has 12 rows"),
        ({"max_size": 60, "weight": "load"}, "the point (37) has a weight of 100"),
    ],
)
def test_bounds_that_cannot_be_met_say_why(conn, options, reason):
    load_array(conn, "t", [7] * 12 + list(range(20, 38)), load=[1] * 29 + [100])
    with refused(conn, reason):
        fit(conn, "t", 3, columns=["x1"], **{"algorithm": "kmeans", **options})


def test_equal_rows_that_fit_no_partition_are_blamed(conn):
    load_array(conn, "t", [1, 2, 3] * 4)
    with refused(conn, "found no clusters", "4 rows"):
        fit(conn, "t", 2, "kmeans", max_size=7)


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ({"min_size": 7}, "min_size <= 6,"),
        ({"max_size": 6}, "max_size >= 7,"),
        ({"min_size": 7, "weight": "w"}, "min_size <= 6.66666,"),
        ({"max_size": 6, "weight": "w"}, "max_size >= 6.66667,"),
    ],
)
def test_a_hinted_bound_is_rounded_to_one_that_the_total_allows(conn, options, hint):
    conn.execute("CREATE TABLE t AS SELECT x, 1 AS w FROM generate_series(1, 20) AS x")
    with refused(conn, hint):
        fit(conn, "t", 3, "kmeans", **options)
