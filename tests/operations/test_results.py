"""Result tables among users' own objects, and sources that misbehave."""

import pytest
from psycopg import errors, sql

from pgfcm import lifecycle, server
from tests.operations.support import POINTS, VIEWS, Database, column, model_state, rows, value, wait_until


def test_a_result_is_the_callers_ordinary_table_and_no_part_of_the_extension(routed):
    routed.alice.execute("SELECT pgfcm('points', 3)")
    facts = """
        SELECT relowner::regrole::text, relkind, relpersistence,
               ARRAY(SELECT refclassid::regclass::text FROM pg_depend WHERE objid = pg_class.oid)
        FROM pg_class WHERE oid = 'alice.points_fcm'::regclass"""
    assert rows(routed.admin, facts) == [("alice", "r", "p", ["pg_namespace"])]


ADDITIONS = {
    "CREATE INDEX by_cluster ON points_fcm (cluster)": "to_regclass('by_cluster') IS NOT NULL",
    "GRANT SELECT ON points_fcm TO bob": "has_table_privilege('bob', 'points_fcm', 'SELECT')",
    "GRANT SELECT (id) ON points_fcm TO pgfcm": "has_column_privilege('pgfcm', 'points_fcm', 'id', 'SELECT')",
    "ALTER TABLE points_fcm ENABLE ROW LEVEL SECURITY": "bool_or(rowsecurity) FROM pg_tables WHERE tableowner = user",
    "COMMENT ON COLUMN points_fcm.id IS 'ours'": "col_description('points_fcm'::regclass, 1) = 'ours'",
}


@pytest.mark.parametrize(
    "change",
    [
        "CREATE VIEW dashboard AS TABLE points_fcm",
        "ALTER TABLE points_fcm ADD note text",
        "ALTER TABLE points ALTER id TYPE bigint",
    ],
    ids=["view", "column on the result", "wider key"],
)
def test_what_a_user_has_put_on_a_result_survives_a_refit(db, change):
    db.alice.execute(f"SELECT pgfcm('points', 3); {'; '.join(ADDITIONS)}; {change}; DELETE FROM points WHERE id = 1")
    db.alice.execute("SELECT pgfcm('points', 3)")
    assert value(db.alice, "SELECT count(*) FROM points_fcm") == 59
    assert [made for made, evidence in ADDITIONS.items() if not value(db.alice, f"SELECT {evidence}")] == []


def test_a_refit_is_refused_rather_than_losing_what_a_user_wrote_into_the_result(db):
    db.alice.execute("SELECT pgfcm('points', 3); ALTER TABLE points_fcm ADD note text")
    db.alice.execute("UPDATE points_fcm SET note = 'checked' WHERE id = 1")
    with pytest.raises(errors.DatabaseError, match="note"):
        db.alice.execute("SELECT pgfcm('points', 3)")
    assert value(db.alice, "SELECT note FROM points_fcm WHERE id = 1") == "checked"


@pytest.mark.parametrize("edit", ["'called'", "NULL"])
def test_a_column_with_a_default_allows_refits_until_someone_writes_to_it(db, edit):
    db.alice.execute("""
        SELECT pgfcm('points', 3);
        ALTER TABLE points_fcm ADD note text DEFAULT 'new', ADD twice int GENERATED ALWAYS AS (2 * cluster) STORED;
        SELECT pgfcm.refit('points_fcm')""")
    db.alice.execute(f"UPDATE points_fcm SET note = {edit} WHERE id < 10")
    with pytest.raises(errors.DependentObjectsStillExist, match="note"):
        db.alice.execute("SELECT pgfcm.refit('points_fcm')")
    assert value(db.alice, "SELECT count(*) FROM points_fcm WHERE note = 'new'") == 51


def test_a_foreign_key_to_a_result_is_named_unless_it_is_deferred(db):
    db.alice.execute("""
        SELECT pgfcm('points', 3); ALTER TABLE points_fcm ADD PRIMARY KEY (id);
        CREATE TABLE calls (id int CONSTRAINT target REFERENCES points_fcm); INSERT INTO calls VALUES (1)""")
    with pytest.raises(errors.DependentObjectsStillExist, match="calls has a foreign key"):
        db.alice.execute("SELECT pgfcm.refit('points_fcm')")
    db.alice.execute("ALTER TABLE calls ALTER CONSTRAINT target DEFERRABLE INITIALLY DEFERRED")
    assert value(db.alice, "SELECT pgfcm.refit('points_fcm')") == "points_fcm"


def test_a_refit_leaves_the_rows_of_a_table_that_inherits_from_the_result(db):
    db.alice.execute("""
        SELECT pgfcm('points', 3);
        CREATE TABLE archive () INHERITS (points_fcm);
        INSERT INTO archive TABLE points_fcm;
        SELECT pgfcm('points', 3)""")
    assert value(db.alice, "SELECT count(*) FROM archive") == 60


def test_a_users_comment_on_a_result_does_not_cut_it_off_from_its_model(db):
    db.alice.execute("SELECT pgfcm('points', 3); COMMENT ON TABLE points_fcm IS 'Segments for the dashboard'")
    db.alice.execute("SELECT pgfcm('points', 3)")
    assert value(db.alice, "SELECT count(*) FROM pgfcm.u") == 180


def test_other_columns_under_a_view_are_an_error_that_names_it(db):
    db.alice.execute("SELECT pgfcm('points', 3); CREATE VIEW dashboard AS SELECT memberships FROM points_fcm")
    before = model_state(db.alice, "points_fcm")
    for statement in ("pgfcm.fit('points', 3, store => 'top', replace => true)", "pgfcm.drop_model('points_fcm')"):
        with pytest.raises(errors.DependentObjectsStillExist, match="dashboard"):
            db.alice.execute(f"SELECT {statement}")
    assert model_state(db.alice, "points_fcm") == before


def test_a_table_that_took_the_place_of_a_result_is_never_touched(db):
    db.alice.execute("""
        SELECT pgfcm('points', 3);
        CREATE TABLE mine AS TABLE points_fcm ORDER BY id LIMIT 5;
        DROP TABLE points_fcm;
        ALTER TABLE mine RENAME TO points_fcm""")
    for statement in ("pgfcm.fit('points', 3, replace => true)", "pgfcm.refit('points_fcm')"):
        with pytest.raises(errors.DuplicateTable):
            db.alice.execute(f"SELECT {statement}")
    assert rows(db.alice, "TABLE pgfcm.u") == []
    db.alice.execute("SELECT pgfcm.grant_model('points_fcm', 'bob'); SELECT pgfcm.drop_model('points_fcm')")
    assert not value(db.alice, "SELECT has_table_privilege('bob', 'points_fcm', 'SELECT')")
    assert value(db.alice, "SELECT count(*) FROM points_fcm") == 5


def test_a_result_that_was_given_to_another_role_is_not_dropped(db):
    db.alice.execute("SELECT pgfcm('points', 3)")
    db.admin.execute("ALTER TABLE alice.points_fcm OWNER TO bob; SELECT pgfcm.drop_model('points_fcm')")
    assert value(db.bob, "SELECT count(*) FROM alice.points_fcm") == 60


@pytest.mark.parametrize(
    "damage",
    [
        "DROP TABLE damaged",
        "ALTER TABLE damaged RENAME TO elsewhere",
        "ALTER TABLE damaged DROP COLUMN memberships",
        "ALTER TABLE damaged RENAME id TO point",
    ],
)
def test_a_damaged_result_does_not_break_the_memberships_of_other_models(db, damage):
    db.alice.execute(f"SELECT pgfcm('points', 3), pgfcm.fit('points', 3, name => 'damaged'); {damage}")
    assert column(db.alice, "SELECT model FROM pgfcm.u").count("points_fcm") == 180


def test_following_a_table_without_a_key_reads_no_system_column(db):
    """Some storage engines have no ctid. Here, column privileges put it out of reach."""
    db.alice.execute("""
        CREATE TABLE bare AS SELECT x, y FROM points; SELECT pgfcm('bare', 3);
        INSERT INTO bare SELECT x, y FROM points WHERE id <= 4;
        REVOKE SELECT ON bare FROM alice; GRANT SELECT (x, y) ON bare TO alice;
        SELECT pgfcm.follow('bare_fcm', 'bare')""")
    assert value(db.alice, "SELECT pgfcm.catch_up('bare_fcm')") == 4


def test_a_volatile_source_is_read_once(db):
    db.alice.execute("""
        CREATE SEQUENCE reads;
        CREATE VIEW moving AS SELECT id, x + 0.001 * nextval('reads') AS x, y FROM points;
        SELECT pgfcm('moving', 3)""")
    assert value(db.alice, "SELECT currval('reads')") == 60
    assert column(db.alice, "SELECT count(*) FROM moving_fcm GROUP BY cluster ORDER BY cluster") == [30, 20, 10]


def test_a_foreign_table_is_read_once(db, cluster):
    if not rows(db.admin, "SELECT FROM pg_available_extensions WHERE name = 'postgres_fdw'"):
        pytest.skip("the server has no postgres_fdw")
    db.admin.execute(f"""
        CREATE SEQUENCE reads;
        CREATE VIEW counted AS SELECT *, nextval('public.reads') FROM alice.points;
        CREATE EXTENSION postgres_fdw;
        CREATE SERVER itself FOREIGN DATA WRAPPER postgres_fdw
            OPTIONS (host '{cluster.socket_dir}', port '{db.admin.info.port}', dbname '{db.name}');
        CREATE USER MAPPING FOR postgres SERVER itself OPTIONS (user 'postgres');
        CREATE FOREIGN TABLE remote (id int, x float8, y float8) SERVER itself OPTIONS (table_name 'counted')""")
    db.admin.execute("SELECT pgfcm('remote', 3)")
    assert value(db.admin, "SELECT last_value FROM reads") == 60
    assert column(db.admin, "SELECT count(*) FROM remote_fcm GROUP BY cluster ORDER BY cluster") == [30, 20, 10]


def test_a_source_view_may_call_functions_that_rely_on_the_callers_path(db):
    db.alice.execute("""
        CREATE FUNCTION twice(v float8) RETURNS float8 IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN 2 * v; END';
        CREATE FUNCTION feature(v float8) RETURNS float8 STABLE LANGUAGE plpgsql AS 'BEGIN RETURN twice(v); END';
        CREATE VIEW derived AS SELECT id, feature(x) AS x, y FROM points;
        SELECT pgfcm('derived', 3)""")
    assert column(db.alice, "SELECT count(*) FROM derived_fcm GROUP BY cluster ORDER BY cluster") == [30, 20, 10]


def test_a_refit_keeps_working_on_a_result_that_a_publication_covers(db):
    db.admin.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    db.alice.execute(
        "SELECT pgfcm('points', 3); SELECT pgfcm('points', 3); SELECT pgfcm.follow('points_fcm', 'points')"
    )
    db.alice.execute("INSERT INTO points VALUES (61, 0, 0); SELECT pgfcm.catch_up('points_fcm')")
    assert value(db.alice, "SELECT count(*) FROM points_fcm") == 61
    db.alice.execute("SELECT pgfcm.drop_model('points_fcm')")


def test_a_subscriber_follows_a_refit_without_searching_for_each_row(pg_bindir):
    with server.temporary(pg_bindir, {"wal_level": "logical"}) as running:
        Database(running, "postgres").psql("postgres", "-c", "CREATE ROLE installer")
        origin, replica = (Database.create(running, name, "template0") for name in ("origin", "replica"))
        lifecycle.install(origin.admin)
        origin.admin.execute(f"""
            {POINTS}; CREATE TABLE documents AS SELECT x, y, to_json(id) AS body FROM points;
            SELECT pgfcm.kmeans('documents', 3); CREATE PUBLICATION results FOR TABLE documents_kmeans""")
        origin.admin.execute("SELECT pg_create_logical_replication_slot('results', 'pgoutput')")
        # It could not delete these rows one by one: json has no equality.
        replica.admin.execute(
            "CREATE TABLE documents_kmeans (x float8, y float8, body json, cluster int, distance float8)"
        )
        replica.admin.execute(
            sql.SQL("CREATE SUBSCRIPTION results CONNECTION {} PUBLICATION results WITH (create_slot = off)").format(
                origin.dsn()
            )
        )
        count = "SELECT count(*) FROM documents_kmeans"
        wait_until(lambda: value(replica.admin, count) == 60)
        origin.admin.execute("DELETE FROM documents WHERE x > 15; SELECT pgfcm.refit('documents_kmeans')")
        wait_until(lambda: value(replica.admin, count) == 50)
        origin.close()
        replica.close()


def test_materialized_views_of_an_ordinary_role_are_restored(routed, new_db, tmp_path):
    routed.alice.execute("""
        SELECT pgfcm.fit('points', 3, 'gmm', name => 'm'), pgfcm.assign('m', 'points', 'live', as_view => true);
        SELECT pgfcm.refit('m'), pgfcm.follow('m', 'points'), pgfcm.name_cluster('m', 2, 'middle')""")
    sources = ["live", "pgfcm.clusters('m')", "pgfcm.describe('m')", "pgfcm.predict('m', '{0, 0}')"]
    sources += [f"pgfcm.{view}" for view in (*VIEWS, "models", "streams")]
    for number, source in enumerate(sources):
        routed.alice.execute(f"CREATE MATERIALIZED VIEW view_{number} AS SELECT * FROM {source}")
    restored = new_db()
    routed.program("pg_dump", "postgres", "-f", tmp_path / "dump.sql")
    restored.psql("postgres", "-f", tmp_path / "dump.sql")
    for number, source in enumerate(sources):
        query = f"SELECT * FROM view_{number} AS v ORDER BY v"
        assert rows(restored.alice, query) == rows(routed.alice, query) != [], source


AUDIT = """
    CREATE TABLE ddl_log (tag text);
    CREATE FUNCTION audit() RETURNS event_trigger SECURITY DEFINER LANGUAGE plpgsql
    AS 'BEGIN INSERT INTO ddl_log VALUES (tg_tag); END';
    CREATE EVENT TRIGGER audit ON ddl_command_end EXECUTE FUNCTION audit()"""


def test_an_event_trigger_that_relies_on_the_search_path_is_named_with_the_cure(db):
    db.alice.execute("SELECT pgfcm.fit('points', 3, name => 'm')")
    db.admin.execute(AUDIT)
    calls = ["pgfcm('points', 3)", "pgfcm.assign('m', 'points', 'scored')", "pgfcm.follow('m', 'points')"]
    for call in calls:
        with pytest.raises(errors.ObjectNotInPrerequisiteState, match=r"ALTER FUNCTION public.audit\(\) SET"):
            db.alice.execute(f"SELECT {call}")
    with pytest.raises(lifecycle.LifecycleError, match=r"event trigger function public.audit\(\)"):
        lifecycle.install(db.installer)

    db.admin.execute("ALTER FUNCTION public.audit() SET search_path = public")
    lifecycle.install(db.installer)
    db.alice.execute(f"SELECT {', '.join(calls)}")
    assert value(db.admin, "SELECT count(*) FROM ddl_log WHERE tag = 'CREATE TABLE AS'") == 2
