"""Which columns become features, and what the NOTICE says of them."""

import re

import numpy as np
import pytest

from tests import reference
from tests.fitting.harness import Fitted, assert_close, fit, load_vectors, refused, said, value
from tests.reference.datasets import blobs
from tests.support import load_array


def test_identifiers_keys_and_non_numbers_are_left_out(conn, notices):
    conn.execute("""
        CREATE TABLE shops (code int PRIMARY KEY); INSERT INTO shops VALUES (1);
        CREATE DOMAIN amount AS numeric; CREATE DOMAIN price AS amount;
        CREATE TABLE t (
            code int PRIMARY KEY, counter serial, ticket int GENERATED ALWAYS AS IDENTITY, shop int REFERENCES shops,
            id int, customer_id int, "CustomerID" int, "Order No" int, "Sample Number" int, gone int,
            lipid float8, number_of_orders int, paid price, valid int, "Casino" real,
            blank float8, note text, active boolean, born date, heft float8
        );
        ALTER TABLE t DROP gone;
        INSERT INTO t OVERRIDING SYSTEM VALUE
        SELECT g, g, g, 1, g, g, g, g, g, g, g, g, g, g, NULL, 'a', true, now(), 1
        FROM generate_series(1, 6) AS g""")
    model = fit(conn, "t", 2, weight="heft")
    assert model.features == ["lipid", "number_of_orders", "paid", "valid", "Casino"]
    used, left_out = said(notices).split("Left out")
    assert all(name in used for name in model.features)
    for name in ["code", "counter", "ticket", "shop", "customer_id", "Order No", "blank", "note", "active", "born"]:
        assert name in left_out


def test_the_notice_of_the_first_minute(conn, notices):
    load_array(conn, "flowers", reference.scale(blobs([20, 10])[0])[0])
    conn.execute("ALTER TABLE flowers ADD species text")
    model = Fitted(conn, value(conn, "SELECT pgfcm('flowers', 2, 2.0, 0.0001)"))
    (notice,) = notices
    pattern = rf"2 clusters from 30 rows in {model.iterations} iterations?; results are in \w+\.flowers_fcm"
    assert re.fullmatch(pattern, notice.message_primary)
    assert "Used x1, x2. Left out id (key), species (text)." in notice.message_detail


def test_the_notice_gives_a_chosen_m(conn, notices):
    assert fit(conn, load_array(conn, "t", blobs([20, 10], 8)[0]), 2).m == 1.5
    assert "1.5" in said(notices)


@pytest.mark.parametrize("function", ["pgfcm", "pgfcm.pgfcm", "pgfcm.kmeans"])
def test_the_short_forms_do_not_scale_and_say_when_that_matters(conn, notices, function):
    x, _ = blobs([40], 3)
    load_array(conn, "t", x * [1, 1, 100])
    model = Fitted(conn, value(conn, f"SELECT {function}('t', 2, columns => '{{x1, x2}}')"))
    assert model.scale.tolist() == [1, 1]
    assert "variance" not in said(notices) + said(notices, "WARNING")
    notices.clear()
    conn.execute(f"SELECT {function}('t', 2)")
    (advice,) = [str(notice) for notice in notices if "variance" in str(notice)]
    assert "x3" in advice and "pgfcm.fit" in advice


def test_columns_keep_their_given_order_and_may_be_identifiers(conn):
    load_array(conn, "t", blobs([5, 5])[0])
    assert fit(conn, "t", 2, columns=["x2", "id", "x1"]).features == ["x2", "id", "x1"]
    assert fit(conn, "t", 2, exclude=["X1"]).features == ["x2"]


def test_a_name_matches_exactly_before_any_other_case(conn):
    conn.execute('CREATE TABLE t AS SELECT g AS "Age", g AS age, g AS "Total" FROM generate_series(1, 5) AS g')
    assert fit(conn, "t", 2, columns=["Age", "total"]).features == ["Age", "Total"]
    with refused(conn, "AGE"):
        fit(conn, "t", 2, columns=["AGE"])


def test_every_numeric_type_counts_as_float8(conn):
    conn.execute("""
        CREATE TABLE typed (id int, a int2, b int4, c int8, d numeric, e real);
        INSERT INTO typed VALUES (1, 32767, 2147483647, 9223372036854775807, 1e30, 0.5),
            (2, 32766, 2147483646, 9e18, 2e30, 0.25), (3, -32768, -2147483648, -9223372036854775808, 0.001, 7),
            (4, -32767, -2147483645, -9e18, 1, 8);
        CREATE TABLE floats AS SELECT id, a::float8, b::float8, c::float8, d::float8, e::float8 FROM typed""")
    for scale in ("none", "standard", "minmax"):
        typed, floats = (fit(conn, table, 2, "kmeans", scale=scale) for table in ("typed", "floats"))
        assert_close(typed.centroids, floats.centroids, 1e-12)
    assert sorted(typed.centroids[:, 0]) == pytest.approx([-32767.5, 32766.5], abs=1e-6)


@pytest.mark.parametrize("sql_type", ["float8[]", "real[]"])
def test_an_array_column_is_used_alone_and_unscaled(conn, sql_type):
    x = blobs([12, 8], 3)[0].astype("float32")
    load_vectors(conn, "t", x, sql_type)
    conn.execute("ALTER TABLE t ADD price float8 DEFAULT 1")
    model = fit(conn, "t", 2)
    assert model.d == 3 and model.scale.tolist() == [1, 1, 1]
    assert_close(model.centroids, fit(conn, load_array(conn, "flat", x), 2, scale="none").centroids, 1e-3)


def test_arrays_may_start_at_any_index(conn):
    conn.execute("""CREATE TABLE t (id int, v float8[]);
                    INSERT INTO t VALUES (1, '[0:1]={1,2}'), (2, '{1,2}'), (3, '[5:6]={8,9}')""")
    model = fit(conn, "t", 2, "kmeans")
    assert_close(model.centroids, [[1, 2], [8, 9]])
    assert model.get("cluster").tolist() == [1, 1, 2]


def test_two_array_columns_need_a_choice(conn):
    load_vectors(conn, "t", blobs([5, 5])[0])
    conn.execute("ALTER TABLE t ADD other real[] DEFAULT '{1}', ADD price int DEFAULT 3")
    with refused(conn, "other", "columns"):
        fit(conn, "t", 2)
    assert fit(conn, "t", 2, columns=["v"]).d == 2
    assert fit(conn, "t", 2, exclude=["other"]).d == 2


@pytest.mark.parametrize("length", [4, 9])
def test_arrays_of_unequal_length(conn, length):
    load_vectors(conn, "t", blobs([20, 20], 6)[0])
    conn.execute("UPDATE t SET v = %s WHERE id = 37", [np.ones(length).tolist()])
    with refused(conn, 37, 6, length):
        fit(conn, "t", 2)


@pytest.mark.parametrize(
    "definition",
    [
        "CREATE VIEW s AS TABLE t",
        "CREATE MATERIALIZED VIEW s AS TABLE t",
        "CREATE TEMP TABLE s AS TABLE t",
        "CREATE TABLE s (LIKE t); CREATE TABLE child () INHERITS (s); INSERT INTO child TABLE t",
        """CREATE TABLE s (LIKE t) PARTITION BY RANGE (id); CREATE TABLE low PARTITION OF s FOR VALUES FROM (0) TO (9);
           CREATE TABLE high PARTITION OF s DEFAULT; INSERT INTO s TABLE t""",
    ],
    ids=["view", "materialized", "temporary", "inherited", "partitioned"],
)
def test_any_kind_of_relation_is_a_source(conn, definition):
    table = fit(conn, load_array(conn, "t", blobs([20, 10])[0]), 2)
    conn.execute(definition)
    other = fit(conn, "s", 2)
    assert_close(other.centroids, table.centroids)
    assert other.get("cluster").tolist() == table.get("cluster").tolist()


def test_dates_that_are_text_are_said_to_be_so(conn):
    conn.execute("CREATE TABLE dated AS SELECT '9/4/' || year AS since FROM generate_series(1900, 2012) AS year")
    with refused(conn, "read as text", "YYYY-MM-DD"):
        fit(conn, "dated", 2, columns=["since"])
