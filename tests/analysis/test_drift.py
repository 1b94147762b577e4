"""Comparing a source with what a model was fitted on."""

import numpy as np
import pytest
from psycopg.types.json import Jsonb
from sklearn.datasets import load_breast_cancer

from tests.fitting.harness import column, fit, load_vectors, refused, value
from tests.support import load_array, require_pgvector

COLUMNS = ["age", "spend", "is_member", "region"]
DRAW = """SELECT g AS id, 40 + 30 * (random() + random() - 1) AS age,
                 CASE WHEN random() < 0.3 THEN 0 ELSE round(exp(6 * random())) END AS spend,
                 random() < 0.2 AS is_member, (ARRAY['north', 'south', 'it''s'])[1 + floor(3 * random() ^ 2)] AS region,
                 1 + floor(3 * random()) AS visits
          FROM generate_series(1, {}) AS g"""


def draw(conn, name, rows):
    conn.execute(f"DROP TABLE IF EXISTS {name}; CREATE TABLE {name} AS {DRAW.format(rows)}")


def drifted(conn, source="fresh", model="m"):
    return column(conn, "SELECT feature FROM pgfcm.drift(%s, %s) WHERE drifted", model, source)


@pytest.fixture(autouse=True)
def seeded(conn):
    conn.execute("SELECT setseed(0.5)")


@pytest.mark.parametrize(("rows", "options"), [(400, {"missing": "mean"}), (6000, {}), (1500, {"weight": "visits"})])
def test_each_kind_of_change_is_blamed_on_its_column_after_the_rows_are_gone(conn, rows, options):
    draw(conn, "t", rows)
    fit(conn, "t", 3, "kmeans", name="m", columns=COLUMNS, **options)
    assert column(conn, "SELECT feature FROM pgfcm.drift('m') WHERE score < 0.6") == [*COLUMNS, "(clusters)"]
    conn.execute("SELECT pgfcm.import_model(pgfcm.export_model('m'), 'copy'), pgfcm.drop_model('m'); DROP TABLE t")
    for name, change in [
        ("spend", "spend * 100"),
        ("spend", "spend / 100"),
        ("spend", "spend + (SELECT stddev(spend) / 2 FROM fresh)"),
        ("age", "age - (SELECT stddev(age) / 2 FROM fresh)"),
        ("region", "CASE WHEN id % 10 = 0 THEN 'west' ELSE region END"),
        ("is_member", "NOT is_member"),
        ("age", "NULL"),
        ("region", "NULL"),
    ]:
        draw(conn, "fresh", rows)
        conn.execute(f"UPDATE fresh SET {name} = {change}")
        assert set(drifted(conn, model="copy")) - {"(clusters)"} == {name}, change


def test_fresh_samples_of_any_size_raise_no_alarm(conn):
    draw(conn, "t", 500)
    fit(conn, "t", 3, name="m", columns=COLUMNS)
    for rows in [1, 10, 100, 1000, 10000] * 3:
        draw(conn, "fresh", rows)
        assert drifted(conn) == []


def test_two_rare_flags_in_a_few_rows_raise_no_alarm(conn):
    conn.execute("""CREATE TABLE t AS SELECT g AS id, (g <= 10)::int AS flag FROM generate_series(1, 1000) AS g;
                    CREATE VIEW fresh AS SELECT * FROM t WHERE id BETWEEN 9 AND 28""")
    fit(conn, "t", 1, name="m")
    assert drifted(conn) == []


def test_the_clusters_shares_show_a_change_that_no_column_does(conn):
    conn.execute("""CREATE TABLE t AS SELECT g AS id, (g % 10 < 5)::int + sin(g) / 9 AS x,
                                             ((g + 1) % 10 < 5)::int + cos(g) / 9 AS y FROM generate_series(1, 600) g;
                    CREATE VIEW fresh AS SELECT x, 1 - y AS y FROM t""")
    fit(conn, "t", 4, "kmeans", name="m")
    assert drifted(conn) == ["(clusters)"]


@pytest.mark.parametrize("gaps", [2, 30])
def test_missing_values_drift_only_if_they_become_more(conn, gaps):
    draw(conn, "t", 1000)
    conn.execute(f"UPDATE t SET age = NULL WHERE id % 100 < {gaps}")
    fit(conn, "t", 2, name="m", columns=COLUMNS)
    assert drifted(conn, None) == []
    conn.execute("UPDATE t SET spend = 'NaN' WHERE id % 4 = 0")
    assert drifted(conn, None) == ["spend", "(clusters)"]
    conn.execute("SELECT pgfcm.refit('m')")
    assert drifted(conn, None) == []


@pytest.mark.parametrize("sql_type", ["float4[]", "vector"])
def test_an_embedding_is_one_row(conn, sql_type):
    if sql_type == "vector":
        require_pgvector(conn)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3, 80))[rng.integers(3, size=600)] + rng.normal(size=(600, 80))
    fit(conn, load_vectors(conn, "t", x[:300], sql_type), 3, "kmeans", name="m", metric="cosine")
    load_vectors(conn, "fresh", x[300:], sql_type)
    assert conn.execute("SELECT feature, drifted FROM pgfcm.drift('m', 'fresh')").fetchall() == [
        ("v", False),
        ("(clusters)", False),
    ]
    assert "v" in drifted(conn, load_vectors(conn, "moved", x[300:] + rng.normal(size=80) * x.std(0) / 2, sql_type))


@pytest.mark.slow
def test_ellipsoids_that_hug_a_few_wide_rows_raise_no_alarm(conn):
    x = load_breast_cancer().data[np.random.default_rng(0).permutation(569)]
    fit(conn, load_array(conn, "t", x[:250]), 4, "gustafson_kessel", name="m")
    assert drifted(conn, load_array(conn, "fresh", x[250:])) == []


def test_a_value_that_the_sample_has_missed_raises_no_alarm(conn):
    conn.execute(
        "CREATE TABLE t AS SELECT CASE WHEN g % 8 > 0 THEN random() ELSE 7 END x FROM generate_series(1, 2e4) g"
    )
    fit(conn, "t", 2, "kmeans", name="m")
    assert drifted(conn, None) == []


@pytest.mark.parametrize("rows", [5, 25, 300])
def test_the_summary_holds_no_rows_value_and_sets_no_row_apart(conn, rows):
    draw(conn, "t", rows)
    conn.execute("UPDATE t SET age = 300 WHERE id = 1")
    fit(conn, "t", 1, name="m", columns=["age"])
    [histogram] = value(conn, "SELECT pgfcm.export_model('m')")["baseline"]["histograms"]
    assert not set(histogram["cuts"]) & set(column(conn, "SELECT age FROM t"))
    below = (np.cumsum(histogram["shares"]) * rows).round()
    assert not set(np.minimum(below, rows - below)) & {1, 2, 3, 4}
    assert drifted(conn, None) == []


def test_what_cannot_be_compared_is_refused(conn):
    draw(conn, "t", 100)
    fit(conn, "t", 2, name="m", columns=["age"], weight="visits")
    conn.execute("CREATE VIEW empty AS SELECT * FROM t WHERE false; CREATE VIEW unweighted AS SELECT age FROM t")
    exported = value(conn, "SELECT pgfcm.export_model('m')")
    conn.execute("SELECT pgfcm.import_model(%s - 'baseline', 'old')", [Jsonb(exported)])
    for source, model, words in [("empty", "m", "no row"), ("unweighted", "m", "visits"), ("t", "old", "one refit")]:
        with refused(conn, words):
            drifted(conn, source, model)
    exported["baseline"]["histograms"][0]["shares"].pop()
    with refused(conn, "damaged in its baseline"):
        conn.execute("SELECT pgfcm.import_model(%s, 'damaged')", [Jsonb(exported)])
