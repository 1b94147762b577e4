"""A fit neither depends on the caller's session nor changes it."""

import re
from pathlib import Path

import pytest

from tests.fitting.harness import assert_close, column, fit, value
from tests.reference.datasets import blobs
from tests.support import load_array

SETTINGS = "SELECT name || '=' || setting FROM pg_settings WHERE name NOT LIKE 'plpgsql.%' ORDER BY name"


@pytest.mark.parametrize("algorithm", ["fcm", "kmeans", "robust_gmm"])
def test_settings_change_no_result_and_are_left_as_they_were(conn, algorithm):
    load_array(conn, "t", blobs([30, 20], separation=3)[0])
    conn.execute("""ALTER TABLE t ADD seen timestamptz, ADD born date, ADD kind text;
                    UPDATE t SET seen = '2020-01-01Z'::timestamptz + id * '1 hour'::interval,
                                 born = '1990-01-01'::date + id % 7, kind = 'a\\' || id % 2 WHERE true""")
    options = {"columns": ["x1", "x2", "seen", "born", "kind"], "schema": value(conn, "SELECT current_schema()")}
    plain = fit(conn, "t", 2, algorithm, name="plain", **options)
    distances = plain.get("distance")

    source = f"{options['schema']}.t"
    conn.execute("""SET extra_float_digits = -3; SET search_path = ''; SET TimeZone = 'Asia/Kathmandu';
                    SET DateStyle = 'ISO, DMY'; SET array_nulls = off; SET transform_null_equals = on""")
    before = column(conn, SETTINGS)
    odd = fit(conn, source, 2, algorithm, name="odd", **options)
    assert column(conn, SETTINGS) == before
    assert_close(odd.centroids, plain.centroids, 1e-13)
    assert_close(odd.get("distance"), distances, 1e-13)


@pytest.mark.parametrize("init", ["auto", "random"])
def test_the_sessions_random_numbers_are_neither_used_nor_disturbed(conn, init):
    load_array(conn, "t", blobs([50])[0])
    plain = fit(conn, "t", 5, "kmeans", init=init, name="plain")
    conn.execute("SELECT setseed(0.5)")
    expected = value(conn, "SELECT random()")
    conn.execute("SELECT setseed(0.5)")
    assert_close(fit(conn, "t", 5, "kmeans", init=init).centroids, plain.centroids)
    assert value(conn, "SELECT random()") == expected


def test_two_fits_in_one_statement_and_a_rollback(conn):
    load_array(conn, "t", blobs([10, 10])[0])
    with conn.transaction(force_rollback=True):
        assert column(conn, "SELECT pgfcm.fit('t', k, name => 'k' || k) FROM generate_series(2, 3) AS k") == [
            "k2",
            "k3",
        ]
    assert value(conn, "SELECT count(*) FROM pgfcm.models") == 0
    assert value(conn, "SELECT to_regclass('k2')") is None


def test_every_update_and_delete_has_a_where_clause(conn):
    """Hosts that load pg-safeupdate refuse the others, even inside functions."""
    query = """SELECT prosrc FROM pg_proc
               WHERE pronamespace IN ('pgfcm'::regnamespace, 'pgfcm_paper'::regnamespace)"""
    code = re.sub(r"--.*", "", ";".join(column(conn, query)))
    statements = re.findall(r"\bDELETE\s+FROM\b[^;]*|\bUPDATE\s+(?!SET\b)\S+(?:\s+(?:AS\s+)?\w+)?\s+SET\b[^;]*", code)
    assert statements
    assert [statement for statement in statements if "WHERE" not in statement] == []


def test_backslashes_mean_the_same_without_standard_conforming_strings(conn):
    conn.execute(r"""CREATE TABLE t AS SELECT g AS id, g AS "StoreID", g % 2 * 9 + sin(g) AS x, 'a\' || g % 2 AS kind
                     FROM generate_series(1, 20) AS g""")
    conn.execute("SET standard_conforming_strings = off")
    assert fit(conn, "t", 2).features == ["x"]
    model = fit(conn, "t", 2, columns=["x", "kind"], name="m")
    output = value(conn, "SELECT pgfcm.assign('m', 't', current_schema() || '.live', as_view => true)")
    assert_close(column(conn, f"SELECT distance FROM {output} ORDER BY id"), model.get("distance"))
    assert value(conn, "SELECT pgfcm.partial_fit('m', 't', order_by => 'x DESC')") == 20


@pytest.mark.parametrize(("sql_type", "base"), [("real", 1e6), ("float8", 1e15)])
def test_a_live_view_and_the_manuals_trigger_need_no_extra_float_digits(conn, sql_type, base):
    conn.execute(f"""
        CREATE TABLE arrivals (id int PRIMARY KEY, sepal_length {sql_type}, sepal_width int DEFAULT 0,
                               petal_length int, petal_width int, cluster int);
        INSERT INTO arrivals SELECT g, {base} + g % 2 * 3 + g % 3 / 4.0 FROM generate_series(1, 30) AS g;
        SELECT pgfcm.fit('arrivals', 2, columns => '{{sepal_length}}', name => 'flowers');
        SELECT pgfcm.assign('flowers', 'arrivals', 'live', as_view => true), pgfcm.refit('flowers')""")
    manual = (Path(__file__).parents[2] / "docs" / "using-models.md").read_text(encoding="utf-8")
    conn.execute(re.search(r"CREATE FUNCTION label_arrival.*?label_arrival\(\);", manual, re.DOTALL)[0])
    conn.execute("SET extra_float_digits = 0; UPDATE arrivals SET sepal_width = 1 WHERE true")
    labels = [column(conn, f"SELECT cluster FROM {name} ORDER BY id") for name in ("flowers", "live", "arrivals")]
    assert set(labels[0]) == {1, 2}
    assert labels[0] == labels[1] == labels[2]
