"""Large models on few rows.

Many clusters, columns or text values, all inside the documented limits. Memory is the peak RssAnon of the backend or
of any of its parallel workers. Each case is one run.
"""

import psycopg

from benchmarks import usage
from benchmarks.bench import Bench
from benchmarks.markdown import Table, duration

# Column number {0} of the row with the key `id`. Numbers fall into ten groups, and text has 100 values of uneven share.
CELLS = {"numbers": "hashint4(id % 10 * 5000 + {0}) % 3 + random() * 2", "text": "'v' || floor(random() ^ 2 * 100)"}
# The algorithm, n, d, the kind of column and k.
JOBS = [
    ("gmm", 2000, 64, "numbers", 30),
    ("gmm", 2000, 64, "numbers", 100),
    ("kmeans", 3000, 800, "numbers", 10),
    ("kmeans", 3000, 800, "numbers", 100),
    ("kmeans", 5000, 40, "text", 5),
]


def run(bench: Bench) -> None:
    table = Table("case", "time", "peak private memory")
    for algorithm, n, d, kind, k in JOBS:
        case = f"`{algorithm}`, {n:,} x {d} {kind}, k = {k}"
        if not bench.wants(case, short=False):
            continue
        cells = ", ".join(f"{CELLS[kind].format(position)} AS x{position}" for position in range(d))
        bench.conn.execute("SELECT setseed(0.1)")
        bench.conn.execute(f"CREATE TABLE points AS SELECT id, {cells} FROM generate_series(1, {n}) AS id")
        bench.conn.execute("VACUUM ANALYZE points")
        columns = [f"x{position}" for position in range(d)]
        try:
            used = usage.measure(bench, f"SELECT pgfcm.fit('points', {k}, '{algorithm}', columns => ARRAY{columns})")
            table.row(case, duration(used.seconds), used.memory)
        except psycopg.Error as error:
            table.row(case, bench.failed(error))
        bench.clear()
