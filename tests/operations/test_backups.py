"""pg_dump and pg_restore, and a hot standby."""

import psycopg
import pytest

from pgfcm import lifecycle, server
from tests.operations.support import POINTS, Database, column, model_state, rows, run, value, wait_until

MODELS = ("points_fcm", "mixture", "bare", "of_temporary", "of_dropped")


def fill(db):
    """Models of every make, one of them granted to bob and with two rows in its queue."""
    db.alice.execute("""
        SELECT pgfcm('points', 3);
        SELECT pgfcm.fit('points', 3, 'gmm', name => 'mixture');
        SELECT pgfcm.fit('points', 3, 'kmeans', name => 'bare', store => 'none');
        CREATE TEMP TABLE brief AS TABLE points;
        SELECT pgfcm.fit('brief', 3, name => 'of_temporary');
        CREATE TABLE gone AS TABLE points;
        SELECT pgfcm.fit('gone', 3, name => 'of_dropped');
        DROP TABLE gone;
        SELECT pgfcm.grant_model('points_fcm', 'bob');
        SELECT pgfcm.follow('points_fcm', 'points');
        INSERT INTO points VALUES (61, 0, 0), (62, 10, 5)""")


def dump(db, tmp_path, *options, role="postgres"):
    db.program("pg_dump", role, "--format=custom", "-f", tmp_path / "dump", *options)
    return tmp_path / "dump"


def assert_restored(original, copy):
    for model in MODELS:
        assert model_state(copy.alice, model) == model_state(original.alice, model)
    assert column(copy.bob, "SELECT name FROM pgfcm.models") == ["points_fcm"]
    assert value(copy.bob, "SELECT count(*) FROM alice.points_fcm") == 60

    copy.alice.execute("INSERT INTO points VALUES (63, 20, 0)")
    assert value(copy.alice, "SELECT pgfcm.catch_up('points_fcm')") == 3
    assert column(copy.alice, "SELECT cluster FROM points_fcm WHERE id > 60 ORDER BY id") == [1, 2, 3]
    copy.alice.execute("SELECT pgfcm.refit('mixture'), pgfcm.drop_model('of_dropped')")
    assert rows(copy.alice, "SELECT count(*), to_regclass('of_dropped') FROM mixture") == [(63, None)]
    assert value(copy.bob, "SELECT pgfcm('points', 3)") == "points_fcm"


def test_a_restore_brings_back_every_model_result_grant_and_stream(routed, empty, route, tmp_path):
    fill(routed)
    empty.program("pg_restore", "postgres", "--exit-on-error", dump(routed, tmp_path))
    assert_restored(routed, empty)
    assert lifecycle.status(empty.admin).extension == (route == "extension")
    lifecycle.upgrade(empty.admin)
    lifecycle.uninstall(empty.admin, force=True)
    assert empty.definition() == []


def test_so_does_a_restore_on_a_server_whose_roles_have_other_oids(routed, private_bindir, tmp_path):
    fill(routed)
    with server.temporary(private_bindir) as other:
        with other.connect(autocommit=True) as admin:
            # In another order, so that bob may get the number that alice had.
            admin.execute("CREATE ROLE installer LOGIN; CREATE ROLE bob LOGIN; CREATE ROLE alice LOGIN")
        copy = Database.create(other, "copy", "template0")
        copy.program("pg_restore", "postgres", "--exit-on-error", dump(routed, tmp_path))
        assert_restored(routed, copy)
        copy.close()


def test_install_puts_back_the_grants_that_a_restore_left_out(routed, empty, tmp_path):
    routed.alice.execute("SELECT pgfcm('points', 3); SELECT pgfcm.follow('points_fcm', 'points')")
    empty.program("pg_restore", "postgres", "--exit-on-error", "--no-acl", dump(routed, tmp_path))
    empty.alice.execute("INSERT INTO points VALUES (61, 0, 0)")  # the application must not fail meanwhile
    lifecycle.install(empty.connect(lifecycle.status(empty.admin).owner))
    assert model_state(empty.alice, "points_fcm") == model_state(routed.alice, "points_fcm")
    assert rows(empty.bob, "TABLE pgfcm.models") == []


def test_a_dropped_role_does_not_fail_the_restore(routed, empty, new_role, tmp_path):
    role = new_role()
    routed.admin.execute(f"CREATE SCHEMA AUTHORIZATION {role}")
    with routed.connect(role) as conn:
        conn.execute(f"{POINTS}; SELECT pgfcm('points', 3)")
    routed.alice.execute(f"SELECT pgfcm('points', 3); SELECT pgfcm.grant_model('points_fcm', '{role}')")
    routed.admin.execute(f"DROP OWNED BY {role}; DROP ROLE {role}")

    empty.program("pg_restore", "postgres", "--exit-on-error", dump(routed, tmp_path))
    assert model_state(empty.alice, "points_fcm") == model_state(routed.alice, "points_fcm")


def test_models_of_a_role_that_has_another_name_after_a_restore_can_be_handed_back(db, empty, new_role, tmp_path):
    role = new_role()
    renamed = f"{role}_renamed"
    db.admin.execute(f"CREATE SCHEMA work AUTHORIZATION {role}")
    db.connect(role).execute(f"SET search_path = work, public; {POINTS}; SELECT pgfcm('points', 3)")
    db.admin.execute(f"ALTER ROLE {role} RENAME TO {renamed}")
    empty.program("pg_restore", "postgres", "--exit-on-error", dump(db, tmp_path))

    assert value(empty.admin, "SELECT pgfcm.reassign_models(%s, %s)", role, renamed) == 1
    assert model_state(empty.connect(renamed), "points_fcm") == model_state(db.connect(renamed), "points_fcm")


def test_after_a_restore_without_owners_the_new_owner_takes_over_the_models(routed, empty, tmp_path):
    routed.alice.execute("SELECT pgfcm('points', 3)")
    empty.program("pg_restore", "installer", "--exit-on-error", "--no-owner", "--no-acl", dump(routed, tmp_path))
    lifecycle.install(empty.installer)
    assert value(empty.installer, "SELECT pgfcm.reassign_models('alice', 'installer')") == 1
    assert model_state(empty.installer, "points_fcm")[1:] == model_state(routed.alice, "points_fcm")[1:]


def test_a_role_that_is_no_superuser_moves_its_own_database(new_db, route, tmp_path):
    original, copy = new_db(), new_db()
    lifecycle.install(original.installer, extension=route == "extension")
    original.installer.execute(f"{POINTS}; SELECT pgfcm('points', 3)")
    copy.program("pg_restore", "installer", "--exit-on-error", "--no-owner", dump(original, tmp_path, role="installer"))
    assert model_state(copy.installer, "points_fcm") == model_state(original.installer, "points_fcm")


def test_the_documented_options_let_another_role_dump_its_own_models(routed, tmp_path):
    routed.alice.execute("SELECT pgfcm.fit('points', 3, name => 'hers')")
    routed.bob.execute("SELECT pgfcm.fit('points', 3, name => 'not_hers')")
    options = ["--enable-row-security", "--exclude-schema=pgfcm_paper", "--exclude-schema=bob"]
    text = routed.program("pg_dump", "alice", *options).stdout
    assert "\thers\t" in text
    assert "not_hers" not in text


def test_everything_that_only_reads_works_on_a_hot_standby(db, cluster, private_bindir, tmp_path):
    fill(db)
    db.alice.execute("SELECT pgfcm.assign('mixture', 'points', 'live', as_view => true)")
    queries = [
        "SELECT * FROM pgfcm.predict('mixture', '{1, 1}')",
        """SELECT * FROM pgfcm.predict_row('points_fcm', '{"x": 1, "y": 1}')""",
        "SELECT * FROM pgfcm.choose_k('points', 2, 4)",
        "SELECT * FROM pgfcm.fit_predict(ARRAY[1, 2, 3, 4], '{1, 2, 8, 9}', 2)",
        "SELECT feature, drifted FROM pgfcm.drift('mixture')",
        "TABLE live",
        "TABLE pgfcm.streams",
        *(
            f"SELECT * FROM pgfcm.{name}('mixture')"
            for name in ("clusters", "describe", "evaluate", "outliers", "project", "export_model")
        ),
    ]
    backup = ["--dbname", cluster.dsn, "-D", tmp_path / "data", "--write-recovery-conf", "--checkpoint=fast", "-N"]
    run(private_bindir / "pg_basebackup", *backup)
    with server.Server(tmp_path, private_bindir) as running:
        standby = Database(running, db.name)
        assert value(standby.alice, "SELECT pg_is_in_recovery()")
        for query in queries:
            assert rows(standby.alice, query) == rows(db.alice, query) != []
        assert model_state(standby.alice, "mixture") == model_state(db.alice, "mixture")
        assert lifecycle.status(standby.alice).models == len(MODELS)
        with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
            standby.alice.execute("SELECT pgfcm('points', 2)")

        db.alice.execute("SELECT pgfcm.fit('points', 2, name => 'later')")
        wait_until(lambda: rows(standby.alice, "SELECT FROM pgfcm.models WHERE name = 'later'"))
        assert value(standby.alice, "SELECT cluster FROM pgfcm.predict('later', '{0, 0}')") in (1, 2)
        standby.close()
