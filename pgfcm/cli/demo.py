"""`pgfcm demo`: the first minute."""

from pathlib import Path

from psycopg import sql

from pgfcm.calls import call
from pgfcm.cli import display
from pgfcm.cli.connection import Database, Embedded, Target, program
from pgfcm.database import connect
from pgfcm.errors import Error
from pgfcm.files import ReadOptions
from pgfcm.model import Model

IRIS = Path(__file__).resolve().parent.parent / "data" / "iris.csv"


def demo(database: Database = None, embedded: Embedded = False) -> None:
    """Cluster Fisher's iris flowers, and show what to try next.

    It uses the embedded PostgreSQL unless -d is given, installs pgfcm if need be, and creates the table iris.
    """
    from pgfcm.files.columns import give_types
    from pgfcm.files.loading import NameTakenError, load
    from pgfcm.files.reading import open_file

    target = Target(database, embedded or database is None)
    with target.open(install=True) as conn, connect(conn) as db:
        try:
            with open_file(IRIS, ReadOptions()) as sheet:
                give_types(sheet, ReadOptions())
                table = load(db, sheet, "iris")
        except NameTakenError as error:
            raise Error(str(error), "The demo needs that name. Run it in another database.") from None
        print(f"\nThe table iris has {table.rows} flowers of three species. One statement clusters them:\n")
        print("    SELECT pgfcm('iris', 3, 2.0, 0.0001);\n", flush=True)
        model = Model(db, call(db, "pgfcm", table.identifier.as_string(conn), 3, 2.0, 0.0001))
        display.show_model(model)

        query = """SELECT species, count(*) FILTER (WHERE cluster = 1), count(*) FILTER (WHERE cluster = 2),
                          count(*) FILTER (WHERE cluster = 3)
                   FROM {} JOIN {} USING (id) GROUP BY species ORDER BY species"""
        counts = db.execute(sql.SQL(query).format(table.identifier, model.result)).fetchall()
        right = round(model.evaluate("species")["accuracy"] * table.rows)
    print(f"\nThe fit never saw the species, yet {right} of the {table.rows} flowers are in their species' cluster:\n")
    display.show_table(["species / cluster", "1", "2", "3"], counts, left=[0])
    print(f"""
Next, open psql with `{target.suggest("psql")}` and try:

    SELECT * FROM iris JOIN iris_fcm USING (id) ORDER BY membership LIMIT 5;  -- the borderline flowers
    SELECT * FROM pgfcm.predict('iris_fcm', ARRAY[6.0, 2.9, 4.9, 1.7]);       -- a new one
    SELECT pgfcm.fit('iris', 3, 'robust_gmm');                                -- ellipsoids
    SELECT * FROM pgfcm.evaluate('iris_robust_gmm', 'species');

Or draw the clusters, or bring a file of your own:

    {target.suggest("report", model.name, "--label", "species")}
    {program()} run customers.csv -o clusters.csv --report clusters.html""")
