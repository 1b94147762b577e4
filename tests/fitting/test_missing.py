"""NULL, NaN and infinity follow the `missing` rule, the same in fit and in prediction."""

import numpy as np
import pytest

from tests.fitting.harness import STEPWISE, Fitted, assert_close, fit, load_vectors, refused, said, value
from tests.reference.datasets import blobs
from tests.support import load_array

X = blobs([60, 40], 3)[0]
HOLES = {3: "NULL", 17: "'NaN'", 40: "'Infinity'", 77: "'-Infinity'"}  # in the second feature, by id
INCOMPLETE = np.isin(np.arange(1, 101), list(HOLES))


@pytest.fixture(params=["columns", "array"])
def holed(request, conn):
    load, cell = (load_array, "x2") if request.param == "columns" else (load_vectors, "v[2]")
    load(conn, "t", X)
    for row, hole in HOLES.items():
        conn.execute(f"UPDATE t SET {cell} = {hole} WHERE id = {row}")
    return "t"


@pytest.mark.parametrize("algorithm", ["fcm", "kmeans", "gmm"])
def test_skipped_rows_play_no_part_and_get_null_results(conn, notices, holed, algorithm):
    options = {"scale": "standard", "max_iter": 3, "eps": 1, **STEPWISE}
    model = fit(conn, holed, 2, algorithm, **options)
    assert "4 rows" in said(notices) and not said(notices, "WARNING")
    assert any(f"in {name} (4). To keep them" in said(notices) for name in ("x2", "v"))
    clean = fit(conn, load_array(conn, "clean", X[~INCOMPLETE]), 2, algorithm, **options)
    assert model.n == 96
    assert_close(model.scale, clean.scale)
    assert_close(model.centroids, clean.centroids)
    for row in model.rows():
        skipped = row.pop("id") in HOLES
        assert [cell is None for cell in row.values()] == [skipped] * len(row)
    for hole in (None, np.nan, np.inf):
        assert set(model.predict([0, hole, 0])) == {None}


def test_mean_fills_each_hole_and_counts_it(conn, holed):
    model = fit(conn, holed, 2, missing="mean", scale="none", **STEPWISE)
    filled = X.copy()
    filled[INCOMPLETE, 1] = X[~INCOMPLETE, 1].mean()
    clean = fit(conn, load_array(conn, "clean", filled), 2, scale="none", **STEPWISE)
    assert model.n == 100
    assert_close(model.get("memberships"), clean.get("memberships"))
    assert model.get("imputed").tolist() == INCOMPLETE.tolist()
    for hole in (None, np.nan, -np.inf):
        assert_close(model.predict([X[2, 0], hole, X[2, 2]]).memberships, clean.get("memberships")[2])


def test_mean_skips_a_row_that_lacks_over_half_its_features(conn):
    load_array(conn, "t", np.hstack([X, X[:, :1]]))
    conn.execute("UPDATE t SET x1 = NULL, x2 = NULL WHERE id <= 2; UPDATE t SET x3 = NULL WHERE id = 2")
    model = fit(conn, "t", 2, missing="mean")
    half, more = model.rows()[:2]
    assert model.n == 99
    assert half["cluster"] is not None and half["imputed"] == 2
    assert more["cluster"] is None
    assert model.predict([None, None, None, 1]).cluster is None


def test_error_refuses_in_fit_and_in_prediction(conn, holed):
    with refused(conn, "missing"):
        fit(conn, holed, 2, missing="error")
    conn.execute("CREATE VIEW complete AS SELECT * FROM t WHERE id BETWEEN 41 AND 76")
    model = fit(conn, "complete", 2, missing="error")
    with refused(conn, "missing"):
        model.predict([0, np.nan, 0])
    with refused(conn, "missing"):
        conn.execute("SELECT pgfcm.assign('complete_fcm', 't', 'scored')")


def test_over_five_percent_is_a_warning_that_names_the_columns(conn, notices):
    load_array(conn, "t", X)
    conn.execute("UPDATE t SET x3 = NULL WHERE id <= 6")
    fit(conn, "t", 2)
    warning = said(notices, "WARNING")
    assert "x3" in warning and "6" in warning and "x1" not in warning


@pytest.mark.parametrize("missing", ["skip", "mean"])
def test_a_null_array_is_a_skipped_row(conn, missing):
    load_vectors(conn, "t", X)
    conn.execute("UPDATE t SET v = NULL WHERE id = 1")
    model = fit(conn, "t", 2, missing=missing)
    assert model.n == 99 and model.rows()[0]["cluster"] is None


def test_numeric_and_real_have_their_own_nan_and_infinity(conn):
    conn.execute("""CREATE TABLE t (id int, a numeric, b real);
                    INSERT INTO t VALUES (1, 1, 1), (2, 9, 9), (3, 'NaN', 1), (4, 'Infinity', 1), (5, 1, 'NaN')""")
    assert [cluster is None for cluster in fit(conn, "t", 2).get("cluster")] == [False, False, True, True, True]


def test_the_automatic_choice_leaves_out_a_mostly_empty_column(conn, notices):
    load_array(conn, "t", X)
    fit(conn, "t", 1, "kmeans", name="earlier")
    conn.execute("UPDATE t SET x3 = NULL WHERE id > 49")
    model = fit(conn, "t", 1, "kmeans")
    assert (model.features, model.n) == (["x1", "x2"], 100)
    assert "x3 (mostly empty)" in said(notices) and not said(notices, "WARNING")
    assert Fitted(conn, value(conn, "SELECT pgfcm.refit('earlier')")).n == 49


@pytest.mark.parametrize("options", [{"columns": ["x1", "x3"]}, {"exclude": ["x1", "x2"]}, {"missing": "mean"}])
def test_a_mostly_empty_column_stays_if_named_or_alone_or_filled_in(conn, options):
    load_array(conn, "t", X)
    conn.execute("UPDATE t SET x3 = NULL WHERE id > 49")
    assert "x3" in fit(conn, "t", 1, "kmeans", **options).features


def test_sizes_that_count_a_stray_are_explained(conn, notices):
    conn.execute("CREATE TABLE t AS SELECT sin(i) AS x FROM generate_series(1, 200) AS i UNION ALL SELECT 1e6")
    fit(conn, "t", 1, "kmeans")
    assert "from 200 rows" in said(notices) and "sizes add up to 201" in said(notices)
