"""Large tables, d = 8 and k = 8.

Memory is the peak RssAnon of the backend or of any of its parallel workers. Each case is one run.
"""

import psycopg

from benchmarks import usage
from benchmarks.bench import Bench
from benchmarks.data import Data
from benchmarks.markdown import Table, duration, figure

PARTITIONS = 16
SOURCES = {"table": "points", "partitioned table": "parts", "view over a join": "joined"}
# Rows, the sources of that size, and whether the short form has them.
SIZES = [(1_000_000, list(SOURCES), True), (4_000_000, list(SOURCES), False), (16_000_000, ["table"], False)]


def run(bench: Bench) -> None:
    table = Table("case", "time", "for a million rows", "passes", "peak private memory", "temporary files")
    for rows, sources, short in SIZES:
        n = bench.rows(rows)
        cases = [
            (algorithm, source)
            for source in sources
            for algorithm in ("fcm", "kmeans")
            if bench.wants(_name(algorithm, rows, source), short)
        ]
        if not cases:
            continue
        Data(n, 8, 8).load(bench.conn)
        if any(source == "partitioned table" for _, source in cases):
            _partition(bench, n)
        if any(source == "view over a join" for _, source in cases):
            _split(bench)
        for algorithm, source in cases:
            table.row(_name(algorithm, n, source), *_fit(bench, algorithm, SOURCES[source], n))
        bench.clear()


def _name(algorithm: str, n: int, source: str) -> str:
    return f"`{algorithm}`, {n:,} rows, {source}"


def _fit(bench: Bench, algorithm: str, source: str, n: int) -> list[str]:
    call = f"pgfcm('{source}', 8, 2)" if algorithm == "fcm" else f"pgfcm.kmeans('{source}', 8)"
    try:
        used = usage.measure(bench, f"SELECT {call}")
    except psycopg.Error as error:
        return [bench.failed(error)]
    passes = bench.value("SELECT count(*) FROM pgfcm.p WHERE n = %s", n)
    bench.drop_models()
    temporary = f"{figure(used.temporary_bytes / 2**20)} MB" if used.temporary_bytes else "none"
    return [duration(used.seconds), duration(used.seconds * 1e6 / n), passes, used.memory, temporary]


def _partition(bench: Bench, n: int) -> None:
    bench.conn.execute("CREATE TABLE parts (LIKE points) PARTITION BY RANGE (id)")
    step = n // PARTITIONS + 1
    for start in range(0, step * PARTITIONS, step):
        bench.conn.execute(
            f"CREATE UNLOGGED TABLE part_{start} PARTITION OF parts FOR VALUES FROM ({start}) TO ({start + step})"
        )
    bench.conn.execute("INSERT INTO parts TABLE points")
    bench.conn.execute("VACUUM ANALYZE parts")


def _split(bench: Bench) -> None:
    """Two tables of four features each, joined one to one."""
    for name, columns in ("first_half", "x1, x2, x3, x4"), ("second_half", "x5, x6, x7, x8"):
        bench.conn.execute(f"CREATE UNLOGGED TABLE {name} AS SELECT id, {columns} FROM points")
        bench.conn.execute(f"ALTER TABLE {name} ADD PRIMARY KEY (id)")
        bench.conn.execute(f"VACUUM ANALYZE {name}")
    bench.conn.execute("CREATE VIEW joined AS SELECT * FROM first_half JOIN second_half USING (id)")
