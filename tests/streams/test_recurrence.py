"""partial_fit equals the NumPy reference, for every algorithm and every way that features are stored."""

import numpy as np
import pytest

from tests import reference
from tests.fitting.harness import Fitted, assert_close, fit, load_vectors
from tests.streams.learning import as_reference, assert_state, partial_fit, scaled, sizes, totals
from tests.support import load_array, require_pgvector

X = reference.datasets.blobs([200, 150, 100], 3, separation=4, stretch=True)[0] * [1, 30, 0.01] + [5, -1000, 0]
OLD, NEW = X[:150], X[150:]
QUICK = {"init": "first", "max_iter": 30, "eps": 1e-2}


@pytest.fixture
def tables(conn):
    load_array(conn, "old", OLD)
    load_array(conn, "new", NEW)


def learn_both(model, expected, x=NEW, source="new", tolerance=1e-8, weights=None, **pace):
    assert partial_fit(model.conn, model.name, source, **pace) == len(x)
    expected = reference.partial_fit(expected, scaled(model, x), weights=weights, **pace)
    assert_state(model.conn, model.name, expected, tolerance)
    return expected


@pytest.mark.parametrize("algorithm", reference.ALGORITHMS)
def test_every_algorithm_in_batches_row_by_row_and_with_forgetting(conn, tables, algorithm):
    model = fit(conn, "old", 3, algorithm, **QUICK)
    # Each run starts from the stored state, because online_fuzzy's step amplifies rounding errors.
    for batch_size, half_life in [(256, None), (1, None), (7, 100), (1, 200)]:
        state = as_reference(Fitted(conn, model.name), OLD)
        state = learn_both(model, state, batch_size=batch_size, half_life=half_life)

    cluster, memberships, distance = state.predict(scaled(model, NEW[:1]))
    predicted = model.predict(NEW[0])
    assert predicted.cluster == cluster[0]
    assert_close([*predicted.memberships, predicted.distance], [*memberships[0], distance[0]], 1e-7)


@pytest.mark.parametrize("algorithm", ["fcm", "gmm"])
def test_the_state_starts_where_the_reference_fit_ends(conn, tables, algorithm):
    model = fit(conn, "old", 3, algorithm, method="exact", init="first")
    z = scaled(model, OLD)
    learn_both(model, reference.fit(z, reference.first_distinct(z, 3), algorithm).model, batch_size=1)


@pytest.mark.parametrize(
    ("algorithm", "options"),
    [
        ("gmm", {"covariance": "diagonal"}),
        ("online_fuzzy", {"covariance": "diagonal"}),
        ("online_fuzzy", {"scale": "minmax"}),
        ("fcm", {"m": 1.1, "scale": "none"}),
        ("fcm", {"metric": "cosine"}),
        ("kmeans", {"metric": "cosine"}),
    ],
)
def test_the_options_of_the_fit_hold(conn, tables, algorithm, options):
    model = fit(conn, "old", 3, algorithm, **QUICK, **options)
    learn_both(model, as_reference(model, OLD), batch_size=16, half_life=150)


@pytest.mark.parametrize("algorithm", ["fcm", "kmeans", "gmm"])
def test_weights_count_and_sizes_stay_in_rows(conn, algorithm):
    w = np.random.default_rng(0).integers(0, 5, len(X)) / 2
    load_array(conn, "old", OLD, w=w[:150])
    load_array(conn, "new", NEW, w=w[150:])
    model = fit(conn, "old", 3, algorithm, weight="w", scale="standard", **QUICK)
    before, state = sizes(conn, model.name), as_reference(model, OLD, w[:150])
    learn_both(model, state, weights=w[150:], batch_size=300)
    won = np.bincount(state.predict(scaled(model, NEW))[0], minlength=4)[1:]
    assert sizes(conn, model.name) == list(before + won)


@pytest.mark.parametrize(
    ("sql_type", "algorithm", "metric", "tolerance"),
    [
        ("float8[]", "fcm", "euclidean", 1e-8),
        ("vector(6)", "kmeans", "euclidean", 1e-4),
        ("vector(6)", "fcm", "cosine", 1e-4),
        ("vector", "gmm", "euclidean", 1e-4),
    ],
)
def test_arrays_and_vectors(conn, sql_type, algorithm, metric, tolerance):
    if "vector" in sql_type:
        require_pgvector(conn)
    x = reference.datasets.blobs([100, 100, 100], 6)[0].astype(np.float32)
    x[:, 5] *= algorithm == "gmm"  # pgvector's float4 must not underflow about a centroid of zero
    load_vectors(conn, "old", x[:100], sql_type)
    load_vectors(conn, "new", x[100:], sql_type)
    model = fit(conn, "old", 3, algorithm, metric=metric, **QUICK)
    learn_both(model, as_reference(model, x[:100]), x[100:], tolerance=tolerance, batch_size=16, half_life=100)


def test_an_array_too_wide_for_columns(conn):
    x = reference.datasets.blobs([8, 8], 900, separation=60)[0]
    load_vectors(conn, "old", x[:10])
    load_vectors(conn, "new", x[10:])
    model = fit(conn, "old", 2, "kmeans", **QUICK)
    learn_both(model, as_reference(model, x[:10]), x[10:], batch_size=4)


def test_categories_booleans_dates_and_filled_in_values(conn):
    conn.execute("""
        CREATE TABLE everything AS
        SELECT id, nullif(id % 7, 3) AS n, id % 2 = 0 AS even, date '2020-01-01' + id % 11 AS day,
               (ARRAY['red', 'green', 'blue'])[id % 3 + 1] AS color
        FROM generate_series(1, 120) AS id;
        CREATE VIEW old AS SELECT * FROM everything WHERE id <= 60;
        CREATE VIEW new AS SELECT * FROM everything WHERE id > 60""")
    model = fit(conn, "old", 2, columns=["n", "even", "day", "color"], missing="mean", **QUICK)
    query = """SELECT n, even::int, extract(epoch FROM day), (color = 'blue')::int, (color = 'green')::int,
                      (color = 'red')::int FROM everything ORDER BY id"""
    x = np.array(conn.execute(query).fetchall(), dtype=float)
    x[np.isnan(x)] = np.nanmean(x[:60, 0])
    learn_both(model, as_reference(model, x[:60]), x[60:], batch_size=10)


def test_more_batches_than_one_plan_serves(conn):
    x = reference.datasets.blobs([1100, 1100])[0]
    load_array(conn, "old", x[:100])
    load_array(conn, "new", x[100:])
    model = fit(conn, "old", 2, "kmeans")
    learn_both(model, as_reference(model, x[:100]), x[100:], batch_size=1, half_life=500)


@pytest.mark.parametrize("order_by", ["Taken At", '"Taken At" ASC', "ID desc", 'tie, "Taken At"'])
def test_rows_are_learnt_in_the_order_asked_for(conn, order_by):
    load_array(conn, "old", OLD)
    load_array(conn, "new", NEW, tie=np.zeros(len(NEW)), **{"Taken At": -np.arange(len(NEW))})
    model = fit(conn, "old", 3, **QUICK)
    expected = reference.partial_fit(as_reference(model, OLD), scaled(model, NEW[::-1]), batch_size=10, half_life=50)
    partial_fit(conn, model.name, "new", order_by, 10, 50)
    assert_state(conn, model.name, expected)


def test_by_default_they_are_learnt_in_key_order(conn, tables):
    conn.execute("CREATE TABLE reversed AS SELECT * FROM new ORDER BY id DESC")
    model = fit(conn, "old", 3, **QUICK)
    learn_both(model, as_reference(model, OLD), source="reversed", batch_size=10, half_life=50)


@pytest.mark.parametrize("n", [300, 5000])
def test_online_fuzzy_ends_its_fit_with_a_pass_that_ignores_the_physical_order(conn, n):
    x, labels = reference.datasets.blobs([n // 2, n // 2], separation=8, shuffle=False)
    load_array(conn, "points", x)
    conn.execute("CREATE TABLE reversed AS SELECT * FROM points ORDER BY id DESC")
    model, other = (fit(conn, source, 2, "online_fuzzy", init="kmeans++") for source in ("points", "reversed"))
    assert_close(model.centroids, other.centroids)
    assert model.rows_read[-1] == n
    assert 0.95 * n < totals(conn, model.name).sum() < 1.05 * n
    agreement = np.mean(model.get("cluster") == labels + 1)
    assert max(agreement, 1 - agreement) > 0.99
    assert_close(Fitted(conn, conn.execute("SELECT pgfcm.refit(%s)", [model.name]).fetchone()[0]).w, model.w)
