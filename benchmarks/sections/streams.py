"""Online learning, d = 8 and k = 8.

river is handed rows that are in memory as dictionaries already; pgfcm reads a table and stores its model.
"""

from functools import partial

import psycopg

from benchmarks.bench import Bench, Skip, library, stopwatch
from benchmarks.data import Data
from benchmarks.markdown import Table, duration, ratio
from benchmarks.race import ALGORITHMS

BATCH_SIZE, WARM_UP_ROWS, SINGLE_INSERTS = 256, 1000, 500


def run(bench: Bench) -> None:
    data = Data(bench.rows(100_000), 8, 8)
    data.load(bench.conn)
    bench.conn.execute(f"CREATE TABLE warm_up AS SELECT * FROM points WHERE id <= {WARM_UP_ROWS}")
    _learning(bench, data)
    if bench.wants("follow"):
        _following(bench, data.n)


def _river(bench: Bench, data: Data) -> float:
    """Rows a second."""
    model = library("river.cluster").KMeans(n_clusters=data.k, seed=0)
    rows = [dict(enumerate(row)) for row in next(data.chunks())[0][:20_000].tolist()]
    return len(rows) / bench.time(lambda: [model.learn_one(row) for row in rows])


def _learning(bench: Bench, data: Data) -> None:
    table = Table("`partial_fit`", "batch", "rows a second", "against river")
    river = None
    try:
        river = _river(bench, data)
        table.row("river's KMeans", 1, f"{river:,.0f}")
    except Skip as reason:
        table.row("river's KMeans", 1, f"skipped: {reason}")
    for algorithm in ALGORITHMS:
        if not bench.wants(f"partial_fit {algorithm}", short=algorithm in ("fcm", "kmeans", "gmm")):
            continue
        bench.value("SELECT pgfcm.fit('warm_up', 8, %s, name => 'learner')", algorithm)
        for batch, source in (BATCH_SIZE, "points"), (1, "warm_up"):
            try:
                seconds = bench.time(f"SELECT pgfcm.partial_fit('learner', '{source}', batch_size => {batch})")
            except psycopg.Error as error:
                table.row(f"`{algorithm}`", batch, bench.failed(error))
                continue
            rate = bench.value(f"SELECT count(*) FROM {source}") / seconds
            against = [ratio(rate / river)] if river else []
            table.row(f"`{algorithm}`", batch, f"{rate:,.0f}", *against)
        bench.drop_models()


def _following(bench: Bench, n: int) -> None:
    for name in "plain", "followed":
        bench.conn.execute(f"CREATE TABLE {name} (LIKE points); ALTER TABLE {name} ADD PRIMARY KEY (id)")
        bench.conn.execute(f"ALTER TABLE {name} ALTER id ADD GENERATED ALWAYS AS IDENTITY")
        bench.conn.execute(_insert(name, f"id <= {WARM_UP_ROWS}"))
    bench.conn.execute("SELECT pgfcm.fit('followed', 8, name => 'learner')")
    bench.conn.execute("SELECT pgfcm.follow('learner', 'followed')")

    def one_by_one(name: str) -> None:
        for _ in range(SINGLE_INSERTS):
            bench.conn.execute(_insert(name, "id = 1"))

    def at_once(name: str) -> None:
        bench.conn.execute(_insert(name, "true"))

    table = Table("time for each row", "plain table", "followed table", "`follow` adds")
    for case, job, rows in (
        ("one INSERT and commit a row", one_by_one, SINGLE_INSERTS),
        (f"one INSERT of {n:,} rows", at_once, n),
    ):
        plain, followed = (bench.time(partial(job, name)) / rows for name in ("plain", "followed"))
        table.row(case, duration(plain), duration(followed), duration(followed - plain))

    queued = bench.value("SELECT queued FROM pgfcm.streams")
    seconds = stopwatch(lambda: bench.value("SELECT pgfcm.catch_up('learner')"))
    print(f"\n`catch_up` with `fcm` learnt and stored {queued:,} queued rows at {queued / seconds:,.0f} a second.")


def _insert(table: str, condition: str) -> str:
    columns = ", ".join(f"x{position}" for position in range(1, 9))
    return f"INSERT INTO {table} ({columns}) SELECT {columns} FROM points WHERE {condition}"
