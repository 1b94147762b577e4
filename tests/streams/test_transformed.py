"""A model learns online in the units that its fit has prepared."""

import numpy as np

from tests.fitting.harness import Fitted, assert_close, column, fit, value
from tests.support import load_array


def test_following_and_partial_fit_apply_the_fits_transforms(conn):
    rng = np.random.default_rng(0)
    level = rng.choice(3, 900, p=[0.6, 0.3, 0.1])
    x = np.column_stack([30.0**level * rng.lognormal(0, 0.2, 900), level + rng.normal(0, 0.1, 900)])
    x[5, 1] = 1e7
    load_array(conn, "everything", x)
    conn.execute("""CREATE TABLE t (LIKE everything INCLUDING ALL); INSERT INTO t SELECT * FROM everything LIMIT 450;
                    CREATE VIEW later AS SELECT * FROM everything WHERE id > 450""")
    before = fit(conn, "t", 3, name="m")
    transforms = "SELECT transform FROM pgfcm.features WHERE model = 'm' ORDER BY l"
    chosen = column(conn, transforms)
    assert chosen[0].startswith("ln(")

    conn.execute("SELECT pgfcm.import_model(pgfcm.export_model('m'), 'copy'), pgfcm.follow('m', 't')")
    conn.execute("INSERT INTO t TABLE later; SELECT pgfcm.partial_fit('copy', 'later')")
    assert value(conn, "SELECT pgfcm.catch_up('m')") == 450
    after = Fitted(conn, "m")
    assert column(conn, transforms) == chosen
    assert np.array_equal(after.get("cluster")[450:], level[450:] + 1)
    assert not np.array_equal(after.centroids, before.centroids)
    assert_close(after.centroids, before.centroids, 0.05)
    assert_close(Fitted(conn, "copy").centroids, after.centroids, 1e-3)
    assert not value(conn, "SELECT bool_or(drifted) FROM pgfcm.drift('m')")
