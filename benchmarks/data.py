"""Generated tables: Gaussian clusters of equal share and standard deviation 1, in random order."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import psycopg
from numpy.typing import NDArray

Array = NDArray[Any]
CHUNK_VALUES = 4_000_000
LEVELS = ["east", "north", "south", "west"]


@dataclass(frozen=True)
class Data:
    """A table with `id int PRIMARY KEY` and d features, as `x1 .. xd float8`, or as one column `embedding`."""

    n: int
    d: int
    k: int
    overlapping: bool = False
    form: Literal["columns", "vector"] = "columns"
    nulls: bool = False  # 3% of the rows lack x1
    text: bool = False  # one more column, `region`, which mostly follows the cluster
    skewed: bool = False  # cluster j has a share in proportion to 1 / j, and every other column is lognormal
    seed: int = 0

    def __str__(self) -> str:
        kind = "skewed" if self.skewed else "overlapping" if self.overlapping else "separated"
        extras = ["NULLs"] * self.nulls + ["text"] * self.text
        return ", ".join([self.shape, kind, *extras])

    @property
    def shape(self) -> str:
        return f"{self.n:,} x " + (f"vector({self.d})" if self.form == "vector" else str(self.d)) + f", k = {self.k}"

    @property
    def gap(self) -> float:
        """The median distance from a center to its nearest neighbor."""
        if self.form == "vector":
            # Two rows of a cluster then have a cosine of about 0.5, or 0.06 when the clusters overlap.
            return float(np.sqrt(2 * self.d)) * (0.25 if self.overlapping else 1)
        return 4 if self.overlapping else 8

    def chunks(self) -> Iterator[tuple[Array, Array]]:
        """The rows and their true clusters. Vectors have length 1."""
        random = np.random.default_rng(self.seed)
        centers = random.normal(size=(self.k, self.d))
        gaps = np.sqrt(((centers[:, None] - centers) ** 2).sum(axis=2))
        centers *= self.gap / np.median(np.sort(gaps)[:, 1])
        step = CHUNK_VALUES // self.d
        shares = 1 / np.arange(1, self.k + 1)
        for start in range(0, self.n, step):
            labels = random.choice(self.k, min(step, self.n - start), p=shares / shares.sum() if self.skewed else None)
            x = centers[labels] + random.standard_normal((len(labels), self.d))
            if self.skewed:
                spreads = np.sqrt(centers[:, ::2].var(axis=0) + 1)
                x[:, ::2] = spreads * np.exp((x[:, ::2] - centers[:, ::2].mean(axis=0)) / spreads)
            yield (x / np.linalg.norm(x, axis=1, keepdims=True) if self.form == "vector" else x), labels

    def load(self, conn: psycopg.Connection[Any], table: str = "points") -> None:
        """Create the table frozen and analyzed, so that its first reader pays no more than the next."""
        features = ", ".join(f"x{position} float8" for position in range(1, self.d + 1))
        if self.form == "vector":
            features = f"embedding vector({self.d})"
        with conn.transaction():
            # Unlogged only to load sooner: it reads as any table does, and the results of both sides are logged.
            conn.execute(f"CREATE UNLOGGED TABLE {table} (id int, {features}{', region int' * self.text})")
            with conn.cursor().copy(f"COPY {table} FROM STDIN (FORMAT binary, FREEZE)") as copy:
                copy.write(b"PGCOPY\n\xff\r\n\0" + bytes(8))
                first = 1
                for x, labels in self.chunks():
                    copy.write(self._encode(first, x, labels))
                    first += len(x)
                copy.write(b"\xff\xff")
            if self.nulls:
                conn.execute(f"ALTER TABLE {table} ALTER x1 TYPE float8 USING CASE WHEN id % 33 > 0 THEN x1 END")
            if self.text:
                conn.execute(f"ALTER TABLE {table} ALTER region TYPE text USING (ARRAY{LEVELS})[region + 1]")
            conn.execute(f"ALTER TABLE {table} ADD PRIMARY KEY (id)")
        conn.execute(f"VACUUM ANALYZE {table}")
        conn.execute("CHECKPOINT")

    def _encode(self, first: int, x: Array, labels: Array) -> bytes:
        """COPY's binary form of a row: the number of fields, then each field's size and value."""
        ids = np.arange(first, first + len(x))
        fields = [ids.astype(">i4")]
        if self.form == "vector":
            vectors = np.zeros(len(x), [("d", ">i2"), ("unused", ">i2"), ("x", ">f4", self.d)])
            vectors["d"], vectors["x"] = self.d, x
            fields.append(vectors)
        else:
            fields += list(x.T.astype(">f8"))
        if self.text:
            fields.append((np.where(ids % 5 > 0, labels, ids) % len(LEVELS)).astype(">i4"))
        layout = [(f"f{place}", [("size", ">i4"), ("value", field.dtype)]) for place, field in enumerate(fields)]
        rows = np.empty(len(x), [("count", ">i2"), *layout])
        rows["count"] = len(fields)
        for place, field in enumerate(fields):
            rows[f"f{place}"]["size"], rows[f"f{place}"]["value"] = field.itemsize, field
        return rows.tobytes()
