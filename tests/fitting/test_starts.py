"""init, centroids and seed."""

import numpy as np
import pytest

from benchmarks.data import Data
from tests import reference
from tests.fitting.harness import STEPWISE, assert_close, assert_sound, fit
from tests.reference.datasets import blobs
from tests.support import load_array, require_pgvector

INITS = ["auto", "kmeans++", "random"]
NOISE = np.random.default_rng(0).uniform(size=(120, 2))  # so that the start decides the result


def test_first_takes_distinct_rows_in_key_order_and_keeps_that_order(conn):
    conn.execute("""CREATE TABLE t (id int PRIMARY KEY, x int);
                    INSERT INTO t VALUES (6, 0), (5, 0), (4, 0), (3, 20), (2, 10), (1, 10)""")
    for method in ("auto", "exact"):
        assert_close(fit(conn, "t", 3, init="first", method=method).centroids, [[10], [20], [0]])


def test_given_centroids_are_in_the_sources_units_and_keep_their_order(conn):
    x = blobs([40, 20, 10], separation=12)[0] * [1000, 0.01] + 500
    load_array(conn, "t", x)
    start = x[:3] + np.array([100, 0])
    z, center, spread = reference.scale(x)
    expected = reference.fit(z, (start - center) / spread, max_iter=1)
    assert_close(
        fit(conn, "t", 3, centroids=start, method="exact", max_iter=1).scaled_centroids, expected.model.centroids
    )

    smallest_first = fit(conn, "t", 3).centroids[::-1]
    assert_close(fit(conn, "t", 3, centroids=smallest_first).centroids, smallest_first, 1e-3)


@pytest.mark.parametrize("key", ["id", "no key"])
@pytest.mark.parametrize("init", INITS)
def test_the_seed_and_not_the_row_order_decides(conn, init, key):
    load_array(conn, "noise", NOISE)
    columns = "*" if key == "id" else "x1, x2"
    conn.execute(f"""CREATE TABLE t AS SELECT {columns} FROM noise;
                     CREATE TABLE reordered AS SELECT {columns} FROM noise ORDER BY x2""")

    def centroids(source, seed):
        return fit(conn, source, 9, "kmeans", init=init, seed=seed, store="none", name=f"{source}{seed}").centroids

    first = centroids("t", 1)
    assert_close(centroids("reordered", 1), first)
    assert not np.allclose(centroids("t", -2), first)


def test_clusters_of_equal_size_are_numbered_alike_in_any_row_order(conn):
    load_array(conn, "t", blobs([10] * 4, separation=12)[0])
    conn.execute("CREATE TABLE reordered AS SELECT * FROM t ORDER BY id DESC")
    assert_close(fit(conn, "t", 4, "kmeans").centroids, fit(conn, "reordered", 4, "kmeans").centroids)


@pytest.mark.parametrize("init", [*INITS, "first"])
def test_every_init_starts_from_distinct_rows(conn, init):
    model = fit(conn, load_array(conn, "t", [0] * 5000 + [1, 2]), 3, init=init)
    assert_close(np.sort(model.centroids.ravel()), [0, 1, 2])


@pytest.mark.parametrize("init", INITS)
def test_clusters_are_numbered_largest_first(conn, init):
    model = fit(conn, load_array(conn, "t", NOISE), 5, "kmeans", init=init)
    sizes = np.bincount(model.get("cluster"))[1:]
    assert sizes.tolist() == sorted(sizes, reverse=True)
    assert_close(model.w, sizes / len(NOISE))


def test_a_row_without_weight_is_no_start_but_gets_a_cluster(conn):
    model = fit(conn, load_array(conn, "t", [500, 1, 2, 9], w=[0, 1, 1, 1]), 2, "kmeans", weight="w", **STEPWISE)
    assert_sound(model)
    assert_close(model.centroids, [[1.5], [9]])
    assert model.get("cluster").tolist() == [2, 1, 1, 2]


@pytest.mark.slow
def test_wide_overlapping_clusters_that_the_sample_blurs_are_all_found(conn):
    require_pgvector(conn)
    data = Data(44_000, 47, 20, overlapping=True)
    data.load(conn, "t")
    x, labels = map(np.concatenate, zip(*data.chunks(), strict=True))
    at_the_truth = sum(x[labels == label].var(axis=0).sum() * (labels == label).sum() for label in range(data.k))
    for seed in range(3):
        assert fit(conn, "t", data.k, "kmeans", scale="none", store="none", seed=seed).objective < at_the_truth
