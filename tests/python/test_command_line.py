"""Connecting, installing, help, and how the command line behaves as a process."""

import contextlib
import json
import os
import pty
import signal
import time

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

import pgfcm
from pgfcm import lifecycle

VARIABLES = {"host": "PGHOST", "port": "PGPORT", "user": "PGUSER", "password": "PGPASSWORD", "dbname": "PGDATABASE"}


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_demo_sets_everything_up_and_its_suggestions_work(command, spawn):
    assert command("server", "status").status == 3
    demo = command("demo")
    assert demo.status == 0, demo.err
    assert "134 of the 150" in demo.out
    assert "5.004" in demo.out
    assert "embedded PostgreSQL" in demo.err

    statements = "\n".join(line for line in demo.out.splitlines() if line.startswith("    SELECT"))
    psql = spawn("psql", "--embedded", "-X", "-v", "ON_ERROR_STOP=1", "-f", "-", stdin=-1)
    out, err = psql.communicate(statements)
    assert psql.returncode == 0, err
    assert "accuracy" in out

    with open("points.csv", "w") as file:
        file.write("x\n0\n1\n50\n")
    assert command("run", "points.csv", "-k", 2).status == 0
    assert "points_fcm" in command("models", "--embedded").out
    assert "running" in command("server", "status").out
    assert command("server", "stop").out.startswith("Stopped")
    assert command("server", "status").status == 3


def test_install_status_upgrade_and_uninstall_through_the_pg_variables(command, new_database, monkeypatch):
    for keyword, value in conninfo_to_dict(new_database()).items():
        if keyword in VARIABLES:
            monkeypatch.setenv(VARIABLES[keyword], value)
    assert "installed  no" in command("status").out
    assert "pgfcm install" in command("run", "anything").err
    assert command("install").out == f"pgfcm {pgfcm.__version__} is installed.\n"
    assert "up to date" in command("upgrade").out
    assert json.loads(command("status", "--json").out)["version"] == lifecycle.package_version()
    assert command("uninstall").status == 0
    assert command("uninstall").status == 1


def test_a_failed_connection_mentions_embedded(command, tmp_path, monkeypatch):
    monkeypatch.setenv("PGHOST", str(tmp_path))
    outcome = command("status")
    assert (outcome.status, outcome.out) == (1, "")
    assert "--embedded" in outcome.err


@pytest.mark.parametrize(
    "arguments",
    [
        ["status", "-d", "postgresql://me:hunter2@/shop?host={here}"],
        ["status", "-d", "postgresql://me:a@hunter2@/shop?host={here}"],
        ["status", "-d", "postgresql://me:%zzhunter2@/shop?host={here}"],
        ["status", "-d", "host={here} password=my hunter2"],
        ["status", "-d", "mysql://me:hunter2@/shop"],
        ["status", "postgresql://me:hunter2@/shop"],
        ["run", "postgresql://me:hunter2@/shop"],
        ["status", "password=hunter2"],
    ],
)
def test_no_password_is_shown(command, tmp_path, arguments):
    outcome = command(*(argument.format(here=tmp_path) for argument in arguments))
    assert outcome.status != 0
    assert "hunter2" not in outcome.out + outcome.err


def test_help_version_and_completion(command, spawn):
    assert command("--version").out == f"pgfcm {lifecycle.package_version()}\n"
    for name in ("run", "predict", "report", "install", "models", "stream", "psql"):
        assert f"pgfcm {name} " in command(name, "--help").out.partition("Example")[2]
    asked = {"_PGFCM_COMPLETE": "complete_bash", "COMP_WORDS": "pgfcm run t --missing m", "COMP_CWORD": "4"}
    assert spawn(env=os.environ | asked).communicate()[0].split() == ["mean"]


def test_help_and_status_load_no_heavy_library(spawn, dsn):
    for arguments in (["--help"], ["status", "-d", dsn]):
        process = spawn(*arguments, python=["-X", "importtime"])
        imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in process.communicate()[1].splitlines()}
        assert process.returncode == 0
        assert "psycopg" in imported
        assert not imported & {"matplotlib", "jinja2", "numpy", "duckdb", "narwhals", "python_calamine", "xlsxwriter"}


def test_ctrl_c_cancels_the_query_on_the_server(spawn, conn, database):
    conn.execute("CREATE VIEW slow AS SELECT x::float8 FROM generate_series(1, 9) AS x, pg_sleep(600)")
    sleeping = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'"
    process = spawn("run", "slow", "-k", "2", "-d", database)
    wait_until(lambda: conn.execute(sleeping).rowcount)
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=60)[1].splitlines()[1:] == ["Cancelled."]
    assert process.returncode == 130
    assert conn.execute(sleeping).rowcount == 0


def test_a_terminal_shows_the_servers_progress_in_a_bar(spawn, conn, blobs, database):
    conn.execute("""
        CREATE FUNCTION chatty() RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN
            RAISE NOTICE 'iteration 7 on 60 rows: delta 0.01, stops below 0.0001' USING ERRCODE = '00P01';
            RETURN true;
        END $$""")
    (schema,) = conn.execute("SELECT current_schema()").fetchone()
    conn.execute(f"CREATE VIEW watched AS SELECT x1, x2 FROM blobs WHERE (SELECT {schema}.chatty())")
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    process = spawn("run", "watched", "-k", "3", "-d", database, stderr=terminal, env=environment)
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError), open(screen, "rb", buffering=0) as output:
        while block := output.read(4096):
            shown += block
    assert process.wait() == 0
    assert any("Clustering" in line and "iteration 7" in line for line in shown.decode().splitlines())


def test_status_advises_pgvector_and_nothing_creates_it_unasked(command, new_database):
    database = new_database()
    with psycopg.connect(database, autocommit=True) as conn:
        recent = "SELECT FROM pg_available_extensions WHERE name = 'vector' AND default_version !~ '^0[.][0-6][.]'"
        if not conn.execute(recent).rowcount:
            assert "the server does not have 0.7 or later" in command("status", "-d", database).out
            return
        assert command("demo", "-d", database).status == 0
        assert "not installed; `CREATE EXTENSION vector` would speed up fits" in command("status", "-d", database).out
        conn.execute("CREATE EXTENSION vector")
        version = pgfcm.status(conn).pgvector
    assert f"pgvector   {version}, installed" in command("status", "-d", database).out


def test_a_model_that_is_not_there_may_be_on_the_embedded_server(cli):
    assert "--embedded" in cli("name", "shops_fcm", "1=Small", status=1).err


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_is_the_usual_end_of_a_stream(spawn, conn, database, blobs, stop):
    conn.execute("SELECT pgfcm.follow(pgfcm.fit('blobs', 3), 'blobs')")
    conn.execute("INSERT INTO blobs SELECT 100, x1, x2, class_id FROM blobs WHERE id = 1")
    process = spawn("stream", "blobs_fcm", "-d", database)
    assert process.stdout.readline().endswith("learnt 1 row\n")
    process.send_signal(stop)
    assert "Learnt 1 row in all." in process.communicate(timeout=60)[1]
    assert process.returncode == 0
