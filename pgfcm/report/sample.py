"""What the report shows of the rows: the sample that `pgfcm.project` draws, and the most ambiguous in it."""

import heapq
from dataclasses import dataclass

from psycopg import sql
from psycopg.types.json import Jsonb

from pgfcm.database import Database, Row
from pgfcm.model import Model
from pgfcm.results import is_from

AMBIGUOUS_ROWS = 10
CERTAIN = 0.99  # a membership that leaves no doubt worth showing
SHOWN_FEATURES = 5  # of an ambiguous row


@dataclass(frozen=True)
class Projection:
    """Rows and clusters on the same principal components."""

    features: list[str]
    points: list[Row]  # key, cluster, membership, coordinates
    clusters: list[Row]  # cluster, center, covariance
    components: list[Row]  # component, explained, loadings


def project(model: Model, max_rows: int) -> Projection:
    functions = (model.project, model.project_clusters, model.components)
    return Projection(model.features, *(function(dimensions=2, max_rows=max_rows) for function in functions))


def ambiguous(db: Database, model: Model, projection: Projection) -> list[Row]:
    """The rows of lowest membership: `cells` has their key and first features, and `memberships` all k."""
    fuzzy = [point for point in projection.points if point["membership"] < CERTAIN]
    keys = [point["key"] for point in heapq.nsmallest(AMBIGUOUS_ROWS, fuzzy, key=lambda point: point["membership"])]
    if not keys:
        return []
    key, features = list(keys[0]), projection.features
    if all(any(is_from(feature, name) for name in key) for feature in features):  # without a key, it is the whole row
        key, found = [], sql.SQL("SELECT jsonb_array_elements({}) AS cells").format(Jsonb(keys))
    else:
        source = db.relation(model.info["source"])
        types = db.columns(source)
        found = sql.SQL("""SELECT to_jsonb(source.*) AS cells FROM {} AS source
                           JOIN jsonb_to_recordset({}) AS wanted ({}) USING ({}) LIMIT 200""").format(
            source,
            Jsonb(keys),
            sql.SQL(", ").join(sql.Identifier(name) + sql.SQL(f" {types[name]}") for name in key),
            sql.SQL(", ").join(map(sql.Identifier, key)),
        )
    query = sql.SQL("""SELECT cells, placed.memberships FROM ({}) AS found, pgfcm.predict_row({}, cells) AS placed
                       ORDER BY placed.membership, cells LIMIT {}""").format(found, model.name, AMBIGUOUS_ROWS)
    # No other column is shown: the page may travel further than the table.
    names = [*key, *features[:SHOWN_FEATURES]]
    return [row | {"cells": {n: row["cells"][n] for n in names if n in row["cells"]}} for row in db.rows(query)]
