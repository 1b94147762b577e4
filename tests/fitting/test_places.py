"""The haversine metric."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import haversine_distances

from tests.fitting.harness import (
    Fitted,
    assert_close,
    assert_same_partition,
    assert_sound,
    column,
    fit,
    refused,
    said,
    value,
)
from tests.support import load_array

RADIUS = 6371.0088
FIJI_AND_LONDON = np.array([[-17, 179], [-17, 179.8], [-18, -179.8], [-18, -179], [51.5, -0.1], [51.6, 0.1]])


def load_places(conn, places, names=("lat", "lon"), table="t", **extra):
    conn.execute(f"DROP TABLE IF EXISTS {table}")
    load_array(conn, table, places, **extra)
    for number, name in enumerate(names, 1):
        conn.execute(f'ALTER TABLE {table} RENAME x{number} TO "{name}"')
    return table


def unit_vectors(places):
    lat, lon = np.radians(places).T
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


def places_of(points):
    x, y, z = points.T
    return np.degrees(np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]))


def scattered(centers, n, spread):
    labels = np.arange(n) % len(centers)
    return places_of(unit_vectors(centers)[labels] + np.random.default_rng(0).normal(0, spread, (n, 3))), labels


@pytest.mark.parametrize("algorithm", ["fcm", "kmeans"])
@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_the_date_line_divides_nothing(conn, algorithm, order):
    model = fit(conn, load_places(conn, FIJI_AND_LONDON[:, order], np.array(["lat", "lon"])[order]), 2, algorithm)
    assert model.options["metric"] == "haversine"
    assert model.get("cluster").tolist() == [1, 1, 1, 1, 2, 2]
    assert_allclose(np.abs(model.centroids[:, order]), [[17.5, 180], [51.55, 0]], atol=0.01)
    angles = haversine_distances(np.radians(FIJI_AND_LONDON), np.radians(model.centroids[:, order]))
    assert_allclose(model.get("distance"), RADIUS * angles.min(axis=1), rtol=1e-7)
    assert_allclose(model.predict(FIJI_AND_LONDON[2, order]).distance, model.get("distance")[2])
    assert_sound(model)


@pytest.mark.parametrize("n", [200, 6000])
def test_turning_the_globe_changes_no_cluster(conn, n):
    places, labels = scattered([[90, 0], [-90, 0], [0, 180], [40, 10], [-30, 100]], n, 0.03)
    for turn in 0, 170:
        turned = np.column_stack([places[:, 0], (places[:, 1] + turn + 180) % 360 - 180])
        assert_same_partition(fit(conn, load_places(conn, turned), 5, "kmeans").get("cluster"), labels)


def test_places_meters_apart_are_told_apart(conn):
    places, labels = scattered([[48.8 + 0.001 * i, 2.3] for i in range(8)], 5000, 1e-6)
    model = fit(conn, load_places(conn, places), 8)
    assert_same_partition(model.get("cluster"), labels)
    angles = haversine_distances(np.radians(places), np.radians(model.centroids))
    assert_allclose(model.get("distance"), RADIUS * angles.min(axis=1), atol=1e-6)


def test_a_centroid_is_the_direction_of_the_weighted_mean(conn):
    people = np.array([9, 1, 2, 0, 5, 3])
    model = fit(conn, load_places(conn, FIJI_AND_LONDON, people=people), 1, "kmeans", weight="people")
    assert_close(model.centroids, places_of(people[None] @ unit_vectors(FIJI_AND_LONDON)))


@pytest.mark.parametrize(
    ("names", "factor", "options", "metric"),
    [
        (("pickupLatitude", "pickupLng"), 1, {}, "haversine"),
        (("LAT", "LONG"), 1, {"scale": "none"}, "haversine"),
        (("a", "b"), 1, {"metric": "haversine"}, "haversine"),
        (("pickup_lat", "dropoff_lon"), 1, {}, "euclidean"),
        (("latency", "longest"), 1, {}, "euclidean"),
        (("lat", "lon"), 1000, {}, "euclidean"),
        (("lat", "lon"), 1, {"scale": "standard"}, "euclidean"),
        (("lat", "lon"), 1, {"algorithm": "gmm"}, "euclidean"),
    ],
)
def test_the_metric_is_chosen_by_names_and_ranges(conn, names, factor, options, metric):
    assert fit(conn, load_places(conn, FIJI_AND_LONDON * factor, names), 2, **options).options["metric"] == metric


def test_the_textbook_functions_and_refits_keep_to_their_metric(conn):
    load_places(conn, FIJI_AND_LONDON)
    for function in "pgfcm", "kmeans":
        assert Fitted(conn, value(conn, f"SELECT pgfcm.{function}('t', 2)")).options["metric"] == "euclidean"
    fit(conn, load_places(conn, FIJI_AND_LONDON * 1000), 2, name="plane")
    conn.execute("UPDATE t SET lat = lat / 1000, lon = lon / 1000; SELECT pgfcm.refit('plane')")
    assert Fitted(conn, "plane").options["metric"] == "euclidean"


def test_what_the_metric_cannot_take_is_refused(conn):
    fit(conn, load_places(conn, FIJI_AND_LONDON), 2, name="places")
    conn.execute("SELECT pgfcm.assign('places', 't', 'live', as_view => true); INSERT INTO t VALUES (7, 91, 5)")
    for call in "fit('t', 2)", "refit('places')", "assign('places', 't', 'out')", "partial_fit('places', 't')":
        with refused(conn, "row (7)", "lat is 91"):
            conn.execute(f"SELECT pgfcm.{call}")
    with refused(conn, "lon is 400"):
        Fitted(conn, "places").predict([0, 400])
    assert value(conn, "SELECT cluster FROM live WHERE id = 7") is None
    for options, reason in [
        ({"columns": ["lat"]}, "two numbers"),
        ({"scale": "minmax"}, "degrees"),
        ({"algorithm": "gmm"}, "haversine"),
    ]:
        with refused(conn, reason):
            fit(conn, "t", 2, metric="haversine", **options)


def test_missing_coordinates_are_skipped_or_filled_in(conn):
    load_places(conn, np.vstack([FIJI_AND_LONDON[:4], [[-17.5, np.nan], [np.inf, np.nan]]]))
    assert fit(conn, "t", 1).get("cluster").tolist() == [1, 1, 1, 1, None, None]
    model = fit(conn, "t", 1, missing="mean")
    assert model.get("cluster").tolist() == [1, 1, 1, 1, 1, None]
    assert model.get("distance")[4] == pytest.approx(model.predict([-17.5, None]).distance) == pytest.approx(0, abs=1)


def test_analyses_speak_in_degrees(conn):
    places, labels = scattered([[-17, 180], [52, 10]], 300, 0.01)
    model = fit(conn, load_places(conn, places), 2, "kmeans", centroids=[[-17, 170], [50, 0]])
    fiji = places[labels == 0] + [0, 360] * (places[labels == 0] < [-90, 0])
    described = conn.execute("SELECT mean, stddev FROM pgfcm.describe('t_kmeans') WHERE cluster = 1").fetchall()
    assert_allclose(np.array(described)[:, 0] % 360, fiji.mean(axis=0) % 360)
    assert_allclose(np.array(described)[:, 1], fiji.std(axis=0))
    assert_allclose(model.r[0], fiji.var(axis=0), rtol=0.02)
    assert column(conn, "SELECT summary FROM pgfcm.clusters('t_kmeans')")[0].startswith(
        f"around {-model.centroids[0, 0]:.2f} S"
    )
    assert value(conn, "SELECT k FROM pgfcm.choose_k('t', 2, 3) WHERE recommended") == 2
    assert value(conn, "SELECT value FROM pgfcm.evaluate('t_kmeans') WHERE metric = 'silhouette'") > 0.95
    assert value(conn, "SELECT count(*) FROM pgfcm.project('t_kmeans') WHERE cardinality(coordinates) = 2") == 300
    conn.execute("INSERT INTO t VALUES (301, -30, -170)")
    assert value(conn, "SELECT key FROM pgfcm.outliers('t_kmeans')") == {"id": 301}


def test_a_model_of_places_is_exported_and_learns_online(conn):
    model = fit(conn, load_places(conn, FIJI_AND_LONDON[:, ::-1], ("lon", "lat")), 2, "kmeans")
    conn.execute("SELECT pgfcm.import_model(pgfcm.export_model('t_kmeans'), 'copy')")
    assert Fitted(conn, "copy").predict([178, -20]) == model.predict([178, -20])
    conn.execute("SELECT pgfcm.partial_fit('copy', %s)", [load_places(conn, [[-22.5, 180]], table="more")])
    assert_allclose(np.abs(Fitted(conn, "copy").centroids[0]), [180, 18.5], atol=0.01)


def test_places_can_be_clustered_inside_a_query(conn):
    query = "SELECT cluster FROM pgfcm.fit_predict('{1,2,3,4,5,6}'::int[], %s::float8[], 2, metric => 'haversine')"
    assert column(conn, query, FIJI_AND_LONDON.tolist()) == [1, 1, 1, 1, 2, 2]


@pytest.mark.parametrize("longitudes", ["lon", "lon + 360 * (lon < 0)::int"])
def test_a_profile_takes_longitudes_around_their_centroid(conn, longitudes):
    fit(conn, load_places(conn, FIJI_AND_LONDON + np.array([0, 0.1])), 2, "kmeans")
    conn.execute(f"UPDATE t SET lon = {longitudes}")
    query = "SELECT median, mean, typical::float8 FROM pgfcm.profile('t_kmeans', '{lon}')"
    assert_allclose(conn.execute(query).fetchall(), [[-179.9, -179.9, -180], [0.1, 0.1, 0.1]])


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_drift_sees_places_move_and_not_how_longitudes_are_written(conn, order):
    places = np.column_stack([np.arange(200) % 7 - 17, np.resize([179.5, 180, -179.9, -179.5], 200)])
    fit(conn, load_places(conn, places[:, order], np.array(["lat", "lon"])[order]), 1, "kmeans")
    drifted = "SELECT feature FROM pgfcm.drift('t_kmeans') WHERE drifted"
    for rewritten in "CASE lon WHEN 180 THEN -180 ELSE lon END", "lon + 360 * (lon < 0)::int":
        conn.execute(f"UPDATE t SET lon = {rewritten}")
        assert column(conn, drifted) == []
    conn.execute("UPDATE t SET lon = lon + 1")
    assert column(conn, drifted) == ["lon"]


@pytest.mark.parametrize(
    ("options", "is_told"), [({}, True), ({"weight": "parcels"}, False), ({"metric": "euclidean"}, False)]
)
def test_places_among_other_features_are_said_to_be_plain_numbers(conn, notices, options, is_told):
    fit(conn, load_places(conn, FIJI_AND_LONDON, parcels=np.arange(1, 7)), 1, "kmeans", **options)
    assert ("columns => ARRAY['lat', 'lon']" in said(notices)) == is_told
