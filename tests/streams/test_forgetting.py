"""Half-lives, drifting data, and a state that stays finite and bounded."""

import numpy as np
import pytest

from tests import reference
from tests.fitting.harness import Fitted, assert_close, fit, value
from tests.streams.learning import as_reference, assert_finite, assert_state, partial_fit, scaled, totals
from tests.support import load_array


@pytest.mark.parametrize("batch_size", [1, 50])
def test_old_weight_halves_with_each_half_life(conn, batch_size):
    noise = np.random.default_rng(0).normal(0, 0.01, 500)
    load_array(conn, "old", noise)
    load_array(conn, "new", noise + 10)
    model = fit(conn, "old", 1, "kmeans")
    partial_fit(conn, model.name, "new", batch_size=batch_size, half_life=100)

    old = 500 / 2**5
    new = sum(batch_size * 2 ** (-age / 100) for age in range(0, 500, batch_size))
    assert_close(totals(conn, model.name), [old + new])
    assert_close(Fitted(conn, model.name).centroids, [[10 * new / (old + new)]], 1e-3)


def test_robust_gmm_keeps_up_with_turning_ellipses_that_are_six_deviations_apart(conn):
    x, labels = reference.datasets.turning_ellipses()
    angles = np.radians(35 + np.linspace(0, 180, len(x)))
    x += 0.8 * (labels - 1)[:, None] * np.column_stack([-np.sin(angles), np.cos(angles)])
    load_array(conn, "start", x[:300])
    load_array(conn, "points", x)
    model = fit(conn, "start", 3, "robust_gmm", name="m")
    names = np.array([np.bincount(labels[:300][model.get("cluster") == j]).argmax() for j in (1, 2, 3)])

    right = 0
    for first in range(300, len(x), 100):
        conn.execute(f"CREATE OR REPLACE VIEW next AS SELECT * FROM points WHERE (id - 1) / 100 = {first // 100}")
        predicted = value(conn, "SELECT array_agg(cluster ORDER BY id) FROM next, pgfcm.predict('m', ARRAY[x1, x2])")
        right += np.sum(names[np.array(predicted) - 1] == labels[first : first + 100])
        partial_fit(conn, "m", "next", batch_size=25, half_life=100)
    assert right / (len(x) - 300) >= 0.93


@pytest.mark.parametrize("algorithm", reference.ALGORITHMS)
def test_nothing_underflows_when_one_value_repeats_for_thousands_of_half_lives(conn, algorithm):
    load_array(conn, "old", [[0, 0], [0, 0], [0, 0], [0, 0], [1, 2], [50, 50], [51, 53], [52, 51]])
    load_array(conn, "same", np.zeros((300, 2)))
    model = fit(conn, "old", 2, algorithm, init="kmeans++")
    for half_life in (0.1, 1e-9):
        partial_fit(conn, model.name, "same", batch_size=1, half_life=half_life)
        assert_finite(conn, model.name)
        assert (totals(conn, model.name) > 0).all()
    assert partial_fit(conn, model.name, "old", batch_size=1, half_life=1) == 8
    assert_finite(conn, model.name)


@pytest.mark.parametrize(("algorithm", "jump"), [("kmeans", 0), ("fcm", 0), ("kmeans", 1e7)])
def test_a_long_stream_is_exact_even_where_it_jumps_far_from_the_fit(conn, algorithm, jump):
    x = reference.datasets.blobs([3000] * 6, 6)[0]
    load_array(conn, "old", x[:300])
    load_array(conn, "new", x + jump)
    model = fit(conn, "old", 6, algorithm, init="kmeans++")
    expected = reference.partial_fit(as_reference(model, x[:300]), scaled(model, x + jump), half_life=200)
    partial_fit(conn, model.name, "new", half_life=200)
    assert_state(conn, model.name, expected, 1e-7)


def test_the_model_stops_growing(conn):
    load_array(conn, "points", [0, 1, 10, 11])
    fit(conn, "points", 2, "kmeans", name="m")
    conn.execute("UPDATE pgfcm._model SET history = array_fill(history[1], '{998}') WHERE name = 'm'")
    for _ in range(5):
        partial_fit(conn, "m", "points")
    model = Fitted(conn, "m")
    assert len(model.rows_read) == 1000
    assert model.rows_read[-1] == 4
