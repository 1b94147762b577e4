"""Large tables with heavy tails, sentinel values or collinear columns, which a sample represents badly."""

import numpy as np
import pytest

from tests.algorithms.audit import FLOAT4, Audit, against_peer
from tests.fitting.harness import assert_close, assert_same_partition, column, fit, said
from tests.support import load_array

ROWS = 120_000
IDS = np.arange(1, ROWS + 1)
SENTINELS = IDS % 40_000 == 7


def hashed_table(conn, *columns):
    """Create t(id, x1, ...) and return its rows. In the columns' expressions, u0 to u3 are uniform on (0, 1)."""
    uniform = ", ".join(f"(hashint4(id * 8 + {s})::float8 + 2147483649) / 4294967297 AS u{s}" for s in range(4))
    names = ", ".join(f"x{position}" for position in range(1, len(columns) + 1))
    conn.execute(f"""CREATE TABLE t (id, {names}) AS SELECT id, {", ".join(columns)}
                     FROM generate_series(1, {ROWS}) AS id, LATERAL (SELECT {uniform}) AS draws""")
    return np.array(conn.execute(f"SELECT {names} FROM t ORDER BY id", binary=True).fetchall(), dtype=float)


def two_groups_and_three_sentinels():
    x = np.column_stack([IDS % 2 * 10 + np.sin(IDS), IDS % 2 * 4 + np.cos(IDS * 1.7)])
    x[SENTINELS] = 999_999
    return x


def test_one_component_explains_collinear_columns(backend):
    source = load_array(backend.conn, "t", np.outer(IDS[:20_000], [1, 2]))
    fit(backend.conn, source, 3, scale="standard", name="m")
    explained = column(backend.conn, "SELECT explained FROM pgfcm.components('m') ORDER BY component")
    assert_close(explained[0], 1, 1e-5)
    assert_close(sum(explained), 1, 1e-5)


@pytest.mark.slow
def test_a_tight_ellipsoid_far_from_the_origin_keeps_its_distances(backend):
    x = np.column_stack([np.where(IDS % 6000 == 7, 999_999_999, np.sin(IDS)), IDS // 6000 % 2 * 10 + np.cos(IDS * 1.7)])
    model = fit(backend.conn, load_array(backend.conn, "t", x), 4, "mahalanobis_kmeans", scale="none")
    far = x[:, 0] > 1e6
    assert_close(model.get("distance")[far], [model.predict(row).distance for row in x[far]], 1e-4)
    Audit(model, x, precision=backend.precision).check_all(backend.notices)


@pytest.mark.slow
def test_ellipsoids_converge_beside_three_far_rows(backend):
    x = two_groups_and_three_sentinels()
    model = fit(backend.conn, load_array(backend.conn, "t", x), 3, "gustafson_kessel", scale="none", max_iter=40)
    assert model.converged
    Audit(model, x, precision=backend.precision).check_all(backend.notices)


@pytest.mark.slow
def test_kmeans_on_a_heavy_tail_is_as_good_as_one_start_of_scikit_learn(backend):
    seed = int(backend.precision is FLOAT4)  # each backend has a seed of its own
    x = hashed_table(
        backend.conn, "u0 ^ (-1 / 0.7)", "CASE WHEN u1 < 0.02 THEN ceil(-2 * ln(u2)) ELSE 0 END", "ceil(5 * u3 ^ 0.3)"
    )
    model = fit(backend.conn, "t", 64, "kmeans", scale="standard", seed=seed, store="none")
    audit = Audit(model, x, precision=backend.precision)
    assert against_peer(audit) <= 1.05
    audit.check_objective()
    audit.check_converged()


@pytest.mark.slow
def test_the_objective_of_a_mixture_on_zeros_and_a_heavy_tail_is_true_to_eps(backend):
    x = hashed_table(
        backend.conn, "CASE WHEN u0 < 0.15 THEN 0 ELSE exp(3 * sqrt(-2 * ln(u1)) * cos(2 * pi() * u2)) END"
    )
    model = fit(backend.conn, "t", 3, "gmm", scale="standard")
    assert model.converged
    Audit(model, x, precision=backend.precision).check_all(backend.notices)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["gmm", "kmeans"])
def test_sentinels_leave_no_cluster_empty(backend, algorithm):
    x = two_groups_and_three_sentinels()
    model = fit(backend.conn, load_array(backend.conn, "t", x), 3, algorithm, scale="standard")
    Audit(model, x, precision=backend.precision).check_all(backend.notices)
    if algorithm == "kmeans" or not said(backend.notices, "WARNING"):
        assert_same_partition(model.get("cluster"), np.where(SENTINELS, 2, IDS % 2))
