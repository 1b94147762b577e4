"""Small, singular and extreme inputs that break other clustering tools."""

import numpy as np
import pytest

from tests.algorithms.audit import Audit
from tests.algorithms.realistic import draw
from tests.fitting.harness import assert_close, assert_same_partition, assert_sound, fit
from tests.reference import ALGORITHMS, ELLIPSOIDAL, FUZZIFIED
from tests.reference.datasets import blobs
from tests.support import load_array

PAIRS = np.array([0, 0.1, 1, 1.1])


def test_a_row_on_a_centroid_belongs_to_it_alone(conn):
    model = fit(conn, load_array(conn, "t", [0, 0, 5, 5]), 2)
    assert np.sort(model.get("memberships")).tolist() == [[0, 1]] * 4
    assert sorted(model.predict([5]).memberships) == [0, 1]
    assert model.objective == 0 and model.converged


@pytest.mark.parametrize("m", [1.0001, 50])
@pytest.mark.parametrize("algorithm", FUZZIFIED)
def test_extreme_fuzzifiers(conn, algorithm, m):
    model = fit(conn, load_array(conn, "t", [0, 0.001, 10, 10.001]), 2, algorithm, m=m)
    assert_sound(model)
    assert_same_partition(model.get("cluster"), [0, 0, 1, 1])


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_one_cluster_is_the_mean(conn, algorithm):
    x, _ = blobs([12], 2)
    model = fit(conn, load_array(conn, "t", x), 1, algorithm)
    assert_sound(model)
    if algorithm != "online_fuzzy":  # whose step is not the mean's
        assert_close(model.centroids, [x.mean(axis=0)])


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_as_many_clusters_as_rows(conn, algorithm):
    assert_sound(fit(conn, load_array(conn, "one", [[3, 4]]), 1, algorithm))
    model = fit(conn, load_array(conn, "three", [[0, 1], [2, 0], [5, 5]]), 3, algorithm)
    assert_sound(model)
    assert sorted(model.get("cluster")) == [1, 2, 3]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_centroid_that_starts_far_away_does_not_stay_empty(conn, algorithm):
    model = fit(conn, load_array(conn, "t", [0, 1, 2]), 3, algorithm, centroids=np.array([[0], [1], [1000]]))
    assert_sound(model)
    assert sorted(model.get("cluster")) == [1, 2, 3]


@pytest.mark.parametrize("scale", ["none", "standard"])
@pytest.mark.parametrize("algorithm", ["fcm", "kmeans", "gustafson_kessel", "gmm", "robust_gmm"])
def test_offsets_and_magnitudes_give_the_clusters_of_the_plain_values(conn, algorithm, scale):
    for table, (offset, factor) in enumerate([(1e9, 1), (0, 1e-100), (0, 1e100)]):
        model = fit(conn, load_array(conn, f"t{table}", offset + PAIRS * factor), 2, algorithm, scale=scale)
        assert_sound(model)
        assert_same_partition(model.get("cluster"), [0, 0, 1, 1])
        assert_close(np.sort((model.centroids.ravel() - offset) / factor), [0.05, 1.05], 1e-3)


@pytest.mark.parametrize("algorithm", ["fcm", "kmeans", "gmm"])
def test_tight_clusters_far_apart_keep_their_precision(conn, algorithm):
    x = np.array([0, 0.001, 0.003, 1e6, 1e6 + 0.001, 1e6 + 0.003])
    model = fit(conn, load_array(conn, "t", x), 2, algorithm, scale="none")
    assert model.r.ravel() == pytest.approx([np.var(x[:3])] * 2, rel=1e-4)
    if algorithm != "gmm":
        assert model.get("distance") == pytest.approx(np.tile(np.abs(x[:3] - x[:3].mean()), 2), rel=1e-4)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_constant_duplicated_and_complementary_columns(conn, algorithm):
    x, labels = blobs([15, 15], 1, separation=12)
    model = fit(conn, load_array(conn, "t", np.hstack([x, np.full_like(x, 0.1), x, 1 - x])), 2, algorithm)
    assert_sound(model)
    assert_close(model.centroids[:, 1], 0.1)
    assert_same_partition(model.get("cluster"), labels)


@pytest.mark.parametrize("x", [[0, 0.1, 1000, 1000.1], [0] * 50 + [1, 2, 3]], ids=["far pairs", "mostly zeros"])
@pytest.mark.parametrize("algorithm", ELLIPSOIDAL)
def test_vanishing_densities_do_not_underflow(conn, algorithm, x):
    model = fit(conn, load_array(conn, "t", x), 2, algorithm)
    assert_sound(model)
    assert model.predict([1e12]).cluster in (1, 2)


@pytest.mark.parametrize("algorithm", ELLIPSOIDAL)
def test_rows_on_a_line(conn, algorithm):
    assert_sound(fit(conn, load_array(conn, "t", np.outer(np.arange(24), [1, 2, -3])), 3, algorithm))


@pytest.mark.parametrize("algorithm", ELLIPSOIDAL)
def test_more_parameters_than_rows(conn, algorithm):
    assert_sound(fit(conn, load_array(conn, "t", blobs([30], 6)[0]), 20, algorithm))


@pytest.mark.parametrize("algorithm", ["fcm", "kmeans", "gmm"])
def test_rows_of_negligible_weight_get_no_cluster_of_their_own(conn, algorithm):
    load_array(conn, "t", [1, 1, 5, 5, 100, 100], w=[1e8] * 4 + [1e-8] * 2)
    assert_close(np.sort(fit(conn, "t", 2, algorithm, weight="w").centroids.ravel()), [1, 5], 1e-9)


@pytest.mark.parametrize("units", [[1e9, 1, 1e-9], [1e12, 1, 1e-15], [1e40, 1, 1e-60]])
@pytest.mark.parametrize("algorithm", ["gmm", "gath_geva"])
def test_ellipsoids_keep_an_unscaled_column_in_far_smaller_units(conn, algorithm, units):
    x = blobs([60, 60], 3, separation=5, seed=1)[0]
    plain = fit(conn, load_array(conn, "plain", x), 2, algorithm, scale="none", eps=1e-9)
    start = plain.centroids * units
    model = fit(conn, load_array(conn, "t", x * units), 2, algorithm, scale="none", eps=1e-9, centroids=start)
    assert model.converged
    assert_close(model.get("memberships"), plain.get("memberships"), 1e-3)
    assert_close(model.get("distance"), plain.get("distance"), 1e-3)
    assert_close(model.centroids / units, plain.centroids, 1e-3)


@pytest.mark.parametrize(("seed", "algorithm"), [(2114, "gustafson_kessel"), (3019, "robust_gmm")])
def test_light_rows_count_in_the_covariances_of_flat_ellipsoids(backend, seed, algorithm):
    """Tables with a rare flag, where rows of tiny weight widen a cluster that is near its floor."""
    case = draw(seed)
    columns = case.load(backend.conn, "t")
    model = fit(backend.conn, "t", case.k, case.algorithm, **columns, **case.options)
    assert (model.algorithm, model.converged) == (algorithm, True)
    Audit(model, case.x, case.weights, backend.precision).check_converged()


@pytest.mark.slow
def test_distances_keep_their_digits_where_expanded_squares_cancel(backend):
    case = draw(4128)
    columns = case.load(backend.conn, "t")
    model = fit(backend.conn, "t", case.k, case.algorithm, **columns, **case.options)
    assert model.algorithm == "gath_geva"
    Audit(model, case.x, case.weights, backend.precision).check_result()
