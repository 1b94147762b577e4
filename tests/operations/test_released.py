"""A database that was filled under the released 0.1.0, and is then upgraded and used."""

import json
import shutil

import numpy as np
import psycopg
import pytest

from pgfcm import lifecycle
from tests.operations.support import Database, column, pg_config, rows, value
from tests.support import has_pgvector

RELEASED = lifecycle.SQL_DIR / "released" / "pgfcm--0.1.0.sql"
ALGORITHMS = [
    "fcm",
    "kmeans",
    "gustafson_kessel",
    "gath_geva",
    "gmm",
    "robust_gmm",
    "mahalanobis_kmeans",
    "online_fuzzy",
]
MODELS = {
    **{algorithm: f"algorithm => '{algorithm}', columns => '{{x, y}}'" for algorithm in ALGORITHMS},
    "diagonal": "algorithm => 'gmm', columns => '{x, y}', covariance => 'diagonal', store => 'top'",
    "mixed": "columns => '{x, y, price, member, born, seen, plan}'",
    "gappy": "columns => '{x, y, rating}', missing => 'mean', weight => 'visits', scale => 'minmax'",
    "packed": "columns => '{embedding}', scale => 'none'",
    "directions": "algorithm => 'kmeans', columns => '{embedding}', metric => 'cosine'",
    "wide": "columns => '{spectrum}', scale => 'none'",
    "wide_ellipsoids": "algorithm => 'gmm', columns => '{spectrum}', covariance => 'diagonal'",
    "vectors": "columns => '{direction}', metric => 'cosine'",
    "skewed": "columns => '{x, y, spend, embedding}'",
    "automatic": "exclude => '{embedding, spectrum, direction, rating, spend}'",
}
# Three groups of 60, 40 and 20 rows, which every column tells apart.
CUSTOMERS = """
    CREATE TABLE customers AS
    SELECT i AS id, 10 * g + sin(i) AS x, (5 * (g % 2) + cos(3 * i))::real AS y,
           (20 * g + i % 4)::numeric(6, 2) AS price, g = 1 AS member, date '2000-01-01' + 400 * g + i % 9 AS born,
           timestamptz '2020-01-01 00:00+00' + (30 * g + i % 3) * interval '1 day' AS seen,
           (ARRAY['free', 'pro', 'team'])[g + 1] AS plan, nullif(3 * g + i % 2, 4) AS rating, 1 + i % 3 AS visits,
           round(exp(i % 40 / 5.0)) AS spend,
           ARRAY[cos(g) + sin(i) / 20, sin(g) + cos(i) / 20, 0.1] AS embedding,
           ARRAY(SELECT cos(g * l) + sin(i * l) / 20 FROM generate_series(1, 300) AS l) AS spectrum,
           ARRAY[cos(g), sin(g), sin(i) / 20]::real[] AS direction
    FROM generate_series(1, 120) AS i, LATERAL (SELECT (i > 60)::int + (i > 100)::int AS g) AS groups;
    ALTER TABLE customers ADD PRIMARY KEY (id)"""
USERS_OBJECTS = """
    SELECT pgfcm.grant_model('fcm', 'bob'), pgfcm.grant_model('gmm', 'pgfcm');
    GRANT SELECT ON customers TO bob;

    ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO bob;
    CREATE TABLE events AS SELECT id, x, y FROM customers;
    ALTER TABLE events ADD PRIMARY KEY (id);
    SELECT pgfcm.fit('events', 3, name => 'followed'), pgfcm.follow('followed', 'events');
    INSERT INTO events SELECT id + 1000, x, y FROM customers WHERE id <= 7;

    CREATE TABLE arrivals (x float8, y real, cluster int);
    CREATE FUNCTION label() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        NEW.cluster := (pgfcm.predict_row('fcm', to_jsonb(NEW))).cluster;
        RETURN NEW;
    END $$;
    CREATE TRIGGER label BEFORE INSERT ON arrivals FOR EACH ROW EXECUTE FUNCTION label();

    CREATE FUNCTION nightly() RETURNS text RETURN pgfcm.refit('kmeans');
    CREATE PROCEDURE weekly() BEGIN ATOMIC
        SELECT pgfcm.fit('customers', 3, columns => '{x, y}', name => 'weekly');
        SELECT pgfcm.assign('weekly', 'customers', 'weekly_scores');
        SELECT pgfcm.grant_model('weekly', 'bob');
    END;
    CREATE FUNCTION my_features() RETURNS SETOF pgfcm.features LANGUAGE sql AS 'SELECT * FROM pgfcm.features';
    CREATE MATERIALIZED VIEW sizes AS SELECT cluster, size FROM pgfcm.clusters('fcm')"""
# Each is the body of a user's view, whose rows an upgrade must not change.
STEADY = [
    *(f"TABLE pgfcm.{view}" for view in ("models", "features", "u", "c", "p", "w", "r", "covariances", "streams")),
    *(f"TABLE {name}" for name in MODELS),
    "SELECT cluster, size FROM pgfcm.clusters('mixed')",
    "SELECT cluster, round(mean::numeric, 6) FROM pgfcm.describe('fcm')",
    "SELECT cluster FROM pgfcm.predict('gmm', ARRAY[10, 5])",
    "SELECT count(*) FROM pgfcm.outliers('fcm', 0.1)",
    "SELECT count(*) FROM pgfcm.project('fcm')",
    "SELECT count(*) FROM pgfcm.project_clusters('fcm')",
    "SELECT count(*) FROM pgfcm.components('fcm')",
    "SELECT * FROM pgfcm.evaluate('fcm', 'plan') WHERE metric = 'accuracy'",
    "SELECT k FROM pgfcm.choose_k('customers', 2, 4, columns => '{x, y}') WHERE recommended",
    "SELECT count(*) FROM my_features()",
]


def scores(conn, query):
    """The cluster and the distance of each row; NaN where there is none."""
    return np.array(rows(conn, f"SELECT cluster, distance FROM {query} ORDER BY id"), dtype=float)


def predictions(conn, name):
    return scores(conn, f"customers, pgfcm.predict_row('{name}', to_jsonb(customers))")


def views(conn):
    return [rows(conn, f"SELECT v::text FROM view_{number} AS v ORDER BY 1") for number in range(len(STEADY))]


@pytest.fixture(scope="module", params=["plain", "extension"])
def upgraded(request, cluster, private_bindir, templates):
    """The database, with its route and what it gave before the upgrade."""
    db = Database.create(cluster, f"released_{request.param}", "empty")
    db.route = request.param
    if db.route == "plain":
        db.psql("installer", "-f", RELEASED)
    else:
        shutil.copy(RELEASED, pg_config(private_bindir, "sharedir") / "extension")
        db.installer.execute("CREATE EXTENSION pgfcm VERSION '0.1.0'")
    db.admin.execute("CREATE SCHEMA AUTHORIZATION alice; GRANT USAGE ON SCHEMA alice TO PUBLIC")
    db.alice.execute(CUSTOMERS)
    if has_pgvector(db.admin):
        db.admin.execute("CREATE EXTENSION vector SCHEMA alice")
        db.alice.execute("ALTER TABLE customers ALTER direction TYPE vector(3)")
    for name, options in MODELS.items():
        db.alice.execute(f"SELECT pgfcm.fit('customers', 3, name => '{name}', {options})")
        db.alice.execute(f"SELECT pgfcm.assign('{name}', 'customers', '{name}_live', as_view => true)")
    db.alice.execute(USERS_OBJECTS)
    for number, query in enumerate(STEADY):
        db.alice.execute(f"CREATE VIEW view_{number} AS {query}")
    db.views = views(db.alice)
    db.predictions = {name: predictions(db.alice, name) for name in MODELS}
    db.exports = {name: value(db.alice, "SELECT pgfcm.export_model(%s)", name) for name in MODELS}
    assert value(db.alice, "SELECT pgfcm.version()") == "0.1.0"

    lifecycle.upgrade(db.installer)
    yield db
    db.drop()


@pytest.fixture
def alice(upgraded):
    """Her session from before the upgrade, in a transaction that is rolled back."""
    with upgraded.alice.transaction(force_rollback=True):
        yield upgraded.alice


def test_the_schema_equals_a_fresh_installs(upgraded, new_db):
    fresh = new_db(upgraded.route)
    assert upgraded.definition() == fresh.definition()
    assert set(rows(upgraded.admin, "TABLE pgfcm._object")) == set(rows(fresh.admin, "TABLE pgfcm._object"))


def test_users_views_give_the_same_rows(upgraded, alice):
    for query, now, before in zip(STEADY, views(alice), upgraded.views, strict=True):
        assert now == before, query


@pytest.mark.parametrize("name", MODELS)
def test_a_model_predicts_as_before_and_refits(upgraded, alice, name):
    before = upgraded.predictions[name]
    alice.execute("SELECT pgfcm.import_model(%s, 'imported')", [json.dumps(upgraded.exports[name])])
    alice.execute(f"SELECT pgfcm.assign('{name}', 'customers', 'assigned')")
    for now in (predictions(alice, name), predictions(alice, "imported")):
        np.testing.assert_allclose(now, before, rtol=1e-9)
    for relation in (f"{name}_live", "assigned"):
        np.testing.assert_allclose(scores(alice, relation), before, rtol=1e-6)

    features = f"SELECT name, round(scale::numeric, 6), transform FROM pgfcm.features WHERE model = '{name}' ORDER BY l"
    scaling = rows(alice, features)
    alice.execute(f"SELECT pgfcm.refit('{name}')")
    if name == "skewed":
        alice.execute("SELECT pgfcm.refit('skewed')")
    assert rows(alice, features) == scaling
    np.testing.assert_array_equal(scores(alice, name)[:, 0], before[:, 0])
    np.testing.assert_allclose(scores(alice, f"{name}_live"), scores(alice, name), rtol=1e-6)


def test_drift_needs_one_refit(alice):
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="one refit"), alice.transaction():
        alice.execute("SELECT pgfcm.drift('mixed')")
    alice.execute("SELECT pgfcm.refit('mixed')")
    assert value(alice, "SELECT bool_or(drifted) FROM pgfcm.drift('mixed')") is False


def test_the_queue_is_learnt_and_the_table_is_still_followed(alice):
    alice.execute("INSERT INTO events VALUES (2000, 20, 0)")
    assert value(alice, "SELECT pgfcm.catch_up('followed')") == 8
    assert column(alice, "SELECT cluster FROM followed WHERE id > 1000 ORDER BY id") == [1] * 7 + [3]


def test_users_triggers_and_routines_work(alice):
    assert value(alice, "INSERT INTO arrivals VALUES (10, 5) RETURNING cluster") == 2
    assert value(alice, "SELECT nightly()") == "kmeans"
    alice.execute("CALL weekly(); REFRESH MATERIALIZED VIEW sizes")
    assert value(alice, "SELECT count(*) FROM weekly_scores") == 120
    assert column(alice, "SELECT size FROM sizes ORDER BY cluster") == [60, 40, 20]


def test_shared_models_stay_shared(upgraded):
    assert len(rows(upgraded.bob, "SELECT * FROM alice.fcm, pgfcm.predict('fcm', '{0, 0}')")) == 120
    assert column(upgraded.bob, "SELECT name FROM pgfcm.models") == ["fcm"]
    assert len(rows(upgraded.connect("pgfcm"), "TABLE alice.gmm")) == 120


def test_a_write_keeps_earlier_grants_whole_and_checks_those_from_default_privileges(alice):
    reads = "SELECT has_table_privilege('pgfcm', 'gmm', 'SELECT'), has_table_privilege('bob', 'followed', 'SELECT')"
    assert rows(alice, reads) == [(True, True)]
    alice.execute("REVOKE ALL ON events FROM bob; SELECT pgfcm.refit('gmm'), pgfcm.catch_up('followed')")
    assert rows(alice, reads) == [(True, False)]


def test_an_earlier_live_view_can_be_replaced(upgraded, alice):
    alice.execute("SELECT pgfcm.assign('mixed', 'customers', 'mixed_live', as_view => true, replace => true)")
    np.testing.assert_allclose(scores(alice, "mixed_live"), upgraded.predictions["mixed"], rtol=1e-6)


def test_it_can_be_dumped_and_restored(upgraded, new_db, tmp_path):
    restored = new_db()
    upgraded.program("pg_dump", "postgres", "-f", tmp_path / "dump.sql")
    restored.psql("postgres", "-f", tmp_path / "dump.sql")
    assert views(restored.alice) == upgraded.views
    assert column(restored.alice, "SELECT size FROM sizes ORDER BY cluster") == [60, 40, 20]
    assert value(restored.alice, "SELECT nightly()") == "kmeans"
