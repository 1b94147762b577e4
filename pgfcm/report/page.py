"""Gathers what the page says, and fills in its template."""

from collections.abc import Sequence

import jinja2
from psycopg import sql

from pgfcm import __version__
from pgfcm.database import Database, Row
from pgfcm.formatting import readable
from pgfcm.model import Model
from pgfcm.report import plots, sample, segments
from pgfcm.source import Source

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


def render(
    db: Database, model: Model, label: str | None, max_rows: int, outside: Sequence[str], text_column: str | None
) -> str:
    source = Source(db, model)
    projection = sample.project(model, source, max_rows)
    columns = segments.comparison(model, source, outside, max_rows)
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
        kinds=source.kinds,
        skipped=_skipped_rows(db, info),
        groups=model.separation()[0]["groups"],
        out_of_frame=len(projection.points) - len(plots.in_frame(projection)),
        is_map=projection.is_map,
        sampled=len(projection.points),
        has_ellipses=len(projection.components) > 1 and any(row["covariance"] for row in projection.clusters),
        is_fuzzy=any(point["membership"] < 1 for point in projection.points),
        segments=segments.segments(model, source, columns, text_column),
        most_segments=segments.MOST_SEGMENTS,
        columns=columns,
        profiled=max(max_rows, segments.LEAST_PROFILED_ROWS),
        text_column=text_column,
        ambiguous=sample.ambiguous(model, source, projection, text_column),
        indices=_indices(model.evaluate(label, max_rows)),
        label=label,
        has_sample_steps=len({step["n"] for step in history}) > 1,
        clusters_svg=plots.clusters_svg(projection),
        convergence_svg=plots.convergence_svg(history, info["options"].get("eps")),
    )


def _skipped_rows(db: Database, info: Row) -> int:
    """How many rows got no cluster, if there is a result table of one's own to tell."""
    if info["owner"] != db.value("SELECT current_user") or not db.value("SELECT to_regclass(%s)", [info["result"]]):
        return 0
    return int(db.value(sql.SQL("SELECT count(*) FROM {} WHERE cluster IS NULL").format(db.relation(info["result"]))))


def _indices(values: dict[str, float]) -> list[tuple[str, str, float]]:
    return [(*words, values[metric]) for metric, words in INDICES.items() if values.get(metric) is not None]
