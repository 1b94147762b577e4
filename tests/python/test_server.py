"""The embedded server is private, survives a crash, and leaves everyone's directories as they were."""

import os
import stat
import subprocess
import sys

import pytest

import pgfcm
from pgfcm.server import THROW_AWAY, Server, bundled_bindir, runs_pgvector


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_it_runs_in_a_closed_directory_with_an_odd_name(tmp_path, monkeypatch):
    parent = tmp_path / ("my $files, größe " + "x" * 100)
    parent.mkdir(mode=0o700)
    before = {path: (mode(path), path.stat().st_uid) for path in (parent, tmp_path, tmp_path.parent)}
    monkeypatch.setenv("PGPORT", "1")
    monkeypatch.setenv("PGDATA", str(tmp_path / "another"))

    with Server(parent / "home", settings=THROW_AWAY) as server:
        assert server.start() is False
        with server.connect(autocommit=True) as conn:
            assert conn.execute("SHOW listen_addresses").fetchone() == ("",)
            conn.execute("SET synchronous_commit = on; CREATE TABLE kept AS SELECT 42")
        assert mode(server.socket_dir) == 0o700
        assert os.geteuid() != 0 or server.data.stat().st_uid != 0

        server.stop("immediate")
        assert server.pid is None
        assert server.start() is True
        with server.connect() as conn:
            assert conn.execute("TABLE kept").fetchall() == [(42,)]

    assert not server.socket_dir.exists()
    assert before == {path: (mode(path), path.stat().st_uid) for path in before}


def test_it_leaves_a_foreign_data_directory_alone(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "mine.csv").write_text("1")
    server = Server(tmp_path)
    with pytest.raises(pgfcm.Error, match="not a PostgreSQL data directory"):
        server.start()
    assert server.stop() is False
    assert [(path.name, path.stat().st_uid) for path in server.data.iterdir()] == [("mine.csv", os.geteuid())]


def test_embedded_is_thrown_away(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pgfcm.embedded() as conn:
        pgfcm.install(conn)
        conn.execute("CREATE TABLE points AS SELECT x::float8 FROM unnest(ARRAY[0, 0, 0, 5, 5]) AS x")
        assert pgfcm.fit(conn, "points", k=2).centroids.ravel() == pytest.approx([0, 5])
        socket_dir = conn.info.host
    assert not os.path.exists(socket_dir)
    assert list(tmp_path.iterdir()) == []


def test_the_embedded_servers_have_pgvector_only_where_it_cannot_crash_them(command):
    runs = runs_pgvector(bundled_bindir())
    with pgfcm.embedded() as conn:
        assert bool(pgfcm.status(conn).pgvector) == runs
        conn.execute("CREATE TABLE t AS SELECT array(SELECT sin(i * l) FROM generate_series(1, 20) AS l) AS x "
                     "FROM generate_series(1, 3000) AS i")  # fmt: skip
        pgfcm.install(conn)
        assert len(pgfcm.fit(conn, "t", k=4, algorithm="kmeans").labels) == 3000
    assert (", installed" if runs else "AVX-512") in command("status", "--embedded").out


def test_all_but_the_embedded_server_works_without_unix(database):
    script = """if True:
        import os, sys
        sys.modules["fcntl"] = sys.modules["pwd"] = os.pipe = None
        import pgfcm.cli
        assert pgfcm.cli.execute(["run", "points.csv", "-k", "2", "-o", "out.csv", "-d", sys.argv[1]]) == 0
        sys.platform = "win32"
        with pgfcm.embedded():
            pass"""
    with open("points.csv", "w") as file:
        file.write("x\n0\n1\n50\n")
    run = subprocess.run([sys.executable, "-c", script, database], capture_output=True, text=True)
    assert "Wrote 3 rows" in run.stderr
    assert "Error: the embedded PostgreSQL does not run on Windows" in run.stderr
