"""Calls any public SQL function. Their names, arguments and defaults come from the database, and only from there."""

from collections.abc import Mapping
from contextlib import ExitStack
from numbers import Real
from typing import Any, NamedTuple

from psycopg import sql

from pgfcm.database import Connectable, Database, connect, json_text
from pgfcm.errors import Error
from pgfcm.notebook import Rows


class Function(NamedTuple):
    types: dict[str, str]  # of each argument, in order
    required: list[str]  # the arguments that have no default
    returns_rows: bool


def call(conn: Connectable, function: str, /, *arguments: Any, **named: Any) -> Any:
    """Call `pgfcm.<function>`, and return its value or its rows. A data frame may stand for a table that it reads.

    An argument of None leaves the function's default, if it has one.
    """
    with connect(conn) as db, ExitStack() as stack:
        types, required, returns_rows = require(db, function)
        if len(arguments) > len(types):
            raise TypeError(f"{function}() takes at most {len(types)} arguments")
        given = dict(zip(types, arguments, strict=False))
        for name, value in named.items():
            if name in given or name not in types:
                problem = "multiple values for" if name in given else "an unexpected keyword"
                raise TypeError(f"{function}() got {problem} argument {name!r}")
            given[name] = value
        given = {name: value for name, value in given.items() if value is not None or name in required}
        for name, value in given.items():
            if types[name] == "regclass" and not isinstance(value, str | None):
                from pgfcm import frames

                given[name] = stack.enter_context(frames.as_temporary_table(db, value, given.get("model")))
        fields = [sql.Identifier(name) + sql.SQL(f" => %s{_cast(v, types[name])}") for name, v in given.items()]
        query = sql.SQL("SELECT * FROM pgfcm.{}({})").format(sql.Identifier(function), sql.SQL(", ").join(fields))
        rows = Rows(db.rows(query, [_adapted(value, types[name]) for name, value in given.items()]))
        if returns_rows:
            return rows
        return rows[0][function] if rows[0][function] != "" else None  # void arrives as an empty string


def find(db: Database, function: str) -> Function | None:
    """A public function. Of several with one name, the one with the most arguments, or the one for plain arrays."""
    query = """SELECT coalesce(proargnames[:pronargs], '{}'), ARRAY(SELECT unnest(proargtypes)::regtype::text),
                      pronargs - pronargdefaults, proretset OR prorettype = 'record'::regtype
               FROM pg_proc
               WHERE pronamespace = to_regnamespace('pgfcm')::oid AND proname = %s AND NOT starts_with(proname, '_')
               ORDER BY pronargs DESC, 'float8[]'::regtype::oid = ANY (proargtypes) DESC"""
    for names, types, required, returns_rows in db.execute(query, [function]):
        return Function(dict(zip(names, types, strict=True)), names[:required], returns_rows)
    return None


def require(db: Database, function: str) -> Function:
    if found := find(db, function):
        return found
    raise Error(f"this database has no function pgfcm.{function}", "Is pgfcm installed there, and up to date?")


def _cast(value: Any, type: str) -> str:
    """Values go as untyped text where they can, and an argument that takes any array needs to know which."""
    if type == "anyarray":
        return "::text[]" if any(isinstance(item, str) for item in value) else ""
    return f"::{type}" if type.endswith("[]") else ""


def _adapted(value: Any, type: str) -> Any:
    if value is None:
        return None
    if type == "jsonb" and isinstance(value, Mapping):
        return json_text(value)
    if type == "double precision[]":
        import numpy as np

        return np.asarray(value, dtype=float).tolist()
    if type.endswith("[]") or type == "anyarray":
        return [value] if isinstance(value, str) else value.tolist() if hasattr(value, "tolist") else list(value)
    # As text, so that the function's own type applies and not NumPy's.
    return str(value) if isinstance(value, Real) else value
