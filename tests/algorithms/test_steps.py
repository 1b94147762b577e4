"""With method => 'exact', every algorithm equals the NumPy reference step by step."""

import numpy as np
import pytest

from tests import reference
from tests.fitting.harness import STEPWISE, assert_close, fit, load_vectors
from tests.reference import CRISP, ELLIPSOIDAL, FUZZIFIED
from tests.reference.datasets import blobs
from tests.support import load_array

# online_fuzzy's fit shuffles the rows, so its steps are compared through partial_fit.
BATCH = [algorithm for algorithm in reference.ALGORITHMS if algorithm != "online_fuzzy"]
X = blobs([70, 50, 40], 3, separation=3, stretch=True, seed=3)[0] * [1, 30, 0.2] + [5, -200, 0]
WEIGHTS = np.random.default_rng(0).uniform(0.1, 4, len(X))


def compare(conn, x, k, algorithm, *, source="t", scale="standard", weights=None, **options):
    """Fit both ways, and compare every iteration's figures and everything that is stored at the end."""
    model = fit(conn, source, k, algorithm, scale=scale, weight=None if weights is None else "w", **STEPWISE, **options)
    z, center, spread = reference.scale(x, scale, weights)
    expected = reference.fit(z, reference.first_distinct(z, k), algorithm, weights=weights, **options)

    assert (model.iterations, model.converged, model.n) == (expected.iterations, expected.converged, len(x))
    assert model.rows_read.tolist() == [len(x)] * model.iterations
    assert_close(model.objectives, expected.objectives)
    assert_close(model.deltas, expected.deltas)
    assert_close(model.objective, expected.objective)
    assert_close(model.center, center)
    assert_close(model.scale, spread)
    assert_close(model.scaled_centroids, expected.model.centroids)
    assert_close(model.w, expected.w)
    assert_close(model.r / spread**2, expected.r)
    if algorithm in ELLIPSOIDAL:
        assert_close(model.covariances() / np.outer(spread, spread), expected.model.covariances)

    clusters, memberships, distances = expected.model.predict(z)
    assert model.get("cluster").tolist() == clusters.tolist()
    assert_close(model.get("distance") ** 2, distances**2)
    if algorithm not in CRISP:
        assert_close(model.get("memberships"), memberships)
        assert_close(model.get("membership"), memberships.max(axis=1))
    return model


@pytest.mark.parametrize("algorithm", BATCH)
def test_the_first_steps_and_the_whole_run(conn, algorithm):
    load_array(conn, "t", X)
    for max_iter in (1, 2):
        compare(conn, X, 3, algorithm, max_iter=max_iter)
    assert compare(conn, X, 3, algorithm, eps=1e-3).converged


@pytest.mark.parametrize("algorithm", BATCH)
def test_weights(conn, algorithm):
    load_array(conn, "t", X, w=WEIGHTS)
    compare(conn, X, 3, algorithm, weights=WEIGHTS, max_iter=5)


@pytest.mark.parametrize("scale", ["none", "minmax"])
@pytest.mark.parametrize("algorithm", ["fcm", "kmeans", "gustafson_kessel", "gmm", "robust_gmm"])
def test_scalings(conn, algorithm, scale):
    load_array(conn, "t", X)
    compare(conn, X, 3, algorithm, scale=scale, max_iter=4)


@pytest.mark.parametrize("algorithm", sorted(set(BATCH) & set(ELLIPSOIDAL)))
def test_diagonal_covariances(conn, algorithm):
    load_array(conn, "t", X)
    compare(conn, X, 3, algorithm, covariance="diagonal", max_iter=5)


@pytest.mark.parametrize("m", [1.05, 1.5, 3])
@pytest.mark.parametrize("algorithm", sorted(set(BATCH) & set(FUZZIFIED)))
def test_fuzzifiers(conn, algorithm, m):
    load_array(conn, "t", X)
    compare(conn, X, 3, algorithm, m=m, max_iter=4)


@pytest.mark.parametrize("scale", ["none", "standard"])
@pytest.mark.parametrize("algorithm", ["fcm", "kmeans"])
def test_cosine(conn, algorithm, scale):
    x = blobs([70, 50, 40], 3, separation=3)[0]
    load_array(conn, "t", x, w=WEIGHTS)
    compare(conn, x, 3, algorithm, metric="cosine", scale=scale, weights=WEIGHTS, max_iter=5)


@pytest.mark.parametrize("algorithm", ["fcm", "kmeans", "gmm"])
def test_an_array_column(conn, algorithm):
    load_vectors(conn, "t", X)
    compare(conn, X, 3, algorithm, scale="none", max_iter=3)


def test_robust_gmm_discounts_wild_rows(conn):
    x = np.vstack([X, X[:2] + np.array([[40, 0, 0], [0, 0, -9]])])
    load_array(conn, "t", x)
    compare(conn, x, 3, "robust_gmm", max_iter=6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "k", "d", "options"),
    [
        ("fcm", 2, 1, {}),
        ("gmm", 2, 1, {}),
        ("fcm", 100, 18, {"m": 1.5}),
        ("kmeans", 100, 18, {}),
        ("kmeans", 200, 2, {}),
        ("fcm", 4, 500, {"m": 1.02}),
        ("kmeans", 4, 500, {}),
        ("gmm", 3, 300, {"covariance": "diagonal"}),
        ("robust_gmm", 4, 30, {}),
    ],
)
def test_narrow_and_past_1664_aggregates(conn, algorithm, k, d, options):
    x, _ = blobs([max(40, k)] * 3, d, separation=4)
    load_array(conn, "t", x)
    compare(conn, x, k, algorithm, max_iter=2, **options)
