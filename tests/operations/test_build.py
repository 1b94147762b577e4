"""The generated script, and what it puts into a database."""

import json
import sys

import pytest

import pgfcm
from pgfcm import lifecycle
from tests.operations.support import SCRIPT, column, run


def test_the_script_is_current_and_no_released_migration_has_changed():
    result = run(sys.executable, lifecycle.SQL_DIR / "build.py", "--check", check=False)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_changed_source_makes_the_script_stale(sources):
    sources.write("src/util/zz_new.sql", "SELECT 1;")
    assert "stale" in sources.build("--check", check=False).stderr
    sources.build()
    assert sources.build("--check").stderr == ""


@pytest.mark.parametrize("change", ["edit", "remove", "precede"])
def test_released_migrations_are_frozen(sources, change):
    sources.build("--release")
    first = min((sources.directory / "migrations").iterdir())
    if change == "edit":
        first.write_text(first.read_text() + "SELECT 1;\n")
    elif change == "remove":
        first.unlink()
    else:
        sources.write("migrations/000_earlier.sql", "SELECT 1;")

    result = sources.build(check=False)
    assert result.returncode == 1
    assert f"{first.name} was released" in result.stderr


def test_the_script_loads_in_every_client_and_server_encoding():
    assert [line for line in SCRIPT.read_text(encoding="utf-8").splitlines() if not line.isascii()] == []


def test_every_file_states_the_same_version():
    root = lifecycle.SQL_DIR.parent
    meta = json.loads((root / "META.json").read_text())
    assert {meta["version"], meta["provides"]["pgfcm"]["version"], pgfcm.__version__} == {lifecycle.package_version()}
    assert root / meta["provides"]["pgfcm"]["file"] == SCRIPT


def test_every_public_object_has_a_comment(db):
    uncommented = r"""
        SELECT identity FROM pgfcm._object
        WHERE identity NOT LIKE '%.\_%' AND CASE kind
            WHEN 'ROUTINE' THEN obj_description(to_regprocedure(identity), 'pg_proc')
            WHEN 'TYPE' THEN obj_description(to_regtype(identity), 'pg_type')
            ELSE obj_description(to_regclass(identity), 'pg_class')
        END IS NULL"""
    assert column(db.admin, uncommented) == []


def test_nothing_runs_with_the_installers_rights(db):
    definers = "SELECT identity FROM pgfcm._object, pg_proc WHERE identity LIKE '%.' || proname || '(%' AND prosecdef"
    assert column(db.admin, definers) == []


def test_every_table_of_users_data_has_row_level_security_that_is_not_forced(db):
    unguarded = """
        SELECT relname FROM pg_class
        WHERE relnamespace = 'pgfcm'::regnamespace AND relkind = 'r' AND (relforcerowsecurity OR NOT relrowsecurity)
        ORDER BY 1"""
    assert column(db.admin, unguarded) == ["_migration", "_object"]


def test_no_table_stores_an_object_reference_that_could_fail_a_restore(db):
    references = """
        SELECT attname FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid
        WHERE relnamespace = 'pgfcm'::regnamespace AND relkind = 'r' AND atttypid::regtype::text LIKE 'reg%'"""
    assert column(db.admin, references) == []


def test_the_makefile_has_the_targets_that_pgxn_runs(private_bindir):
    config = f"PG_CONFIG={private_bindir / 'pg_config'}"
    planned = run("make", "--dry-run", "-C", lifecycle.SQL_DIR.parent, config, "all", "install").stdout
    assert SCRIPT.name in planned
