"""Rows on their way between a file and the database."""

import glob
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import duckdb

from pgfcm.errors import Error

MOST_COLUMNS = 1599  # PostgreSQL's limit, less the column that numbers the rows
MOST_NUMBERS = 1016  # that fit in a row beside that column


@dataclass(frozen=True)
class Column:
    """One column, as DuckDB expressions over the view `cells`."""

    name: str
    type: str  # in PostgreSQL
    cell: str  # as the file has it
    value: str  # as PostgreSQL reads it


@dataclass
class Sheet:
    """A DuckDB database whose view `cells` has the rows of a file or a data frame."""

    db: duckdb.DuckDBPyConnection
    scratch: Path
    name: str = ""
    columns: list[Column] = field(default_factory=list)
    has_types: bool = False  # else every cell is text
    plain: dict[str, str] = field(default_factory=dict)  # by cell, the types that took no patterns to find
    in_memory: bool = False  # as a data frame is
    rows: int = 0  # of data; a row of totals may follow them
    delimiter: str = ","
    decimal: str = "."
    notes: list[str] = field(default_factory=list)  # choices that the user should hear about

    @property
    def data(self) -> str:
        """The rows of data, for a FROM clause."""
        return f"(FROM cells LIMIT {self.rows}) AS cells"

    def too_wide(self) -> Error:
        return Error(
            f"{self.name} has {len(self.columns):,} columns, and a row of PostgreSQL holds about 1,000 numbers",
            "Leave columns out, or put the features in one column of lists, in a Parquet file or a data frame.",
        )

    def limit_memory(self, whole_row_groups: bool = False) -> None:
        """DuckDB keeps what it has read until it meets its limit. It needs room for a few thousand rows."""
        self.db.execute(f"SET memory_limit = '{2000 if whole_row_groups else 128 + len(self.columns)}MB'")


@contextmanager
def new_sheet(name: str) -> Iterator[Sheet]:
    with tempfile.TemporaryDirectory(prefix="pgfcm-") as scratch:
        # With more threads, DuckDB would gather a file's rows in memory to keep them in order.
        settings = {"threads": "1", "temp_directory": scratch, "autoinstall_known_extensions": "false"}
        with duckdb.connect(config={**settings}) as db:
            # In a notebook without widgets the bar is off, and setting it is an error.
            if db.execute("SELECT current_setting('enable_progress_bar')").fetchall()[0][0]:
                db.execute("SET enable_progress_bar = false")
            # It makes a join of each IN list, which takes minutes on hundreds of columns.
            db.execute("SET disabled_optimizers = 'in_clause'")
            try:
                yield Sheet(db, Path(scratch), name)
            except RuntimeError as error:
                if str(error) == "Query interrupted":  # how DuckDB reports Ctrl-C
                    raise KeyboardInterrupt from None
                raise


def literal(text: object) -> str:
    """A DuckDB string. Views and COPY take no parameters."""
    return "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def read_csv(path: Path, cells: Iterable[str], delimiter: str = ",", options: str = "") -> str:
    """The DuckDB call that reads a headerless file, in order, into text columns of these names."""
    columns = ", ".join(f"{cell}: 'VARCHAR'" for cell in cells)
    return f"""read_csv({literal(glob.escape(str(path)))}, auto_detect = false, header = false, columns = {{{columns}}},
        delim = {literal(delimiter)}, quote = '"', escape = '"', new_line = '\\n', null_padding = true,
        parallel = false, hive_partitioning = false {options and ", " + options})"""
