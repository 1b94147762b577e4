"""Whatever the connection and its settings, calls work, the right party commits, and nothing is left behind."""

import datetime
from pathlib import Path
from urllib.parse import quote, urlencode

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

import pgfcm
from pgfcm.report import write_report
from tests.support import unique_name


def models(conn):
    return [name for (name,) in conn.execute("SELECT name FROM pgfcm.models ORDER BY name")]


@pytest.fixture
def engine(database):
    sqlalchemy = pytest.importorskip("sqlalchemy")
    engines = []

    def create(driver="psycopg"):
        pytest.importorskip(driver)
        engines.append(sqlalchemy.create_engine(f"postgresql+{driver}://", connect_args=conninfo_to_dict(database)))
        return engines[-1]

    yield create
    for made in engines:
        made.dispose()


def test_the_caller_commits_on_a_connection(conn, database, blobs):
    with psycopg.connect(database) as own:
        pgfcm.fit(own, "blobs", 3, name="undone")
        own.rollback()
        pgfcm.fit(own, "blobs", 3, name="kept")
        with pytest.raises(psycopg.errors.InvalidParameterValue):
            pgfcm.fit(own, "blobs", 0)
        assert models(conn) == []
    assert models(conn) == ["kept"]


def test_the_caller_commits_on_a_sqlalchemy_connection(conn, engine, blobs):
    with engine().connect() as own:
        pgfcm.fit(own, "blobs", 3, name="undone")
        own.rollback()
        pgfcm.fit(own, "blobs", 3, name="kept")
        assert models(conn) == []
        own.commit()
    assert models(conn) == ["kept"]


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_an_engine_commits_each_call(conn, engine, blobs, driver):
    made = engine(driver)
    model = pgfcm.fit(made, "blobs", 3)
    assert models(conn) == ["blobs_fcm"]
    assert model.labels.shape == (60,)
    assert made.pool.checkedout() == 0


@pytest.mark.parametrize("scheme", ["postgresql", "postgresql+psycopg2"])
def test_a_uri_commits_each_call(conn, database, blobs, scheme):
    model = pgfcm.fit(f"{scheme}://?{urlencode(conninfo_to_dict(database), quote_via=quote)}", "blobs", 3)
    assert models(conn) == ["blobs_fcm"]
    assert model.centroids.shape == (3, 2)


def test_anything_else_is_named():
    with pytest.raises(TypeError, match="SQLAlchemy engine"):
        pgfcm.fit(42, "blobs")
    with pytest.raises(pgfcm.Error, match="not a valid connection string") as raised:
        pgfcm.status("postgresql://me:%zzhunter2@/shop")
    assert "hunter2" not in str(raised.value)


def test_one_name_can_be_fitted_again_and_again_with_other_algorithms(conn, blobs):
    for algorithm in ["fcm", "kmeans"] * 4:
        model = pgfcm.fit(conn, "blobs", 3, algorithm, name="same", replace=True)
        assert [len(model.labels), len(model.labels), len(model.memberships)] == [60, 60, 60]


@pytest.mark.parametrize("autocommit", [True, False])
def test_the_sessions_settings_neither_matter_nor_change(conn, database, blobs, autocommit):
    conn.execute(
        "ALTER TABLE blobs ALTER id TYPE timestamptz USING timestamptz '2024-01-31 00:00Z' + id * interval '1 d'"
    )
    expected = pgfcm.fit(conn, "blobs", 3).centroids
    with psycopg.connect(database, autocommit=autocommit, cursor_factory=psycopg.RawCursor) as own:
        own.execute("SET DateStyle = 'SQL, DMY'; SET extra_float_digits = -3; SET client_encoding = LATIN1")
        model = pgfcm.Model(own, "blobs_fcm")
        assert model.keys[0] == datetime.datetime(2024, 2, 1, tzinfo=datetime.UTC)
        assert model.info["fitted_at"].year > 2000
        assert model.centroids.tolist() == expected.tolist()
        assert pgfcm.fit(own, "blobs", 3, name="χ").labels.max() == 3
        settings = "SELECT current_setting('DateStyle'), current_setting('extra_float_digits'), pg_client_encoding()"
        assert own.execute(settings).fetchone() == ("SQL, DMY", "-3", "LATIN1")


@pytest.mark.parametrize("autocommit", [True, False])
def test_a_sql_ascii_database(server_dsn, autocommit):
    name = unique_name("ascii")
    with psycopg.connect(server_dsn, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING SQL_ASCII LOCALE 'C'")
        try:
            with psycopg.connect(server_dsn, dbname=name, autocommit=autocommit) as conn:
                pgfcm.install(conn)
                conn.execute('CREATE TABLE t AS SELECT unnest(ARRAY[0, 1, 2, 50, 51]) AS "größe"'.encode())
                model = pgfcm.fit(conn, "t", 2)
                assert (model.features, model.labels.tolist()) == (["größe"], [1, 1, 1, 2, 2])
                assert model.predict([{"größe": 49}]).cluster.tolist() == [2]
                assert model.predict_row({"größe": 49})[0]["cluster"] == 2
                assert pgfcm.call(conn, "import_model", model.export_model(), name="copy") == "copy"
                write_report(model, "report.html")
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def test_predict_needs_no_right_to_write(command, cli, conn, database, blobs):
    conn.execute("ALTER TABLE blobs ADD color text; UPDATE blobs SET color = class_id")
    conn.execute("UPDATE blobs SET x1 = NULL WHERE id = 2")
    Path("new.csv").write_text("x2,color,x1,note\n10,3,0,50%\n0,2,10,\n,1,0,\n")
    read_only = make_conninfo(database, options=f"{conn.info.options} -c default_transaction_read_only=on")
    for algorithm in ("fcm", "kmeans"):
        name = pgfcm.fit(conn, "blobs", 3, algorithm, columns=["x1", "x2", "color"]).name
        for source in ("blobs", "new.csv"):
            on_standby = command("predict", name, source, "-d", read_only)
            assert on_standby.status == 0, on_standby.err
            assert cells(on_standby.out) == pytest.approx(cells(cli("predict", name, source).out), abs=1e-5)


def cells(text):
    return [float(cell) if "." in cell else cell for line in text.splitlines() for cell in line.split(",")]


def test_stream_prepares_nothing_and_sets_nothing(command, conn, database, blobs, monkeypatch):
    pgfcm.fit(conn, "blobs", 3)
    conn.execute("SELECT pgfcm.follow('blobs_fcm', 'blobs')")
    conn.execute("INSERT INTO blobs SELECT id + 100, x1, x2, class_id FROM blobs WHERE id <= 10")
    left, close = [], psycopg.Connection.close

    def inspect_and_close(own):
        query = "SELECT name FROM pg_prepared_statements UNION SELECT name FROM pg_settings WHERE source = 'session'"
        left.append(own.execute(query).fetchall())
        close(own)

    with monkeypatch.context() as patch:
        patch.setattr(psycopg.Connection, "close", inspect_and_close)
        outcome = command("stream", "blobs_fcm", "--once", "--max-rows", 1, "-d", database)
    assert "Learnt 10 rows" in outcome.err
    assert outcome.out.count("learnt 1 row\n") == 10
    assert left == [[]]
