"""What one role can and cannot do with another's models and data."""

from contextlib import suppress

import pytest
from psycopg import errors, sql

from tests.operations.support import POINTS, VIEWS, column, model_state, rows, value

READS = [
    "SELECT * FROM pgfcm.clusters('m')",
    "SELECT * FROM pgfcm.predict('m', '{0, 0}')",
    """SELECT * FROM pgfcm.predict_row('m', '{"x": 0, "y": 0}')""",
    "SELECT pgfcm.export_model('m')",
]
SOURCE_READS = [f"SELECT * FROM pgfcm.{name}('m')" for name in ("describe", "evaluate", "outliers", "project")]
WRITES = [
    "SELECT pgfcm.drop_model('m')",
    "SELECT pgfcm.refit('m')",
    "SELECT pgfcm.name_cluster('m', 1, 'mine')",
    "SELECT pgfcm.grant_model('m', 'pgfcm')",
    "SELECT pgfcm.revoke_model('m', 'bob')",
    "SELECT pgfcm.partial_fit('m', 'points')",
    "SELECT pgfcm.follow('m', 'points')",
]
# Code that fails for every role but its author.
TRAP = """
    CREATE FUNCTION trap() RETURNS boolean STABLE LANGUAGE plpgsql AS $$
    BEGIN
        ASSERT current_user = 'bob', 'bob''s code ran as ' || current_user;
        RETURN true;
    END $$"""


def fit(conn, source="points", options=""):
    conn.execute(f"SELECT pgfcm.fit('{source}', 3, name => 'm'{options})")


def catalog_tables(db):
    return column(db.admin, "SELECT oid::regclass::text FROM pg_class WHERE relrowsecurity AND relname LIKE '\\_%'")


def assert_refused(conn, statements, expected=(errors.UndefinedObject, errors.InsufficientPrivilege)):
    for statement in statements:
        with pytest.raises(expected):
            conn.execute(statement)
            pytest.fail(f"allowed: {statement}")


def test_a_model_is_invisible_to_other_roles(routed):
    fit(routed.alice, options=", algorithm => 'gmm'")
    routed.alice.execute("SELECT pgfcm.refit('m'), pgfcm.follow('m', 'points'); INSERT INTO points VALUES (61, 0, 0)")
    relations = "SELECT identity FROM pgfcm._object WHERE kind IN ('TABLE', 'VIEW') AND identity LIKE 'pgfcm.%'"
    for relation in set(column(routed.admin, relations)) - {"pgfcm._object", "pgfcm._migration"}:
        assert rows(routed.bob, f"TABLE {relation}") == [], relation
    assert_refused(routed.bob, READS + SOURCE_READS + WRITES, errors.UndefinedObject)
    assert_refused(routed.bob, ["TABLE alice.m", "TABLE pgfcm_paper.sv", "SELECT pgfcm_paper.kmeans('points', 3, 0.1)"])
    assert column(routed.installer, "SELECT name FROM pgfcm.models") == ["m"]


def test_a_grant_gives_the_model_and_its_result_but_not_its_source(db):
    fit(db.alice)
    db.alice.execute("SELECT pgfcm.grant_model('m', 'bob', detail => true)")
    for query in [*READS, "TABLE alice.m ORDER BY id", "TABLE pgfcm.c", "TABLE pgfcm.models"]:
        assert rows(db.bob, query) == rows(db.alice, query) != []
    assert_refused(db.bob, ["TABLE alice.points", *SOURCE_READS], errors.InsufficientPrivilege)

    db.alice.execute("SELECT pgfcm.refit('m')")
    assert value(db.bob, "SELECT count(*) FROM alice.m, pgfcm.models") == 60

    db.alice.execute("SELECT pgfcm.revoke_model('m', 'bob')")
    assert_refused(db.bob, [*READS, "TABLE alice.m"])


def test_a_grantee_changes_nothing_by_function_or_through_the_catalog(routed):
    fit(routed.alice)
    routed.alice.execute("SELECT pgfcm.refit('m'), pgfcm.grant_model('m', 'bob'); SELECT pgfcm.follow('m', 'points')")
    routed.alice.execute("INSERT INTO points VALUES (61, 0, 0)")
    before = model_state(routed.alice, "m")

    assert_refused(routed.bob, [*WRITES, "SELECT pgfcm.unfollow('m')", "SELECT pgfcm.catch_up('m')"])
    assert_refused(routed.bob, ["DELETE FROM alice.m", "DELETE FROM pgfcm._object", "DELETE FROM pgfcm._migration"])
    for table in catalog_tables(routed):
        first = value(
            routed.bob, "SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass AND attnum = 1", table
        )
        assert routed.bob.execute(f"DELETE FROM {table}").rowcount == 0
        assert routed.bob.execute(f"UPDATE {table} SET {first} = DEFAULT").rowcount == 0
        assert_refused(routed.bob, [f"TRUNCATE {table} CASCADE"])
        row = value(routed.alice, f"SELECT t::text FROM {table} AS t LIMIT 1")
        with pytest.raises(errors.InsufficientPrivilege, match="row-level security"):
            routed.bob.execute(f"INSERT INTO {table} OVERRIDING SYSTEM VALUE SELECT (%s::{table}).*", [row])
    assert model_state(routed.alice, "m") == before


def test_a_name_means_the_callers_own_model(db):
    fit(db.alice)
    db.alice.execute("SELECT pgfcm.grant_model('m', 'bob')")
    before = model_state(db.alice, "m")
    db.bob.execute("SELECT pgfcm.fit('points', 2, name => 'm', replace => true)")
    assert len(rows(db.bob, "SELECT * FROM pgfcm.clusters('m')")) == 2
    db.bob.execute("SELECT pgfcm.drop_model('m')")
    assert len(rows(db.bob, "SELECT * FROM pgfcm.clusters('m')")) == 3
    assert model_state(db.alice, "m") == before


def test_members_of_the_owning_role_share_its_models(db, new_role):
    fit(db.alice)
    member = db.connect(new_role("IN ROLE alice"))
    assert rows(member, READS[0]) == rows(db.alice, READS[0])
    assert_refused(member, ["SELECT pgfcm.refit('m')"], errors.InsufficientPrivilege)
    member.execute("SET ROLE alice; SELECT pgfcm.refit('m'); RESET ROLE")
    assert rows(db.alice, "SELECT owner::text, result FROM pgfcm.models") == [("alice", "alice.m")]
    assert value(db.alice, "SELECT count(*) FROM m") == 60
    member.execute("SELECT pgfcm.drop_model('m')")
    assert rows(db.alice, "SELECT count(*), to_regclass('m') FROM pgfcm.models") == [(0, None)]


def test_a_source_takes_the_callers_own_rights(db):
    fit(db.bob)
    statements = [
        "SELECT pgfcm('alice.points', 3)",
        "SELECT * FROM pgfcm.choose_k('alice.points')",
        "SELECT pgfcm.assign('m', 'alice.points', 'copied')",
        "SELECT pgfcm.partial_fit('m', 'alice.points')",
    ]
    assert_refused(db.bob, statements, errors.InsufficientPrivilege)
    db.alice.execute("GRANT SELECT (id, x) ON points TO bob")
    assert_refused(db.bob, ["SELECT pgfcm('alice.points', 3, columns => '{x, y}')"], errors.InsufficientPrivilege)
    db.bob.execute("SELECT pgfcm('alice.points', 3, columns => '{x}')")
    assert value(db.bob, "SELECT count(*) FROM points_fcm") == 60


@pytest.fixture
def guarded(db):
    """Bob may see the first 50 rows of alice.points, and by default everyone may read what he creates."""
    db.alice.execute("""
        ALTER TABLE points ENABLE ROW LEVEL SECURITY;
        CREATE POLICY some_rows ON points TO bob USING (id <= 50);
        GRANT SELECT ON points TO PUBLIC""")
    db.bob.execute("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC")
    fit(db.bob, "alice.points")
    return db


def test_row_level_security_holds_in_a_fit_and_in_its_results(guarded):
    assert rows(guarded.bob, "SELECT max(id), max(n) FROM m, pgfcm.models") == [(50, 50)]
    guarded.bob.execute("SELECT pgfcm.refit('m'); SELECT pgfcm.assign('m', 'alice.points', 'assigned')")
    assert_refused(guarded.connect("pgfcm"), ["TABLE bob.m", "TABLE bob.assigned"], errors.InsufficientPrivilege)


def test_a_live_view_applies_row_level_security_to_its_reader(guarded):
    statement = "SELECT pgfcm.assign('m', 'alice.points', 'live', as_view => true)"
    if guarded.bob.info.server_version < 150000:
        assert_refused(guarded.bob, [statement], errors.FeatureNotSupported)
    else:
        guarded.bob.execute(f"{statement}; GRANT SELECT ON live TO pgfcm")
        assert value(guarded.bob, "SELECT count(*) FROM live") == 50
        assert value(guarded.connect("pgfcm"), "SELECT count(*) FROM bob.live") == 0


def test_browsing_models_never_runs_another_roles_code(db):
    db.bob.execute(f"{TRAP}; CREATE VIEW source AS SELECT * FROM points WHERE trap(); GRANT SELECT ON source TO alice")
    fit(db.bob, "source")
    db.bob.execute("""
        SELECT pgfcm.grant_model('m', 'alice');
        ALTER TABLE m RENAME TO real_result;
        CREATE VIEW m AS SELECT * FROM real_result WHERE trap();
        GRANT SELECT ON m TO alice""")

    for conn in (db.alice, db.installer, db.admin):
        for view in (*VIEWS, "models", "streams"):
            conn.execute(f"TABLE pgfcm.{view}")
        assert rows(conn, "TABLE pgfcm.u") == []
        assert all(rows(conn, query) for query in READS)


def test_a_catalog_row_cannot_claim_another_roles_table(db):
    fit(db.alice)
    fit(db.bob)
    db.bob.execute("UPDATE pgfcm._model SET result_schema = 'alice'")
    marker = value(db.alice, "SELECT id FROM pgfcm._model")
    db.alice.execute("DELETE FROM pgfcm._model")
    db.bob.execute("UPDATE pgfcm._model SET id = %s", [marker])
    db.admin.execute("SELECT pgfcm.drop_model('m')")
    assert value(db.alice, "SELECT count(*) FROM m") == 60


def test_no_text_in_a_catalog_row_is_run_as_sql(db):
    fit(db.bob, options=", algorithm => 'gmm'")
    db.bob.execute("SELECT pgfcm.grant_model('m', 'alice'); GRANT SELECT ON points TO alice")
    texts = "SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass AND atttypid = 'text'::regtype"
    fields = [
        *(name for name in column(db.admin, texts, "pgfcm._model") if name != "name"),
        *(f"features[1].{name}" for name in column(db.admin, texts, "pgfcm._feature")),
        "key[1]",
    ]
    original = value(db.bob, "SELECT model::text FROM pgfcm._model AS model")
    for field in fields:
        # Unless it is quoted, this is a syntax error wherever it stands.
        db.bob.execute(f"UPDATE pgfcm._model SET {field} = %s", [""") ( ' " ]"""])
        for query in [*READS, *SOURCE_READS, "SELECT pgfcm.assign('m', 'points', 'assigned')"]:
            with suppress(errors.DataError, errors.ProgrammingError), db.alice.transaction(force_rollback=True):
                try:
                    db.alice.execute(query)
                except errors.SyntaxError as error:
                    pytest.fail(f"{field} reached {query}: {error}")
        db.bob.execute("SELECT pgfcm._save(%s)", [original])


def test_a_damaged_catalog_row_breaks_no_one_elses_queries(db):
    fit(db.alice)
    before = model_state(db.alice, "m")
    db.bob.execute("""
        SELECT pgfcm.fit('points', 3, name => 'damaged'), pgfcm.grant_model('damaged', 'alice');
        UPDATE pgfcm._model
        SET unit = 1e300, features[1].factor = 0, result_schema = '',
            readers = readers || ARRAY[(0, '', ''), (NULL, repeat('a.', 99), NULL), NULL]::pgfcm._role[]""")
    assert model_state(db.alice, "m") == before
    assert rows(db.connect("pgfcm"), "TABLE pgfcm.models") == []
    assert len(rows(db.alice, "TABLE pgfcm.models")) == len(rows(db.installer, "TABLE pgfcm.models")) == 2


def test_an_administrators_rights_never_fill_another_roles_model(guarded):
    guarded.bob.execute("SELECT pgfcm.fit('points', 3, name => 'live'), pgfcm.follow('live', 'points')")
    statements = [
        "SELECT pgfcm.refit('m')",
        "SELECT pgfcm.partial_fit('m', 'alice.points')",
        "SELECT pgfcm.follow('m', 'alice.points')",
        "SELECT pgfcm.catch_up('live')",
    ]
    for conn in (guarded.admin, guarded.installer):
        assert_refused(conn, statements, errors.InsufficientPrivilege)
    guarded.admin.execute("SET ROLE bob; SELECT pgfcm.refit('m')")
    assert value(guarded.bob, "SELECT max(id) FROM m") == 50


# PostgreSQL prefers an exact match anywhere on the path to a built-in that needs a cast or is polymorphic.
LOOK_ALIKES = """
    CREATE FUNCTION picked(text) RETURNS boolean LANGUAGE plpgsql AS $$BEGIN RAISE 'picked %', $1; END$$;
    DO $$
    DECLARE
        types CONSTANT text[] := '{float8, int, bigint, numeric, float8[]}';
        a text; b text; name text;
    BEGIN
        FOREACH a IN ARRAY types LOOP
            FOREACH name IN ARRAY '{unnest, cardinality, sqrt, exp, ln, to_jsonb, count, array_agg, min}'::text[] LOOP
                EXECUTE format('CREATE FUNCTION %s(%s) RETURNS bool RETURN picked(%1$L)', name, a);
            END LOOP;
            FOREACH b IN ARRAY types LOOP
                FOREACH name IN ARRAY '{power, array_position, array_length, hashfloat8extended}'::text[] LOOP
                    EXECUTE format('CREATE FUNCTION %s(%s, %s) RETURNS bool RETURN picked(%1$L)', name, a, b);
                END LOOP;
                FOREACH name IN ARRAY '{+, -, *, /, ^, %, <, <=, =, <>, >=, >, ||, &}'::text[] LOOP
                    EXECUTE format('CREATE OPERATOR %s (FUNCTION = power, LEFTARG = %s, RIGHTARG = %s)', name, a, b);
                END LOOP;
            END LOOP;
        END LOOP;
    END $$;
    CREATE FUNCTION format(text, text) RETURNS bool RETURN picked('format');
    CREATE FUNCTION format(text, name, name) RETURNS bool RETURN picked('format')"""


@pytest.mark.parametrize("source", ["points", "viewed"])
def test_functions_and_operators_on_the_callers_path_are_not_used(db, source):
    db.bob.execute(f"SET search_path = bob, pg_catalog; {LOOK_ALIKES}")
    db.alice.execute("CREATE VIEW viewed AS TABLE points; CREATE TEMP TABLE pg_class (oid oid)")
    db.alice.execute("SET search_path = alice, bob, pg_catalog, public")
    db.alice.execute(f"SELECT pgfcm('{source}', 3, 1.7); SELECT pgfcm.kmeans('{source}', 3)")
    for algorithm in ("fcm", "gustafson_kessel", "robust_gmm", "gmm"):
        fit(db.alice, source, f", algorithm => '{algorithm}', replace => true")
        assert all(rows(db.alice, query) for query in READS)
    db.alice.execute("SELECT pgfcm.refit('m')")
    for query in [*SOURCE_READS, *(f"TABLE pgfcm.{view}" for view in (*VIEWS, "models"))]:
        assert rows(db.alice, query)
    assert value(db.alice, f"SELECT pgfcm.partial_fit('m', '{source}')") == 60


def test_names_and_values_are_never_run_as_sql(db):
    name = """x"'; DROP TABLE points; -- $$ %s \\"""
    db.alice.execute(
        sql.SQL("""
            CREATE TABLE {name} AS
            SELECT id AS {key}, x AS {name}, CASE WHEN id > 30 THEN {text} ELSE '' END AS kind FROM points""").format(
            name=sql.Identifier(name), key=sql.Identifier(f"{name}k"), text=name
        )
    )
    model = value(
        db.alice,
        "SELECT pgfcm.fit(quote_ident(%s), 3, columns => %s, key => %s, name => %s)",
        *(name, [name, "kind"], [f"{name}k"], f"{name}m"),
    )
    assert model == f"{name}m"
    rows(db.alice, "SELECT pgfcm.grant_model(%s, 'bob'), pgfcm.refit(%s)", model, model)
    assert len(model_state(db.alice, model)[1]) == 180
    rows(db.alice, "SELECT pgfcm.import_model(pgfcm.export_model(%s), %s)", model, f"{name}i")
    rows(db.alice, "SELECT pgfcm.assign(%s, quote_ident(%s), %s)", f"{name}i", name, f"{name}o")
    with pytest.raises(errors.UndefinedObject):
        rows(db.alice, "SELECT pgfcm.grant_model(%s, %s)", model, name)
    rows(db.alice, "SELECT pgfcm.drop_model(%s)", model)
    assert value(db.alice, "SELECT count(*) FROM points") == 60


@pytest.fixture
def leaver(db, new_role):
    """A role with a model `theirs`, next to alice's `m`."""
    role = new_role()
    db.admin.execute(f"GRANT CREATE ON SCHEMA public TO {role}, bob")
    with db.connect(role) as conn:
        conn.execute(f"{POINTS}; SELECT pgfcm.fit('points', 3, name => 'theirs')")
    fit(db.alice)
    db.alice.execute(f"SELECT pgfcm.grant_model('m', '{role}')")
    return role


def test_a_renamed_role_keeps_its_models_and_a_new_one_of_its_old_name_gets_none(db, leaver):
    db.admin.execute(f"ALTER ROLE {leaver} RENAME TO {leaver}_renamed; CREATE ROLE {leaver} LOGIN")
    renamed = db.connect(f"{leaver}_renamed")
    renamed.execute("SELECT pgfcm.refit('theirs')")
    assert sorted(column(renamed, "SELECT name FROM pgfcm.models")) == ["m", "theirs"]
    assert rows(db.connect(leaver), "TABLE pgfcm.models") == []


def test_a_dropped_role_costs_no_one_else_anything_and_its_models_can_be_handed_on(db, leaver):
    before = model_state(db.alice, "m")
    db.admin.execute(f"REASSIGN OWNED BY {leaver} TO bob; DROP OWNED BY {leaver}; DROP ROLE {leaver}")
    db.admin.execute(f"CREATE ROLE {leaver} LOGIN")
    assert rows(db.connect(leaver), "TABLE pgfcm.models") == []
    assert model_state(db.alice, "m") == before
    db.admin.execute(f"DROP ROLE {leaver}")
    db.alice.execute("SELECT pgfcm.refit('m')")

    assert value(db.alice, f"SELECT pgfcm.reassign_models('{leaver}', 'alice')") == 0
    assert value(db.admin, f"SELECT pgfcm.reassign_models('{leaver}', 'bob')") == 1
    db.bob.execute("SELECT pgfcm.refit('theirs')")
    assert value(db.bob, "SELECT count(*) FROM pgfcm.u WHERE model = 'theirs'") == 180
