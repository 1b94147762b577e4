"""With default settings, fits find the true clusters.

PGFCM_TEST_SEEDS sets how many seeds each data set gets: 3, unless it is set. The documented figures use 20.
The accuracy targets are means over seeds, so judge a change to the starts with at least 10.
"""

import os
import re

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.datasets import load_breast_cancer, load_iris

from tests.fitting.harness import assert_same_partition, column, fit, said
from tests.reference import ALGORITHMS
from tests.reference.datasets import blobs, thin_ellipses
from tests.reference.indices import accuracy, missed_clusters
from tests.support import load_array, load_csv

SEEDS = range(int(os.environ.get("PGFCM_TEST_SEEDS", 3)))


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["fcm", "kmeans"])
@pytest.mark.parametrize("name", ["s1", "s2", "a1", "unbalance"])
def test_every_cluster_of_fraentis_sets_is_found(conn, name, algorithm):
    truth = column(conn, f"SELECT ARRAY[avg(x), avg(y)] FROM {load_csv(conn, name)} GROUP BY label")
    models = (fit(conn, name, len(truth), algorithm, columns=["x", "y"], seed=seed, store="none") for seed in SEEDS)
    assert [missed_clusters(truth, model.centroids) for model in models] == [0] * len(SEEDS)


@pytest.mark.parametrize("algorithm", ["fcm", "kmeans"])
@pytest.mark.parametrize("seed", SEEDS)
def test_25_far_apart_blobs_are_all_found(conn, algorithm, seed):
    x, labels = blobs([20] * 25, 8, separation=25, seed=seed)
    assert_same_partition(fit(conn, load_array(conn, "t", x), 25, algorithm, seed=seed).get("cluster"), labels)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("seed", SEEDS)
def test_every_algorithm_finds_separated_clusters_and_numbers_the_largest_first(conn, algorithm, seed):
    x, labels = blobs([90, 60, 30], 3, separation=12, seed=seed)
    model = fit(conn, load_array(conn, "t", x), 3, algorithm, scale="none", seed=seed)
    assert model.converged
    assert model.get("cluster").tolist() == (labels + 1).tolist()


@pytest.mark.slow
def test_wide_data_keeps_distinct_centroids_unless_m_is_too_large(conn, notices):
    x, labels = blobs([20] * 3, 500, separation=15)
    model = fit(conn, load_array(conn, "t", x), 3)
    assert model.m <= 1 + 4 / 500
    assert pdist(model.centroids).min() > 10
    assert_same_partition(model.get("cluster"), labels)
    assert not said(notices, "WARNING")

    assert fit(conn, "t", 3, m=2).m == 2
    warning = said(notices, "WARNING")
    assert "merged" in warning
    working_m = float(re.findall(r"\b1\.\d+", warning)[-1])
    assert pdist(fit(conn, "t", 3, m=working_m).centroids).min() > 10


def test_an_automatic_m_is_lowered_until_the_centroids_stay_apart(conn, notices):
    x = np.random.default_rng(0).normal(size=(400, 10))  # on which the first choice, 1.4, merges them
    model = fit(conn, load_array(conn, "t", x), 4)
    assert model.m in (pytest.approx(1.2), pytest.approx(1.1))
    assert pdist(model.scaled_centroids).min() > 0.1
    assert not said(notices, "WARNING")


def mean_accuracy(conn, source, labels, **options):
    k = len(set(labels))
    models = (fit(conn, source, k, "robust_gmm", seed=seed, store="top", **options) for seed in SEEDS)
    return np.mean([accuracy(labels, model.get("cluster")) for model in models])


@pytest.mark.slow
def test_robust_gmm_on_wdbc(conn):
    x, labels = load_breast_cancer(return_X_y=True)
    assert mean_accuracy(conn, load_array(conn, "t", x), labels) >= 0.93


@pytest.mark.slow
def test_robust_gmm_on_dermatology(conn):
    labels = column(conn, f"SELECT label FROM {load_csv(conn, 'dermatology')} ORDER BY id")
    assert mean_accuracy(conn, "dermatology", labels, missing="mean") >= 0.76


def test_robust_gmm_on_iris(conn):
    x, labels = load_iris(return_X_y=True)
    assert mean_accuracy(conn, load_array(conn, "t", x), labels) >= 0.96


def test_robust_gmm_on_thin_ellipses_where_round_clusters_fail(conn):
    x, labels = thin_ellipses()
    assert mean_accuracy(conn, load_array(conn, "t", x), labels) >= 0.95
    assert accuracy(labels, fit(conn, "t", 3, "kmeans").get("cluster")) < 0.5
