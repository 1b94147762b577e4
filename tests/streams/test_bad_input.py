"""What partial_fit skips, and what it refuses without changing the model."""

import numpy as np
import pytest

from tests import reference
from tests.fitting.harness import Fitted, fit, load_vectors, refused, said, value
from tests.streams.learning import as_reference, assert_state, partial_fit, scaled, sizes
from tests.support import load_array

X = reference.datasets.blobs([20, 20])[0]


def test_rows_with_missing_values_take_no_place_in_a_batch(conn, notices):
    load_array(conn, "points", X)
    model = fit(conn, "points", 2)
    conn.execute("UPDATE points SET x1 = (ARRAY[NULL, 'NaN', 'Infinity']::float8[])[id] WHERE id <= 3")
    expected = reference.partial_fit(as_reference(model, X), scaled(model, X[3:]), batch_size=5, half_life=10)
    assert partial_fit(conn, model.name, "points", batch_size=5, half_life=10) == 37
    assert_state(conn, model.name, expected)
    assert sum(sizes(conn, model.name)) == 77
    assert "3 of 40" in said(notices, "WARNING")


def test_an_empty_source_changes_nothing_and_learning_guards_the_model(conn):
    load_array(conn, "points", X)
    model = fit(conn, "points", 2)
    conn.execute("CREATE TABLE empty (LIKE points)")
    assert partial_fit(conn, model.name, "empty") == 0
    fit(conn, "points", 2)
    partial_fit(conn, model.name, "points")
    with refused(conn, "learnt online"):
        fit(conn, "points", 2)


def test_each_refusal_names_its_cause(conn):
    load_array(conn, "points", X, w=np.ones(40))
    fit(conn, "points", 2, name="m", weight="w", missing="error")
    before = value(conn, "SELECT pgfcm.export_model('m')")
    for columns, arguments, fragment in [
        ("x1, x2, w", {"batch_size": 0}, "batch_size"),
        ("x1, x2, w", {"half_life": 0}, "half_life_rows"),
        ("x1, x2, w", {"half_life": "NaN"}, "NaN"),
        ("x1, x2, w", {"order_by": "x1; DROP TABLE points"}, "no column"),
        ("x1, w", {}, "x2"),
        ("x1, x2", {}, "'w'"),
        ("x1::text, x2, w", {}, "text"),
        ("x1, x2, -2 AS w", {}, "-2"),
        ("x1, x2, NULL::int AS w", {}, "NULL"),
        ("x1, NULL::float8 AS x2, w", {}, "x2"),
        ("x1, 1e200::float8 AS x2, w", {}, "1e+200"),
    ]:
        conn.execute(f"DROP VIEW IF EXISTS bad; CREATE VIEW bad AS SELECT {columns} FROM points")
        with refused(conn, fragment):
            partial_fit(conn, "m", "bad", **arguments)
    assert value(conn, "SELECT pgfcm.export_model('m')") == before


def test_an_array_of_another_length(conn):
    load_vectors(conn, "points", X)
    model = fit(conn, "points", 2)
    conn.execute("INSERT INTO points VALUES (41, '{1, 2, 3}')")
    with refused(conn, "41", "3 elements"):
        partial_fit(conn, model.name, "points")


@pytest.mark.parametrize("size", [1e-100, 1e100])
def test_the_units_do_not_matter(conn, size):
    load_array(conn, "points", X * size)
    model = fit(conn, "points", 2, "kmeans", scale="none")
    assert partial_fit(conn, model.name, "points", batch_size=3) == 40
    assert sizes(conn, model.name) == [40, 40]


@pytest.mark.parametrize("route", ["partial_fit", "catch_up"])
@pytest.mark.parametrize("algorithm", reference.ALGORITHMS)
def test_one_wild_row_moves_no_centroid_far(conn, algorithm, route):
    x, _ = reference.datasets.blobs([250] * 3, separation=10)  # of standard deviation 1
    before = fit(conn, load_array(conn, "points", x[:600]), 3, algorithm, scale="standard", name="m")
    load_array(conn, "later", x[600:])
    conn.execute("UPDATE later SET id = id + 600")
    if route == "catch_up":
        conn.execute("SELECT pgfcm.follow('m', 'points')")
    predictions = "SELECT array_agg(cluster ORDER BY id) FROM points, pgfcm.predict('m', ARRAY[x1, x2]) WHERE id <= 600"
    clusters = np.array(value(conn, predictions))
    for wild in (1e30, 1e12, -1e6):
        with conn.transaction(force_rollback=True):
            conn.execute("UPDATE later SET x1 = %s WHERE id = 650", [wild])
            if route == "catch_up":
                conn.execute("INSERT INTO points TABLE later")
                learnt = value(conn, "SELECT pgfcm.catch_up('m')")
            else:
                learnt = partial_fit(conn, "m", "later")
            moves = np.linalg.norm(Fitted(conn, "m").centroids - before.centroids, axis=1)
            assert learnt >= 149
            assert 0 < moves.max() < 1, f"after a value of {wild:g}"
            assert np.mean(value(conn, predictions) == clusters) > 0.99, f"after a value of {wild:g}"
