"""What the analysis functions say, what they need, and what they refuse."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.analysis.answers import call, evaluate, field
from tests.fitting.harness import fit, load_vectors, refused, value
from tests.reference import ALGORITHMS, indices
from tests.reference.datasets import blobs
from tests.support import load_array

READERS = ["describe", "evaluate", "outliers", "project", "project_clusters", "components"]
READERS += ["profile", "exemplars", "separation"]
X, LABELS = blobs([60, 40, 25], 3, seed=1)


@pytest.fixture
def model(conn):
    return fit(conn, load_array(conn, "t", X, label=LABELS), 3, exclude=["label"])


def assert_finite_answers(conn, name):
    for function in ["clusters", *READERS]:
        rows = call(conn, function, name)
        assert rows, function
        for row in rows:
            numbers = [cell for cell in row.values() if isinstance(cell, float | list)]
            assert all(np.isfinite(number).all() for number in numbers), (function, row)


def test_clusters_speaks_plainly_without_the_source(conn):
    conn.execute("""
        CREATE TABLE t AS
        SELECT id, CASE WHEN rich THEN 90000 ELSE 30000 END + id % 7 AS income,
               CASE WHEN rich THEN 25 ELSE 60 END + id % 11 AS age, id % 2 AS noise, rich AS member,
               CASE WHEN rich THEN 'pro' WHEN id % 10 = 1 THEN 'trial' ELSE 'free' END AS plan,
               date '2020-01-01' + 900 * rich::int AS joined
        FROM generate_series(1, 300) AS id, LATERAL (SELECT id % 3 = 0) AS kind (rich)""")
    numeric = fit(conn, "t", 2, "kmeans", columns=["income", "age", "noise"], name="numeric")
    fit(conn, "t", 2, "kmeans", columns=["member", "plan", "joined"], name="others")
    fit(conn, "t", 1, name="one")
    conn.execute("DROP TABLE t, numeric, others")

    rows = call(conn, "clusters", "numeric")
    assert [(row["cluster"], row["size"], row["summary"]) for row in rows] == [
        (1, 200, "low income, high age"),
        (2, 100, "high income, low age"),
    ]
    assert_allclose(field(rows, "share"), [2 / 3, 1 / 3])
    assert_allclose(field(rows, "centroid"), numeric.centroids)
    assert [set(row["summary"].split(", ")) for row in call(conn, "clusters", "others")] == [
        {"rarely member", "mostly plan=free", "joined around 2020-01-01"},
        {"mostly member", "mostly plan=pro", "joined around 2022-06-19"},
    ]
    assert call(conn, "clusters", "one")[0]["summary"] == "near the average"


def test_a_number_with_two_values_is_a_flag(conn):
    conn.execute("""CREATE TABLE t AS SELECT (i % 4 = 0)::int AS complained, 1 + (i % 4 = 0)::int AS channel,
                                            (i % 4 = 0)::int * (1 + i % 3) AS calls
                    FROM generate_series(1, 120) AS i""")
    assert [set(row["summary"].split(", ")) for row in call(conn, "clusters", fit(conn, "t", 2).name)] == [
        {"rarely complained", "mostly channel=1", "low calls"},
        {"mostly complained", "mostly channel=2", "high calls"},
    ]


def test_a_middling_cluster_is_not_low_for_being_below_the_mean(conn):
    model = fit(conn, load_array(conn, "t", np.repeat([0, 100, 1000], [30, 40, 25])), 3, "kmeans", scale="none")
    assert [row["summary"] for row in call(conn, "clusters", model.name)] == ["near the average", "low x1", "high x1"]


def test_an_outlier_is_far_for_its_own_cluster(conn):
    random = np.random.default_rng(0)
    x = np.vstack([[[1.5, 0]], random.normal(0, 0.1, (100, 2)), random.normal(30, 3, (99, 2))])
    model = fit(conn, load_array(conn, "t", x), 2, "kmeans", scale="none")
    assert model.get("distance")[0] < np.median(model.get("distance")[101:])
    rows = call(conn, "outliers", model.name)
    assert len(rows) == 2 and rows[0]["key"] == {"id": 1} and rows[0]["score"] > 2 * rows[1]["score"]
    assert call(conn, "outliers", model.name, 0) == []
    assert len(call(conn, "outliers", model.name, 1)) == 200


def test_reading_needs_no_result_table_and_no_write_access(conn, model):
    bare = fit(conn, "t", 3, exclude=["label"], store="none", name="bare")
    expected = [call(conn, function, model.name) for function in ["clusters", *READERS]]
    conn.execute("SET default_transaction_read_only = on; SET extra_float_digits = 0")
    with conn.transaction():
        assert len(call(conn, "choose_k", "t", 2, 3)) == 2
        assert [len(call(conn, function, bare.name)) for function in ["clusters", *READERS]] == list(map(len, expected))
    conn.execute("SET extra_float_digits = 1; SET search_path = ''")
    assert [call(conn, function, bare.name) for function in ["clusters", *READERS]] == expected


def test_an_imported_model_reads_the_source_that_it_is_given(conn, model):
    value(conn, "SELECT pgfcm.import_model(pgfcm.export_model(%s), 'moved')", model.name)
    assert call(conn, "clusters", "moved") == call(conn, "clusters", model.name)
    for function in READERS:
        with refused(conn, "imported", "source =>"):
            call(conn, function, "moved")
        assert call(conn, function, "moved", source="t") == call(conn, function, model.name)


def test_other_rows_need_neither_weights_nor_every_cluster(conn):
    load_array(conn, "t", X, w=np.arange(len(X)) % 3 + 1)
    model = fit(conn, "t", 3, weight="w")
    conn.execute("CREATE VIEW part AS SELECT id, x1, x2, x3 FROM t JOIN t_fcm USING (id) WHERE cluster = 2")
    rows = call(conn, "describe", model.name, source="part")
    assert [row["mean"] is not None for row in rows] == [False] * 3 + [True] * 3 + [False] * 3
    assert_allclose(field(rows[3:6], "mean"), X[model.get("cluster") == 2].mean(axis=0))
    assert not {"silhouette", "davies_bouldin", "calinski_harabasz"} & set(evaluate(model, source="part"))


def test_names_stay_names_and_a_keyless_row_is_its_own_key(conn):
    conn.execute("""
        CREATE TABLE "08-x" AS
        SELECT (i % 2 * 10 + i / 100.0)::float8 AS "50%", i % 3 AS "a""b", i % 2 AS j, 'it''s' AS key,
               json_build_array(i) AS place
        FROM generate_series(1, 40) AS i""")
    model = fit(conn, '"08-x"', 2, columns=["50%", 'a"b'], scale="none", missing="mean")
    assert_finite_answers(conn, model.name)
    assert set(call(conn, "outliers", model.name)[0]["key"]) == {"50%", 'a"b', "j", "key", "place"}
    assert len(call(conn, "project", model.name)) == 40
    assert evaluate(model, "J")["ari"] == 1


def test_a_view_finds_its_functions_on_the_callers_path(conn):
    load_array(conn, "t", X)
    conn.execute("""
        CREATE FUNCTION twice(x float8) RETURNS float8 LANGUAGE sql IMMUTABLE AS 'SELECT 2 * x';
        CREATE FUNCTION doubled(x float8) RETURNS float8 LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN twice(x); END';
        CREATE VIEW v AS SELECT id, doubled(x1) AS x1, x2, x3 FROM t""")
    assert_finite_answers(conn, fit(conn, "v", 3).name)


def test_a_keyless_table_of_few_values_is_sampled_fairly(conn):
    conn.execute(
        "CREATE TABLE t AS SELECT CASE WHEN i % 5 < 3 THEN 0 ELSE i % 5 END AS x FROM generate_series(1, 9000) i"
    )
    model = fit(conn, "t", 2, "kmeans")
    assert_allclose(field(call(conn, "describe", model.name, 100), "mean"), [0, 3.5])
    assert sorted(row["key"]["x"] for row in call(conn, "project", model.name, 2, 100)) == [0, 3, 4]
    assert_allclose(evaluate(model)["silhouette"], 0.6 + 0.2 * (2 - 0.5 / 3 - 0.5 / 4), atol=1e-3)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_degenerate_data_gives_finite_answers(conn, algorithm):
    x = np.array([0, 0, 0, 0.1, 1000, 1000.1, 1000, 5000])
    load_array(conn, "t", np.column_stack([x, np.ones(8), 1 - x]))
    assert_finite_answers(conn, fit(conn, "t", 3, algorithm, init="kmeans++").name)


@pytest.mark.parametrize(
    ("x", "k"),
    [([0, 0, 5, 5], 2), ([7, 7], 1), ([1, 2, 4], 3), (X * 1e-100, 3), (X * 1e100, 3), (X + 1e9, 3)],
    ids=["pairs", "constant", "singletons", "tiny", "huge", "offset"],
)
def test_extremes_give_finite_answers(conn, x, k):
    assert_finite_answers(conn, fit(conn, load_array(conn, "t", x), k, scale="none").name)


def test_many_clusters(conn):
    x = np.random.default_rng(0).random((600, 2))
    load_vectors(conn, "t", x)
    model = fit(conn, "t", 300, "kmeans", init="random", max_iter=1)
    assert_finite_answers(conn, model.name)
    assert_allclose(evaluate(model, "id")["accuracy"], 0.5)


def test_rows_without_a_label_are_left_out_of_its_metrics(conn, model):
    conn.execute("UPDATE t SET label = NULL WHERE id % 2 = 0")
    assert_allclose(evaluate(model, "label")["accuracy"], indices.accuracy(LABELS[::2], model.get("cluster")[::2]))


@pytest.mark.parametrize(
    ("function", "arguments", "fragment"),
    [
        ("evaluate", {"label": "species"}, "species"),
        ("evaluate", {"max_rows": 0}, "max_rows"),
        ("describe", {"max_rows": -1}, "-1"),
        ("outliers", {"fraction": 1.5}, "1.5"),
        ("outliers", {"fraction": float("nan")}, "NaN"),
        ("outliers", {"fraction": None}, "NULL"),
        ("profile", {"columns": ["revenue"]}, "revenue"),
        ("profile", {"max_rows": 0}, "max_rows"),
        ("exemplars", {"n": 0}, "at least 1"),
        ("exemplars", {"n": None}, "NULL"),
        ("topics", {"text_column": "x1"}, "does not hold text"),
        ("project", {"dimensions": 0}, "dimensions"),
        ("project", {"max_rows": 0}, "max_rows"),
    ],
)
def test_bad_arguments(conn, model, function, arguments, fragment):
    with refused(conn, fragment):
        call(conn, function, model.name, **arguments)


def test_unusable_sources_and_labels(conn, model):
    conn.execute("UPDATE t SET label = NULL")
    with refused(conn, "label", "NULL"):
        evaluate(model, "label")
    conn.execute("INSERT INTO t SELECT i, i, i, i FROM generate_series(1000, 2000) AS i")
    with refused(conn, "id", 1000):
        evaluate(model, "id")
    conn.execute("DELETE FROM t")
    for function in ("describe", "evaluate", "project", "profile"):
        with refused(conn, "no row"):
            call(conn, function, model.name)
    conn.execute("DROP TABLE t")
    with refused(conn, "gone"):
        call(conn, "outliers", model.name)
