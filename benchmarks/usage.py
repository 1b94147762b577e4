"""What a statement costs the server besides time: private memory, temporary files and rows read."""

import re
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks.bench import Bench, Skip, stopwatch

SAMPLE_SECONDS = 0.02


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_bytes: int | None  # of the largest process; None unless the server runs on this machine, under Linux
    temporary_bytes: int
    rows_read: int  # from the table `points`

    @property
    def memory(self) -> str:
        return "not measured" if self.peak_bytes is None else f"{self.peak_bytes / 2**20:.0f} MB"


def measure(bench: Bench, statement: str) -> Usage:
    """Run a statement on a new connection, so that it inherits no memory."""
    if bench.conn.info.server_version < 150000:
        raise Skip("reading the server's counters on demand takes PostgreSQL 15")
    before = _counters(bench)
    with bench.connect() as conn:
        sizes: list[int] = []
        done = threading.Event()
        watcher = threading.Thread(target=_watch, args=(conn.info.backend_pid, sizes, done))
        if conn.info.host.startswith("/"):
            watcher.start()
        try:
            seconds = stopwatch(lambda: conn.execute(statement))
        finally:
            done.set()
        conn.execute("SELECT pg_stat_force_next_flush()")
        conn.execute("SELECT")  # returns only after that flush
    temporary_bytes, rows_read = (now - earlier for now, earlier in zip(_counters(bench), before, strict=True))
    return Usage(seconds, max(sizes, default=None), temporary_bytes, rows_read)


def _counters(bench: Bench) -> list[int]:
    bench.conn.execute("SELECT pg_stat_force_next_flush()")
    temporary_bytes = bench.value("SELECT temp_bytes FROM pg_stat_database WHERE datname = current_database()")
    rows_read = bench.value(
        "SELECT seq_tup_read + coalesce(idx_tup_fetch, 0) FROM pg_stat_user_tables WHERE relname = 'points'"
    )
    return [temporary_bytes, rows_read]


def _watch(backend: int, sizes: list[int], done: threading.Event) -> None:
    """Sample RssAnon, which leaves out shared buffers, of the backend and of its parallel workers."""
    while not done.wait(SAMPLE_SECONDS):
        for pid in [backend, *_workers(backend)]:
            sizes.extend(1024 * int(kilobytes) for kilobytes in re.findall(r"RssAnon:\s*(\d+)", _read(pid, "status")))


def _workers(backend: int) -> list[int]:
    return [
        int(pid)
        for parent in re.findall(r"PPid:\s*(\d+)", _read(backend, "status"))
        for pid in _read(int(parent), f"task/{parent}/children").split()
        if re.search(rf"parallel worker for PID {backend}\b", _read(int(pid), "cmdline"))
    ]


def _read(pid: int, name: str) -> str:
    with suppress(OSError):  # a worker may have ended
        return Path(f"/proc/{pid}/{name}").read_text()
    return ""
