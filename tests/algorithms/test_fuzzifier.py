"""The default m follows the dimensions that wide rows really use."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from tests.fitting.harness import assert_same_partition, fit, load_vectors, said
from tests.reference.datasets import blobs
from tests.support import load_array

TOPICS, TEXTS, USED, D = 4, 100, 40, 120


def texts():
    """Topics in a few of many dimensions, then one row halfway between two of them and one in none."""
    rng = np.random.default_rng(0)
    topics = 6 * np.eye(USED)[:TOPICS]
    labels = np.repeat(range(TOPICS), TEXTS)
    x = np.vstack([topics[labels] + rng.normal(size=(len(labels), USED)), topics[:2].mean(0), 9 * np.eye(USED)[-1]])
    return x @ np.linalg.qr(rng.normal(size=(D, USED)))[0].T, labels


@pytest.mark.parametrize(("metric", "softness"), [("euclidean", 5), ("cosine", 10)])
def test_rows_between_topics_or_in_none_show_it(conn, notices, metric, softness):
    x, labels = texts()
    model = fit(conn, load_vectors(conn, "t", x), TOPICS, metric=metric)
    top = model.get("membership")
    assert softness / (model.m - 1) == pytest.approx(USED, rel=0.25)
    assert np.median(top) > 0.8
    assert top[-2] < 0.8 and top[-1] < 0.5
    assert pdist(model.centroids).min() > np.linalg.norm(model.centroids, axis=1).max()
    assert_same_partition(model.get("cluster")[:-2], labels)
    assert not said(notices, "WARNING")


def test_wide_rows_that_use_every_dimension_keep_the_usual_m(conn):
    x, _ = blobs([100] * 3, D, separation=15)
    assert fit(conn, load_vectors(conn, "t", x), 3).m == pytest.approx(1 + 4 / D)


def test_narrow_tables_keep_the_usual_m_however_correlated(conn):
    x, _ = blobs([50] * 3, 2, separation=15)
    assert fit(conn, load_array(conn, "t", np.tile(x, 10)), 3).m == pytest.approx(1 + 4 / 20)


@pytest.mark.parametrize("k", [1, 3])
def test_wide_rows_without_any_spread_keep_the_usual_m(conn, k):
    assert fit(conn, load_vectors(conn, "t", np.eye(64)[[0, 1, 2] * 5]), k).m == pytest.approx(1 + 4 / 64)
