"""The analysis functions on a distributed table. tests/citus counts the rows that they bring to the coordinator."""

import numpy as np
import pytest

from tests.analysis.answers import call, check_all
from tests.citus.conftest import coordinator_dsn, dsn  # noqa: F401
from tests.citus.shards import distribute
from tests.fitting.harness import fit
from tests.reference.datasets import blobs
from tests.support import load_array

X, LABELS = blobs([60, 40, 25], 3, separation=8, seed=1)


@pytest.mark.parametrize(
    ("algorithm", "options"),
    [("fcm", {}), ("robust_gmm", {}), ("kmeans", {"metric": "cosine"}), ("gmm", {"missing": "mean"})],
)
def test_the_answers_are_the_same(conn, algorithm, options):
    x = X.copy()
    x[::9, 0] = np.nan
    distribute(conn, load_array(conn, "local", x, label=LABELS), "t")
    check_all(fit(conn, "t", 3, algorithm, exclude=["label"], **options), x, LABELS)


def test_drift_is_counted_on_the_shards(conn):
    model = fit(conn, distribute(conn, load_array(conn, "local", X), "t"), 3)
    conn.execute("UPDATE t SET x2 = x2 * 100; UPDATE local SET x2 = x2 * 100")
    here, there = (
        conn.execute("SELECT * FROM pgfcm.drift(%s, %s)", [model.name, t]).fetchall() for t in ("local", "t")
    )
    assert [row[1] for row in there] == pytest.approx([row[1] for row in here])
    assert [row[2] for row in there[:3]] == [False, True, False]


def test_samples_of_a_keyless_table(conn):
    conn.execute("CREATE TABLE local AS SELECT i % 3 AS x, i % 2 AS part FROM generate_series(1, 9000) AS i")
    model = fit(conn, distribute(conn, "local", "t", "part"), None, columns=["x"])
    assert model.k == 3
    assert len(call(conn, "project", model.name, 2, 100)) == 6
    assert set(call(conn, "outliers", model.name)[0]["key"]) == {"x", "part"}
    assert sorted(row["mean"] for row in call(conn, "describe", model.name, 100)) == pytest.approx([0, 1, 2])
