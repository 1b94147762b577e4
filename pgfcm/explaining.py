"""What the terminal, a notebook and the report all say of a model's columns and clusters."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pgfcm.database import Row

if TYPE_CHECKING:
    from pgfcm.model import Model


def columns_of(model: Model) -> dict[str, str]:
    """The kind of each column that the model uses."""
    return {row["column_name"]: row["kind"] for row in model.columns}


def named_clusters(model: Model, text_column: str | None = None) -> list[Row]:
    """The rows of `pgfcm.clusters`, each with its `name` if it was given one, and with a text column its `terms`."""
    names = {row["cluster"]: row["name"] for row in model.names}
    terms = {row["cluster"]: row["terms"] for row in model.topics(text_column)} if text_column else {}
    return [
        row
        | {"name": None if names[row["cluster"]] == row["summary"] else names[row["cluster"]]}
        | ({"terms": terms[row["cluster"]]} if terms else {})
        for row in model.clusters()
    ]


def description(cluster: Row) -> str:
    """A cluster in a few words: its topic if it has one, or else its summary."""
    return ", ".join(cluster.get("terms", [])) or str(cluster["summary"])


def cluster_table(clusters: list[Row]) -> dict[str, list[str]]:
    """The rows of `named_clusters` as a reader sees them, by column."""
    names = [row["name"] or "" for row in clusters]
    return {
        "cluster": [str(row["cluster"]) for row in clusters],
        "rows": [f"{row['size']:,.0f}" for row in clusters],
        "share": [f"{row['share']:.1%}" for row in clusters],
        **({"name": names} if any(names) else {}),
        "topic" if "terms" in clusters[0] else "summary": list(map(description, clusters)),
    }


def given_names(model: Model) -> list[str]:
    """Every cluster's name or summary, in order; nothing if none has a name."""
    clusters = named_clusters(model)
    return [row["name"] or row["summary"] for row in clusters] if any(row["name"] for row in clusters) else []
