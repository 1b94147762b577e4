"""A model's results for some rows, wherever they are: in its result table, in a temporary one, or in a query."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from psycopg import sql

from pgfcm.database import Database, Row
from pgfcm.errors import Error

if TYPE_CHECKING:  # NumPy is imported on first use, which keeps the command line quick
    import numpy as np
    from numpy.typing import NDArray

OUTCOMES = ("cluster", "membership", "memberships", "distance", "imputed")
BLOCK_BYTES = 1 << 20  # of packed rows in one value; larger ones outgrow the processor's cache


@dataclass(frozen=True)
class Results:
    relation: sql.Composable  # for a FROM clause
    key: list[str]
    outcomes: list[str]  # those of OUTCOMES that it has
    k: int
    order: sql.Composable
    is_numbered: bool  # the key is one integer
    names: Sequence[str] = ()  # of the clusters, if a flat table is to have them

    @classmethod
    def of_table(cls, db: Database, table: sql.Identifier, k: int, is_keyed: bool = True) -> Results:
        types = db.columns(table)
        if "cluster" not in types:
            raise Error(f"you cannot read the column cluster of {table.as_string(db.conn)}")
        key = list(types)[: list(types).index("cluster")]
        order = sql.SQL(", ").join(map(sql.Identifier, key)) if is_keyed else sql.SQL("ctid")
        is_numbered = is_keyed and [types[name] for name in key] in (["integer"], ["bigint"])
        return cls(table, key, [name for name in OUTCOMES if name in types], k, order, is_numbered)

    def fields(self, outcomes: Sequence[str] | None = None) -> dict[str, sql.Composable]:
        """The outcomes as a flat table has them, with a column for each membership."""
        fields: dict[str, sql.Composable] = {}
        for name in outcomes or self.outcomes:
            if name == "memberships":
                fields |= {f"membership_{j}": sql.SQL(f"results.memberships[{j}]") for j in range(1, self.k + 1)}
            else:
                fields[name] = sql.Identifier("results", name)
            if name == "cluster" and self.names:
                fields["cluster_name"] = sql.SQL("({}::text[])[results.cluster]").format(list(self.names))
        return fields

    def select_list(self) -> sql.Composed:
        """Those fields, where the relation goes by the name `results`."""
        return sql.SQL(", ").join(field + sql.SQL(f" AS {name}") for name, field in self.fields().items())

    def query(self, select_list: sql.Composable) -> sql.Composed:
        return sql.SQL("SELECT {} FROM {} AS results ORDER BY {}").format(select_list, self.relation, self.order)

    def columns(self, db: Database, outcomes: Sequence[str]) -> dict[str, Any]:
        """The values of each field of some outcomes. A skipped row has cluster 0."""
        import numpy as np

        columns: dict[str, Any] = {}
        for name, values in zip(replace(self, names=()).fields(outcomes), self.numbers(db, outcomes).T, strict=True):
            columns[name] = np.nan_to_num(values).astype(np.int64) if name in ("cluster", "imputed") else values
            if name == "cluster" and self.names:
                columns["cluster_name"] = np.array([None, *self.names], object)[columns[name]].tolist()
        return columns

    def numbers(self, db: Database, outcomes: Sequence[str]) -> NDArray[np.float64]:
        """Some outcomes side by side and in order, with NaN for NULL.

        The server packs many rows into each value, so that Python makes no object for a row.
        """
        import numpy as np

        parts = [
            f"coalesce(memberships, array_fill('NaN'::float8, ARRAY[{self.k}]))"
            if name == "memberships"
            else f"ARRAY[coalesce({name}::float8, 'NaN')]"
            for name in outcomes
        ]
        width = sum(self.k if name == "memberships" else 1 for name in outcomes)
        # A row's place, then an array as PostgreSQL sends it: a header, and each element after its length.
        layout = np.dtype([("place", ">i8"), ("header", "V20"), ("elements", [("length", ">i4"), ("x", ">f8")], width)])
        place = "coalesce({}::int8, 9223372036854775807)" if self.is_numbered else "row_number() OVER (ORDER BY {})"
        rows = db.value(sql.SQL("SELECT count(*) FROM {} AS results").format(self.relation))
        blocks = 1 + rows * layout.itemsize // BLOCK_BYTES
        query = sql.SQL(f"""
            SELECT string_agg(int8send(place) || array_send(numbers), '')
            FROM (SELECT {place} AS place, {" || ".join(parts)} AS numbers FROM {{}} AS results) AS placed
            GROUP BY hashint8(place) % {blocks}""").format(self.order, self.relation)
        with db.undone():
            db.set_locally({"enable_sort": "off", "jit": "off"})  # group by hashing
            # Block by block, since fresh memory for all of the packed rows takes as long as packing them.
            places, numbers = [np.empty(0, np.int64)], [np.empty((0, width))]
            for (block,) in db.cursor().execute(query, prepare=False, binary=True):
                records = np.frombuffer(block, layout)
                places.append(records["place"].astype(np.int64))
                numbers.append(records["elements"]["x"].astype(np.float64).reshape(-1, width))
        return np.concatenate(numbers)[np.argsort(np.concatenate(places), kind="stable")]


def table_of(db: Database, info: Row) -> sql.Identifier:
    if info["result"] is None:
        raise Error(f'the model "{info["name"]}" has no result table', 'Fit it with store="all", or use assign().')
    return db.relation(info["result"])


def stored(db: Database, info: Row, columns: Iterable[str]) -> Results:
    """The model's result table, in the order of `i` in pgfcm.u: by key, or as stored when there is none."""
    table = table_of(db, info)
    # Only a source without a key has its features copied.
    copied = [name for name in db.columns(table) if name not in OUTCOMES]
    copied += [name.removeprefix("source_") for name in copied]
    is_keyed = "key" in info["options"] or not set(columns) <= set(copied)
    return Results.of_table(db, table, info["k"], is_keyed)
