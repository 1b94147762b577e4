"""choose_k, and fit without k."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.analysis.answers import call, evaluate, field
from tests.fitting.harness import fit, load_vectors, refused, said
from tests.reference import ALGORITHMS
from tests.reference.datasets import blobs, thin_ellipses
from tests.support import load_array, load_csv, require_pgvector

X, _ = blobs([70, 50, 40], 2, separation=9, seed=5)


def recommended(conn, source, *arguments, **named):
    ks = [row["k"] for row in call(conn, "choose_k", source, *arguments, **named) if row["recommended"]]
    assert len(ks) <= 1
    return ks[0] if ks else None


@pytest.mark.slow
def test_it_finds_the_true_k_of_separated_mixtures(conn):
    """A fit without k takes the same decision as choose_k, without the work of the indices."""
    right = 0
    for seed in range(40):
        k, d = 2 + seed % 9, [2, 3, 5, 8, 12, 20, 30][seed % 7]
        x, _ = blobs(np.random.default_rng(seed).integers(20, 80, k), d, separation=8, seed=seed)
        right += fit(conn, load_array(conn, f"t{seed}", x), None, "kmeans", store="none").k == k
    assert right >= 36


@pytest.mark.slow
@pytest.mark.parametrize(("name", "k"), [("s1", 15), ("a1", 20)])
def test_it_finds_the_true_k_of_published_sets(conn, name, k):
    assert recommended(conn, load_csv(conn, name), k_max=25, algorithm="kmeans", exclude=["label"]) == k


@pytest.mark.slow
@pytest.mark.parametrize(("n", "d"), [(200, 1), (5000, 2), (300, 3), (300, 8), (60, 30)])
@pytest.mark.parametrize("kind", ["random", "standard_normal"])
def test_noise_has_no_clusters(conn, notices, kind, n, d):
    load_array(conn, "t", getattr(np.random.default_rng(d), kind)((n, d)))
    assert recommended(conn, "t", algorithm="kmeans") is None
    assert "none is recommended" in said(notices)


def test_uneven_weights_are_no_evidence(conn):
    random = np.random.default_rng(0)
    load_array(conn, "t", random.random((300, 2)), w=1e6 * random.lognormal(0, 1.5, 300))
    assert recommended(conn, "t", algorithm="kmeans", weight="w") is None


def test_a_continuum_is_cut_where_the_cuts_are_steady(conn, notices):
    """Any turn of a cut in three suits a square about as well, but it has only one good cut in four."""
    load_array(conn, "t", np.random.default_rng(0).random((600, 2)))
    rows = call(conn, "choose_segments", "t", 2, 5)
    assert [row["useful"] for row in rows] == [False, True, True, True]
    assert [row["k"] for row in rows if row["chosen"]] == [4]
    assert rows[2]["steadiness"] > 0.8 and 0.2 < rows[2]["smallest"] < 0.25 < rows[2]["largest"] < 0.3
    assert [fit(conn, "t", None, "kmeans", k_max=5, seed=seed).k for seed in range(3)] == [4, 4, 4]
    assert said(notices, "WARNING").count("these 4 clusters are segments of a continuum") == 3
    assert call(conn, "separation", "t_kmeans")[0]["groups"] == 1
    assert fit(conn, "t", None, "kmeans", k_min=6, k_max=6).k == 6


def test_the_values_of_a_flag_are_no_natural_groups(conn):
    random = np.random.default_rng(0)
    load_array(conn, "t", random.normal(size=400), flag=random.integers(2, size=400), far=9 * (np.arange(400) % 2))
    assert recommended(conn, "t", 2, 4, "kmeans", exclude=["far"]) is None
    assert recommended(conn, "t", 2, 4, "kmeans", exclude=["flag"]) == 2


def test_slivers_are_no_segments(conn, notices):
    load_array(conn, "t", np.random.default_rng(0).lognormal(0, 1.5, 400))
    assert fit(conn, "t", None, "kmeans", scale="standard", k_min=3, k_max=5).k == 3
    assert "None gives segments of useful sizes" in said(notices, "WARNING")


@pytest.mark.parametrize("x", [[1, 2], [1, 2, 4], [0, 0, 0, 1, 5, 6]])
def test_a_few_rows_get_an_answer(conn, x):
    assert 2 <= fit(conn, load_array(conn, "t", x), None).k <= len(set(x))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_shows_its_evidence(conn, algorithm):
    rows = call(conn, "choose_k", load_array(conn, "t", X), 2, 4, algorithm)
    assert [(row["k"], row["recommended"]) for row in rows] == [(2, False), (3, True), (4, False)]
    assert rows[1]["groups"] == 3 and rows[1]["separation"] > 3 > rows[2]["separation"]
    # A trial of online_fuzzy is its warm-up.
    expected = evaluate(fit(conn, "t", 3, algorithm.replace("online_fuzzy", "gath_geva")))
    expected.pop("fuzzy_silhouette", None)
    shown = {name: value for name, value in list(rows[1].items())[1:-3] if value is not None}
    assert shown == pytest.approx(expected, rel=0.02, abs=0.005)


def test_fit_without_k_takes_the_recommended_one(conn, notices):
    x = np.vstack([X, np.full((20, 2), np.nan)])
    assert fit(conn, load_array(conn, "t", x), None).k == 3
    assert "Chose k = 3" in said(notices) and "continuum" not in said(notices, "WARNING")
    (gaps,) = call(conn, "separation", "t_fcm")
    assert gaps["groups"] == 3 and gaps["separation"] > 3
    assert said(notices, "WARNING").count("have missing values") == 1


def test_ellipsoids_see_gaps_that_round_clusters_cannot(conn):
    assert recommended(conn, load_array(conn, "t", thin_ellipses(900)[0]), 2, 4, "robust_gmm") == 3


def test_a_wild_row_gets_a_cluster_of_its_own(conn):
    load_array(conn, "t", np.vstack([X, [[3000, 3000]]]))
    assert recommended(conn, "t", 2, 6, "kmeans", scale="none") == 4


def test_it_says_when_k_max_may_be_too_small(conn, notices):
    assert recommended(conn, load_array(conn, "t", X), 2, 4, "kmeans") == 3
    assert "more clusters" not in said(notices)
    assert recommended(conn, "t", 2, 3, "kmeans") == 3
    assert "more clusters" in said(notices)


def test_few_different_rows(conn):
    conn.execute("CREATE TABLE t AS SELECT (i % 3) ^ 2 AS x FROM generate_series(1, 3000) AS i")
    rows = call(conn, "choose_k", "t", 1)
    assert [(row["k"], row["recommended"]) for row in rows] == [(1, False), (2, False), (3, True)]
    with refused(conn, "4 clusters", "3 distinct"):
        call(conn, "choose_k", "t", 4)


def test_vectors_by_cosine(conn):
    require_pgvector(conn)
    x, _ = blobs([40, 30, 30, 20], 100, separation=20, seed=1)
    load_vectors(conn, "t", x * np.random.default_rng(0).uniform(1, 50, (len(x), 1)), "vector(100)")
    assert recommended(conn, "t", 2, 6, metric="cosine") == 4


def test_the_order_of_the_rows_changes_nothing(conn):
    load_array(conn, "t", blobs([2000, 1500, 700], 2, seed=2)[0])
    conn.execute("CREATE TABLE shuffled AS SELECT * FROM t ORDER BY x2")
    first, second = (call(conn, "choose_k", name, 2, 3, "kmeans") for name in ("t", "shuffled"))
    for name in ("separation", "silhouette", "objective"):
        assert_allclose(field(first, name), field(second, name), rtol=1e-8)


@pytest.mark.parametrize(
    ("arguments", "fragment"),
    [
        ({"k_min": 0}, "from 0"),
        ({"k_min": 5, "k_max": 4}, "5 to 4"),
        ({"k_max": 1001}, 1000),
        ({"scale": "z"}, "minmax"),
    ],
)
def test_bad_arguments(conn, arguments, fragment):
    load_array(conn, "t", X)
    with refused(conn, fragment):
        call(conn, "choose_k", "t", **arguments)
    with refused(conn, fragment):
        fit(conn, "t", None, **arguments)
