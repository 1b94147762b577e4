r"""Loading a CSV file as `pgfcm run` does, against psql's \copy into a table that is already defined.

    python -m benchmarks.load_csv [--rows N] [--repeats N]

Each load is a process of its own, timed from start to exit, so pgfcm's time includes starting Python, importing
its libraries and finding the dialect and the types. The server is the embedded one, with its usual durability.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pgfcm.server import Server

FEATURES = 8
MAKE_FILE = """
import sys, duckdb
path, rows, features = sys.argv[1:]
values = ", ".join(f"round(hash(i, {l}) % 100000000 / 1e6, 6) AS x{l}" for l in range(1, int(features) + 1))
duckdb.execute("SET enable_progress_bar = false")
duckdb.sql(f"SELECT {values} FROM range({rows}) AS numbers (i)").write_csv(path)
"""
LOAD = """
import sys, pathlib
from pgfcm.database import connect
from pgfcm.files import ReadOptions, columns, loading, reading
dsn, path = sys.argv[1:]
with connect(dsn) as db, reading.open_file(pathlib.Path(path), ReadOptions()) as sheet:
    columns.give_types(sheet, ReadOptions())
    loading.load(db, sheet, "loaded")
"""


def timed(*command: str | Path) -> tuple[float, float]:
    """A process's seconds, and its peak memory in MB."""
    start = time.perf_counter()
    process = subprocess.Popen(command)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command[0]} failed")
    return time.perf_counter() - start, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def measure(rows: int, repeats: int) -> dict[str, float]:
    """Median seconds of both, taking turns, and pgfcm's peak memory."""
    with tempfile.TemporaryDirectory() as directory, Server(Path(directory, "server")) as server:
        path = Path(directory, "rows.csv")
        timed(sys.executable, "-c", MAKE_FILE, path, str(rows), str(FEATURES))
        columns = ", ".join(f"x{position} float8" for position in range(1, FEATURES + 1))
        copy = [f"{server.bindir}/psql", "-Xq", server.dsn, "-c", rf"\copy loaded FROM '{path}' (FORMAT csv, HEADER)"]
        psql: list[tuple[float, float]] = []
        pgfcm: list[tuple[float, float]] = []
        with server.connect(autocommit=True) as conn:
            for _ in range(repeats):
                conn.execute(f"CREATE TABLE loaded ({columns})")
                for runs, command in ((psql, copy), (pgfcm, [sys.executable, "-c", LOAD, server.dsn, str(path)])):
                    conn.execute("CHECKPOINT")
                    runs.append(timed(*command))
                    if conn.execute("SELECT count(*) FROM loaded").fetchone() != (rows,):
                        raise SystemExit("a load lost rows")
                    conn.execute("DROP TABLE loaded")
        return {
            "file_mb": path.stat().st_size / 2**20,
            "psql_seconds": statistics.median(seconds for seconds, _ in psql),
            "pgfcm_seconds": statistics.median(seconds for seconds, _ in pgfcm),
            "pgfcm_peak_mb": max(memory for _, memory in pgfcm),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    found = measure(arguments.rows, arguments.repeats)
    print(
        f"{arguments.rows:,} x {FEATURES}, {found['file_mb']:.0f} MB: psql {found['psql_seconds']:.2f} s, "
        f"pgfcm {found['pgfcm_seconds']:.2f} s ({found['pgfcm_seconds'] / found['psql_seconds']:.2f}x), "
        f"peak memory {found['pgfcm_peak_mb']:.0f} MB"
    )


if __name__ == "__main__":
    main()
