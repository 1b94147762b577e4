"""A million rows, from table to stored result."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import psycopg

import pgfcm
from benchmarks.bench import Bench, Skip, library, stopwatch
from benchmarks.data import Data
from benchmarks.markdown import Table, duration, ratio
from benchmarks.objectives import objective
from benchmarks.peers import E1071, GAUSSIAN_MIXTURE, KMEANS, SCIKIT_FUZZY, Solution
from benchmarks.race import Race, compared, run_pgfcm, run_races

PAPER_PATIENCE = 60  # times pgfcm's time


def run(bench: Bench) -> None:
    races = []
    for overlapping in (False, True):
        data = Data(1_000_000, 8, 8, overlapping)
        races += [
            Race("fcm", data, [E1071, SCIKIT_FUZZY], m=2, short=not overlapping),
            Race("kmeans", data, [KMEANS], short=True),
            Race("gmm", data, [GAUSSIAN_MIXTURE], short=not overlapping),
        ]
    run_races(bench, races)

    table = Table("case", "pgfcm", "peer", "peer's time", "speed-up", "objective", "peer's objective")
    if bench.wants("iris"):
        _iris(bench, table)
    if bench.wants("paper", short=False):
        _paper(bench, table)


def _iris(bench: Bench, table: Table) -> None:
    """Two whole processes, start-up included."""
    case = "`pgfcm('iris', 3)` from psql"
    try:
        library("skfuzzy")
    except Skip as reason:
        table.row(case, f"skipped: {reason}")
        return
    header, _, rows = (Path(pgfcm.__file__).parent / "data" / "iris.csv").read_text().partition("\n")
    bench.conn.execute("""CREATE TABLE iris (id serial PRIMARY KEY, sepal_length float8, sepal_width float8,
                                             petal_length float8, petal_width float8, species text)""")
    with bench.conn.cursor().copy(f"COPY iris ({header}) FROM STDIN (FORMAT csv)") as copy:
        copy.write(rows)
    psql = [str(bench.bindir / "psql"), "-Xq", "-d", bench.dsn, "-c", "SELECT pgfcm('iris', 3)"]
    script = [sys.executable, "-P", str(Path(__file__).parents[1] / "iris_script.py"), bench.dsn]
    ours = bench.time(lambda: subprocess.run(psql, check=True, capture_output=True), bench.drop_models)
    theirs = bench.time(lambda: subprocess.run(script, check=True), "DROP TABLE IF EXISTS peer_result")
    cells = [duration(ours), "a scikit-fuzzy script", duration(theirs)]
    table.row(case, *cells, ratio(theirs / ours))
    bench.clear()


def _paper(bench: Bench, table: Table) -> None:
    """The paper's statements may need many minutes, so they are cancelled once past PAPER_PATIENCE and a minute."""
    race = Race("fcm", Data(bench.rows(100_000), 8, 8), m=2)
    race.data.load(bench.conn)
    ours = run_pgfcm(bench, race)
    limit = max(PAPER_PATIENCE * ours.seconds, 60)
    try:
        with bench.conn.transaction():
            bench.conn.execute(f"SET LOCAL statement_timeout = {round(1000 * limit)}")
            theirs = stopwatch(lambda: bench.conn.execute("SELECT pgfcm_paper.pgfcm('points', 8, 2, 1e-4)"))
    except psycopg.errors.QueryCanceled:
        theirs, bound, their_objective = limit, "over ", None
    else:
        centroids = np.reshape(bench.value("SELECT array_agg(val ORDER BY j, l) FROM pgfcm_paper.c"), (8, 8))
        x = np.vstack([x for x, _ in race.data.chunks()])
        bound, their_objective = "", objective("fcm", x, Solution(centroids))
    speed_up = theirs / ours.seconds
    cells = [duration(ours.seconds), "`pgfcm_paper`", bound + duration(theirs), bound + ratio(speed_up)]
    table.row(race, *cells, *compared(ours.objective, their_objective))
