"""A source's rows by their keys, to show as examples. Only the columns that are asked for are read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from psycopg import sql

from pgfcm.database import Database, Row, json_text
from pgfcm.explaining import columns_of
from pgfcm.files import spelling
from pgfcm.files.loading import MARKER
from pgfcm.model import Model


@dataclass(frozen=True)
class Source:
    """Each fact is looked up once, on first use, so that SQL is the first to explain a source that is gone."""

    db: Database
    model: Model

    @cached_property
    def relation(self) -> sql.Identifier:
        return self.db.relation(self.model.info["source"])

    @cached_property
    def types(self) -> dict[str, str]:
        """Of the columns that the role may read."""
        return self.db.columns(self.relation)

    @cached_property
    def kinds(self) -> dict[str, str]:
        """Of the columns that the model uses."""
        return columns_of(self.model)

    @cached_property
    def is_file(self) -> bool:
        """Its first column numbers the rows of a file that the command line loaded."""
        query = "SELECT obj_description(%s::regclass, 'pg_class')"
        return bool(self.db.value(query, [self.relation.as_string(self.db.conn)]) == MARKER)

    def spelling(self, column: str) -> str:
        """A column's own name, which a user may write in any letter case. SQL explains one that is not there."""
        return spelling(column, self.types)

    def identifiers(self, key: Row) -> list[str]:
        """The columns that tell a reader which row it is, given any row's key. Without a key that is the whole row."""
        if self.is_file and (first := list(self.types)[1]) not in self.kinds:
            # Names may repeat now and then, as those of cities do.
            query = sql.SQL("SELECT count(DISTINCT {}) > 0.8 * count(*) FROM {}")
            if self.db.value(query.format(sql.Identifier(first), self.relation)):
                return [first]
        return [] if self.kinds.keys() <= key.keys() else list(key)

    def rows_sql(self, keys: Sequence[Row], columns: Sequence[str]) -> sql.Composed:
        """A query for the `place` of each key, from 1, and those columns of its row as the jsonb `cells`."""
        wanted = sql.SQL("jsonb_array_elements({}) WITH ORDINALITY AS wanted (key, place)").format(json_text(keys))
        if set(columns) <= keys[0].keys():
            return sql.SQL("SELECT place, key AS cells FROM {}").format(wanted)
        key = [sql.Identifier(name) for name in keys[0]]
        return sql.SQL("""
            SELECT DISTINCT ON (wanted.place) wanted.place,
                   (SELECT to_jsonb(cells.*) FROM (SELECT {}) AS cells) AS cells
            FROM {} CROSS JOIN jsonb_to_record(wanted.key) AS typed ({}) JOIN {} AS source ON ({}) = ({})""").format(
            sql.SQL(", ").join(sql.Identifier("source", name) for name in dict.fromkeys(columns)),
            wanted,
            sql.SQL(", ").join(sql.Identifier(name) + sql.SQL(f" {self.types[name]}") for name in keys[0]),
            self.relation,
            sql.SQL(", ").join(sql.SQL("source.") + name for name in key),
            sql.SQL(", ").join(sql.SQL("typed.") + name for name in key),
        )

    def rows(self, keys: Sequence[Row], columns: Sequence[str]) -> list[Row]:
        """Those columns for each key; they are None where it matches no row."""
        found = dict(self.db.execute(self.rows_sql(keys, columns)).fetchall()) if keys else {}
        return [{name: found.get(place, {}).get(name) for name in columns} for place in range(1, len(keys) + 1)]
