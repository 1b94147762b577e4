"""Using a model, through SQL, Python and the command line.

The model is fuzzy c-means with m = 2 on 1,000,000 x 8, k = 8.
"""

import json
import multiprocessing
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import psycopg

import pgfcm
from benchmarks import load_csv, usage
from benchmarks.bench import Bench, stopwatch
from benchmarks.data import Data
from benchmarks.markdown import Table, duration, ratio

FIT = "SELECT pgfcm.fit('points', 8, m => 2, name => '{}')"
CALLS = 1000
ROW = {"x2": -1, "x3": 2, "x4": 0, "x5": 1.5, "x6": -3, "x7": 0.25, "x8": 1}  # x1 changes with each call
DROP_OTHERS = "SELECT pgfcm.drop_model(name) FROM pgfcm.models WHERE name <> 'model'"

# A call and its yardstick.
SQL_CALLS: list[tuple[str, str | None]] = [
    ("assign('model', 'points', 'assigned')", "the fit's write"),
    ("assign('model', 'points', 'assigned_view', as_view => true)", None),
    ("clusters('model')", None),
    ("describe('model')", "one pass"),
    ("evaluate('model')", "one pass"),
    ("outliers('model')", "one pass"),
    ("project('model')", "one pass"),
    ("choose_k('points', 2, 10)", "a fit"),
    ("export_model('model')", None),
    ("import_model(pgfcm.export_model('model'), 'imported')", None),
    ("grant_model('model', 'pg_monitor')", None),
    ("revoke_model('model', 'pg_monitor')", None),
    ("drop_model('model')", None),
    ("refit('model')", "a fit"),
]


def run(bench: Bench) -> None:
    n = bench.rows(1_000_000)
    Data(n, 8, 8).load(bench.conn)
    yardsticks = _fit(bench, n)
    _sql(bench, n, yardsticks)
    _predict(bench, n)
    _python(bench)
    _command_line(bench, n)
    if bench.wants("loading a CSV file", short=False):
        _loading(bench, n)


def _fit(bench: Bench, n: int) -> dict[str, float]:
    """Fit the model, and give the seconds of the whole, of its write, and of one pass over all rows."""
    with bench.conn.transaction():
        bench.conn.execute("SET LOCAL track_functions = pl")
        bench.conn.execute(FIT.format("model"))
        write = bench.value(
            "SELECT total_time / 1000 FROM pg_stat_xact_user_functions WHERE funcname = '_write_results'"
        )
    bench.conn.execute("VACUUM ANALYZE model")
    with bench.conn.transaction(force_rollback=True):
        whole = stopwatch(lambda: bench.conn.execute(FIT.format("another")))  # untracked, since tracking costs time
    one_pass = bench.value("SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY seconds) FROM pgfcm.p WHERE n = %s", n)
    return {"a fit": whole, "the fit's write": write, "one pass": one_pass}


def _sql(bench: Bench, n: int, yardsticks: dict[str, float]) -> None:
    caption = "Yardsticks: " + ", ".join(f"{name} takes {duration(seconds)}" for name, seconds in yardsticks.items())
    table = Table("SQL", "time", "scans of the source", "against", caption=f"{caption}.")
    for call, yardstick in SQL_CALLS:
        if not bench.wants(f"sql {call}"):
            continue
        # Rolled back, so that every call meets the same model.
        statement = f"BEGIN; SELECT count(answer) FROM pgfcm.{call} AS answer; ROLLBACK"
        try:
            scans = usage.measure(bench, statement).rows_read / n
            seconds = bench.time(statement)
        except psycopg.Error as error:
            bench.conn.rollback()
            table.row(f"`{call}`", bench.failed(error))
            continue
        cells = [f"`{call}`", duration(seconds), f"{scans:.2g}"]
        if yardstick:
            share = seconds / yardsticks[yardstick]
            cells += [f"{ratio(share)} {yardstick}"]
        table.row(*cells)
    bench.conn.execute("VACUUM model")


def _predict(bench: Bench, n: int) -> None:
    def from_client(query: str) -> float:
        keys = np.random.default_rng(0).integers(1, n, CALLS).tolist()
        text = f"SELECT * FROM {query}".replace("key", "%s::int")
        return bench.time(lambda: [bench.conn.execute(text, [key], prepare=True).fetchall() for key in keys]) / CALLS

    def in_server(query: str) -> float:
        loop = f"""DO $$ DECLARE key int; found_row record; BEGIN
                       FOR i IN 1..{CALLS} LOOP
                           key := 1 + i * 7919 % {n};
                           SELECT * INTO found_row FROM {query};
                       END LOOP;
                   END $$"""
        return bench.time(loop) / CALLS

    calls = {
        "predict": f"pgfcm.predict('model', (key & 7)::float8 || ARRAY{list(ROW.values())}::float8[])",
        "predict_row": f"pgfcm.predict_row('model', '{json.dumps(ROW)}'::jsonb || jsonb_build_object('x1', key & 7))",
    }
    table = Table("one row", "time", "a primary-key lookup", "lookups")
    for function, query in calls.items():
        for place, timer in ("from a client", from_client), ("inside the server", in_server):
            if bench.wants(case := f"`{function}` {place}"):
                ours, lookup = timer(query), timer("points WHERE id = key")
                table.row(case, duration(ours), duration(lookup), ratio(ours / lookup))


def _python(bench: Bench) -> None:
    model = pgfcm.Model(bench.conn, "model")
    rows = np.random.default_rng(0).normal(size=(CALLS, 8))
    calls: dict[str, tuple[Callable[[], object], bool]] = {
        "pgfcm.fit(conn, 'points', 8, m=2)": (lambda: pgfcm.fit(bench.conn, "points", 8, m=2), False),
        "model.centroids": (lambda: model.centroids, True),
        "model.labels": (lambda: model.labels, True),
        "model.memberships": (lambda: model.memberships, False),
        f"model.predict({CALLS} rows)": (lambda: model.predict(rows), True),
        "model.clusters()": (model.clusters, True),
        "model.describe()": (model.describe, False),
        "model.evaluate()": (model.evaluate, False),
    }
    table = Table("Python", "time")
    for name, (call, short) in calls.items():
        if bench.wants(f"python {name}", short):
            table.row(f"`{name}`", duration(bench.time(call, before=DROP_OTHERS)))


def _command_line(bench: Bench, n: int) -> None:
    """Whole processes, start-up included."""
    commands = {
        "--help": True,
        "status": True,
        "models model": True,
        "run points -k 8 -m 2": True,
        "run points.csv -k 8 -m 2 --table from_file -o clustered.csv": False,
        "predict model points.csv -o placed.csv": False,
        "report model -o report.html": True,
    }
    chosen = [command for command, short in commands.items() if bench.wants(f"command {command}", short)]
    table = Table("command line", "time", caption=f"`points.csv` holds the same {n:,} rows as the table.")
    with tempfile.TemporaryDirectory() as directory:
        if any("points.csv" in command for command in chosen):
            export = "COPY points TO STDOUT (FORMAT csv, HEADER)"
            with bench.conn.cursor().copy(export) as copy, Path(directory, "points.csv").open("wb") as file:
                file.writelines(copy)
        for command in chosen:
            arguments = [str(Path(directory, word)) if "." in word else word for word in command.split()]
            process = [sys.executable, "-m", "pgfcm", *arguments, *([] if command == "--help" else ["-d", bench.dsn])]
            try:
                seconds = bench.time(
                    partial(subprocess.run, process, check=True, capture_output=True, text=True), DROP_OTHERS
                )
                table.row(f"`pgfcm {command}`", duration(seconds))
            except subprocess.CalledProcessError as error:
                table.row(f"`pgfcm {command}`", bench.failed(error.stderr))


def _loading(bench: Bench, n: int) -> None:
    # From a fresh process, because a child's peak memory starts at its parent's.
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        found = pool.apply(load_csv.measure, (n, max(bench.repeats, 3)))
    share = found["pgfcm_seconds"] / found["psql_seconds"]
    Table("loading a CSV file", "pgfcm", r"psql's `\copy`", "against", "peak memory").row(
        f"{n:,} x 8, {found['file_mb']:.0f} MB",
        duration(found["pgfcm_seconds"]),
        duration(found["psql_seconds"]),
        ratio(share),
        f"{found['pgfcm_peak_mb']:.0f} MB",
    )
