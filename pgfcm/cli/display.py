"""Results, which go to standard output."""

import json
import shutil
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from pgfcm.cli.terminal import printable
from pgfcm.database import Row, strict_json
from pgfcm.explaining import cluster_table, columns_of, named_clusters
from pgfcm.formatting import alike
from pgfcm.model import Model

MOST_ROWS = 40  # of centroid values; a wider model is for --json and SQL
LONGEST_EXAMPLE = 80  # characters
EPOCH = datetime(1970, 1, 1)


def show_json(value: object) -> None:
    print(json.dumps(strict_json(value), indent=2))


def show_table(titles: Sequence[str], rows: Iterable[Sequence[object]], left: Iterable[int] = ()) -> None:
    """Columns are aligned to the right, except those at the positions `left`."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for position, title in enumerate(titles):
        table.add_column(Text(printable(title)), justify="left" if position in left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text("" if cell is None else printable(str(cell))) for cell in row))
    Console(width=_width()).print(table)


def _width() -> int:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else 200


def show_model(model: Model, as_json: bool = False, text_column: str | None = None) -> None:
    features = model.features
    clusters = named_clusters(model, text_column)
    if as_json:
        show_json({**model.info, "features": features, "clusters": clusters})
        return
    table = cluster_table(clusters)
    if text_column:
        table["example"] = _example_texts(model, text_column, len(clusters))
    print()
    show_table(list(table), zip(*table.values(), strict=True), left=range(3, len(table)))
    print()

    kinds = columns_of(model)
    embeddings = [name for name, kind in kinds.items() if kind == "embedding"]
    elements = {f"{name}[{place}]" for name in embeddings for place in range(1, len(features) + 1)} - kinds.keys()
    values = zip(features, zip(*(row["centroid"] for row in clusters), strict=True), strict=True)
    written = {name: _written(kinds.get(name), column) for name, column in values if name not in elements}
    if written:
        _show_centroids(clusters, list(written), list(written.values()))
    elif not text_column:
        print("With --topics COLUMN, a column of texts says what each cluster is about.")


def _example_texts(model: Model, text_column: str, k: int) -> list[str]:
    from pgfcm.source import Source

    with model.open() as (db, model):
        source, exemplars = Source(db, model), model.exemplars(1)
        column = source.spelling(text_column)
        found = source.rows([row["key"] for row in exemplars], [column])
    texts = {exemplar["cluster"]: row[column] for exemplar, row in zip(exemplars, found, strict=True)}
    return [" ".join((texts.get(cluster) or "").split())[:LONGEST_EXAMPLE] for cluster in range(1, k + 1)]


def _written(kind: str | None, values: Sequence[float]) -> list[str]:
    """A feature's values with the same decimals, or as times."""
    if kind == "timestamp":
        times = [EPOCH + timedelta(seconds=round(value)) for value in values]
        return [str(time.date() if max(times) - min(times) > timedelta(weeks=1) else time) for time in times]
    return [str(timedelta(seconds=round(value))) for value in values] if kind == "interval" else alike(values)


def _show_centroids(clusters: list[Row], features: list[str], by_feature: list[list[str]]) -> None:
    """The table grows downwards, along the longer of its two sides."""
    numbers = [str(row["cluster"]) for row in clusters]
    if len(features) >= len(clusters):
        titles = ["centroid of cluster", *numbers]
        rows = [[name, *values] for name, values in zip(features, by_feature, strict=True)]
    else:
        titles = ["centroid", *features]
        rows = [list(row) for row in zip(numbers, *by_feature, strict=True)]
    shown, fitting = rows[:MOST_ROWS], len(titles)
    widths = [max(map(len, column)) + 2 for column in zip(titles, *shown, strict=True)]
    while fitting > 2 and sum(widths[:fitting]) > _width():
        fitting -= 1
    show_table(titles[:fitting], [row[:fitting] for row in shown], left=[0])
    if len(shown) < len(rows) or fitting < len(titles):
        print("This is part of the centroids; --json prints them all.")
