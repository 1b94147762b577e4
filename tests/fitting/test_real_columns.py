"""Text, enums, booleans, dates, vectors and the cosine metric; and that every way of scoring agrees."""

import numpy as np
import pytest
from psycopg.rows import dict_row

from tests import reference
from tests.fitting.harness import (
    STEPWISE,
    assert_close,
    assert_same_partition,
    fit,
    load_vectors,
    read_table,
    refused,
    said,
    value,
)
from tests.reference.datasets import blobs
from tests.support import load_array, require_pgvector

X, LABELS = blobs([25, 15], 3, separation=8)
# The second feature of each kind of table: its type, and its value in the row with this id.
KINDS = {
    "numeric": ("numeric", "id / 7.0"),
    "text": ("text", "(ARRAY['it''s', 'a,\"b\"', '', 'größe %s'])[id % 4 + 1]"),
    "char": ("char(4)", "(ARRAY['a', 'bb'])[id % 2 + 1]"),
    "enum": ("mood", "(enum_range(NULL::mood))[id % 3 + 1]"),
    "boolean": ("boolean", "id % 3 = 0"),
    "date": ("date", "'2020-02-27'::date + id"),
    "timestamp": ("timestamp", "'2020-03-28 00:00:00.25'::timestamp + id * '5 hours'::interval"),
    "timestamptz": ("timestamptz", "'2020-03-28Z'::timestamptz + id * '5 hours'::interval"),
    "interval": ("interval", "id * '1 mon 2 days 00:00:03.5'::interval"),
    "money": ("money", "(id * 61.37 - 500)::money"),
    "array": ("float8[]", "ARRAY[x2, x3]"),
}


def load_kind(conn, kind):
    """t(id, x1, x2, x3, f), in which the first row's f is NULL."""
    sql_type, expression = KINDS[kind]
    load_array(conn, "t", X)
    conn.execute(f"""CREATE TYPE mood AS ENUM ('sad', 'ok', 'happy');
                     ALTER TABLE t ADD f {sql_type}; UPDATE t SET f = {expression} WHERE id > 1""")


def assert_same_scores(rows, expected, tolerance=1e-9):
    assert len(rows) == len(expected)
    for row, wanted in zip(rows, expected, strict=True):
        for field in wanted.keys() - {"id", "imputed"}:
            if wanted[field] is None:
                assert row[field] is None
            else:
                assert_close(row[field], wanted[field], tolerance)


def predicted(conn, call, model):
    query = f"SELECT p.* FROM t, pgfcm.{call} AS p ORDER BY t.id"
    return conn.cursor(row_factory=dict_row).execute(query, [model]).fetchall()


def assert_every_way_agrees(conn, model, features=None, tolerance=1e-9):
    """The result table against predict_row, assign, a live view, an exported copy and predict on `features`."""
    expected = model.rows()
    conn.execute("SELECT pgfcm.assign(%s, 't', 'scored'), pgfcm.assign(%s, 't', 'live', true)", [model.name] * 2)
    exported = value(conn, "SELECT pgfcm.export_model(%s)::text", model.name)
    copy = value(conn, "SELECT pgfcm.import_model(%s::jsonb, 'copy')", exported)
    ways = [read_table(conn, "scored"), read_table(conn, "live")]
    ways += [predicted(conn, "predict_row(%s, to_jsonb(t))", name) for name in (model.name, copy)]
    if features:
        ways.append(predicted(conn, f"predict(%s, {features})", model.name))
    for rows in ways:
        assert_same_scores(rows, expected, tolerance)


@pytest.mark.parametrize("algorithm", reference.ALGORITHMS)
def test_scoring_agrees_for_every_algorithm(conn, algorithm):
    load_array(conn, "t", X * [1, 100, 0.01])
    assert_every_way_agrees(conn, fit(conn, "t", 2, algorithm), "ARRAY[x1, x2, x3]")


@pytest.mark.parametrize("missing", ["skip", "mean"])
@pytest.mark.parametrize("kind", KINDS)
def test_scoring_agrees_for_every_kind_of_feature(conn, kind, missing):
    load_kind(conn, kind)
    conn.execute("SET TimeZone = 'Europe/Berlin'")
    model = fit(conn, "t", 2, columns=["f"] if kind == "array" else ["x1", "x2", "f"], missing=missing)
    assert (model.rows()[0]["cluster"] is None) == (missing == "skip" or kind == "array")
    conn.execute("SET TimeZone = 'America/Lima'")
    assert_every_way_agrees(conn, model)


@pytest.mark.parametrize(
    ("kind", "number"),
    [("boolean", "f::int"), *((kind, "extract(epoch FROM f)") for kind in ("date", "timestamp", "timestamptz"))],
)
def test_booleans_count_as_0_or_1_and_times_as_seconds(conn, kind, number):
    load_kind(conn, kind)
    conn.execute(f"CREATE VIEW numbers AS SELECT id, x1, ({number})::float8 AS f FROM t")
    typed, plain = (
        fit(conn, source, 2, columns=["x1", "f"], scale="standard", eps=0.05, **STEPWISE) for source in ("t", "numbers")
    )
    assert_close(typed.centroids, plain.centroids)


def test_an_infinite_date_is_missing(conn):
    load_kind(conn, "date")
    conn.execute("UPDATE t SET f = 'infinity' WHERE id = 2")
    model = fit(conn, "t", 2, columns=["x1", "f"])
    assert model.n == len(X) - 2
    assert_every_way_agrees(conn, model)


@pytest.mark.parametrize(("kind", "values"), [("text", 4), ("enum", 3)])
def test_a_category_is_one_indicator_for_each_value(conn, kind, values):
    load_kind(conn, kind)
    model = fit(conn, "t", values, "kmeans", columns=["f"])
    assert_close(np.sort(model.centroids), [[0] * (values - 1) + [1]] * values)
    assert value(conn, "SELECT count(DISTINCT (f, cluster)) FROM t JOIN t_kmeans USING (id) WHERE id > 1") == values


@pytest.mark.parametrize("scale", ["auto", "standard", "minmax"])
def test_a_many_valued_text_feature_does_not_outweigh_a_numeric_one(conn, scale):
    x, labels = blobs([120, 80], 1, separation=10)
    load_array(conn, "t", x)
    conn.execute("ALTER TABLE t ADD city text; UPDATE t SET city = 'city ' || id % 40 WHERE true")
    model = fit(conn, "t", 2, "kmeans", columns=["x1", "city"], scale=scale)
    assert_same_partition(model.get("cluster"), labels)
    overall = model.w @ (model.r + (model.centroids - model.w @ model.centroids) ** 2) / model.scale**2
    assert overall[1:].sum() <= 1 + 1e-9


def test_a_value_first_seen_at_prediction_is_no_error(conn):
    load_kind(conn, "text")
    model = fit(conn, "t", 2, columns=["x1", "x2", "x3", "f"])
    conn.execute("UPDATE t SET f = 'new' WHERE true; SELECT pgfcm.assign('t_fcm', 't', 'scored')")
    scored = read_table(conn, "scored")
    assert_same_scores(predicted(conn, "predict_row(%s, to_jsonb(t))", model.name), scored)
    assert [row["cluster"] for row in scored] == (LABELS + 1).tolist()


@pytest.mark.parametrize("algorithm", ["fcm", "kmeans"])
def test_cosine_ignores_length_and_skips_a_zero_row(conn, notices, algorithm):
    directions = np.eye(3)[LABELS] + np.random.default_rng(0).normal(0, 0.1, X.shape)
    x = directions * np.geomspace(1e-3, 1e3, len(X))[:, None]
    x[0] = 0
    model = fit(conn, load_vectors(conn, "t", x), 2, algorithm, metric="cosine")
    assert model.get("cluster").tolist() == [None, *(LABELS + 1)[1:]]
    assert model.n == len(X) - 1 and "skipped 1" in said(notices).lower()
    assert_every_way_agrees(conn, model, "v")


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("algorithm", ["fcm", "kmeans"])
@pytest.mark.parametrize("sql_type", ["vector(3)", "vector", "halfvec(3)"])
def test_pgvector_columns(conn, sql_type, algorithm, metric):
    require_pgvector(conn)
    if value(conn, "SELECT to_regtype(%s)", sql_type) is None:
        pytest.skip("halfvec needs pgvector 0.7")
    x = X.astype("float16").astype(float)
    load_vectors(conn, "t", x, sql_type)
    model = fit(conn, "t", 2, algorithm, metric=metric, max_iter=3, **STEPWISE)
    expected = reference.fit(x, x[:2], algorithm, metric=metric, max_iter=3)
    assert_close(model.centroids, expected.model.centroids, 1e-5)
    assert_close(model.get("distance"), expected.model.predict(x)[2], 1e-5)
    assert_close(model.r, expected.r, 1e-4)
    conn.execute("INSERT INTO t VALUES (99, NULL); SELECT pgfcm.refit(name) FROM pgfcm.models")
    assert_every_way_agrees(conn, model, "v::real[]", 1e-5)


@pytest.mark.parametrize("options", [{"algorithm": "gmm"}, {"scale": "standard"}], ids=str)
def test_a_vector_column_takes_every_option(conn, options):
    require_pgvector(conn)
    x = X.astype("float32")
    vectors = fit(conn, load_vectors(conn, "t", x, "vector(3)"), 2, **options, **STEPWISE)
    arrays = fit(conn, load_vectors(conn, "arrays", x), 2, **options, **STEPWISE)
    assert_close(vectors.centroids, arrays.centroids, 1e-5)


def test_vectors_of_unequal_length(conn):
    require_pgvector(conn)
    load_vectors(conn, "t", X, "vector")
    conn.execute("UPDATE t SET v = '[1, 2, 3, 4, 5]' WHERE id = 27")
    with refused(conn, 27, 3, 5):
        fit(conn, "t", 2)


def test_a_live_view_follows_its_source_and_its_model(conn):
    load_array(conn, "t", X)
    model = fit(conn, "t", 2)
    conn.execute("""SELECT pgfcm.assign('t_fcm', 't', 'live', as_view => true);
                    INSERT INTO t SELECT id + 100, x1 + 1, x2, x3 FROM t""")
    assert len(read_table(conn, "live")) == 2 * len(X)
    conn.execute("SELECT pgfcm.refit('t_fcm')")
    assert_same_scores(read_table(conn, "live"), model.rows())


def test_assign_finds_features_by_name_and_overwrites_no_table(conn):
    model = fit(conn, load_array(conn, "t", X), 2)
    conn.execute("""CREATE TABLE other AS SELECT x3, 'a' AS note, x1::numeric, id, x2 FROM t;
                    CREATE TABLE lacking AS SELECT id, x1, x2 FROM t;
                    SELECT pgfcm.assign('t_fcm', 'other', 'scored')""")
    assert_same_scores(read_table(conn, "scored"), model.rows())
    with refused(conn, "x3"):
        conn.execute("SELECT pgfcm.assign('t_fcm', 'lacking', 'more')")
    with refused(conn, "other"):
        conn.execute("SELECT pgfcm.assign('t_fcm', 't', 'other')")
    assert "note" in read_table(conn, "other")[0]


def test_assign_never_scores_an_array_of_another_length(conn):
    fit(conn, load_vectors(conn, "t", X), 2)
    conn.execute("UPDATE t SET v = v || 1.0::float8 WHERE id = 27")
    with refused(conn, 3, 4):
        conn.execute("SELECT pgfcm.assign('t_fcm', 't', 'scored')")


@pytest.mark.parametrize(
    ("call", "fragments"),
    [
        ("predict('t_fcm', '{1, 2}')", [2, 3]),
        ("predict('t_fcm', '{1, 2, 3, 4}')", [4, 3]),
        ("""predict_row('t_fcm', '{"x1": 1, "x2": 2, "typo": 3}')""", ["x3"]),
        ("""predict_row('t_fcm', '{"x1": 1, "x2": 2, "x3": "many"}')""", ["x3", "many"]),
        ("predict('t_fcm', '{1, 2, 1e200}')", []),
        ("predict_row('t_fcm', '[1, 2, 3]')", ["object"]),
    ],
)
def test_features_that_do_not_fit_the_model(conn, call, fragments):
    fit(conn, load_array(conn, "t", X), 2)
    with refused(conn, *fragments):
        conn.execute(f"SELECT pgfcm.{call}")


def test_prediction_works_in_a_read_only_transaction(conn):
    model = fit(conn, load_array(conn, "t", X), 2, "gmm")
    rows = model.rows()
    conn.execute("SET default_transaction_read_only = on")
    assert_same_scores(predicted(conn, "predict(%s, ARRAY[x1, x2, x3])", model.name), rows)
    assert_same_scores(predicted(conn, "predict_row(%s, to_jsonb(t))", model.name), rows)
