"""`pgfcm.fit` and Model give what the SQL gives, as NumPy arrays and plain rows."""

from pathlib import Path

import numpy as np
import psycopg
import pytest
from psycopg.rows import dict_row

import pgfcm
from tests.support import load_array

CLASSES = np.repeat([1, 2, 3], [30, 20, 10])


def test_a_model_as_arrays(conn, blobs):
    model = pgfcm.fit(conn, "blobs", k=3, m=2, scale="none", eps=1e-9)
    assert (model.name, model.features, model.keys) == ("blobs_fcm", ["x1", "x2"], list(range(1, 61)))
    assert model.labels.tolist() == CLASSES.tolist()
    weights = model.memberships**2
    np.testing.assert_allclose(model.centroids, weights.T @ blobs / weights.sum(axis=0)[:, None], atol=1e-6)
    assert len(model.history) >= model.info["iterations"] > 0


def test_a_misspelt_option_is_named(conn):
    with pytest.raises(TypeError, match="colums"):
        pgfcm.fit(conn, "blobs", colums=["x1"])


def test_numpy_arguments_and_any_row_factory(conn, blobs):
    conn.row_factory = dict_row
    start = np.array([[10], [0]])
    model = pgfcm.fit(conn, "blobs", np.int64(2), "kmeans", columns="x1", centroids=start, name='50% "odd"')
    assert model.memberships.tolist() == [[float(c == 2), float(c != 2)] for c in CLASSES]
    assert model.predict([[9]]).memberships.tolist() == [[1, 0]]


def test_predict_agrees_with_the_fit_and_marks_rows_that_it_cannot_place(conn, blobs):
    model = pgfcm.fit(conn, "blobs", k=3)
    placed = model.predict(np.vstack([blobs, [np.nan, 1]]))
    np.testing.assert_allclose(placed.memberships[:-1], model.memberships, atol=1e-9)
    assert placed.cluster.tolist() == [*CLASSES, 0]
    assert np.isnan([placed.membership[-1], placed.distance[-1]]).all()
    assert model.predict([{"x2": np.float32(10), "x1": 0}, {"x1": np.nan, "x2": 0}]).cluster.tolist() == [3, 0]
    with pytest.raises(ValueError, match="one row"):
        model.predict([0, 0])


def test_analysis(conn, blobs):
    model = pgfcm.fit(conn, "blobs", k=3)
    assert [row["size"] for row in model.clusters()] == [30, 20, 10]
    assert {(row["cluster"], row["feature"]) for row in model.describe()} >= {(1, "x1"), (3, "x2")}
    assert model.evaluate("class_id")["accuracy"] == 1
    assert len(model.outliers(0.05)) == 3


def test_learning_refitting_and_dropping(conn, blobs):
    model = pgfcm.fit(conn, "blobs", k=3)
    before = model.centroids
    load_array(conn, "more", blobs + 1)
    assert model.partial_fit("more", batch_size=20) == 60
    np.testing.assert_allclose(model.centroids, before + 0.5, atol=0.1)
    model.refit()
    np.testing.assert_allclose(model.centroids, before, atol=1e-3)
    model.drop()
    with pytest.raises(pgfcm.Error, match="no model"):
        _ = model.centroids


def test_the_servers_warnings_and_errors_reach_python(conn, blobs):
    with pytest.warns(pgfcm.FitWarning) as warned:
        model = pgfcm.fit(conn, "blobs", k=4, max_iter=1, eps=1e-12, store="top")
    assert warned[0].filename == __file__
    with pytest.raises(pgfcm.Error, match="store"):
        _ = model.memberships
    with pytest.raises(psycopg.errors.InvalidParameterValue):
        pgfcm.fit(conn, "blobs", k=0)


def test_the_documented_test_passes(conn):
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text(encoding="utf-8")
    example = {}
    exec(page.rpartition("```python")[2].partition("```")[0], example)
    with conn.transaction(force_rollback=True):
        example["test_big_spenders_get_their_own_segment"](conn)
    assert conn.execute("SELECT count(*) FROM pgfcm.models WHERE name = 'segments'").fetchone() == (0,)


def test_every_public_function_and_view_is_within_reach(conn, blobs):
    model = pgfcm.fit(conn, "blobs", k=3)
    assert pgfcm.call(conn, "version") == pgfcm.__version__
    assert pgfcm.call(conn, "import_model", model.export_model(), name="copy") == "copy"
    assert pgfcm.call(conn, "predict", "copy", np.array([10, 0]))[0]["cluster"] == 2
    placed = pgfcm.call(conn, "fit_predict", ["a", "b", "c"], np.array([[0, 1], [9, 9], [9, 8]]), 2)
    assert [(row["key"], row["cluster"]) for row in placed] == [("a", 2), ("b", 1), ("c", 1)]
    assert [row["drifted"] for row in model.drift()] == [False] * 3
    assert [row["w"] for row in model.w] == pytest.approx([1 / 2, 1 / 3, 1 / 6], abs=0.03)
    assert model.follow("blobs") is model.unfollow() is None
    for name in ("nothing", "_model_named", "version", "models"):
        assert not hasattr(model, name)


def test_a_function_that_the_package_does_not_know_passes_through(conn, blobs):
    model = pgfcm.fit(conn, "blobs", k=3)
    with conn.transaction(force_rollback=True):
        conn.execute("""
            CREATE FUNCTION pgfcm.echo(model text, keys anyarray, note text, words text[] = '{a}', n int = 1)
            RETURNS text LANGUAGE sql AS $$SELECT concat_ws(' ', model, keys, coalesce(note, 'null'), words, n)$$""")
        assert model.echo(np.array([1, 2]), None) == "blobs_fcm {1,2} null {a} 1"
        assert model.echo(["x"], "50%", words=[], n=np.int64(2)) == "blobs_fcm {x} 50% {} 2"


@pytest.mark.parametrize("key", ["id * -1", "(100 - id)::text", "NULL"])
def test_labels_and_memberships_are_in_the_order_of_the_keys(conn, blobs, key, monkeypatch):
    monkeypatch.setattr("pgfcm.results.BLOCK_BYTES", 500)
    conn.execute(f"CREATE TABLE keyed AS SELECT {key} AS id, x1, x2 FROM blobs ORDER BY x1")
    if key == "NULL":
        conn.execute("ALTER TABLE keyed DROP id")
    model = pgfcm.fit(conn, "keyed", k=3)
    query = f"SELECT {'x1' if key == 'NULL' else 'id'}, cluster, memberships FROM keyed_fcm"
    stored = {row[0]: row[1:] for row in conn.execute(query)}
    keys = [row[0] for row in model.keys] if key == "NULL" else model.keys
    assert keys == sorted(stored)
    assert list(zip(model.labels, model.memberships.tolist(), strict=True)) == [stored[key] for key in keys]


def test_a_key_is_not_taken_for_a_feature_of_a_similar_name(conn):
    conn.execute('CREATE TABLE t (x int PRIMARY KEY, "x[1]" int); INSERT INTO t VALUES (3, 9), (1, 0), (2, 1)')
    model = pgfcm.fit(conn, "t", 2)
    assert (model.keys, model.labels.tolist()) == ([1, 2, 3], [1, 1, 2])
