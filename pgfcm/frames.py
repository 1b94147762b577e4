"""Data frames in and out, through narwhals. A frame becomes a Sheet, which is loaded as a file's is."""

import hashlib
import importlib.util
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import duckdb
import narwhals.stable.v2 as nw
from psycopg import sql

from pgfcm import calls, placing
from pgfcm.database import Database, Row
from pgfcm.errors import Error
from pgfcm.explaining import columns_of, given_names
from pgfcm.files import among, loading
from pgfcm.files.names import column_name
from pgfcm.files.sheet import Sheet, new_sheet
from pgfcm.files.typed import typed_columns
from pgfcm.model import Model
from pgfcm.results import Results

BACKENDS = ("pandas", "polars")
MARKER = "Loaded by pgfcm from a data frame, for its models. Its fingerprint is "  # the table's comment
# pandas' names for the kinds of categories that SQL has a type for.
TYPED_CATEGORIES = ("boolean", "integer", "floating", "decimal", "date", "datetime64", "timedelta64")

Frame = nw.DataFrame[Any]


@dataclass(frozen=True)
class LoadedFrame:
    """A frame as it was when it was fitted, and its copy in the database."""

    frame: Frame
    table: loading.Table
    comment: str

    def require_current(self, db: Database, info: Row) -> None:
        """Results for other rows must never be set beside these."""
        query = """SELECT to_regclass(%(source)s) = to_regclass(%(table)s)
                          AND obj_description(to_regclass(%(table)s), 'pg_class') = %(comment)s"""
        table = self.table.identifier.as_string(db.conn)
        if not db.value(query, {"source": info["source"], "table": table, "comment": self.comment}):
            raise Error(
                f'the model "{info["name"]}" has since been fitted on other rows',
                "Use the Model that the later fit returned, or predict(frame).",
            )


def as_frame(native: Any) -> Frame:
    if not nw.dependencies.is_into_dataframe(native):
        kind = type(native).__name__
        raise TypeError(f"expected a table's name or a data frame, not {kind}" + "; collect() it" * ("Lazy" in kind))
    try:
        return nw.from_native(native, eager_only=True)  # type: ignore[no-any-return]
    except nw.exceptions.DuplicateError as error:
        raise Error("the frame has several columns of one name", str(error)) from None


@contextmanager
def open_frame(frame: Frame) -> Iterator[Sheet]:
    """The frame's columns, in the order of its rows. Its index stays behind."""
    with new_sheet("the frame") as sheet:
        sheet.rows, sheet.has_types, sheet.in_memory = len(frame), True, True
        cells = [f"c{position}" for position in range(len(frame.columns))]
        try:
            sheet.db.execute(f"SET GLOBAL pandas_analyze_sample = {len(frame) + 1}")  # every object counts for a type
            sheet.db.register("cells", _readable(frame, cells))
            sheet.columns = typed_columns(sheet, map(column_name, frame.columns))
            yield sheet
        except duckdb.Error as error:
            raise Error(f"cannot read the frame: {str(error).splitlines()[0]}") from error


def _readable(frame: Frame, cells: list[str]) -> Any:
    """What DuckDB reads without pyarrow: pandas itself, and any other frame as an Arrow stream."""
    if not frame.implementation.is_pandas():
        frame = frame.rename(dict(zip(frame.columns, cells, strict=True)))
        untyped = [cell for cell, dtype in frame.schema.items() if dtype == nw.Unknown]  # such as only nulls
        return _ArrowStream(frame.with_columns(nw.col(*untyped).cast(nw.String)) if untyped else frame)
    native = frame.to_native().set_axis(cells, axis="columns")
    for cell, dtype in zip(cells, frame.schema.dtypes(), strict=True):
        column = native[cell]
        if column.dtype == "category":  # it is text, even if it is coded by numbers
            native[cell] = column.cat.rename_categories(str).astype("string")
        elif column.dtype == "float16":
            native[cell] = column.astype("float64")
        elif dtype == nw.Unknown and column.dtype.kind != "f":  # periods, ranges and the like have no type in SQL
            native[cell] = column.astype("string")
    return native


class _ArrowStream:
    def __init__(self, frame: Frame) -> None:
        self.__arrow_c_stream__ = frame.__arrow_c_stream__


def load(db: Database, native: Any, model: str | None, schema: str | None) -> LoadedFrame:
    """Keep a frame's rows in a table, which plots, summaries and refits read."""
    frame = as_frame(native).clone()  # the caller may go on to sort or change it
    with open_frame(frame) as sheet:
        cells = ", ".join(["row_number() OVER ()", *(column.cell for column in sheet.columns)])
        (total,) = sheet.db.execute(f"SELECT sum(row) FROM (SELECT hash({cells}) AS row FROM cells)").fetchall()[0]
        fingerprint = hashlib.sha256(repr([total, sheet.columns]).encode()).hexdigest()[:12]
        # Without a name, two frames never share a model, and one frame fitted again leaves no second copy.
        name = f"frame_{fingerprint}" if model is None else column_name(f"{model}_rows")
        try:
            table = loading.load(db, sheet, name, schema, marker=MARKER, remark=fingerprint)
        except loading.NameTakenError as error:
            raise Error(str(error), "The frame's rows would go there. Give the model another name.") from None
    return LoadedFrame(frame, table, MARKER + fingerprint)


def with_column_names(db: Database, options: Row) -> Row:
    """The options of a fit, with the table's names for the frame's columns, such as "0" for 0."""
    types = calls.require(db, "fit").types
    renamed = dict(options)
    for option, value in options.items():
        if value is not None and (option == "weight" or types.get(option) == "text[]"):
            names = [column_name(title) for title in ([value] if isinstance(value, str | int) else value)]
            renamed[option] = names[0] if option == "weight" else names
    return renamed


def drop_copy(db: Database, source: str) -> None:
    """Drop a table that holds a frame's rows, once no model is left that was fitted on it."""
    query = """SELECT FROM pg_class
               WHERE oid = to_regclass(%(source)s) AND pg_get_userbyid(relowner) = current_user
                 AND starts_with(obj_description(oid, 'pg_class'), %(marker)s)
                 AND NOT EXISTS (SELECT FROM pgfcm.models WHERE source = %(source)s)"""
    if db.execute(query, {"source": source, "marker": MARKER}).rowcount:
        db.execute(sql.SQL("DROP TABLE {}").format(db.relation(source)))


@contextmanager
def as_temporary_table(db: Database, native: Any, model: str | None) -> Iterator[str]:
    """The frame as a table for a function to read, with the categories of the model that it is given, if any."""
    frame, fitted = as_frame(native), Model(db, model) if model else None
    with open_frame(_decoded(frame, fitted) if fitted else frame) as sheet:
        rows = placing.as_fitted(sheet, fitted.columns) if fitted else sheet
        table = loading.load(db, rows, placing.temporary_name(), "pg_temp")
    yield table.identifier.as_string(db.conn)
    db.execute(sql.SQL("DROP TABLE {}").format(table.identifier))  # after an error, the rollback does it


def predict(db: Database, model: Model, native: Any) -> Any:
    frame = as_frame(native)
    with open_frame(_decoded(frame, model)) as sheet, placing.place_sheet(db, model, sheet) as results:
        columns = replace(results, names=given_names(model)).columns(db, results.outcomes)
    return beside(frame, columns).select(*columns).to_native()


def _decoded(frame: Frame, model: Model) -> Frame:
    """The frame with values in place of pandas' categories of numbers, booleans or times, where the model uses them."""
    if not frame.implementation.is_pandas():
        return frame
    native, used = frame.to_native().copy(deep=False), columns_of(model)
    for position, (title, column) in enumerate(frame.to_native().items()):
        is_coded = column.dtype == "category" and column.cat.categories.inferred_type in TYPED_CATEGORIES
        if is_coded and among(column_name(title), used):
            native.isetitem(position, column.astype(object).where(column.notna(), None))
    return as_frame(native)


def of_results(db: Database, results: Results, backend: str | None) -> Any:
    key = sql.SQL(", ").join(map(sql.Identifier, results.key))
    rows = db.execute(results.query(sql.SQL(", ").join([key, results.select_list()]))).fetchall()
    columns = {name: [row[place] for row in rows] for place, name in enumerate([*results.key, *results.fields()])}
    return new_frame(columns | {"cluster": [cluster or 0 for cluster in columns["cluster"]]}, backend)


def beside(frame: Frame, columns: Mapping[str, Any]) -> Frame:
    """The frame with more columns, matched by position. One of its own that has such a name gets a prefix."""
    if any(len(values) != len(frame) for values in columns.values()):
        raise Error("the model's table no longer has the frame's rows", "Fit again, or use predict(frame).")
    for name in columns.keys() & frame.columns:
        other = f"source_{name}"
        while other in frame.columns:
            other = f"source_{other}"
        frame = frame.rename({name: other})
    series = (nw.new_series(name, values, backend=frame.implementation) for name, values in columns.items())
    return frame.with_columns(one.fill_nan(None) if one.dtype.is_float() else one for one in series)


def new_frame(columns: Mapping[str, Any], backend: Any = None) -> Any:
    backend = backend or next(filter(importlib.util.find_spec, BACKENDS), None)
    if backend is None:
        raise Error("a data frame needs pandas or polars", "Run: pip install pandas")
    return nw.from_dict(columns, backend=backend).to_native()
