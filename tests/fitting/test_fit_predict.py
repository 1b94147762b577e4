"""Clustering inside a query."""

import numpy as np
import pytest

from tests.fitting.harness import assert_close, column, fit, inventory, refused, value
from tests.support import load_array

OWN_FORMS = {"weight": "weights => ws", "log": "log => ARRAY[1]"}
ARRAYS = "(SELECT array_agg(id) AS ids, array_agg(ARRAY[x1, x2, x3]) AS xs, array_agg(w) AS ws FROM {}) AS arrays"


def load(conn, rows):
    """Overlapping groups, so that the result depends on the start. A column is skewed, and has gaps and a stray."""
    rng = np.random.default_rng(rows)
    x = rng.normal(size=(5, 3))[rng.integers(5, size=rows)] * 2 + rng.normal(size=(rows, 3))
    x[:, 0] = np.exp(x[:, 0])
    x[7, 1] = 1e7
    load_array(conn, "t", x, w=rng.integers(4, size=rows).astype(float))
    conn.execute("UPDATE t SET x3 = CASE id % 2 WHEN 0 THEN 'NaN'::float8 END WHERE id % 11 = 0")


def place(conn, features, k, arguments=""):
    keys = list(range(len(features)))
    query = f"SELECT * FROM pgfcm.fit_predict(%s::int[], %s::float8[], %s{arguments})"
    return [row[1:] for row in conn.execute(query, [keys, features, k])]


@pytest.mark.parametrize(
    ("rows", "key_type", "options"),
    [
        (300, "int", {}),
        (300, "numeric", {"algorithm": "kmeans", "init": "first", "method": "exact", "scale": "minmax"}),
        (300, "int", {"algorithm": "gmm", "covariance": "diagonal", "missing": "mean", "seed": 3}),
        (300, "int", {"metric": "cosine", "m": 1.5, "weight": "w"}),
        (300, "int", {"algorithm": "kmeans", "log": ["x1"], "min_size": 60, "max_size": 75}),
        (3000, "int", {"algorithm": "online_fuzzy"}),
        (3000, "text", {"algorithm": "kmeans", "init": "random"}),
    ],
)
def test_it_gives_the_results_of_fit_in_a_view_in_a_read_only_transaction(conn, notices, rows, key_type, options):
    load(conn, rows)
    conn.execute(f"ALTER TABLE t ALTER id TYPE {key_type}")
    model = fit(conn, "t", 4, columns=["x1", "x2", "x3"], **options)
    given = {name: f"{name} => '{option}'" for name, option in options.items()}
    arguments = "".join(f", {OWN_FORMS.get(name, argument)}" for name, argument in given.items())
    shuffled = ARRAYS.format("(SELECT * FROM t ORDER BY md5(id::text)) AS shuffled")
    conn.execute(f"CREATE VIEW v AS SELECT r.* FROM {shuffled}, pgfcm.fit_predict(ids, xs, 4{arguments}) AS r")
    before = inventory(conn)
    notices.clear()
    with conn.transaction():
        conn.execute("SET TRANSACTION READ ONLY")
        keys, clusters, top, memberships, distances = zip(*conn.execute("SELECT * FROM v ORDER BY key"), strict=True)
        assert value(conn, "SELECT count(*) FROM pg_cursors WHERE name LIKE 'pgfcm%'") == 0
    assert (notices, inventory(conn)) == ([], before)

    expected = model.rows()
    assert list(zip(keys, clusters, strict=True)) == [(row["id"], row["cluster"]) for row in expected]
    for row, membership, u, distance in zip(expected, top, memberships, distances, strict=True):
        if row["cluster"] is None:
            assert (membership, u, distance) == (None, None, None)
        elif rows < 1000:
            crisp = np.eye(4)[row["cluster"] - 1]
            assert_close([*u, membership], [*row.get("memberships", crisp), row.get("membership", 1)], 1e-6)
            assert_close(distance, row["distance"], 1e-6)


@pytest.mark.parametrize("key", ["md5(g::text)::uuid", "date '2020-01-01' + g", "ROW(g, 'it''s')::pair", "NULL::int"])
def test_keys_of_any_type_come_back_in_their_order(conn, key):
    conn.execute(f"""CREATE TYPE pair AS (a int, b text);
                     CREATE TABLE t AS SELECT {key} AS id, g / 4 AS x FROM generate_series(1, 5) AS g""")
    found = conn.execute("""SELECT key, cluster FROM (SELECT array_agg(id) AS ids, array_agg(x) AS xs FROM t) AS g,
                                                    pgfcm.fit_predict(ids, xs, 2)""").fetchall()
    assert found == list(zip(column(conn, "SELECT id FROM t"), [1, 1, 1, 2, 2], strict=True))


@pytest.mark.parametrize("algorithm", ["fcm", "kmeans", "gmm"])
def test_a_small_group_gets_as_many_clusters_as_it_has_distinct_rows(conn, algorithm):
    arguments = f", '{algorithm}'"
    placed = place(conn, [[5, 1], [9, 1], [9, 1], [None, 1]], 3, arguments)
    assert [row[0] for row in placed] == [2, 1, 1, None]
    assert_close(placed[0][2], [0, 1, 0])
    assert place(conn, [[5, 1]], 3, arguments) == [(1, 1, [1, 0, 0], 0)]


def test_a_group_without_a_usable_row_gets_no_clusters(conn):
    nothing = [(None, None, None, None)] * 2
    assert place(conn, [[None, 1], [None, 2]], 2) == nothing
    assert place(conn, [[0, 0], [0, 0]], 2, ", metric => 'cosine', scale => 'none'") == nothing
    assert place(conn, [[1, 1], [2, 2]], 2, ", weights => '{0,0}'") == nothing
    assert place(conn, [], 2) == column(conn, "SELECT key FROM pgfcm.fit_predict(NULL::int[], NULL, 2)") == []


def test_centroids_give_every_group_the_same_numbers(conn):
    conn.execute("""CREATE TABLE t AS SELECT store, g AS id, level, 100 * level + sin(g) AS x
                    FROM generate_series(1, 3) AS store, generate_series(1, 3) AS level,
                         generate_series(1, 10 + 10 * ((store + level) % 3)) AS g;
                    INSERT INTO t VALUES (4, 1, 3, 310), (4, 2, 1, 120), (5, 1, 2, 190)""")
    found = conn.execute("""
        SELECT key, cluster, memberships[key]
        FROM (SELECT array_agg(level) AS levels, array_agg(ARRAY[x]) AS xs FROM t GROUP BY store) AS g,
             pgfcm.fit_predict(levels, xs, 3, centroids => '{{100},{200},{300}}')""").fetchall()
    assert len(found) == 183
    assert all(level == cluster and membership > 0.99 for level, cluster, membership in found)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("ARRAY[1, 2], '{{1,2}}', 2", "2 keys for 1 rows"),
        ("ARRAY[1, 2], NULL, 2", "2 keys for 0 rows"),
        ("ARRAY[1], '{{{1,2}}}', 2", "matrix"),
        ("ARRAY[1, 2], '{1,2}', 2, weights => '{1}'", "1 weights"),
        ("ARRAY[1, 2], '{1,2}', 2, weights => '{1,-1}'", "weight -1"),
        ("ARRAY[1, 2], '{1,2}', 2, log => '{2}'", "features[2]"),
        ("ARRAY[1, 2], '{1,2}', NULL", "needs k"),
        ("ARRAY[1, 2], '{1,2}', 2, 'magic'", "unknown algorithm"),
        ("ARRAY[1, 2], '{1,NULL}', 2, missing => 'error'", "features[1]"),
        ("array_fill(1, '{50001}'), array_fill(1, '{50001}'), 2", "pgfcm.fit,"),
        ("array_fill(1, '{1001}'), array_fill(1, '{1001,500}'), 2", "pgfcm.fit,"),
    ],
)
def test_bad_input_is_refused(conn, arguments, words):
    with refused(conn, words):
        conn.execute(f"SELECT * FROM pgfcm.fit_predict({arguments})")
