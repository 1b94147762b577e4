"""Time pgfcm beside its peers, and print Markdown tables."""

import argparse
import os
import platform
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from importlib import import_module, metadata
from pathlib import Path

from benchmarks.bench import Bench, Skip, scratch_database
from pgfcm.server import Server, bundled_bindir, runs_pgvector

SECTIONS = [
    "headline",
    "functions",
    "streams",
    "embeddings",
    "postgis",
    "places",
    "scale",
    "grid",
    "shapes",
    "small",
    "groups",
    "limits",
    "plans",
    "floors",
    "accuracy",
    "citus",
]
LIBRARIES = ["numpy", "scikit-learn", "scikit-fuzzy", "faiss-cpu", "river", "adbc-driver-postgresql"]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "sections",
        nargs="*",
        metavar="SECTION[:WORDS]",
        help=f"any of {', '.join(SECTIONS)}; `grid:kmeans,overlapping` runs the cases whose names hold both words",
    )
    parser.add_argument("--short", action="store_true", help="only the cases that fit in five minutes")
    parser.add_argument("--dsn", help="a superuser's connection to a running server; a scratch database is made there")
    parser.add_argument("--bindir", type=Path, help="run the server from these programs, as for a build with JIT")
    parser.add_argument("--scale", type=float, default=1, help="multiply the number of rows of large tables by this")
    parser.add_argument("--repeats", type=int, default=1, help="the fewest runs behind a median (default: 1)")
    parser.add_argument("--timeout", type=float, default=300, help="seconds that a statement may take (default: 300)")
    parser.add_argument("--no-peers", action="store_true", help="time only pgfcm in the side-by-side fits")
    parser.add_argument("--peer-cache", type=Path, metavar="FILE", help="keep the peers' results here, and reuse them")
    parser.add_argument("--no-pgvector", action="store_true", help="leave the extension vector out of the database")
    parser.add_argument("--script", type=Path, metavar="FILE", help="install this script, such as a released version's")
    parser.add_argument("--seed", type=int, default=0, help="draws the tables of the section shapes (default: 0)")
    parser.add_argument("--shapes", type=int, default=12, metavar="N", help="how many of them (default: 12)")
    arguments = parser.parse_args()
    for section in arguments.sections:
        if section.partition(":")[0] not in SECTIONS:
            parser.error(f"there is no section {section!r}; choose from {', '.join(SECTIONS)}")
    return arguments


def describe_setting(bench: Bench) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    cpu = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.machine())
    names = ["shared_buffers", "work_mem", "max_parallel_workers_per_gather", "fsync"]
    settings = ", ".join(f"{name} = {bench.value(f'SHOW {name}')}" for name in names)
    jit = "with" if bench.value("SELECT pg_jit_available()") else "without"
    pgvector = bench.value("SELECT max(extversion) FROM pg_extension WHERE extname = 'vector'")
    version = bench.value("SELECT pgfcm.version()") + (
        f" with pgvector {pgvector}" if pgvector else " without pgvector"
    )
    installed = {package.name: package.version for package in metadata.distributions()}
    libraries = ", ".join(f"{name} {installed[name]}" for name in LIBRARIES if name in installed)
    text = (
        f"{cpu}, {os.cpu_count()} cores. PostgreSQL {bench.value('SHOW server_version')} {jit} JIT ({settings}). "
        f"pgfcm {version}. Python {platform.python_version()}, {libraries}."
    )
    if tuned := [f"{name}={value}" for name, value in os.environ.items() if name.startswith(("OPENBLAS_", "OMP_"))]:
        text += f"\n\n**Set in the environment, which may slow the peers: {', '.join(tuned)}.**"
    if bench.peer_cache:
        text += f"\n\n**The peers' results may come from earlier runs, through {bench.peer_cache}.**"
    return text


def main() -> int:
    arguments = parse()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that `kill` also stops the server
    start = time.perf_counter()
    with ExitStack() as stack:
        dsn, bindir = arguments.dsn, arguments.bindir or bundled_bindir()
        if dsn is None:
            directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="pgfcm-benchmark-"))
            dsn = stack.enter_context(Server(directory, arguments.bindir)).dsn
        bench = Bench(
            stack.enter_context(scratch_database(dsn)),
            bindir=bindir,
            short=arguments.short,
            scale=arguments.scale,
            repeats=arguments.repeats,
            timeout=arguments.timeout,
            peers=not arguments.no_peers,
            peer_cache=arguments.peer_cache,
            pgvector=not arguments.no_pgvector and (arguments.dsn is not None or runs_pgvector(bindir)),
            script=arguments.script,
            seed=arguments.seed,
            shapes=arguments.shapes,
        )
        stack.callback(bench.conn.close)
        print(describe_setting(bench), flush=True)
        for section in arguments.sections or SECTIONS:
            name, _, words = section.partition(":")
            module = import_module(f"benchmarks.sections.{name}")
            print(f"\n## {(module.__doc__ or name).splitlines()[0].rstrip('.')}", flush=True)
            bench.words = words.split(",")
            try:
                module.run(bench)
            except Skip as reason:
                print(f"\nSkipped: {reason}.", flush=True)
            bench.clear()
    print(f"\nThe run took {time.perf_counter() - start:.0f} s.")
    return 1 if bench.failures else 0


if __name__ == "__main__":
    sys.exit(main())
