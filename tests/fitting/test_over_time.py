"""What a refit keeps and what it moves, clusters' names, and scoring into the same output again."""

import pytest

from tests.fitting.harness import Fitted, column, columns_of, fit, refused, said, value

MOVES = """SELECT from_cluster, to_cluster, rows FROM pgfcm.moves
           WHERE model = 'm' AND fitted_at = (SELECT fitted_at FROM pgfcm.models) ORDER BY 1, 2"""
NAMES = "SELECT name FROM pgfcm.names WHERE model = %s ORDER BY cluster"


@pytest.fixture(autouse=True)
def groups(conn):
    """Groups of 60, 50 and 40 rows at 10, 100 and 1000; `bare` shows them without a key."""
    conn.execute("""
        CREATE TABLE t (id int PRIMARY KEY, x float8);
        INSERT INTO t SELECT g, 10 ^ (1 + (g > 60)::int + (g > 110)::int) + sin(g) FROM generate_series(1, 150) AS g;
        CREATE VIEW bare AS SELECT x FROM t""")


def refit(conn, arguments=""):
    conn.execute(f"SELECT pgfcm.refit('m'{arguments})")
    return Fitted(conn, "m")


def places(model):
    return model.centroids[:, 0].round(-1).tolist()


def test_a_refit_keeps_a_chosen_k_and_fit_chooses_afresh(conn):
    conn.execute("UPDATE t SET x = 100 * (id % 2) + sin(id) WHERE true; SELECT pgfcm.fit('t', name => 'm')")
    before = Fitted(conn, "m")
    conn.execute("INSERT INTO t SELECT 1000 + id, 200 + sin(id) FROM t WHERE id <= 50")
    after = refit(conn)
    assert (before.k, after.k, after.options) == (2, 2, before.options)
    assert places(after).index(0) == places(before).index(0)
    conn.execute("SELECT pgfcm.fit('t', name => 'm')")
    assert Fitted(conn, "m").k == 3


def test_a_refit_takes_no_new_column_as_a_feature(conn):
    fit(conn, "t", 3, name="m")
    conn.execute("""SELECT pgfcm.assign('m', 't', 'live', as_view => true);
                    ALTER TABLE t ADD rating int; UPDATE t SET rating = id WHERE id < 5""")
    assert refit(conn).features == ["x"]
    assert value(conn, "SELECT count(*) FROM live JOIN m USING (id, cluster)") == 150


@pytest.mark.parametrize("source", ["t", "bare"])
def test_one_far_move_renumbers_no_cluster(conn, source):
    fit(conn, source, 3, "kmeans", name="m")
    conn.execute("UPDATE t SET x = x + 4990 WHERE id <= 60")
    assert places(refit(conn)) == [5000, 100, 1000]


@pytest.mark.parametrize("key_type", ["int", "text"])
def test_clusters_follow_their_rows(conn, key_type):
    fit(conn, "t", 3, "kmeans", name="m")
    conn.execute(f"UPDATE t SET x = 110 - x WHERE id <= 110; ALTER TABLE t ALTER id TYPE {key_type}")
    assert places(refit(conn)) == [100, 10, 1000]
    assert conn.execute(MOVES).fetchall() == [(1, 1, 60), (2, 2, 50), (3, 3, 40)]


def test_clusters_stay_in_place_when_the_keys_are_dealt_out_anew(conn):
    fit(conn, "t", 3, "kmeans", name="m")
    conn.execute("""CREATE TABLE shuffled AS SELECT row_number() OVER (ORDER BY md5(id::text)), x FROM t;
                    TRUNCATE t; INSERT INTO t TABLE shuffled""")
    assert places(refit(conn)) == [10, 100, 1000]


def test_moves_counts_rows_that_move_come_and_go_and_max_moved_limits_them(conn):
    before = fit(conn, "t", 3, "kmeans", name="m")
    rows = before.rows()
    conn.execute("""UPDATE t SET x = 100 WHERE id <= 14; DELETE FROM t WHERE id > 140;
                    INSERT INTO t VALUES (200, 10), (201, 10)""")
    with refused(conn, "14 of 140", "max_moved"):
        refit(conn, ", max_moved => 0.09")
    assert Fitted(conn, "m").fitted_at == before.fitted_at and before.rows() == rows
    assert value(conn, "SELECT count(*) FROM pgfcm.moves") == 0

    refit(conn, ", max_moved => 0.1")
    expected = [(1, 1, 46), (1, 2, 14), (2, 2, 50), (3, 3, 30), (3, None, 10), (None, 1, 2)]
    assert conn.execute(MOVES).fetchall() == expected


def test_moves_equals_a_join_of_the_old_and_the_new_result_and_a_refusal_changes_nothing(conn):
    conn.execute("UPDATE t SET x = CASE WHEN id % 17 > 0 THEN sin(id) END")
    fit(conn, "t", 3, name="m")
    conn.execute("""SELECT pgfcm.name_cluster('m', 1, 'first'), pgfcm.refit('m'); CREATE TABLE old AS TABLE m;
                    UPDATE t SET x = CASE WHEN id % 2 = 0 THEN cos(id) END WHERE id % 3 = 0 OR id = 34;
                    DELETE FROM t WHERE id < 9; INSERT INTO t SELECT g, sin(g) FROM generate_series(151, 160) AS g""")
    state = """SELECT pgfcm.export_model('m'), ARRAY(SELECT m::text FROM m ORDER BY id),
                      ARRAY(SELECT moves::text FROM pgfcm.moves ORDER BY 1)"""
    before = conn.execute(state).fetchone()
    with refused(conn, "max_moved"):
        refit(conn, ", max_moved => 0.01")
    assert conn.execute(state).fetchone() == before

    refit(conn)
    joined = conn.execute("""SELECT old.cluster, m.cluster, count(*) FROM old FULL JOIN m USING (id)
                             WHERE coalesce(old.cluster, m.cluster) IS NOT NULL
                             GROUP BY 1, 2 ORDER BY 1, 2""").fetchall()
    assert len(joined) > 10
    assert conn.execute(MOVES).fetchall() == joined


@pytest.mark.parametrize(("source", "share", "word"), [("bare", 0.1, "key"), ("t", 10, "0 to 1"), ("t", "NaN", "NaN")])
def test_max_moved_needs_a_key_and_a_share(conn, source, share, word):
    fit(conn, source, 3, name="m")
    with refused(conn, word):
        refit(conn, f", '{share}'")


def test_moves_keeps_the_latest_refits_of_the_present_model(conn):
    fit(conn, "t", 1, "kmeans", name="m")
    times = [refit(conn).fitted_at for _ in range(22)]
    assert column(conn, "SELECT fitted_at FROM pgfcm.moves ORDER BY 1") == times[2:]
    fit(conn, "t", 2, name="m", replace=True)
    assert value(conn, "SELECT count(*) FROM pgfcm.moves") == 0


def test_names_survive_refits_and_exports(conn):
    fit(conn, "t", 3, name="m")
    conn.execute("SELECT pgfcm.name_cluster('m', 3, 'it''s big'), pgfcm.name_cluster('m', 1, 'small')")
    conn.execute("SELECT pgfcm.name_cluster('m', 1, NULL), pgfcm.refit('m')")
    conn.execute("SELECT pgfcm.import_model(pgfcm.export_model('m'), 'copy')")
    summaries = column(conn, "SELECT summary FROM pgfcm.clusters('m') ORDER BY cluster")
    for model in ("m", "copy"):
        assert [name for (name,) in conn.execute(NAMES, [model])] == [*summaries[:2], "it's big"]
    with refused(conn, "no cluster 4"):
        conn.execute("SELECT pgfcm.name_cluster('m', 4, 'none')")


@pytest.mark.parametrize("source", ["t", "bare"])
def test_names_stay_with_their_clusters_under_other_options(conn, notices, source):
    name = fit(conn, source, 3, "kmeans").name
    conn.execute("SELECT pgfcm.name_cluster(%s, 1, 'low')", [name])
    assert places(fit(conn, source, 3, "kmeans", centroids=[[1000], [10], [100]])) == [10, 100, 1000]
    assert column(conn, NAMES, name)[0] == "low" and not said(notices, "WARNING")


@pytest.mark.parametrize(("source", "k", "feature"), [("t", 2, "x"), ("t", 3, "id"), ("bare", 3, "x")])
def test_names_that_cannot_stay_are_listed_in_a_warning(conn, notices, source, k, feature):
    fit(conn, "t", 3, "kmeans", name="m")
    conn.execute("SELECT pgfcm.name_cluster('m', 2, 'middle')")
    fit(conn, source, k, "kmeans", columns=[feature], name="m", replace=True)
    assert "middle" not in column(conn, NAMES, "m") and "2 = 'middle'" in said(notices, "WARNING")


@pytest.mark.parametrize("as_view", [False, True])
def test_assign_replaces_its_own_output_and_keeps_the_views_on_it(conn, as_view):
    call = "SELECT pgfcm.assign('m', 't', 'scored', as_view => %s, replace => %s)"
    fit(conn, "t", 3, name="m")
    conn.execute(call, [as_view, True])
    conn.execute("CREATE VIEW dashboard AS SELECT id, cluster FROM scored; DELETE FROM t WHERE id % 2 = 0")
    with refused(conn, "from an earlier pgfcm.assign", "replace => true to refresh"):
        conn.execute(call, [as_view, False])
    with refused(conn, "already exists"):
        conn.execute(call, [not as_view, True])
    conn.execute(call, [as_view, True])
    assert column(conn, "SELECT count(*) FROM dashboard GROUP BY cluster ORDER BY cluster") == [30, 25, 20]


def test_assign_gives_its_table_the_columns_of_another_source_but_loses_nothing(conn):
    fit(conn, "t", 3, "kmeans", name="m")
    conn.execute("SELECT pgfcm.assign('m', 'bare', 'scored'); SELECT pgfcm.assign('m', 't', 'scored', replace => true)")
    assert set(columns_of(conn, "scored")) == {"id", "cluster", "distance"}
    conn.execute("ALTER TABLE scored ADD note text; UPDATE scored SET note = 'called' WHERE id = 1")
    with refused(conn, "note"):
        conn.execute("SELECT pgfcm.assign('m', 't', 'scored', replace => true)")


@pytest.mark.parametrize(("output", "as_view"), [("t", False), ("m", False), ("bare", True)])
def test_assign_replaces_nothing_that_it_did_not_make(conn, output, as_view):
    fit(conn, "t", 3, name="m")
    with refused(conn, "already exists"):
        conn.execute("SELECT pgfcm.assign('m', 't', %s, %s, replace => true)", [output, as_view])
