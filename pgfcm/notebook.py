"""How rows and models show themselves in a notebook."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

from pgfcm.database import Row
from pgfcm.explaining import cluster_table
from pgfcm.formatting import counted, readable

MOST_ROWS = 60
MOST_ELEMENTS = 8  # of an array in a cell


class Rows(list[Row]):
    """The rows of a SQL function or view: a list of dictionaries that a notebook shows as a table."""

    def to_frame(self, backend: str | None = None) -> Any:
        """A data frame of "pandas" or "polars"; by default, of the first that is installed."""
        from pgfcm import frames

        return frames.new_frame({name: [row[name] for row in self] for name in (self[0] if self else ())}, backend)

    def _repr_html_(self) -> str | None:
        if not self:
            return None
        caption = f"The first {MOST_ROWS} of {len(self):,} rows" if len(self) > MOST_ROWS else ""
        return _table(caption, self[0], (row.values() for row in self[:MOST_ROWS]))


def model_html(info: Row, features: Sequence[str], clusters: list[Row]) -> str:
    heading = f"{counted(info['k'], 'cluster')} of {counted(info['n'] or 0, 'row')} by {info['algorithm']}"
    heading += f", on {_text(list(features))}"
    heading += "" if info["converged"] else ". It has not converged"
    cells = cluster_table(clusters)
    table = _table("", cells, zip(*cells.values(), strict=True))
    return f"<p><b>{escape(info['name'])}</b>: {escape(heading)}.</p>{table}"


def _table(caption: str, titles: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    head = "".join(f"<th>{escape(title)}</th>" for title in titles)
    body = "".join(f"<tr>{''.join(f'<td>{escape(_text(cell))}</td>' for cell in row)}</tr>" for row in rows)
    caption = caption and f"<caption>{caption}</caption>"
    return f"<table>{caption}<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def _text(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value[:MOST_ELEMENTS])) + (", …" if len(value) > MOST_ELEMENTS else "")
    return readable(value) if isinstance(value, float | None) else str(value)
