"""A result never shows a role more than its owner meant to."""

import pytest
from psycopg import errors

from tests.operations.support import column, messages, rows, value

RESULTS = ["cluster", "membership", "memberships", "distance"]
SECRETS = "CREATE TABLE secrets AS SELECT x, y, 'ssn' || id AS ssn FROM points"
WRITES = {
    "refit": ("m", "SELECT pgfcm.refit('m')"),
    "fit": ("m", "SELECT pgfcm.fit('points', 2, name => 'm', replace => true)"),
    "catch_up": ("m", "INSERT INTO points VALUES (61, 0, 0); SELECT pgfcm.catch_up('m')"),
    "assign": ("scored", "SELECT pgfcm.assign('m', 'points', 'scored', replace => true)"),
}


def shown(db, table="m"):
    """The columns of one of alice's tables that bob can read."""
    query = """SELECT attname FROM pg_attribute
               WHERE attrelid = %s::regclass AND attnum > 0 AND has_column_privilege('bob', attrelid, attnum, 'SELECT')
               ORDER BY attnum"""
    return column(db.alice, query, table)


def fit(db, source="points", options=""):
    db.alice.execute(f"SELECT pgfcm.fit('{source}', 3, name => 'm', replace => true{options})")


@pytest.fixture
def generous(db):
    """By default bob may read what alice creates, and he may read her points."""
    db.alice.execute("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO bob; GRANT SELECT ON points TO bob")
    return db


@pytest.mark.parametrize(
    ("view", "is_open"),
    [
        ("AS SELECT * FROM points WHERE now() > '2000-01-01' AND current_date > '2000-01-01'", True),
        ("AS SELECT * FROM points WHERE current_user = 'alice'", False),
        ("AS SELECT * FROM points WHERE pg_has_role('alice', 'USAGE')", False),
        ("AS SELECT * FROM points WHERE current_setting('app.tenant', true) IS NULL", False),
        ("AS SELECT * FROM points WHERE is_alice()", False),
        ("WITH (security_invoker) AS TABLE points", False),
    ],
)
def test_default_privileges_open_only_what_a_view_shows_to_everyone(generous, view, is_open):
    if "invoker" in view and generous.alice.info.server_version < 150000:
        pytest.skip("needs PostgreSQL 15")
    generous.alice.execute(f"""
        REVOKE ALL ON points FROM bob;
        CREATE FUNCTION is_alice() RETURNS boolean STABLE RETURN current_user = 'alice';
        CREATE VIEW inner_view {view}; CREATE VIEW source AS TABLE inner_view""")
    fit(generous, "source")
    generous.alice.execute("SELECT pgfcm.assign('m', 'source', 'scored')")
    assert shown(generous) == shown(generous, "scored") == (["id", *RESULTS] if is_open else [])


def test_default_privileges_give_no_more_than_a_role_has_on_the_source(generous):
    generous.alice.execute("ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO bob WITH GRANT OPTION")
    fit(generous)
    held = "SELECT privilege_type, is_grantable FROM information_schema.table_privileges WHERE table_name = 'm'"
    assert rows(generous.bob, held) == [("SELECT", "NO")]


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("closing", ["REVOKE ALL ON points FROM bob", "ALTER TABLE points ENABLE ROW LEVEL SECURITY"])
def test_every_write_checks_again_what_default_privileges_gave(generous, closing, write):
    table, statement = WRITES[write]
    fit(generous)
    generous.alice.execute("SELECT pgfcm.assign('m', 'points', 'scored'), pgfcm.follow('m', 'points')")
    assert shown(generous, table) == ["id", *RESULTS]
    generous.alice.execute(f"{closing}; ALTER DEFAULT PRIVILEGES REVOKE SELECT ON TABLES FROM bob; {statement}")
    assert shown(generous, table) == []


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT pgfcm.fit('secrets', 3, name => 'm', replace => true)",
        "SELECT pgfcm.follow('m', 'secrets'); SELECT pgfcm.catch_up('m')",
    ],
)
def test_rows_of_another_closed_source_close_the_result(generous, statement):
    generous.alice.execute(f"""
        {SECRETS}; REVOKE ALL ON secrets FROM bob; CREATE TABLE harmless AS SELECT x, y, '' AS ssn FROM points""")
    fit(generous, "harmless")
    assert "ssn" in shown(generous)
    generous.alice.execute(statement)
    assert shown(generous) == []


def test_the_owners_own_grant_stays_where_default_privileges_would_not(generous):
    generous.alice.execute("REVOKE ALL ON points FROM bob")
    fit(generous)
    generous.alice.execute("GRANT SELECT ON m TO bob; SELECT pgfcm.refit('m')")
    assert shown(generous) == ["id", *RESULTS]


@pytest.mark.parametrize("grant", ["SELECT pgfcm.grant_model('m', 'bob', true)", "GRANT SELECT ON m TO PUBLIC"])
def test_a_shared_result_never_gains_source_columns_unasked(db, grant):
    db.alice.execute("CREATE TABLE staff AS SELECT id AS emp, x, y, 'ssn' || id AS ssn FROM points")
    db.alice.execute("ALTER TABLE staff ADD PRIMARY KEY (emp)")
    fit(db, "staff")
    db.alice.execute(f"{grant}; ALTER TABLE staff DROP CONSTRAINT staff_pkey; SELECT pgfcm.refit('m')")
    assert shown(db) == ["emp", *RESULTS]

    db.alice.execute("INSERT INTO staff TABLE staff")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match=r"would gain.*ssn"):
        db.alice.execute("SELECT pgfcm.refit('m')")
    assert shown(db) == ["emp", *RESULTS]
    fit(db, "staff", ", key => '{emp, ssn}'")
    assert "ssn" in shown(db)


@pytest.mark.parametrize(
    ("source", "rights", "detail", "expected"),
    [
        ("points", None, False, ["id", "cluster"]),
        ("points", "(x)", False, ["id", "cluster"]),
        ("points", "(x, y)", False, ["id", *RESULTS]),
        ("points", "", False, ["id", *RESULTS]),
        ("points", None, True, ["id", *RESULTS]),
        ("secrets", None, False, ["cluster"]),
        ("secrets", "(x, y)", False, ["x", "y", *RESULTS]),
        ("secrets", None, True, ["x", "y", "ssn", *RESULTS]),
    ],
)
def test_grant_model_gives_away_no_feature_without_detail(db, source, rights, detail, expected):
    db.alice.execute(SECRETS + ("" if rights is None else f"; GRANT SELECT {rights} ON {source} TO bob"))
    fit(db, source)
    told = messages(db.alice)
    db.alice.execute("SELECT pgfcm.grant_model('m', 'bob', detail => %s)", [detail])
    assert shown(db) == expected
    if rights is None and not detail:
        assert told == [
            f"NOTICE: role bob cannot read all of the source, so it gets only these columns of alice.m: "
            f"{', '.join(expected)}"
        ]
    for write in ("SELECT pgfcm.refit('m')", "DROP TABLE m; SELECT pgfcm.refit('m')"):
        db.alice.execute(write)
        assert shown(db) == expected
    db.alice.execute("SELECT pgfcm.revoke_model('m', 'bob')")
    assert shown(db) == []


@pytest.mark.parametrize("write", ["refit", "fit", "catch_up"])
def test_a_reader_loses_the_detail_with_the_source(db, write):
    fit(db)
    db.alice.execute("GRANT SELECT ON points TO bob; SELECT pgfcm.grant_model('m', 'bob'), pgfcm.follow('m', 'points')")
    db.alice.execute(f"REVOKE ALL ON points FROM bob; {WRITES[write][1]}")
    assert shown(db) == ["id", "cluster"]
    assert value(db.bob, "SELECT count(cluster) FROM alice.m") >= 60


def test_granting_again_takes_the_detail_back(db):
    fit(db)
    db.alice.execute("SELECT pgfcm.grant_model('m', 'bob', detail => true); SELECT pgfcm.grant_model('m', 'bob')")
    assert shown(db) == ["id", "cluster"]
