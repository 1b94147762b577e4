"""profile, exemplars and topics: what each cluster is like, in a person's terms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import rankdata

from tests.analysis.answers import call, field
from tests.fitting.harness import fit, refused
from tests.reference.datasets import blobs
from tests.support import load_array, require_pgvector, unique_name

X, LABELS = blobs([60, 40, 25], 2, seed=1)


@pytest.fixture
def customers(conn):
    conn.execute("""
        CREATE TABLE t AS
        SELECT id, CASE WHEN big THEN 1598.2 ELSE 0.27345 END + id % 3 - 1 AS spend, 1970 + id % 3 AS born,
               date '2013-12-26' + id % 3 AS joined, timestamp '2024-05-01 09:30' + id % 3 * interval '1 h' AS seen,
               (big AND id % 4 = 0)::int AS responded, big AS member, 1 + (id % 4 = 0)::int AS channel,
               CASE WHEN big AND id % 5 < 3 THEN 'PhD' ELSE 'it''s none' END AS degree, NULL::int AS unknown,
               48.85 + id % 3 / 1000.0 AS latitude, 'name ' || id AS name, id AS shop_id,
               CASE WHEN big AND id % 10 = 0 THEN 'Yes' ELSE 'No' END AS churned, '{}'::json AS extra
        FROM generate_series(1, 180) AS id, LATERAL (SELECT id > 120) AS kind (big)""")
    return fit(conn, "t", 2, "kmeans", columns=["spend"]).name


def test_typical_values_read_as_a_person_writes_them(conn, customers):
    rows = call(conn, "profile", customers)
    assert {row["column_name"]: (row["typical"], row["overall_typical"]) for row in rows if row["cluster"] == 2} == {
        "spend": ("1,598", "1.27"),
        "born": ("1971", "1971"),
        "joined": ("2013-12-27", "2013-12-27"),
        "seen": ("2024-05-01 10:30:00", "2024-05-01 10:30:00"),
        "responded": ("25% yes", "8% yes"),
        "member": ("100% yes", "33% yes"),
        "channel": ("1 (75%)", "1 (75%)"),
        "degree": ("PhD (60%)", "it's none (80%)"),
        "churned": ("10% yes", "3% yes"),
        "latitude": ("48.851", "48.851"),
    }
    assert rows[0]["typical"] == "0.273"
    named = call(conn, "profile", customers, ["NAME", "degree"])
    assert [row["column_name"] for row in named] == ["name", "degree"] * 2
    assert (named[3]["mean"], named[3]["overall_mean"], named[3]["deviation"]) == pytest.approx((0.6, 0.2, 1))
    assert [row["typical"] for row in call(conn, "profile", customers, ["unknown"])] == [None, None]
    with refused(conn, "extra", "json"):
        call(conn, "profile", customers, ["extra"])


def test_a_weight_counts_as_so_many_rows_and_a_missing_value_as_none(conn):
    random = np.random.default_rng(0)
    weights, revenue = random.integers(1, 4, len(X)), random.lognormal(LABELS, 1).round(1)
    revenue[::7] = np.nan
    model = fit(conn, load_array(conn, "t", X, w=weights, revenue=revenue), 3, weight="w", exclude=["revenue"])
    copies = weights * np.isfinite(revenue)
    values, clusters = np.repeat(revenue, copies), np.repeat(model.get("cluster"), copies)
    ranks = (rankdata(values) - rankdata(values).mean()) / rankdata(values).std()
    rows = call(conn, "profile", model.name, ["revenue"])
    for name, statistic, of in [
        ("median", np.median, values),
        ("mean", np.mean, values),
        ("deviation", np.mean, ranks),
    ]:
        assert_allclose(field(rows, name), [statistic(of[clusters == j]) for j in (1, 2, 3)], err_msg=name)
    assert_allclose(field(rows, "overall_median"), np.median(values))


def test_a_role_gets_only_the_columns_that_it_may_read(conn, customers):
    role = unique_name("reader")
    (schema,) = conn.execute("SELECT current_schema").fetchone()
    with conn.transaction(force_rollback=True):
        conn.execute(f"""CREATE ROLE {role}; GRANT USAGE ON SCHEMA {schema} TO {role};
                         GRANT SELECT (id, spend, born) ON t TO {role};
                         SELECT pgfcm.grant_model('{customers}', '{role}'); SET LOCAL ROLE {role}""")
        assert {row["column_name"] for row in call(conn, "profile", customers)} == {"spend", "born"}
        assert len(call(conn, "exemplars", customers)) == 6
        for function, argument in [("profile", ["degree"]), ("topics", "name")]:
            with pytest.raises(Exception, match="permission denied"), conn.transaction():
                call(conn, function, customers, argument)


@pytest.mark.parametrize("algorithm", ["fcm", "gmm"])
def test_exemplars_are_the_nearest_rows(conn, algorithm):
    model = fit(conn, load_array(conn, "t", X), 3, algorithm)
    nearest = sorted((row["cluster"], row["distance"], row["id"]) for row in model.rows())
    expected = [row for j in (1, 2, 3) for row in [row for row in nearest if row[0] == j][:2]]
    rows = call(conn, "exemplars", model.name, 2)
    assert [(row["cluster"], row["key"]["id"]) for row in rows] == [(j, key) for j, _, key in expected]
    assert_allclose(field(rows, "distance"), [distance for _, distance, _ in expected])


def test_copies_of_a_row_are_one_exemplar(conn):
    conn.execute("CREATE TABLE t AS SELECT (ARRAY[0, 1, 1, 1, 3, 90])[1 + i % 6] AS x FROM generate_series(1, 60) AS i")
    rows = call(conn, "exemplars", fit(conn, "t", 2, "kmeans", scale="none").name, 2)
    assert [(row["cluster"], row["key"]["x"]) for row in rows] == [(1, 1), (1, 0), (2, 90)]


@pytest.mark.parametrize("type", ["float4[]", "vector(3)"])
def test_texts_with_an_embedding_have_topics(conn, type):
    if type != "float4[]":
        require_pgvector(conn)
    texts = [
        ("The Libraries for parsing, version 2", [1, 0.1, 0]),
        ("the libraries and parsing tools", [1, 0, 0]),
        ("a library of tools, version 2", [1, -0.1, 0]),
        (None, [1, 0, 0.9]),
        ("the <b>puzzles</b> with tools", [0, 1, 0]),
        ("tools for <b>Puzzles</b>", [0, 2, 0.1]),
    ]
    conn.execute(f"CREATE TABLE t (body text, embedding {type})")
    conn.cursor().executemany("INSERT INTO t VALUES (%s, %s::float4[])", [(t, list(map(float, x))) for t, x in texts])
    conn.execute("CREATE VIEW v AS TABLE t")
    name = fit(conn, "v", 2, "kmeans", metric="cosine").name
    assert [row["terms"] for row in call(conn, "topics", name, "body")] == [
        ["libraries", "parsing", "version"],
        ["puzzles", "tools"],
    ]
    assert "the" in call(conn, "topics", name, "body", 9, "simple")[0]["terms"]
    assert call(conn, "exemplars", name, 1)[0]["key"]["body"] == texts[1][0]
    assert call(conn, "outliers", name)[0]["key"]["body"] is None
    assert [row["summary"] for row in call(conn, "clusters", name)] == ["cluster 1", "cluster 2"]
    assert call(conn, "profile", name) == []
