"""At each stated limit the job completes; past it, the refusal names the limit."""

import numpy as np
import pytest

from tests.fitting.harness import assert_same_partition, assert_sound, fit, load_vectors, refused
from tests.reference.datasets import blobs
from tests.support import load_array

# The limits are on a model's size, which one iteration from a cheap start already has.
BRIEF = {"init": "first", "max_iter": 1}


def unreadable(conn, columns):
    """A source that fails past its first row, so that a refusal must come before any pass."""
    conn.execute(f"CREATE VIEW unreadable AS SELECT {columns} FROM generate_series(-1, 0) AS g WHERE 1 / g < 0")
    return "unreadable"


@pytest.mark.parametrize("algorithm", ["fcm", "kmeans"])
def test_1000_clusters(conn, algorithm):
    load_array(conn, "t", np.random.default_rng(0).uniform(size=(1010, 2)))
    model = fit(conn, "t", 1000, algorithm, store="top", **BRIEF)
    assert_sound(model)
    assert len(set(model.get("cluster"))) == 1000
    assert model.predict(model.centroids[-1]).cluster == 1000


def test_1001_clusters(conn):
    source = unreadable(conn, "g AS x")
    with refused(conn, "1001", "1000"):
        fit(conn, source, 1001)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["fcm", "kmeans"])
def test_4096_features(conn, algorithm):
    x, labels = blobs([4, 3], 4096, separation=200)
    model = fit(conn, load_vectors(conn, "t", x), 2, algorithm)
    assert_sound(model)
    assert_same_partition(model.get("cluster"), labels)
    assert model.predict(x[0]).cluster == model.get("cluster")[0]


def test_4097_features(conn):
    load_vectors(conn, "t", np.eye(3, 4097))
    with refused(conn, "4097", "4096"):
        fit(conn, "t", 2)


@pytest.mark.slow
def test_a_table_with_as_many_columns_as_postgresql_allows(conn):
    columns = ", ".join(f"(g / 3 * 50 + g * {place} % 5)::int2 AS x{place}" for place in range(1599))
    conn.execute(f"CREATE TABLE t AS SELECT g AS id, {columns} FROM generate_series(0, 4) AS g")
    assert fit(conn, "t", 2, "kmeans").get("cluster").tolist() == [1, 1, 1, 2, 2]


def test_without_a_key_the_result_needs_room_for_its_own_columns(conn):
    source = unreadable(conn, ", ".join(f"g::int2 AS x{position}" for position in range(1600)))
    with refused(conn, "1600", "key"):
        fit(conn, source, 2, columns=["x0"])


def test_64_features_with_full_covariances(conn):
    assert_sound(fit(conn, load_array(conn, "t", blobs([40, 40], 64)[0]), 2, "gmm", **BRIEF))


def test_65_features_need_diagonal_covariances(conn):
    source = unreadable(conn, ", ".join(f"g AS x{position}" for position in range(65)))
    with refused(conn, "65", "64", "diagonal"):
        fit(conn, source, 2, "gmm")
    assert_sound(fit(conn, load_array(conn, "t", blobs([10, 10], 65)[0]), 2, "gmm", covariance="diagonal", **BRIEF))


def test_100_values_in_a_text_feature_and_no_more(conn):
    conn.execute("CREATE TABLE t AS SELECT g AS id, g % 2 AS x, 'city ' || g AS city FROM generate_series(1, 100) AS g")
    assert fit(conn, "t", 2, columns=["x", "city"]).d == 101
    conn.execute("INSERT INTO t VALUES (101, 0, 'one more')")
    with refused(conn, "city", "100"):
        fit(conn, "t", 2, columns=["x", "city"])
