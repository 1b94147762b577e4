"""Calls the public SQL interface, and reads a model back as NumPy arrays."""

from contextlib import contextmanager

import numpy as np
import psycopg
import pytest
from numpy.testing import assert_allclose
from psycopg import sql
from psycopg.rows import dict_row, namedtuple_row

from tests.reference.features import transform

CASTS = {
    **dict.fromkeys(["k", "k_min", "k_max", "max_iter", "seed"], "int"),
    **dict.fromkeys(["m", "eps", "min_size", "max_size"], "float8"),
    **dict.fromkeys(["columns", "exclude", "key", "log"], "text[]"),
    "centroids": "float8[]",
    "replace": "boolean",
    "schema": "name",
}
# Every iteration is a plain one, from a start that the reference can find too.
STEPWISE = {"method": "exact", "init": "first"}


def value(conn, query, *parameters):
    return conn.execute(query, parameters or None).fetchone()[0]


def column(conn, query, *parameters):
    return [row[0] for row in conn.execute(query, parameters or None)]


def fit(conn, source, k, algorithm="fcm", **options):
    options = {"k": k, "algorithm": algorithm, **options}
    arguments = ", ".join(f"{name} => %s::{CASTS.get(name, 'text')}" for name in options)
    values = [option.tolist() if isinstance(option, np.ndarray) else option for option in options.values()]
    return Fitted(conn, value(conn, f"SELECT pgfcm.fit(%s::regclass, {arguments})", source, *values))


class Fitted:
    """A model as it was when this was made. The columns of pgfcm.models are attributes."""

    def __init__(self, conn, name):
        self.conn = conn
        cursor = conn.cursor(row_factory=dict_row, binary=True)
        vars(self).update(cursor.execute("SELECT * FROM pgfcm.models WHERE name = %s", [name]).fetchone())
        self.centroids = self._read("val", "c", "j, l").reshape(self.k, -1)
        self.w = self._read("w", "w", "j")
        self.r = self._read("val", "r", "j, l").reshape(self.k, -1)
        self.objectives = self._read("objective", "p", "s")
        self.deltas = self._read("delta", "p", "s")
        self.rows_read = self._read("n", "p", "s")
        self.center = self._read("center", "features", "l")
        self.scale = self._read("scale", "features", "l")
        self.features = column(conn, "SELECT name FROM pgfcm.features WHERE model = %s ORDER BY l", name)
        self.transforms = column(conn, "SELECT transform FROM pgfcm.features WHERE model = %s ORDER BY l", name)

    def _read(self, field, relation, order):
        query = f"SELECT array_agg({field} ORDER BY {order}) FROM pgfcm.{relation} WHERE model = %s"
        return np.array(self.conn.execute(query, [self.name], binary=True).fetchone()[0] or [], dtype=float)

    @property
    def scaled_centroids(self):
        return self.scaled(self.centroids)

    def scaled(self, x):
        return (transform(x, self.transforms) - self.center) / self.scale

    def covariances(self):
        """k x d x d, in the source's units."""
        sigma = np.zeros((self.k, self.d, self.d))
        for j, l1, l2, val in self.conn.execute(
            "SELECT j, l1, l2, val FROM pgfcm.covariances WHERE model = %s", [self.name]
        ):
            sigma[j - 1, l1 - 1, l2 - 1] = val
        return sigma

    def rows(self, order="id"):
        return read_table(self.conn, self.result, order)

    def get(self, field, order="id"):
        """One column of the result table."""
        query = f"SELECT {field} FROM {self.result} ORDER BY {order}"
        return np.array([row[0] for row in self.conn.execute(query, binary=True)])

    def result_columns(self):
        return list(columns_of(self.conn, self.result))

    def predict(self, features):
        cursor = self.conn.cursor(row_factory=namedtuple_row)
        features = [None if feature is None else float(feature) for feature in features]
        return cursor.execute("SELECT * FROM pgfcm.predict(%s, %s::float8[])", [self.name, features]).fetchone()


def read_table(conn, table, order="id"):
    return conn.cursor(row_factory=dict_row).execute(f"SELECT * FROM {table} ORDER BY {order}").fetchall()


def columns_of(conn, table):
    """Names and types, in their order."""
    query = """SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
               WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
    return dict(conn.execute(query, [table]).fetchall())


def load_vectors(conn, name, x, sql_type="float8[]"):
    """Create name(id, v), with each row of x in the one column v."""
    conn.execute(sql.SQL("CREATE TABLE {} (id int PRIMARY KEY, v float8[])").format(sql.Identifier(name)))
    with conn.cursor().copy(f"COPY {name} FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["int4", "float8[]"])
        for row in enumerate(np.asarray(x, dtype=float).tolist(), 1):
            copy.write_row(row)
    conn.execute(f"ALTER TABLE {name} ALTER v TYPE {sql_type} USING v::{sql_type}; ANALYZE {name}")
    return name


def inventory(conn):
    """Every model, and every relation that a fit could have made."""
    return column(
        conn,
        """SELECT oid::regclass::text FROM pg_class
           WHERE relnamespace IN (SELECT oid FROM pg_namespace WHERE nspname IN ('pgfcm', current_schema()))
              OR relnamespace = pg_my_temp_schema()
           UNION ALL SELECT 'model ' || name || fitted_at FROM pgfcm.models ORDER BY 1""",
    )


def assert_deliberate(error):
    """An error that pgfcm meant to raise has a SQLSTATE of its own kind, and a hint."""
    assert error.diag.source_function == "exec_stmt_raise", f"not raised by pgfcm: {error}"
    assert error.sqlstate[:2] not in ("P0", "XX"), f"SQLSTATE {error.sqlstate}: {error}"
    assert error.diag.message_hint, f"no hint: {error}"


@contextmanager
def refused(conn, *fragments):
    """The block must fail with a deliberate error that holds each fragment, and leave nothing behind."""
    before = inventory(conn)
    with pytest.raises(psycopg.Error) as caught:
        yield
    assert_deliberate(caught.value)
    diagnostic = caught.value.diag
    text = f"{diagnostic.message_primary}\n{diagnostic.message_detail}\n{diagnostic.message_hint}"
    for fragment in fragments:
        assert str(fragment).lower() in text.lower()
    assert inventory(conn) == before


def said(notices, severity="NOTICE"):
    """The text of all messages of one severity, without progress reports."""
    return "\n".join(str(n) for n in notices if n.severity_nonlocalized == severity and n.sqlstate != "00P01")


def assert_close(actual, expected, tolerance=1e-9):
    __tracebackhide__ = True
    assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=False)


def assert_same_partition(clusters, others):
    """Equal but for the clusters' numbers."""
    assert len(set(zip(clusters, others, strict=True))) == len(set(clusters)) == len(set(others))


def assert_sound(model, order="id"):
    """Finite parameters; for each row that took part, a cluster, a distance and memberships that sum to 1."""
    for numbers in (model.centroids, model.w, model.r, model.objective, model.covariances()):
        assert np.isfinite(numbers).all()
    assert_close(model.w.sum(), 1)
    assert (model.r >= 0).all()
    rows = [row for row in model.rows(order) if row["cluster"] is not None]
    assert len(rows) >= model.n > 0
    for row in rows:
        assert 1 <= row["cluster"] <= model.k
        assert 0 <= row["distance"] < np.inf
        if "memberships" in row:
            u = row["memberships"]
            assert len(u) == model.k and min(u) >= 0 and abs(sum(u) - 1) < 1e-9
            assert abs(row["membership"] - max(u)) < 1e-12 and abs(u[row["cluster"] - 1] - max(u)) < 1e-12
