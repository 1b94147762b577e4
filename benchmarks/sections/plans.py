"""Each of the plan's shortcuts, on and off.

A time is that of a whole fit, with its result, on one core. The setting pgfcm.plan forces the choices.
"""

import json
from functools import partial

from benchmarks.bench import Bench
from benchmarks.data import Data
from benchmarks.markdown import Table, duration, ratio

SCALAR = {"backend": "scalar"}
CUSTOMERS = Data(50_000, 12, 8, skewed=True)
BLOBS = Data(50_000, 12, 8, overlapping=True)
# The shortcut, a case that it is meant for, the choices with it, and those that turn it off.
SHORTCUTS: list[tuple[str, str, Data, dict[str, object], dict[str, object]]] = [
    ("pgvector", "kmeans", CUSTOMERS, {}, {**SCALAR}),
    ("matrix product", "fcm", BLOBS, {}, {"sums": "side_by_side"}),
    ("grouped vectors", "kmeans", Data(30_000, 40, 8, overlapping=True), {}, {"sums": "grouped"}),
    ("lifted squares", "gmm", Data(20_000, 12, 8, overlapping=True), {}, {"distances": "direct"}),
    ("folded costs", "gmm", Data(100_000, 6, 25), {}, {"distances": "expanded"}),
    ("prepared queries", "fcm", Data(5_000, 30, 12, overlapping=True), {}, {"is_prepared": False}),
    (
        "expanded squares",
        "kmeans",
        Data(50_000, 30, 20, overlapping=True),
        {**SCALAR, "search": "all"},
        {"distances": "direct"},
    ),
    ("expanded ellipsoids", "gmm", Data(30_000, 10, 6, overlapping=True), {**SCALAR}, {"distances": "direct"}),
    ("sums side by side", "fcm", Data(50_000, 4, 6, overlapping=True), {**SCALAR}, {"sums": "grouped"}),
    ("sums about the origin", "fcm", Data(30_000, 20, 8, overlapping=True), {**SCALAR}, {"is_centered": True}),
    ("dropping tiny weights", "robust_gmm", Data(20_000, 10, 8), {**SCALAR}, {"negligible": 1e-90}),
    ("bounds", "gmm", Data(100_000, 10, 10), {**SCALAR}, {"search": "all"}),
    ("guess", "kmeans", Data(300_000, 4, 30), {**SCALAR}, {"search": "all"}),
    ("cells", "kmeans", Data(200_000, 2, 100, overlapping=True), {}, {"search": "all"}),
]


def run(bench: Bench) -> None:
    table = Table("shortcut", "case", "with it", "without", "gain")
    bench.conn.execute("SET max_parallel_workers_per_gather = 0")
    for name, algorithm, data, on, off in SHORTCUTS:
        if not bench.wants(name, short=False):
            continue
        data.load(bench.conn)
        times = []
        for choices in (on, on | off):
            bench.value("SELECT set_config('pgfcm.plan', %s, false)", json.dumps(choices))
            fit = partial(bench.value, "SELECT pgfcm.fit('points', %s, %s, scale => 'none')", data.k, algorithm)
            times.append(bench.time(fit, before=bench.drop_models))
        case = f"`{algorithm}`, {data}" + ", without pgvector" * (on.get("backend") == "scalar")
        table.row(name, case, *map(duration, times), ratio(times[1] / times[0]))
        bench.clear()
    bench.conn.execute("RESET max_parallel_workers_per_gather; RESET pgfcm.plan")
