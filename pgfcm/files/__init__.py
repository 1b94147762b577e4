"""Files in and out. DuckDB parses and writes them, and COPY carries the rows to and from PostgreSQL.

    reading, header, columns, typed -> Sheet -> loading, encoding        a file becomes a table
    Sheet + results -> writing, workbook, output                        the rows and their clusters become a file

Importing this package is free; its modules load the file libraries.
"""

from collections.abc import Collection
from dataclasses import dataclass, field

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
INPUT_SUFFIXES = (*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, ".parquet", ".gz")
OUTPUT_SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx")


@dataclass(frozen=True)
class ReadOptions:
    """What the user has said about a file. None means: work it out."""

    delimiter: str | None = None
    decimal: str | None = None
    header: int | None = None  # the header's line, from 1; 0 when there is none
    encoding: str = "utf-8-sig"
    sheet: str | None = None
    na: list[str] = field(default_factory=list)
    text: list[str] = field(default_factory=list)
    # A column that will not be a feature may hold anything.
    used: list[str] | None = None
    unused: list[str] = field(default_factory=list)

    def may_be_feature(self, column: str) -> bool:
        if self.used is not None:
            return among(column, self.used)
        return not among(column, self.unused)


def among(name: str, names: Collection[str]) -> bool:
    """Column names match in any letter case, as they do in SQL's `columns`."""
    return name.casefold() in {other.casefold() for other in names}


def spelling(name: str, names: Collection[str]) -> str:
    """The one of `names` that is meant: the same, or else in another letter case. Without one, the name itself."""
    return name if name in names else next((other for other in names if among(name, [other])), name)
