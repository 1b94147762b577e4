"""Properties that hold for every algorithm on small generated tables."""

import numpy as np
import psycopg
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from psycopg import sql

from tests.fitting.harness import assert_close, assert_deliberate, assert_sound, fit, inventory
from tests.reference import ALGORITHMS, ELLIPSOIDAL
from tests.reference.datasets import blobs
from tests.support import load_array


def examples(count):
    """A fixed set of examples, unless pytest was given a --hypothesis-profile with more of them."""
    more = settings.default.max_examples > 100
    return settings(
        max_examples=settings.default.max_examples if more else count,
        derandomize=True,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def floats(magnitude):
    return st.integers(-1000, 1000).map(lambda digits: digits * magnitude)


NAMES = st.sampled_from(
    ["cluster", "distance", "memberships", "order", "x1", "j", "k", "val", "a b", 'a"b', "a'b", "50%", "%s", "$1", "$$"]
) | st.text("aZ é名.;\\-{,}", min_size=1, max_size=20)
KINDS = [
    ("int2", st.integers(-3, 3)),
    ("int4", st.integers(-(2**31), 2**31 - 1)),
    ("int8", st.integers(-(2**63), 2**63 - 1)),
    ("numeric", st.decimals(-(10**6), 10**6, places=3)),
    ("float4", floats(0.125)),
    ("float8", floats(1e-100)),
    ("float8", floats(1e100)),
    ("float8", floats(1e-3).map(lambda offset: 1e9 + offset)),
    ("float8", floats(1e-12) | floats(1e12)),
    ("float8", floats(0.1) | st.sampled_from([float("nan"), float("inf"), -float("inf")])),
    ("boolean", st.booleans()),
    ("date", st.dates()),
    ("text", st.sampled_from(["a", "A", "", "it's", "%s", "NULL", '{"}', "\\"])),
]


@st.composite
def tables(draw):
    """Column names, their types, and rows among which some are repeated or incomplete."""
    names = draw(st.lists(NAMES, min_size=1, max_size=3, unique=True))
    types, cells = zip(*(draw(st.sampled_from(KINDS)) for _ in names), strict=True)
    rows = draw(st.lists(st.tuples(*cells), min_size=3, max_size=10))
    rows += draw(st.lists(st.sampled_from(rows), max_size=4))
    rows += draw(st.lists(st.tuples(*(st.none() | cell for cell in cells)), max_size=2))
    return names, types, rows


def fit_or_refusal(conn, algorithm, table, k, scale, missing, variant):
    """Check one example, and return the message that refused it, if any."""
    names, types, rows = table
    options = {"covariance": "diagonal"} if algorithm in ELLIPSOIDAL else {"metric": "cosine"}
    definitions = [sql.Identifier(name) + sql.SQL(f" {kind}") for name, kind in zip(names, types, strict=True)]
    with conn.transaction(force_rollback=True):
        conn.execute(sql.SQL("CREATE TABLE t ({})").format(sql.SQL(", ").join(definitions)))
        conn.cursor().executemany(f"INSERT INTO t VALUES ({', '.join(f'%s::{kind}' for kind in types)})", rows)
        before = inventory(conn)
        try:
            with conn.transaction():
                model = fit(
                    conn, "t", k, algorithm, columns=names, scale=scale, missing=missing, **options if variant else {}
                )
        except psycopg.Error as error:
            assert_deliberate(error)
            assert inventory(conn) == before
            return error.diag.message_primary
        assert len(model.rows("cluster")) == len(rows)
        assert_sound(model, "cluster")
        return None


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_most_fits_are_sound_and_the_rest_deliberately_refused(conn, algorithm):
    outcomes = []

    @examples(10)
    @given(
        table=tables(),
        k=st.sampled_from([2, 3, 1]),
        scale=st.sampled_from(["auto", "none", "minmax"]),
        missing=st.sampled_from(["skip", "mean"]),
        variant=st.booleans(),
    )
    def check(table, k, scale, missing, variant):
        outcomes.append(fit_or_refusal(conn, algorithm, table, k, scale, missing, variant))

    check()
    refusals = list(filter(None, outcomes))
    assert len(refusals) <= 0.4 * len(outcomes), refusals


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@examples(2)
@given(
    seed=st.integers(0, 1000),
    offsets=st.tuples(*[st.sampled_from([-1e6, 3.5, 0.0])] * 2),
    factors=st.tuples(*[st.sampled_from([1e-30, 1e40, 7.0])] * 2),
)
def test_shifting_scaling_and_reordering_keep_the_clusters(conn, algorithm, seed, offsets, factors):
    x, _ = blobs([25, 15, 10], 2, separation=7, seed=seed)
    with conn.transaction(force_rollback=True):
        plain = fit(conn, load_array(conn, "plain", x), 3, algorithm)
        moved = fit(conn, load_array(conn, "moved", (x + offsets) * factors), 3, algorithm)
        conn.execute("CREATE TABLE reordered AS SELECT * FROM plain ORDER BY x1")
        reordered = fit(conn, "reordered", 3, algorithm)

        assert moved.get("cluster").tolist() == reordered.get("cluster").tolist() == plain.get("cluster").tolist()
        assert_close(moved.centroids / factors - offsets, plain.centroids, 1e-3)
        assert_close(reordered.centroids, plain.centroids)


@pytest.mark.parametrize("algorithm", sorted(set(ALGORITHMS) - {"online_fuzzy"}))
def test_weight_two_equals_the_row_twice(conn, algorithm):
    x, _ = blobs([30, 20], 2, separation=4)
    weights = np.random.default_rng(0).integers(0, 4, len(x))
    options = {"centroids": x[:2], "method": "exact", "max_iter": 5}
    weighted = fit(conn, load_array(conn, "weighted", x, w=weights), 2, algorithm, weight="w", **options)
    repeated = fit(conn, load_array(conn, "repeated", np.repeat(x, weights, axis=0)), 2, algorithm, **options)
    for field in ("centroids", "objective", "w", "r", "center", "scale"):
        assert_close(getattr(weighted, field), getattr(repeated, field))
    assert_close(np.repeat(weighted.get("distance"), weights), repeated.get("distance"))
