"""Gathers what the page says, and fills in its template."""

import heapq
from collections import defaultdict

import jinja2

from pgfcm import __version__
from pgfcm.database import Database, Row
from pgfcm.formatting import alike, readable
from pgfcm.model import Model
from pgfcm.report import plots, sample

PROFILE_FEATURES = 10
PROFILE_CLUSTERS = 60
INDICES = {
    "accuracy": ("Accuracy", "share of rows in their class's cluster"),
    "ari": ("Adjusted Rand", "agreement with the classes; 0 is chance, 1 exact"),
    "nmi": ("Mutual information", "shared with the classes, from 0 to 1"),
    "silhouette": ("Silhouette", "above 0.5 is clear structure, below 0.25 weak"),
    "calinski_harabasz": ("Calinski-Harabasz", "spread between over spread within; higher is better"),
    "davies_bouldin": ("Davies-Bouldin", "likeness to the nearest cluster; lower is better"),
    "xie_beni": ("Xie-Beni", "compactness over separation; lower is better"),
    "partition_coefficient": ("Partition coefficient", "1 is crisp, 1/k wholly fuzzy"),
    "partition_entropy": ("Partition entropy", "0 is crisp; lower is better"),
    "bic": ("BIC", "misfit plus complexity; lower is better"),
}


def render(db: Database, model: Model, label: str | None, max_rows: int) -> str:
    projection = sample.project(model, max_rows)
    info, history = model.info, model.history
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pgfcm.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"color": plots.color, "count": "{:,.0f}".format, "percent": "{:.1%}".format}
    environment.filters["readable"] = readable
    return environment.get_template("page.html").render(
        version=__version__,
        model=info,
        features=projection.features,
        sampled=len(projection.points),
        has_ellipses=len(projection.components) > 1 and any(row["covariance"] for row in projection.clusters),
        is_fuzzy=any(point["membership"] < 1 for point in projection.points),
        clusters=model.clusters(),
        profiles=_profiles(model.describe(max_rows=max_rows)),
        ambiguous=sample.ambiguous(db, model, projection),
        indices=_indices(model.evaluate(label, max_rows)),
        label=label,
        has_sample_steps=len({step["n"] for step in history}) > 1,
        clusters_svg=plots.clusters_svg(projection),
        convergence_svg=plots.convergence_svg(history, info["options"].get("eps")),
    )


def _profiles(described: list[Row]) -> dict[int, list[Row]]:
    """For each cluster its most telling features, each with a `bar` from -1 to 1 on a scale that all share."""
    described = [row for row in described if row["deviation"] is not None]
    longest = max([1, *(abs(row["deviation"]) for row in described)])
    by_feature, by_cluster = defaultdict(list), defaultdict(list)
    for row in described:
        by_feature[row["feature"]].append(row)
    for rows in by_feature.values():
        overall, *means = alike([rows[0]["overall_mean"], *(row["mean"] for row in rows)])
        for row, mean in zip(rows, means, strict=True):
            by_cluster[row["cluster"]].append(
                row | {"mean": mean, "overall": overall, "bar": row["deviation"] / longest}
            )
    # With few features every cluster lists them all, in one order, which makes the clusters easy to compare.
    return {
        cluster: rows
        if len(rows) <= PROFILE_FEATURES
        else heapq.nlargest(PROFILE_FEATURES, rows, key=lambda row: abs(row["deviation"]))
        for cluster, rows in sorted(by_cluster.items())[:PROFILE_CLUSTERS]
    }


def _indices(values: dict[str, float]) -> list[tuple[str, str, float]]:
    return [(*words, values[metric]) for metric, words in INDICES.items() if values.get(metric) is not None]
