"""What scale => 'auto' does to skewed amounts, heavy tails, flags and strays, and that it belongs to the model."""

import numpy as np
import pytest
from psycopg.types.json import Jsonb

from tests.fitting.harness import assert_close, assert_same_partition, column, fit, refused, said, value
from tests.fitting.test_real_columns import assert_every_way_agrees
from tests.support import load_array

RANDOM = np.random.default_rng(0)
GROUPS = np.arange(300) % 3
# A measurement, an amount, heavy tails and a rare flag.
X = np.column_stack(
    [
        10 * GROUPS + RANDOM.normal(size=300),
        RANDOM.lognormal(3 + GROUPS / 2, 1.2),
        RANDOM.standard_t(1.5, 300).clip(-25, 25),
        np.arange(300) < 5,
    ]
)


def three_groups(n):
    labels = np.arange(n) % 3
    return np.array([[0, 0], [10, 0], [0, 10]])[labels] + np.random.default_rng(1).normal(size=(n, 2)), labels


def kinds(model):
    return [formula and formula.split("(")[0] for formula in model.transforms]


def test_each_column_is_prepared_for_what_it_is(conn, notices):
    model = fit(conn, load_array(conn, "t", X), 3, "kmeans")
    assert model.features == ["x1", "x2", "x3", "x4"] and kinds(model) == [None, "ln", "asinh", None]
    assert "Put x2 on a logarithmic scale. Pulled in the long tails of x3." in said(notices)
    z = model.scaled(X)
    assert_close(z.mean(axis=0), 0)
    assert_close([*z[:, :3].std(axis=0), np.ptp(z[:, 3])], [1, 1, 1, 4])

    members = [model.get("cluster") == j for j in (1, 2, 3)]
    assert_close(model.scaled_centroids, [z[rows].mean(axis=0) for rows in members])
    assert_close(column(conn, "SELECT centroid FROM pgfcm.clusters(%s)", model.name), model.centroids)
    described = conn.execute("SELECT mean, stddev, overall_mean FROM pgfcm.describe(%s)", [model.name]).fetchall()
    assert_close(described, [(x[rows].mean(), x[rows].std(), x.mean()) for rows in members for x in X.T])
    given = fit(conn, "t", 3, "kmeans", centroids=model.centroids[::-1], max_iter=1, name="given")
    assert_close(given.centroids, model.centroids[::-1])


@pytest.mark.parametrize("options", [{"missing": "mean"}, {"algorithm": "gmm"}, {"metric": "cosine"}])
def test_every_way_of_scoring_applies_the_transforms(conn, options):
    load_array(conn, "t", X[:, :3])
    conn.execute("UPDATE t SET x2 = (ARRAY[-40, NULL, 'NaN', '-Infinity', 1e30]::float8[])[id] WHERE id <= 5")
    model = fit(conn, "t", 3, **options)
    assert kinds(model) == [None, "ln", "asinh"]
    assert_every_way_agrees(conn, model, "ARRAY[x1, x2, x3]")


def test_exports_with_transforms_have_format_2_and_are_checked(conn):
    exported = value(conn, "SELECT pgfcm.export_model(%s)", fit(conn, load_array(conn, "t", X), 2).name)
    assert exported["format"] == 2
    for damage in ({"l": 9}, {"kind": "exp"}, {"width": 0}, {"pivot": None}):
        damaged = exported | {"transforms": [exported["transforms"][0] | damage]}
        with refused(conn, "transforms"):
            conn.execute("SELECT pgfcm.import_model(%s, 'copy')", [Jsonb(damaged)])


def test_a_stream_learns_transformed_rows(conn):
    model = fit(conn, load_array(conn, "t", X[:, 1]), 1, "kmeans")
    conn.execute("SELECT pgfcm.follow(%s, 't')", [model.name])
    conn.execute("INSERT INTO t SELECT 1000 + i, 500 FROM generate_series(1, 300) AS i")
    conn.execute("SELECT pgfcm.catch_up(%s)", [model.name])
    centroid = column(conn, "SELECT val FROM pgfcm.c WHERE model = %s", model.name)
    assert_close(model.scaled(centroid), model.scaled([500]) / 2)


def test_log_names_the_columns(conn, notices):
    load_array(conn, "t", X[:, :2])
    assert kinds(fit(conn, "t", 2, log=["X1"], scale="standard")) == ["ln", None]
    assert "ln" not in kinds(fit(conn, "t", 2, log=[]))
    for scale in ("standard", "scalars", "none"):
        assert kinds(fit(conn, "t", 2, scale=scale)) == [None, None]
    with refused(conn, "id", "logarithmic"):
        fit(conn, "t", 2, log=["id"])
    conn.execute("SELECT pgfcm.choose_k('t', 2, 2, log => '{x1}')")
    assert "Put x1 on a logarithmic scale." in said(notices[-2:])


def test_a_refit_keeps_the_kinds_of_transform_and_a_new_fit_chooses_again(conn):
    model = fit(conn, load_array(conn, "t", X[:, :3]), 3)
    conn.execute("UPDATE t SET x1 = x2, x2 = 20 + x1, x3 = x1")
    conn.execute("SELECT pgfcm.refit(%s)", [model.name])
    assert kinds(type(model)(conn, model.name)) == [None, "ln", "asinh"]
    assert kinds(fit(conn, "t", 3)) == ["ln", None, None]


def test_the_preparation_depends_on_neither_the_seed_nor_the_order_of_the_rows(conn):
    load_array(conn, "t", np.random.default_rng(2).lognormal(size=(5000, 2)))
    conn.execute("CREATE TABLE reversed AS SELECT * FROM t ORDER BY id DESC")
    first, second = fit(conn, "t", 1, "kmeans"), fit(conn, "reversed", 1, "kmeans", seed=7)
    assert kinds(first) == ["ln", "ln"] and first.transforms == second.transforms


def test_skew_that_comes_from_unequal_groups_is_left_alone(conn):
    x = np.repeat([10, 14, 100, 110], [140, 140, 10, 10]) + RANDOM.normal(0, 0.3, 300)
    assert kinds(fit(conn, load_array(conn, "t", x), 4, "kmeans")) == [None]


@pytest.mark.parametrize("n", [60, 6000])
def test_a_wild_row_shapes_nothing_and_heads_the_outliers(conn, notices, n):
    x, labels = three_groups(n)
    x[-1, 0] = 1e7
    model = fit(conn, load_array(conn, "t", x), 3)
    assert "1 stray row, far out in x1" in said(notices) and model.n == n - 1
    assert_same_partition(model.get("cluster")[:-1], labels[:-1])
    assert_close(model.scale, x[:-1].std(axis=0))
    assert model.get("cluster")[-1] == model.centroids[:, 0].argmax() + 1
    assert value(conn, "SELECT key FROM pgfcm.outliers(%s)", model.name) == {"id": n}


def test_dozens_of_far_rows_are_a_cluster_even_beside_a_stray(conn):
    x, labels = three_groups(12_000)
    x[:30, 0] += 500
    labels[:30] = 3
    x[-1, 0] = 1e7
    model = fit(conn, load_array(conn, "t", x), 4, "kmeans", log=[])
    assert model.n == len(x) - 1
    assert set(np.flatnonzero(model.get("cluster")[:-1] == 4)) == set(range(30))


@pytest.mark.parametrize("placeholder", [999_999, -1e30])
def test_dozens_of_placeholders_leave_their_column_its_say(conn, notices, placeholder):
    x, labels = three_groups(12_000)
    x[:40, 0] = placeholder
    model = fit(conn, load_array(conn, "t", x), 3, "kmeans")
    assert "40 stray rows, far out in x1" in said(notices)
    assert_close(model.scale, x[40:].std(axis=0))
    assert_same_partition(model.get("cluster")[40:], labels[40:])


def test_strays_take_part_where_k_needs_them_and_in_the_textbooks_functions(conn):
    load_array(conn, "t", [*np.arange(60) % 3, 1e7])
    assert fit(conn, "t", 3, "kmeans").n == 60
    assert fit(conn, "t", 4, "kmeans").centroids.max() == pytest.approx(1e7)
    conn.execute("SELECT pgfcm.kmeans('t', 2)")
    assert column(conn, "SELECT size FROM pgfcm.clusters('t_kmeans')") == [60, 1]


def test_intervals_and_money_are_used_as_numbers(conn):
    conn.execute("""CREATE TABLE t AS SELECT i * interval '1 minute' AS wait, (i / 4.0)::money AS paid
                    FROM generate_series(1, 2999) AS i""")
    assert_close(fit(conn, "t", 1, "kmeans").centroids, [[1500 * 60, 1500 / 4]], 1e-6)


def test_a_source_without_numbers_is_clustered_on_its_categories(conn, notices):
    conn.execute("""CREATE TABLE t AS SELECT i AS id, 'person ' || i AS name, 'plan ' || i % 2 AS plan,
                        i % 2 = 0 AS pays, 'same' AS country FROM generate_series(1, 30) AS i""")
    model = fit(conn, "t", 2, "kmeans")
    assert "Used plan, pays. Left out id (key), name (text), country (text)." in said(notices)
    assert_same_partition(model.get("cluster"), np.arange(30) % 2)
    with refused(conn, "no numeric column", "name (text)"):
        fit(conn, "t", 2, exclude=["plan", "pays"])
