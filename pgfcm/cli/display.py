"""Results, which go to standard output."""

import json
import shutil
import sys
from collections.abc import Iterable, Sequence

from pgfcm.calls import strict_json
from pgfcm.cli.terminal import printable
from pgfcm.formatting import alike
from pgfcm.model import Model

MOST_ROWS = 40  # of centroid values; a wider model is for --json and SQL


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


def show_model(model: Model, as_json: bool = False) -> None:
    clusters, features = model.clusters(), model.features
    if as_json:
        show_json({**model.info, "features": features, "clusters": clusters})
        return
    print()
    sizes = [(row["cluster"], f"{row['size']:,.0f}", f"{row['share']:.1%}", row["summary"]) for row in clusters]
    show_table(["cluster", "rows", "share", "summary"], sizes, left=[3])
    print()

    # A feature's values share their decimals. The table grows downwards, along the longer of its two sides.
    by_feature = [alike(values) for values in zip(*(row["centroid"] for row in clusters), strict=True)]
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
