"""The top of the report: who is in each segment, against everyone."""

import heapq
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from pgfcm.database import Row
from pgfcm.explaining import description, named_clusters
from pgfcm.model import Model
from pgfcm.source import Source

MOST_SEGMENTS = 60  # that are described
MOST_COLUMNS = 40  # of the fit's, in the comparison
LEAST_PROFILED_ROWS = 20_000  # a table of this size gets exact medians, however few rows are plotted
TRAITS = 4  # of a segment
NOTABLE = 0.2  # standard deviations
UNPROFILED = ("embedding", "latitude", "longitude")  # kinds of column that the plot shows better
EXAMPLES = 3
EXAMPLE_TRAITS = 3


@dataclass(frozen=True)
class Column:
    """A column's rows of `pgfcm.profile`, by cluster."""

    name: str
    is_fitted: bool
    cells: dict[int, Row]

    @property
    def everyone(self) -> str:
        return str(next(iter(self.cells.values()))["overall_typical"] or "")

    @property
    def contrast(self) -> float:
        return float(max(abs(cell["deviation"] or 0) for cell in self.cells.values()))

    def written(self, value: object) -> str:
        """A row's value in the manner of the typical ones."""
        if not isinstance(value, int | float):
            return plain(value)
        if self.everyone.endswith("% yes"):
            return "yes" if value else "no"
        typicals = [cell["typical"] or "" for cell in self.cells.values()]
        decimals = max(len("".join(re.findall(r"\.(\d+)", typical)[:1])) for typical in typicals)
        if abs(value) < 100:
            return f"{value:.{max(3, decimals + len(str(int(abs(value)))))}g}"
        is_year = re.fullmatch(r"\d{4}", self.everyone)
        return f"{round(value, decimals if abs(value) < 1000 else 0):{'' if is_year else ','}.15g}"


@dataclass(frozen=True)
class Segment:
    cluster: Row  # of `named_clusters`
    title: str
    traits: list[Row]  # of `pgfcm.profile`
    examples: list[dict[str, str]]


def plain(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, str) and re.match(r"\d{4}-\d\d-\d\dT\d\d:", value):  # a time in JSON
        return value.replace("T", " ", 1)
    return "" if value is None else str(value)


def comparison(model: Model, source: Source, outside: Sequence[str], max_rows: int) -> list[Column]:
    """The model's columns and then the outside ones. A file has no columns to keep back, so by default it shows all."""
    fitted = [name for name, kind in source.kinds.items() if kind not in UNPROFILED]
    asked = list(dict.fromkeys([*fitted, *map(source.spelling, outside)]))
    by_name: dict[str, dict[int, Row]] = defaultdict(dict)
    for row in model.profile(None if source.is_file and not outside else asked, max(max_rows, LEAST_PROFILED_ROWS)):
        by_name[row["column_name"]][row["cluster"]] = row
    columns = [Column(name, name in source.kinds or name not in source.types, cells) for name, cells in by_name.items()]
    columns = [column for column in columns if source.kinds.get(column.name) not in UNPROFILED]
    # A column with one value throughout says nothing.
    columns = [c for c in columns if c.contrast > 0 or len(c.cells) == 1 or (outside and not c.is_fitted)]
    telling = heapq.nlargest(MOST_COLUMNS, (c for c in columns if c.is_fitted), key=lambda column: column.contrast)
    return [column for column in columns if column in telling or not column.is_fitted]


def segments(model: Model, source: Source, columns: list[Column], text_column: str | None) -> list[Segment]:
    clusters = named_clusters(model, text_column)
    exemplars = [row for row in model.exemplars(EXAMPLES) if row["cluster"] <= MOST_SEGMENTS]
    leading = source.identifiers(exemplars[0]["key"]) + ([source.spelling(text_column)] if text_column else [])
    leading += [name for name, kind in source.kinds.items() if kind in ("latitude", "longitude")]
    traits = {row["cluster"]: _traits(columns, row["cluster"]) for row in clusters}
    whole = {column.name: column for column in columns if column.name in source.types}  # no elements of arrays
    found = source.rows([row["key"] for row in exemplars], [*leading, *whole])
    examples = defaultdict(list)
    for exemplar, row in zip(exemplars, found, strict=True):
        telling = [trait["column_name"] for trait in traits[exemplar["cluster"]]] + list(whole)
        shown = [name for name in dict.fromkeys(telling) if name in whole and name not in leading]
        examples[exemplar["cluster"]].append(
            {name: plain(row[name]) for name in leading}
            | {name: whole[name].written(row[name]) for name in shown[: 0 if text_column else EXAMPLE_TRAITS]}
        )
    return [
        Segment(row, row["name"] or description(row), traits[row["cluster"]], examples[row["cluster"]])
        for row in clusters
    ]


def _traits(columns: list[Column], cluster: int) -> list[Row]:
    """Where a cluster differs most from everyone, among the columns whose typical value shows that."""
    cells = (column.cells[cluster] for column in columns)
    notable = [c for c in cells if abs(c["deviation"] or 0) >= NOTABLE and c["typical"] != c["overall_typical"]]
    return heapq.nlargest(TRAITS, notable, key=lambda cell: abs(cell["deviation"]))
