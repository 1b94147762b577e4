"""Small tables, beside only starting Python and importing scikit-learn.

A fit has the default options. Its time includes opening a new connection, where nothing is compiled or planned yet.
"""

import subprocess
import sys
from functools import partial

import psycopg

from benchmarks.bench import Bench, library
from benchmarks.data import Data
from benchmarks.markdown import Table, duration, ratio
from benchmarks.race import ALGORITHMS

# The data, and whether the short form has it.
TABLES = [
    (Data(150, 4, 3), True),
    (Data(400, 34, 6, overlapping=True), False),
    (Data(1_000, 12, 5, skewed=True), False),
    (Data(2_500, 35, 7), False),
    (Data(2_500, 35, 7, overlapping=True), False),
]


def run(bench: Bench) -> None:
    library("sklearn.cluster")
    python = bench.time(partial(subprocess.run, [sys.executable, "-c", "import sklearn.cluster"], check=True))
    table = Table("case", "pgfcm", "speed-up", caption=f"Python and `import sklearn.cluster` take {duration(python)}.")
    for data, short in TABLES:
        cases = {name: case for name in ALGORITHMS if bench.wants(case := f"`{name}`, {data}", short)}
        if not cases:
            continue
        data.load(bench.conn)
        for algorithm, case in cases.items():
            try:
                seconds = bench.time(partial(_fit, bench, data.k, algorithm), before=bench.drop_models)
                table.row(case, duration(seconds), ratio(python / seconds))
            except psycopg.Error as error:
                table.row(case, bench.failed(error))
        bench.clear()


def _fit(bench: Bench, k: int, algorithm: str) -> None:
    with bench.connect() as conn:
        conn.execute("SELECT pgfcm.fit('points', %s, %s)", [k, algorithm])
