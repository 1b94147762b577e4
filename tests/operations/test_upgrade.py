"""Upgrading, to a made-up next version."""

import pytest

from pgfcm import lifecycle, server
from tests.operations.support import POINTS, SCRIPT, Database, column, pg_config, rows, run, value

NEXT = "99.0.0"
OLD_CODE = """
    CREATE OR REPLACE FUNCTION pgfcm._obsolete() RETURNS int RETURN 1;
    CREATE OR REPLACE FUNCTION pgfcm._uses_obsolete() RETURNS int RETURN pgfcm._obsolete();
    CREATE OR REPLACE VIEW pgfcm._obsolete_view AS SELECT pgfcm._uses_obsolete();
    CREATE OR REPLACE FUNCTION pgfcm._changed(a int) RETURNS int RETURN a;
    CREATE OR REPLACE FUNCTION pgfcm._kept() RETURNS int RETURN 1;"""
NEW_CODE = """
    CREATE OR REPLACE FUNCTION pgfcm._changed(a int, b int = 0) RETURNS int RETURN a + b;
    CREATE OR REPLACE FUNCTION pgfcm._kept() RETURNS int RETURN 2;"""
NEW_MIGRATION = """
    CREATE TABLE pgfcm._added (id bigint GENERATED ALWAYS AS IDENTITY, model uuid REFERENCES pgfcm._model);
    ALTER TABLE pgfcm._added ENABLE ROW LEVEL SECURITY;
    CREATE INDEX ON pgfcm._model (id);"""
MODEL = "SELECT * FROM pgfcm.c NATURAL JOIN pgfcm.w ORDER BY j, l"


@pytest.fixture
def old_sources(sources, cluster, private_bindir, monkeypatch):
    """The package and the server have this version, with some functions that the next one lacks."""
    sources.write("src/util/zz_made_up.sql", OLD_CODE)
    sources.build()
    real = lifecycle.SQL_DIR
    monkeypatch.setattr(lifecycle, "SQL_DIR", sources.directory)
    make_install(sources.directory, private_bindir)
    yield sources
    for file in (pg_config(private_bindir, "sharedir") / "extension").glob("pgfcm*"):
        file.unlink()
    make_install(real, private_bindir)


def make_install(directory, bindir):
    run("make", "-C", directory, "install", f"PG_CONFIG={bindir / 'pg_config'}")


def write_next(sources, code=NEW_CODE):
    sources.begin_version(NEXT)
    sources.write("migrations/999_made_up.sql", NEW_MIGRATION)
    sources.write("src/util/zz_made_up.sql", code)
    sources.build()


def fit_in_schema(db):
    db.installer.execute(f"CREATE SCHEMA installer; {POINTS}; SELECT pgfcm('points', 3)")


def test_an_upgraded_database_equals_a_fresh_one_and_keeps_its_models(new_db, route, old_sources, private_bindir):
    old, fresh = new_db(), new_db()
    lifecycle.install(old.installer, extension=route == "extension")
    fit_in_schema(old)
    model = rows(old.installer, MODEL)

    write_next(old_sources)
    make_install(old_sources.directory, private_bindir)
    lifecycle.upgrade(old.installer)
    lifecycle.install(fresh.installer, extension=route == "extension")

    assert old.definition() == fresh.definition()
    assert set(rows(old.admin, "TABLE pgfcm._object")) == set(rows(fresh.admin, "TABLE pgfcm._object"))
    assert rows(old.bob, "SELECT pgfcm.version(), pgfcm._kept(), pgfcm._changed(1)") == [(NEXT, 2, 1)]
    assert rows(old.installer, MODEL) == model
    assert value(old.installer, "SELECT pgfcm.refit('points_fcm')")

    # The earlier package and script now refuse the database.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lifecycle, "SQL_DIR", SCRIPT.parent)
        for request in (lifecycle.install, lifecycle.upgrade):
            with pytest.raises(lifecycle.LifecycleError, match=f"has pgfcm {NEXT}, which is newer"):
                request(old.installer)
    refusal = "is newer" if route == "plain" else "installed as an extension"
    assert refusal in old.psql("installer", "-f", SCRIPT, check=False).stderr
    assert old.definition() == fresh.definition()


def test_a_superuser_upgrades_on_behalf_of_the_installing_role(empty, old_sources):
    lifecycle.install(empty.installer)
    write_next(old_sources)
    with pytest.raises(lifecycle.LifecycleError, match="belongs to role installer"):
        lifecycle.upgrade(empty.bob)
    with empty.admin.transaction():
        lifecycle.upgrade(empty.admin)
        assert value(empty.admin, "SELECT current_user") == "postgres"
    assert set(column(empty.admin, "SELECT tableowner FROM pg_tables WHERE schemaname = 'pgfcm'")) == {"installer"}
    assert lifecycle.status(empty.admin).version == NEXT


def test_a_local_superuser_upgrades_the_extension_without_make(empty, old_sources):
    lifecycle.install(empty.admin, extension=True)
    write_next(old_sources)
    lifecycle.upgrade(empty.admin)
    assert value(empty.admin, "SELECT extversion FROM pg_extension WHERE extname = 'pgfcm'") == NEXT


def test_a_view_on_a_removed_function_stops_the_upgrade_and_changes_nothing(empty, old_sources):
    lifecycle.install(empty.installer)
    empty.installer.execute("CREATE VIEW dashboard AS SELECT pgfcm._obsolete()")
    before = empty.definition()
    write_next(old_sources)
    with pytest.raises(lifecycle.LifecycleError, match="dashboard"):
        lifecycle.upgrade(empty.installer)
    assert empty.definition() == before


def test_another_roles_objects_survive_new_arguments_and_a_restore(
    new_db, route, old_sources, private_bindir, tmp_path
):
    db, restored = new_db(), new_db()
    lifecycle.install(db.installer, extension=route == "extension")
    db.admin.execute("CREATE SCHEMA AUTHORIZATION alice")
    db.alice.execute("""
        CREATE VIEW changed AS SELECT pgfcm._changed(5), pgfcm._kept();
        CREATE FUNCTION calls() RETURNS int RETURN pgfcm._changed(a => 7)""")
    write_next(old_sources)
    make_install(old_sources.directory, private_bindir)
    lifecycle.upgrade(db.installer)
    db.program("pg_dump", "postgres", "-f", tmp_path / "dump.sql")
    restored.psql("postgres", "-f", tmp_path / "dump.sql")
    for database in (db, restored):
        assert rows(database.alice, "SELECT *, calls(), pgfcm._changed(1) FROM changed") == [(5, 2, 7, 1)]

    with pytest.raises(lifecycle.LifecycleError, match="depend"):
        lifecycle.uninstall(db.installer)
    db.alice.execute("DROP VIEW changed; DROP FUNCTION calls")
    lifecycle.uninstall(db.installer)
    assert column(db.admin, "SELECT nspname FROM pg_namespace WHERE nspname LIKE 'pgfcm%'") == []


def test_types_and_results_of_private_functions_change_without_a_migration(empty, old_sources):
    for fields, result in [("a int", "int"), ("b text, a int", "bigint")]:
        old_sources.write("src/types/zz_made_up.sql", f"CREATE TYPE pgfcm._made_up AS ({fields});")
        old_sources.write(
            "src/util/zz_made_up.sql",
            f"CREATE OR REPLACE FUNCTION pgfcm._a(t pgfcm._made_up) RETURNS {result} RETURN (t).a;",
        )
        old_sources.build()
        lifecycle.install(empty.installer)
    assert value(empty.bob, "SELECT pgfcm._a(ROW('x', 3))") == 3


def test_only_another_script_waits_for_a_running_fit(empty, old_sources):
    lifecycle.install(empty.installer)
    empty.installer.execute("SET lock_timeout = '100ms'")
    with empty.admin.transaction():
        empty.admin.execute(f"{POINTS}; SELECT pgfcm('points', 3)")
        lifecycle.install(empty.installer)
        write_next(old_sources)
        with pytest.raises(lifecycle.LifecycleError, match="in use"):
            lifecycle.upgrade(empty.installer)
    lifecycle.upgrade(empty.installer)
    assert value(empty.admin, "SELECT pgfcm.refit('points_fcm')")


def test_there_is_nothing_to_upgrade_in_an_empty_database(empty):
    with pytest.raises(lifecycle.LifecycleError, match="not installed"):
        lifecycle.upgrade(empty.installer)
    assert empty.definition() == []


def test_pg_tle_installs_upgrades_and_uninstalls(pg_bindir, sources, tmp_path):
    if not (pg_config(pg_bindir, "sharedir") / "extension" / "pg_tle.control").exists():
        pytest.skip("the server has no pg_tle")

    def register():
        (tmp_path / "tle.sql").write_text(sources.build("--tle").stdout)
        db.psql("installer", "-f", tmp_path / "tle.sql", "-f", tmp_path / "tle.sql")

    with server.temporary(pg_bindir, {"shared_preload_libraries": "pg_tle"}) as running:
        Database(running, "postgres").psql("postgres", "-c", "CREATE ROLE installer LOGIN")
        db = Database.create(running, "tle", "template0")
        db.admin.execute("CREATE EXTENSION pg_tle; GRANT pgtle_admin TO installer")
        register()
        db.installer.execute("CREATE EXTENSION pgfcm")
        fit_in_schema(db)
        model = rows(db.installer, MODEL)

        write_next(sources)
        register()
        db.installer.execute("ALTER EXTENSION pgfcm UPDATE")
        assert lifecycle.status(db.installer).version == NEXT
        assert rows(db.installer, MODEL) == model

        restored = Database.create(running, "restored", "template0")
        db.program("pg_dump", "postgres", "-f", tmp_path / "dump.sql")
        restored.psql("postgres", "-f", tmp_path / "dump.sql")
        assert rows(restored.installer, MODEL) == model

        lifecycle.uninstall(db.installer, force=True)
        assert db.definition() == []
        db.close()
        restored.close()
