"""The sample that `pgfcm.project` draws, placed for a plot, and the most ambiguous rows in it."""

import heapq
import math
from dataclasses import dataclass, replace

from psycopg import sql

from pgfcm.database import Row
from pgfcm.model import Model
from pgfcm.report.segments import plain
from pgfcm.source import Source

AMBIGUOUS_ROWS = 10
CERTAIN = 0.99  # a membership that leaves no doubt worth showing
SHOWN_FEATURES = 5  # of an ambiguous row


@dataclass(frozen=True)
class Projection:
    """Rows and clusters on the same principal components or, on a map, by longitude and latitude."""

    features: list[str]  # none if they are an embedding's, which tell a reader nothing
    points: list[Row]  # key, cluster, membership, coordinates
    clusters: list[Row]  # cluster, center, covariance
    components: list[Row]  # component, explained, loadings
    is_map: bool = False


def project(model: Model, source: Source, max_rows: int) -> Projection:
    features = [] if "embedding" in source.kinds.values() else model.features
    functions = (model.project, model.project_clusters, model.components)
    points, clusters, components = (function(dimensions=2, max_rows=max_rows) for function in functions)
    projection = Projection(features, points, clusters, components)
    is_map = model.info["options"].get("metric") == "haversine"
    return _on_map(projection, source, model) if is_map else projection


def _on_map(projection: Projection, source: Source, model: Model) -> Projection:
    rows = source.rows([point["key"] for point in projection.points], list(source.kinds))
    places = [[x for cell in row.values() for x in (cell if isinstance(cell, list) else [cell])] for row in rows]
    found = [(point, place) for point, place in zip(projection.points, places, strict=True) if None not in place]
    lat = int(next(iter(source.kinds.values())) == "longitude")  # the latitude's position in a place
    west = _western_edge([place[1 - lat] for _, place in found])

    def placed(place: list[float]) -> list[float]:
        return [place[1 - lat] - 360 * ((place[1 - lat] - west) // 360), place[lat]]

    return replace(
        projection,
        points=[point | {"coordinates": placed(place)} for point, place in found],
        clusters=[row | {"center": placed(row["centroid"]), "covariance": None} for row in model.clusters()],
        is_map=True,
    )


def _western_edge(longitudes: list[float]) -> float:
    """The map is cut in the widest stretch without a point, so that a place across the date line stays whole."""
    ordered = sorted(longitude % 360 for longitude in longitudes) or [0]
    west, east = max(zip(ordered, [*ordered[1:], ordered[0] + 360], strict=True), key=lambda ends: ends[1] - ends[0])
    return math.remainder(east, 360) - (east - west) / 2


def ambiguous(model: Model, source: Source, projection: Projection, text_column: str | None) -> list[Row]:
    """The rows of lowest membership: `cells` has what identifies them and their first features, `memberships` all k."""
    fuzzy = [point for point in projection.points if point["membership"] < CERTAIN]
    keys = [point["key"] for point in heapq.nsmallest(AMBIGUOUS_ROWS, fuzzy, key=lambda point: point["membership"])]
    if not keys:
        return []
    features = [name for name, kind in source.kinds.items() if kind not in ("array", "embedding")]
    names = source.identifiers(keys[0]) + ([source.spelling(text_column)] if text_column else features[:SHOWN_FEATURES])
    query = sql.SQL("""SELECT cells, placed.memberships FROM ({}) AS found, pgfcm.predict_row({}, cells) AS placed
                       ORDER BY place""").format(source.rows_sql(keys, [*names, *source.kinds]), model.name)
    return [row | {"cells": {name: plain(row["cells"][name]) for name in names}} for row in source.db.rows(query)]
